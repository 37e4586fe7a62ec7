cimport cython
from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy

from detok._kernels._kernel cimport State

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

cdef struct Copied:
    uint8_t* end
    int flags  # those of all the slots together


@cython.final
cdef class Slots:
    cdef void* block
    cdef Slot* slots  # in `block`
    cdef Py_ssize_t size
    cdef uint8_t* overflow
    cdef Py_ssize_t overflow_bytes
    cdef dict special_texts
    cdef dict first_forms

    cdef int _allocate(self, tuple pieces) except -1
    cdef void _fill(self, tuple pieces) noexcept
    cdef Slot* _named(self, object id, str role) except NULL
    cdef int _set_first_form(self, object id, bytes form) except -1
    cdef int to_first_form(self, Piece* piece, int32_t id) except -1 nogil
    cdef bytes contents(self)
    cdef dict spec_fields(self)
    cdef Py_ssize_t bytes_used(self) except -1


cdef inline Piece piece_of(const Slot* slot) noexcept nogil:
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


cdef inline bint is_skipped(const State* state, int32_t id, int meta) except -1 nogil:
    if not (meta & SPECIAL and state.skip_special):
        return False
    if state.kept == NULL:
        return True
    with gil:
        return id not in <frozenset>state.kept


cdef inline Py_ssize_t copy_slots(
    const Slot* slots,
    Py_ssize_t size,
    const int32_t* ids,
    Py_ssize_t count,
    Copied* copied,
    const uint8_t* limit,
) noexcept nogil:
    """Joins whole tokens at `copied.end`, until one needs care or would pass `limit`.

    Returns how many it took. A short token's slot is copied as it is, so there must be room for
    one more past the limit.
    """
    cdef uint8_t* out = copied.end
    cdef Py_ssize_t index = 0
    cdef int meta, flags = 0
    cdef Piece piece
    while index < count and <uint32_t>ids[index] < size and out <= limit:
        meta = slots[ids[index]].meta
        if not meta & (NEEDS_CARE | LONG):
            memcpy(out, &slots[ids[index]], SLOT_BYTES)
            out += meta & LENGTH
        else:
            piece = piece_of(&slots[ids[index]])
            if meta & NEEDS_CARE or piece.length > limit - out:
                break
            memcpy(out, piece.data, piece.length)
            out += piece.length
        flags |= meta
        index += 1
    copied.end, copied.flags = out, flags
    return index
