cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport int32_t, uint8_t

from detok._kernels._kernel cimport Kernel, State
from detok._kernels._slots cimport Piece, Slot, Slots
from detok._kernels._strs cimport StrCache, cache_get, cache_place
from detok._parts._utf8 cimport Unfinished


@cython.final
cdef class Table(Kernel):
    cdef Slots owner
    cdef const Slot* slots  # the owner's
    cdef StrCache* cache
    cdef bint replace_each_byte
    cdef bint clean_up_spaces

    cdef int decode(self, State* state, const int32_t* ids, Py_ssize_t count) except -1 nogil
    cdef object spec(self)
    cdef Py_ssize_t bytes_used(self) except -1

    cdef inline bint _push(self, State* state, int32_t id) except -1 nogil
    cdef int _push_all(self, State* state, const int32_t* ids, Py_ssize_t count) except -1 nogil
    cdef int _flush(self, State* state) except -1 nogil
    cdef int _push_rough(self, State* state, int32_t id, Piece piece) except -1 nogil
    cdef int _end_character(self, State* state) except -1 nogil
    cdef inline int _unfinished(self, const State* state, Unfinished* character) noexcept nogil
    cdef inline int _commit(self, State* state, const uint8_t* end) except -1 nogil


# These take a Table by its address: counting a reference would make threads fight over it.

cdef str make_plain_text(PyObject* table, int32_t id)


cdef inline str plain_text(PyObject* table, int32_t id):
    """The text of an id (not negative) that needs no care in mid-text; None for any other."""
    if cache_place((<Table>table).cache, id).id != id:
        return make_plain_text(table, id)
    return cache_get((<Table>table).cache, id)
