cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport INT64_MIN, int32_t, int64_t

cdef extern from "_cpython.h":
    Py_ssize_t small_int "detok_small_int"(PyObject* value) noexcept
    int small_ints "detok_small_ints"(PyObject* items, int32_t* values, int most) noexcept

cdef enum:
    INLINE_IDS = 32

cdef struct FewIds:
    int count
    int32_t values[INLINE_IDS]  # -1 for anything but a small int


@cython.final
@cython.no_gc
cdef class IdBatch:
    cdef int64_t* values  # inline_values, or a block on the heap
    cdef Py_ssize_t count
    cdef bint partial  # whether the source has earlier ids than these
    cdef list oversize  # ints too big for `values`, which holds INT64_MIN + their index here
    cdef int64_t inline_values[INLINE_IDS]

    cdef int load(self, object ids) except -1
    cdef bint reach(self, object prompt, Py_ssize_t depth) except -1
    cdef object as_int(self, Py_ssize_t index)
    cdef void clear(self) noexcept

    cdef int _load_last(self, object ids, Py_ssize_t most) except -1
    cdef Py_ssize_t _allocate(self, Py_ssize_t total, Py_ssize_t most) except -1
    cdef int _load_items(self, object items, Py_ssize_t most) except -1
    cdef bint _load_buffer(self, object ids, Py_ssize_t most) except -1
    cdef int _load_other(self, object ids, Py_ssize_t most) except -1
    cdef int _store(self, Py_ssize_t index, object id) except -1


cdef object checked_id(object id)
cdef bint checked_flag(object value, str name) except -1


cdef inline void read_few(object ids, FewIds* few) noexcept:
    """Reads an int or a short list, the usual updates. Any other form needs an IdBatch."""
    if type(ids) is list:
        few.count = small_ints(<PyObject*>ids, few.values, INLINE_IDS)
    else:
        few.count = 1
        few.values[0] = <int32_t>small_int(<PyObject*>ids)


cdef inline bint is_oversize(int64_t value) noexcept:
    return value < INT64_MIN // 2
