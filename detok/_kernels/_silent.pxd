cdef tuple after_silent_id(tuple silent, object id)
cdef tuple after_ring_id(tuple silent)
cdef list put_back(tuple silent, list window)
