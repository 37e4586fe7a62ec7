cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from detok._kernels._kernel cimport Kernel, State
from detok._kernels._slots cimport Piece, Slot, Slots
from detok._parts._utf8 cimport Unfinished

cdef enum:
    CACHED_STRS = 8192  # a power of two
    FULL_CREDIT = 3

cdef struct CachedStr:
    int32_t id  # -1 while empty
    int32_t credit  # how many other ids it turns away before one takes its place
    PyObject* text


@cython.final
cdef class Table(Kernel):
    cdef Slots owner
    cdef const Slot* slots  # the owner's
    cdef CachedStr* cache
    cdef uint64_t* signatures  # of the cached strs; apart, since only stop strings need them
    cdef bint replace_each_byte
    cdef bint clean_up_spaces

    cdef str make_plain_text(self, Py_ssize_t id, uint64_t avoid)
    cdef object spec(self)
    cdef Py_ssize_t bytes_used(self) except -1

    cdef int _push_rough(self, State* state, int64_t id, Piece piece) except -1
    cdef int _end_character(self, State* state) except -1
    cdef Unfinished _unfinished(self, const State* state) noexcept
    cdef int _commit(self, State* state, const uint8_t* end) except -1


cdef inline str plain_text(Table table, Py_ssize_t id, uint64_t avoid):
    """The text of an id (not negative) that needs no care in mid-text; None for any other.

    Also None if the text's `signature` shares a bit with `avoid`.
    """
    cdef Py_ssize_t index = id & (CACHED_STRS - 1)
    cdef CachedStr* cached = &table.cache[index]
    if cached.id != id:
        return table.make_plain_text(id, avoid)
    cached.credit = FULL_CREDIT
    return None if avoid and avoid & table.signatures[index] else <str>cached.text
