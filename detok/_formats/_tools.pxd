cimport cython


@cython.final
cdef class Tools:
    cdef dict _found, _listed, _by_key
    cdef list _others


cdef dict _by_name(tools, list others)
cdef _member(tool, str key)
