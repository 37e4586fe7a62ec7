# Which characters of a text each id gave bytes to.
#
# After each id, the text so far is what has come out and a "tail" that waits, in which a cut
# character stands as U+FFFD. An id's span is what it adds to that, and it shares a character with
# earlier ids if it goes on with their tail. Spaces are cleaned up last, and the spans follow.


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
    if tail.endswith(MARK) and len(now) - len(tail) < len(alone) and alone.startswith(MARK):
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


cdef inline str clean_up(str text, str spaced, Span* spans, Py_ssize_t count):
    """Deletes the spaces of each `spaced` in the text."""
    cdef Py_ssize_t index, found = text.find(spaced)
    deleted = []
    while found >= 0:
        deleted += [found, found + len(spaced) - 1] if spaced.endswith(" ") else [found]
        found = text.find(spaced, found + len(spaced))
    for index in range(count if deleted else 0):
        spans[index].start -= bisect_left(deleted, spans[index].start)
        spans[index].end -= bisect_left(deleted, spans[index].end)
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
    cdef Scratch scratch = new_scratch(skip)
    block = new_block(ids.count, sizeof(Span))
    cdef Span* spans = <Span*><char*>block
    scratch.state.leaves_spaces = True
    find_spans(kernel, &scratch.state, ids, spans)
    text = text_take(&scratch.text)
    if type(kernel) is Table and (<Table>kernel).clean_up_spaces:
        for stage in range(CLEANUP_STAGES):
            text = clean_up(text, cleanup_pattern(stage).decode("ascii"), spans, ids.count)
    return text, span_list(spans, ids.count, len(text))
