# The usual update of several ids: all of them whole tokens, whose bytes only need joining.
# A run is gathered on the stack and changes no state, so it can be looked at and then dropped.

from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memcpy

from detok._parts._ids cimport FewIds
from detok._kernels._slots cimport LENGTH, LONG, NEEDS_CARE, NOT_ASCII, SLOT_BYTES, Piece, Slot, piece_of
from detok._kernels._table cimport Table
from detok._parts._utf8 cimport str_from_ascii, str_from_whole

cdef enum:
    RUN_BYTES = 512

cdef struct Run:
    Py_ssize_t length
    bint is_ascii
    uint8_t bytes[RUN_BYTES + SLOT_BYTES]  # a slot is copied whole, whatever its length


cdef inline bint run_gather(Run* run, Table table, const FewIds* few) noexcept:
    """False if there is no id, one needs care, or the text is too long."""
    cdef const Slot* slots = table.slots
    cdef const Slot* slot
    cdef Piece piece
    cdef Py_ssize_t length = 0
    cdef uint32_t size = <uint32_t>table.size
    cdef int index, flags = 0, count = few.count
    for index in range(count):
        if <uint32_t>few.values[index] >= size or length > RUN_BYTES:
            return False
        slot = &slots[few.values[index]]
        flags |= slot.meta
        if slot.meta & LONG:
            piece = piece_of(slot)
            if piece.length > RUN_BYTES - length:
                return False
            memcpy(run.bytes + length, piece.data, piece.length)
            length += piece.length
        else:
            memcpy(run.bytes + length, slot, SLOT_BYTES)
            length += slot.meta & LENGTH
    run.length = length
    run.is_ascii = not flags & NOT_ASCII
    return count != 0 and not flags & NEEDS_CARE


cdef inline str run_text(const Run* run):
    if run.is_ascii:
        return str_from_ascii(run.bytes, run.length)
    return str_from_whole(run.bytes, run.length)
