# Which section's opener a prompt ends with, white space aside.

cdef enum:
    STRAY_BYTES = 9  # the U+FFFD that a cut character gives, where the tail starts inside one
    GLANCED_IDS = 2  # enough for a word and a newline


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


cdef bint ends_in_other_text(Table table, object prompt, MarkerState outside) except -1:
    """Whether the prompt's last few ids show at a glance that no opener ends it."""
    cdef int32_t last[GLANCED_IDS]
    cdef Py_UCS4 character
    cdef uint32_t code
    if not is_list_or_tuple(prompt):
        return False
    cdef Py_ssize_t index, count = small_ints(<PyObject*>prompt, last, GLANCED_IDS)
    for index in reversed(range(min(count, <Py_ssize_t>GLANCED_IDS))):
        id = last[index]
        text = None if watches(&outside.watch, id) else plain_text(<PyObject*>table, id)
        if text is None or table.slots[id].meta & FIRST_IS_STORED:
            break
        for character in reversed(<str>text):
            code = <uint32_t>character
            if outside.markers.graph.classes[code if code < 0x80 else 0x80 | code & 0x3F]:
                return False  # some opener has this character's last byte
            if not character.isspace():
                return True
    return False


cdef tuple opened_by(Kernel kernel, object prompt, MarkerState outside):
    """The section, or 0 for none, and whether nothing at all follows its opener."""
    if prompt is None or (type(kernel) is Table and ends_in_other_text(kernel, prompt, outside)):
        return 0, False
    longest, section, is_last = max(map(len, outside.tags)), None, False
    text, end = prompt_symbols(kernel, prompt, outside.symbols, longest)
    cdef Scan found = Scan(0, -1, max(end - longest, 0))
    while found.end < len(text):
        found = scan(&outside.markers.graph, found.node, <bytes>text, found.end, len(text))
        if found.match >= 0 and found.end >= end:
            section = outside.targets[found.match] if section is None else section
            is_last = found.end == len(text)
    return section or 0, is_last
