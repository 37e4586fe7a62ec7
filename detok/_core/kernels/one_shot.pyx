# Decoding ids that are all there already: one row, or a batch of them.

cdef enum:
    # With fewer ids, taking the GIL back from a busy thread could cost more than decoding does.
    FEWEST_WITHOUT_GIL = 1 << 14
    MOST_AT_ONCE = 1 << 20  # ids that are decoded between two checks for Ctrl-C


cdef int push_many(Kernel kernel, State* state, const int32_t* ids, Py_ssize_t count) except -1:
    """Pushes each id in turn. Ctrl-C can interrupt it."""
    cdef Py_ssize_t done = 0, taken = 1
    while done < count:
        if type(kernel) is Table:
            taken = min(count - done, <Py_ssize_t>IDS_BETWEEN_SIGNALS)
            (<Table>kernel).push_all(state, ids + done, taken)
        else:
            kernel.push(state, ids[done])
        done += taken
        if done & (IDS_BETWEEN_SIGNALS - 1) == 0:
            PyErr_CheckSignals()
    return 0


cdef inline str decode_one(Kernel kernel, const int32_t* ids, Py_ssize_t count, bint skip):
    cdef Scratch scratch = new_scratch(skip)
    push_many(kernel, &scratch.state, ids, count)
    kernel.flush(&scratch.state)
    return text_take(&scratch.text)


cdef inline list decode_rows(Kernel kernel, Rows batch, bint skip):
    cdef const int32_t* ids = batch.ids.values
    cdef Span* rows = batch.rows
    cdef Span row
    cdef Py_ssize_t first, last_start, done = 0
    texts = []
    if type(kernel) is not Table or batch.ids.count < FEWEST_WITHOUT_GIL:
        for row in rows[:batch.count]:
            texts.append(decode_one(kernel, ids + row.start, row.end - row.start, skip))
        return texts
    cdef Table table = <Table>kernel
    cdef Scratch scratch = new_scratch(skip)
    while done < batch.count:
        first, last_start = done, rows[done].start + MOST_AT_ONCE
        with nogil:  # each row becomes the place of its text
            while done < batch.count and rows[done].start < last_start:
                row, rows[done].start = rows[done], scratch.text.end
                state_init(&scratch.state, &scratch.text, skip)
                table.push_all(&scratch.state, ids + row.start, row.end - row.start)
                table._flush(&scratch.state)
                rows[done].end = scratch.text.end
                done += 1
        for row in rows[first:done]:
            texts.append(text_slice(&scratch.text, row.start, row.end))
        scratch.text.end = 0
        PyErr_CheckSignals()
    return texts
