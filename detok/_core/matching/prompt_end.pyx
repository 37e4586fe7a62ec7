# Whether a prompt ends with a marker, white space aside.
#
# Relies on kernels/ and automaton.pyx.

cdef enum:
    STRAY_BYTES = 9  # the U+FFFD that a cut character gives, where the tail starts inside one

cdef struct PromptEnd:
    int32_t match  # the marker's pattern, or -1
    bint is_last  # whether nothing at all follows it


cdef int push_symbol(Kernel kernel, State* state, Text* text, int32_t id, bytes symbol) except -1:
    """Decodes the id, and puts its symbol in the place of its text."""
    kernel.flush(state)
    cdef Py_ssize_t start = text.end
    kernel.push(state, id)
    kernel.flush(state)
    text.end = start
    return text_append(text, symbol, len(symbol))


cdef inline Py_ssize_t write_keys(
    Kernel kernel, Text* text, const int32_t* ids, Py_ssize_t count, dict symbols
) except -1:
    """Writes the ids as the automaton reads them, and returns where the first one ends."""
    cdef State state
    cdef Py_ssize_t index, first_end = 0
    state_init(&state, text, False)  # an opener before a special token is not at the end
    try:
        for index in range(count):
            symbol = <bytes>symbols.get(ids[index])
            if symbol is None:
                kernel.push(&state, ids[index])
            else:
                push_symbol(kernel, &state, text, ids[index], symbol)
            first_end = first_end or text.end
        kernel.flush(&state)
    finally:
        state_release(&state)
    return first_end


cdef inline Py_ssize_t before_white_space(const Text* text) except -1:
    cdef Py_ssize_t start, end = text.end
    cdef uint8_t first
    while end:
        start = end - 1
        while is_continuation(text.data[start]):
            start -= 1
        first = text.data[start]
        if first == TOKEN or not Py_UNICODE_ISSPACE(
            first if first < 0x80 else text_slice(text, start, end)[0]
        ):
            break
        end = start
    return end


cdef inline bint may_end_in_marker(
    Kernel kernel, const int32_t* ids, Py_ssize_t count, const Watch* tokens, const uint8_t* endings
) except -1:
    """False if the table shows at a glance that the last byte of these ids is none of `endings`."""
    cdef Py_ssize_t index
    cdef Piece piece
    for index in range(count - 1 if type(kernel) is Table else -1, -1, -1):
        if watches(tokens, ids[index]) or not kernel.knows(ids[index]):
            break
        if (<Table>kernel).slots[ids[index]].meta & (ROUGH | FIRST_IS_STORED):
            break
        piece = piece_of(&(<Table>kernel).slots[ids[index]])
        while piece.length and piece.data[piece.length - 1] in b" \n":
            piece.length -= 1
        if piece.length:
            return endings[piece.data[piece.length - 1]]
    return True


cdef inline PromptEnd find_prompt_end(
    Kernel kernel, object prompt, Automaton openers, dict symbols
) except *:
    cdef IdBatch batch = IdBatch.__new__(IdBatch)
    cdef Py_ssize_t index, end, unsure, longest = 0, depth = 6
    cdef PromptEnd opening = PromptEnd(-1, False)
    cdef Scan found
    cdef Text text
    for index in range(len(openers.patterns)):
        longest = max(longest, openers.lengths[index])
    text_init(&text)
    try:
        while True:  # take more of the prompt until the longest opener would show
            has_more = reach_back(batch, prompt, depth + 1)
            depth = min(depth, batch.count)
            unsure = write_keys(kernel, &text, batch.values + batch.count - depth, depth, symbols)
            end = before_white_space(&text)
            if not has_more or end >= unsure + STRAY_BYTES + longest:
                break
            text_clear(&text)
            depth *= 4
        found = Scan(0, -1, max(end - longest, 0))
        while found.end < text.end:
            found = scan(&openers.graph, found.node, text.data, found.end, text.end)
            if found.match >= 0 and found.end >= end:
                opening.match = found.match if opening.match < 0 else opening.match
                opening.is_last = found.end == text.end
    finally:
        text_clear(&text)
    return opening
