# Whether a prompt ends with a marker, white space aside.
#
# Relies on kernels/ and marker_table.pyx.

cdef enum:
    STRAY_BYTES = 9  # the U+FFFD that a cut character gives, where the tail starts inside one

cdef struct PromptEnd:
    int32_t match  # the marker's pattern, or -1
    bint is_last  # whether nothing at all follows it


cdef int push_symbol(Kernel kernel, State* state, int32_t id, bytes symbol) except -1:
    """Decodes the id, and puts its symbol in the place of its text."""
    kernel.flush(state)
    cdef Py_ssize_t start = state.text.end
    kernel.push(state, id)
    kernel.flush(state)
    state.text.end = start
    return text_append(state.text, symbol, len(symbol))


cdef tuple prompt_symbols(Kernel kernel, object prompt, dict symbols, Py_ssize_t needed):
    """The prompt's end as on a tape, and where its last white space begins, `needed` bytes in."""
    cdef IdBatch batch = IdBatch.__new__(IdBatch)
    cdef Py_ssize_t first_end, depth = 6
    cdef int32_t id
    while True:
        has_more = reach_back(batch, prompt, depth + 1)
        tail, first_end = new_scratch(False), 0  # a special token after an opener must show
        for id in batch.values[max(batch.count - depth, 0):batch.count]:
            if id in symbols:
                push_symbol(kernel, &tail.state, id, symbols[id])
            else:
                kernel.push(&tail.state, id)
            first_end = first_end or tail.text.end
        kernel.flush(&tail.state)
        text = tail.text.data[:tail.text.end]
        visible = text.decode("utf-8", "surrogateescape").rstrip()
        end = len(visible.encode("utf-8", "surrogateescape"))
        if not has_more or end >= first_end + STRAY_BYTES + needed:
            return text, end
        depth *= 4


cdef PromptEnd find_prompt_end(Kernel kernel, object prompt, MarkerState outside) except *:
    cdef Py_ssize_t end, longest = max(map(len, outside.tags))
    cdef PromptEnd opening = PromptEnd(-1, False)
    cdef bytes text
    text, end = prompt_symbols(kernel, prompt, outside.symbols, longest)
    cdef Scan found = Scan(0, -1, max(end - longest, 0))
    while found.end < len(text):
        found = scan(&outside.markers.graph, found.node, text, found.end, len(text))
        if found.match >= 0 and found.end >= end:
            opening.match = found.match if opening.match < 0 else opening.match
            opening.is_last = found.end == len(text)
    return opening
