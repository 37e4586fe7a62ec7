cimport cython


@cython.final
cdef class Schema:
    cdef list _nodes, _parts
    cdef dict _keys, _children
    cdef object _root
    cdef int _kinds

    cdef _child(self, name, list nodes)
    cdef list _objects(self, str word)
