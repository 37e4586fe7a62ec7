# Decoding ids that are all there already: one row, or a batch of them.
#
# Relies on buffers/ and table.pyx.

cdef enum:
    # With fewer ids, taking the GIL back from a busy thread could cost more than decoding does.
    FEWEST_WITHOUT_GIL = 1 << 14
    MOST_AT_ONCE = 1 << 20  # ids that are decoded between two checks for Ctrl-C


cdef inline str decode_one(Kernel kernel, const int32_t* ids, Py_ssize_t count, bint skip):
    cdef State state
    cdef Text text
    text_init(&text)
    state_init(&state, &text, skip)
    try:
        push_many(kernel, &state, ids, count)
        kernel.flush(&state)
        return text_slice(&text, 0, text.end)
    finally:
        state_release(&state)
        text_clear(&text)


cdef inline Py_ssize_t decode_some(
    Table table, Text* text, const int32_t* ids, Row* rows, Py_ssize_t count, bint skip
) except -1 nogil:
    """Decodes the first rows, and turns each into the place of its text. Returns how many."""
    cdef State state
    cdef Py_ssize_t start, done = 0, last_start = rows[0].start + MOST_AT_ONCE
    while done < count and rows[done].start < last_start:
        start = text.end
        state_init(&state, text, skip)
        table.decode(&state, ids + rows[done].start, rows[done].end - rows[done].start)
        rows[done].start, rows[done].end = start, text.end
        done += 1
    return done


cdef inline list decode_rows(Kernel kernel, Rows batch, bint skip):
    cdef const int32_t* ids = batch.ids.values
    cdef Row* rows = batch.rows
    cdef Row row
    cdef Py_ssize_t index, done, left = batch.count
    cdef Text text
    texts = []
    if type(kernel) is not Table or batch.ids.count < FEWEST_WITHOUT_GIL:
        for row in rows[:left]:
            texts.append(decode_one(kernel, ids + row.start, row.end - row.start, skip))
        return texts
    cdef Table table = <Table>kernel
    text_init(&text)
    try:
        while left:
            with nogil:
                done = decode_some(table, &text, ids, rows, left, skip)
            for index in range(done):
                texts.append(text_slice(&text, rows[index].start, rows[index].end))
            text.end = 0
            rows += done
            left -= done
            PyErr_CheckSignals()
        return texts
    finally:
        text_clear(&text)
