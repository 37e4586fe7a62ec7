# Which characters of a text each id gave bytes to.
#
# After each id, the text so far is what has come out and a "tail" that waits, in which a cut
# character stands as U+FFFD. An id's span is what it adds to that, and it shares a character with
# earlier ids if it goes on with their tail. Spaces are cleaned up last, and the spans follow.
#
# Relies on buffers/, cleanup.pyx and table.pyx.

cdef extern from "Python.h":
    void PyObject_GC_UnTrack(object container)

cdef struct Span:
    Py_ssize_t start
    Py_ssize_t end


cdef inline void share_character(Span* spans, Py_ssize_t count, Py_ssize_t at) noexcept:
    """Narrows the earlier spans that pass `at` to the one character there, which they share."""
    cdef Span* span
    while count and spans[count - 1].end > at:
        count -= 1
        span = &spans[count]
        span[0] = Span(at, at) if span.start == span.end else Span(min(span.start, at), at + 1)


cdef inline Py_ssize_t place_after_tail(
    Span* spans, Py_ssize_t count, Py_ssize_t base, str tail, str now, str alone
) except -1:
    """Where an id starts that has turned `tail`, which began at `base`, into `now`."""
    cdef Py_ssize_t same = 0
    while same < min(len(tail), len(now)) and tail[same] == now[same]:
        same += 1
    # The id finishes or extends the tail's character if, alone, it gives more U+FFFD than it adds.
    if ends_with_mark(tail) and len(now) - len(tail) < len(alone) and alone.startswith("\ufffd"):
        same = max(min(same, len(tail) - 1, len(now) - 1), 0)
        share_character(spans, count, base + same)
    return base + same


cdef inline int find_spans(Kernel kernel, State* state, IdBatch ids, Span* spans) except -1:
    cdef Text* text = state.text
    cdef Py_ssize_t index, before, start, characters = 0
    cdef bint skipped
    cdef str tail = "", next_tail
    for index in range(ids.count):
        before, start = text.end, characters
        skipped = kernel.push(state, ids.values[index])
        characters += count_characters(text.data + before, text.end - before)
        if len(tail) or state_may_hold(state):
            next_tail = flushed_text(kernel, state)
            if len(tail):
                now = text_slice(text, before, text.end) + next_tail
                alone = "" if skipped else kernel.token_text(ids.values[index])
                start = place_after_tail(spans, index, start, tail, now, alone)
            tail = next_tail
        spans[index] = Span(start, characters + len(tail))
        if (index + 1) & (IDS_BETWEEN_SIGNALS - 1) == 0:
            PyErr_CheckSignals()
    return kernel.flush(state)


cdef inline Py_ssize_t less_deleted(Py_ssize_t position, list deleted, Py_ssize_t* seen) except -1:
    """The position once `deleted` are gone. `seen` is a cursor in that list, kept between calls."""
    while seen[0] < len(deleted) and <Py_ssize_t>deleted[seen[0]] < position:
        seen[0] += 1
    while seen[0] and <Py_ssize_t>deleted[seen[0] - 1] >= position:
        seen[0] -= 1
    return position - seen[0]


cdef inline str clean_up(str text, str spaced, Span* spans, Py_ssize_t count):
    """Deletes the spaces of each `spaced` in the text."""
    cdef Py_ssize_t index, seen = 0, found = text.find(spaced)
    deleted = []
    while found >= 0:
        deleted += [found, found + len(spaced) - 1] if spaced.endswith(" ") else [found]
        found = text.find(spaced, found + len(spaced))
    for index in range(count if deleted else 0):
        spans[index].start = less_deleted(spans[index].start, deleted, &seen)
        spans[index].end = less_deleted(spans[index].end, deleted, &seen)
    return text.replace(spaced, spaced.strip())


cdef inline list span_list(const Span* spans, Py_ssize_t count, Py_ssize_t most):
    cdef Py_ssize_t index, last_end = 0
    cdef object end = 0
    found = [None] * count
    for index in range(count):
        start = end if spans[index].start == last_end else <object>min(spans[index].start, most)
        last_end = spans[index].end
        end = min(last_end, most)  # clipped: a custom `decode` can shorten earlier text
        span = (start, end)
        PyObject_GC_UnTrack(span)  # two ints are in no cycle, so the collector can skip it
        found[index] = span
    return found


cdef inline tuple text_with_spans(Kernel kernel, IdBatch ids, bint skip):
    cdef State state
    cdef Text text
    cdef Span* spans = <Span*>PyMem_Malloc(ids.count * sizeof(Span))
    if spans == NULL:
        raise MemoryError()
    text_init(&text)
    state_init(&state, &text, skip)
    state.leaves_spaces = True
    try:
        find_spans(kernel, &state, ids, spans)
        whole = text_slice(&text, 0, text.end)
        if type(kernel) is Table and (<Table>kernel).clean_up_spaces:
            for stage in range(CLEANUP_STAGES):
                whole = clean_up(whole, cleanup_pattern(stage).decode("ascii"), spans, ids.count)
        return whole, span_list(spans, ids.count, len(whole))
    finally:
        state_release(&state)
        text_clear(&text)
        PyMem_Free(spans)
