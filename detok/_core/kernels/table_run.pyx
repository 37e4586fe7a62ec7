# The usual update of several ids: all of them whole tokens, whose bytes only need joining.
# A run is gathered on the stack and changes no state, so it can be looked at and then dropped.
#
# Relies on table.pyx.

cdef enum:
    RUN_BYTES = 512

cdef struct Run:
    Py_ssize_t length
    bint is_ascii
    uint8_t bytes[RUN_BYTES + SLOT_BYTES]  # slots are copied whole, whatever their length


cdef inline bint run_gather(
    Run* run, PyObject* table, const int32_t* ids, Py_ssize_t count
) noexcept:
    """False if there is no id, if one has a flag of NEEDS_CARE, or if their bytes do not fit."""
    cdef Copied copied
    copied.end = run.bytes
    cdef Py_ssize_t taken = copy_slots(
        (<Table>table).slots, (<Table>table).size, ids, count, &copied, run.bytes + RUN_BYTES
    )
    run.length = copied.end - run.bytes
    run.is_ascii = not copied.flags & NOT_ASCII
    return 0 < taken == count


cdef inline str run_text(const Run* run):
    if run.is_ascii:
        return str_from_ascii(run.bytes, run.length)
    return str_from_whole(run.bytes, run.length)
