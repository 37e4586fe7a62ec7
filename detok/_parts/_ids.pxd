cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport INT32_MIN, int32_t

cdef extern from "_cpython.h":
    Py_ssize_t small_int "detok_small_int"(PyObject* value) noexcept
    int small_ints "detok_small_ints"(PyObject* items, int32_t* values, int most) noexcept

cdef enum:
    INLINE_IDS = 32
    IDS_BETWEEN_SIGNALS = 1 << 16  # a long loop looks for Ctrl-C this often; a power of two

cdef struct FewIds:
    int count  # -1 if the ids are too many, or are not all small ints
    int32_t values[INLINE_IDS]


@cython.final
@cython.no_gc
cdef class IdBatch:
    cdef int32_t* values  # inline_values, or a block on the heap
    cdef Py_ssize_t count
    cdef Py_ssize_t capacity
    cdef bint partial  # whether the source has earlier ids than these
    cdef list oversize  # ints too big for `values`, which holds INT32_MIN + their index here
    cdef int32_t inline_values[INLINE_IDS]

    cdef int add(self, object ids) except -1
    cdef int add_buffer(self, object ids, Py_ssize_t most, int most_dimensions) except -1
    cdef int add_last(self, object ids, Py_ssize_t most) except -1
    cdef list as_list(self, Py_ssize_t count)

    cdef Py_ssize_t _grow(self, Py_ssize_t count) except -1
    cdef int _add_items(self, object items, Py_ssize_t most) except -1
    cdef int _add_other(self, object ids, Py_ssize_t most) except -1
    cdef int _store(self, Py_ssize_t index, object id) except -1


cdef object checked_id(object id)
cdef Py_ssize_t checked_count(object value, str name) except -1
cdef bint checked_flag(object value, str name) except -1
cdef object array_of_tensor(object tensor)
cdef int read_small_array(object ids, int32_t* values) noexcept


cdef inline IdBatch batch_of(object ids):
    cdef IdBatch batch = IdBatch.__new__(IdBatch)
    batch.add(ids)
    return batch


cdef inline bint reach(IdBatch batch, object prompt, Py_ssize_t depth) except -1:
    """Makes `batch` hold at least the last `depth` ids of `prompt`, if it has that many."""
    if depth > batch.count and (batch.partial or batch.count == 0):
        batch.count = 0
        batch.add_last(prompt, 8 * depth)
    return depth <= batch.count


cdef inline void read_few(object ids, FewIds* few) noexcept:
    """Reads an int, or a short list, tuple or numpy row, and runs none of the caller's code."""
    if type(ids) is list or type(ids) is tuple:
        few.count = small_ints(<PyObject*>ids, few.values, INLINE_IDS)
    elif type(ids) is int:
        few.values[0] = <int32_t>small_int(<PyObject*>ids)
        few.count = -1 if few.values[0] < 0 else 1
    else:
        few.count = read_small_array(ids, few.values)


cdef inline bint is_oversize(int32_t value) noexcept:
    return value < -(1 << 30)


cdef inline object as_int(int32_t value, list oversize):
    """The id that was given, from its value in an `IdBatch`."""
    return oversize[value - INT32_MIN] if is_oversize(value) else <object>value
