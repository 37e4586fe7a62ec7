# Finds the last ids of a prompt that a stream of the window kernel starts from.
#
# Relies on buffers/ and window.pyx.


cdef inline tuple prompt_tail(Window window, const State* state, object prompt):
    """The last ids that have text, from the start of a character, and the blank ids after them."""
    cdef IdBatch batch = IdBatch.__new__(IdBatch)
    cdef Py_ssize_t depth = 0
    cdef int32_t id
    cdef list tail = [], blanks_after = []
    cdef set blanks = set()
    cdef bint in_step = False  # whether the tail starts where a character does
    while not (in_step and depth >= PROMPT_SEARCH_IDS) and reach_back(batch, prompt, depth + 1):
        depth += 1
        id = batch.values[batch.count - depth]
        if not window._may_know(id) or window._known_to_skip(state, id):
            continue
        text = "" if id in blanks else window._text([id] * BLANK_REPEATS, state)
        if not text:
            blanks.add(id)
            if not tail and len(blanks_after) < MOST_DEFERRED:
                blanks_after.insert(0, id)
            continue
        tail.insert(0, id)
        in_step = not text.startswith("\ufffd")
        if len(tail) == PROMPT_IDS_AT_MOST or (
            len(tail) >= PROMPT_IDS
            and (in_step or not window._text(tail[:], state).startswith("\ufffd"))
        ):
            break
    return tail, blanks_after
