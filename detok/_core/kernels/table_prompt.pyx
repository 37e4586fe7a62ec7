# Finds how many of a prompt's last ids give the table kernel the same state as the whole prompt.
#
# Relies on buffers/ and slots.pyx.


cdef inline Py_ssize_t find_tail(
    Slots table, const State* state, IdBatch batch, object prompt, Ring* shown
) except -1:
    """Goes back to an id that begins a character, and returns how many ids that took.

    `batch` is left with at least those ids, and `shown` with the last few that have text.
    """
    cdef Py_ssize_t depth = 0
    cdef int meta, wanted = PROMPT_IDS
    cdef bint begun = False  # whether the tail has an id that starts the text
    cdef bint in_step = False  # whether the tail starts where a character does
    ring_clear(shown)
    while reach_back(batch, prompt, depth + 1):
        depth += 1
        id = batch.values[batch.count - depth]
        meta = table.slots[id].meta if <uint32_t>id < table.size else HOLE
        if not meta & HOLE and not is_skipped(state, id, meta):
            piece = piece_of(&table.slots[id])
            begun = begun or not meta & KEEPS_START
            if piece.length:
                in_step = not is_continuation(piece.data[0])
                if shown.size < wanted:
                    ring_prepend(shown, id)
                    wanted += shown.size == wanted < PROMPT_IDS_AT_MOST and not in_step
                in_step = in_step or shown.size == wanted
                # The clean-up matches " ' " from the left, so go back to the start of such a run.
                if table.clean_up_spaces and not bytes_of(piece).strip(b" '"):
                    in_step = False
        if begun and in_step and (shown.size == wanted or depth >= PROMPT_SEARCH_IDS):
            break
    return min(depth, batch.count)  # the caller's code may have shortened the prompt
