from cpython.object cimport PyObject
from libc.stdint cimport int32_t

cdef extern from "cpython.h":
    Py_ssize_t small_int "detok_small_int"(PyObject* value) noexcept

cdef enum:
    INLINE_IDS = 32
    IDS_BETWEEN_SIGNALS = 1 << 16  # a long loop looks for Ctrl-C this often; a power of two


@cython.final
@cython.no_gc
cdef class IdBatch:
    cdef int32_t* values  # inline_values, or a block on the heap
    cdef Py_ssize_t count
    cdef Py_ssize_t capacity
    cdef bint partial  # only the end of the source was copied, and it has more ids before that
    cdef list oversize  # ids outside 32 bits. `values` has INT32_MIN + their index in this list
    cdef int32_t inline_values[INLINE_IDS]

    cdef int add(self, object ids) except -1
    cdef int add_buffer(self, object ids, Py_ssize_t most, int most_dimensions) except -1
    cdef int add_last(self, object ids, Py_ssize_t most) except -1
    cdef list as_list(self)

    cdef Py_ssize_t _grow(self, Py_ssize_t count) except -1
    cdef int _add_items(self, object items, Py_ssize_t most) except -1
    cdef int _add_other(self, object ids, Py_ssize_t most) except -1
    cdef int _store(self, Py_ssize_t index, object id) except -1


cdef IdBatch batch_of(object ids)
cdef object checked_id(object id)
