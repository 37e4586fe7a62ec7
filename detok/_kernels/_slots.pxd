cimport cython
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy

cdef enum:
    SLOT_BYTES = 16
    INLINE_BYTES = 14

    # The fields and flags in Slot.meta:
    LENGTH = 0xF  # of an inline token
    TAIL_SHIFT = 4  # two bits: how many bytes at the end begin a character
    HOLE = 1 << 6
    SPECIAL = 1 << 7
    LONG = 1 << 8  # the bytes are in `overflow`, and the slot says where
    ROUGH = 1 << 9  # empty, or not whole UTF-8 on its own
    ENDS_CHARACTER = 1 << 10
    KEEPS_START = 1 << 11
    FIRST_DROPS_SPACE = 1 << 12
    FIRST_IS_STORED = 1 << 13
    NOT_ASCII = 1 << 14
    # Without these, a token in mid-text is just its bytes.
    NEEDS_CARE = HOLE | SPECIAL | ROUGH | ENDS_CHARACTER

cdef struct Slot:
    uint8_t bytes[INLINE_BYTES]
    uint16_t meta

cdef struct Piece:
    const uint8_t* data
    Py_ssize_t length


@cython.final
cdef class Slots:
    cdef Slot* slots
    cdef Py_ssize_t size
    cdef uint8_t* overflow
    cdef Py_ssize_t overflow_bytes
    cdef dict special_texts
    cdef dict first_forms

    cdef int _allocate(self, tuple pieces) except -1
    cdef void _fill(self, tuple pieces) noexcept
    cdef Slot* _named(self, object id, str role) except NULL
    cdef int _set_first_form(self, object id, bytes form) except -1
    cdef Piece first_form(self, int64_t id) except *
    cdef dict spec_fields(self)
    cdef Py_ssize_t bytes_used(self) except -1


cdef inline Piece piece_of(const Slot* slot) noexcept:
    cdef Piece piece
    cdef uint32_t length
    if slot.meta & LONG:
        memcpy(&piece.data, slot.bytes, sizeof(piece.data))
        memcpy(&length, slot.bytes + 8, sizeof(length))
        piece.length = length
    else:
        piece.data = &slot.bytes[0]
        piece.length = slot.meta & LENGTH
    return piece
