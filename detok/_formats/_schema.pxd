cimport cython


@cython.final
cdef class Schema:
    cdef list _nodes
    cdef dict _found, _children
    cdef object _root
    cdef int _kinds

    cdef _child(self, name, list nodes)
    cdef list _objects(self, str word)
