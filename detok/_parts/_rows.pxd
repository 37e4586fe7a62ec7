cimport cython

from detok._parts._ids cimport IdBatch

cdef struct Row:
    Py_ssize_t start
    Py_ssize_t end


@cython.final
@cython.no_gc
cdef class Rows:
    cdef IdBatch ids
    cdef Row* rows  # where in `ids` each row is, less its padding
    cdef Py_ssize_t count

    cdef int _allocate(self, Py_ssize_t count) except -1
    cdef int _split_evenly(self, Py_ssize_t count) except -1
    cdef int _split_at(self, IdBatch offsets) except -1
    cdef int _read_each(self, object source) except -1
    cdef int _drop_padding(self) except -1
