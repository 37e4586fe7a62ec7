cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint8_t

from detok._kernel cimport Kernel, State
from detok._slots cimport Piece, Slot, Slots
from detok._utf8 cimport Unfinished

cdef enum:
    CACHED_STRS = 8192  # a power of two

cdef struct CachedStr:
    Py_ssize_t id  # -1 while empty
    PyObject* text


@cython.final
cdef class Table(Kernel):
    cdef Slots owner
    cdef const Slot* slots  # the owner's
    cdef CachedStr* cache
    cdef bint replace_each_byte
    cdef bint clean_up_spaces

    cdef str make_plain_text(self, Py_ssize_t id)
    cdef object spec(self)
    cdef Py_ssize_t bytes_used(self) except -1

    cdef int _push_rough(self, State* state, int64_t id, Piece piece) except -1
    cdef int _end_character(self, State* state) except -1
    cdef Unfinished _unfinished(self, const State* state) noexcept
    cdef int _commit(self, State* state, const uint8_t* end) except -1


cdef inline str plain_text(Table table, Py_ssize_t id):
    """The text of an id (not negative) that needs no care in mid-text; None for any other."""
    cdef const CachedStr* cached = &table.cache[id & (CACHED_STRS - 1)]
    if cached.id == id:
        return <str>cached.text
    return table.make_plain_text(id)
