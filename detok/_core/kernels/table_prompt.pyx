# Finds how many of a prompt's last ids give the table kernel the same state as the whole prompt.
#
# Relies on buffers/ and slots.pyx.

cdef struct Tail:
    Py_ssize_t depth  # how many ids to decode
    int count  # how many ids `newest_first` has
    int32_t newest_first[PROMPT_IDS_AT_MOST]  # the last ids with text, for the ring


cdef inline bint only_spaces_and_quotes(Piece piece) noexcept:
    cdef Py_ssize_t index
    for index in range(piece.length):
        if piece.data[index] not in b" '":
            return False
    return True


cdef inline int find_tail(
    Tail* tail, Slots table, const State* state, IdBatch batch, object prompt, bint cleans_up
) except -1:
    """Goes back to an id that begins a character. `batch` is left with at least those ids."""
    cdef int meta, wanted = PROMPT_IDS
    cdef bint begun = False  # whether the tail has an id that starts the text
    cdef bint in_step = False  # whether the tail starts where a character does
    cdef int32_t id
    cdef Piece piece
    tail.depth = tail.count = 0
    while reach_back(batch, prompt, tail.depth + 1):
        tail.depth += 1
        id = batch.values[batch.count - tail.depth]
        meta = table.slots[id].meta if <uint32_t>id < table.size else HOLE
        if not meta & HOLE and not is_skipped(state, id, meta):
            piece = piece_of(&table.slots[id])
            begun = begun or not meta & KEEPS_START
            if piece.length:
                in_step = not is_continuation(piece.data[0])
                if tail.count < wanted:
                    tail.newest_first[tail.count] = id
                    tail.count += 1
                    wanted += tail.count == wanted < PROMPT_IDS_AT_MOST and not in_step
                in_step = in_step or tail.count == wanted
                # The clean-up matches " ' " from the left, so go back to the start of such a run.
                if cleans_up and only_spaces_and_quotes(piece):
                    in_step = False
        if begun and in_step and (tail.count == wanted or tail.depth >= PROMPT_SEARCH_IDS):
            break
    tail.depth = min(tail.depth, batch.count)
    return 0


cdef inline void widen_prefix(Ring* ring, const Tail* tail) noexcept:
    """Makes the ring the tail's ids, keeping its own unread ones."""
    cdef int32_t unread_ids[3]
    cdef int index, unread = ring_unread(ring)
    for index in range(unread):
        unread_ids[index] = ring_get(ring, ring.read_offset + index)
    ring_clear(ring)
    for index in range(tail.count - 1, unread - 1, -1):
        ring_append(ring, tail.newest_first[index])
    ring.read_offset = ring.size
    for index in range(unread):
        ring_append(ring, unread_ids[index])
