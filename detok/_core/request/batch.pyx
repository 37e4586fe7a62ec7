# `update_batch`: one engine step for many requests, in one call that is all or nothing.
#
# Each request has a transaction of its own, and none of them ends until every row has been fed.
#
# Relies on buffers/rows.pyx and transaction.pyx.

cdef enum:
    ROWS_AHEAD = 12  # a large batch is not in the processor's cache


cdef PyTypeObject* checked_request(object request, Py_ssize_t index) except NULL:
    if not isinstance(request, Request):
        raise TypeError(f"requests[{index}] must be a Detokenizer, not {describe(request)}")
    return Py_TYPE(request)


cdef inline void look_ahead(PyObject** requests, Rows batch, Py_ssize_t index) noexcept:
    cdef Py_ssize_t near = batch.rows[index + ROWS_AHEAD].start
    cdef Py_ssize_t far = batch.rows[index + 2 * ROWS_AHEAD].start
    prefetch_request(<Request>requests[index + ROWS_AHEAD])
    if far < batch.ids.count:
        prefetch_tokens(<Request>requests[index], batch.ids.values[near], batch.ids.values[far])


cdef inline object feed_row(
    Request request, Call* call, Rows batch, Py_ssize_t index, bint as_parts, list ended
):
    cdef Row row = batch.rows[index]
    cdef Update update = update_of(batch.ids.values + row.start, row.end - row.start, None)
    cdef bint was_open = request._gate.until != 0 or not request._at.finish
    update.oversize = <PyObject*>batch.ids.oversize
    chunk = feed(request, call, &update)
    if call.saved != NULL and was_open and request._at.finish:
        ended.append(index)
    return parts_in(request, chunk) if as_parts else content_in(request, call, chunk)


def update_batch(requests, ids, offsets=None, *, parts=False):
    """Gives each request its row of `ids`. Returns their deltas, and the rows that finished.

    `ids` has one id or one row for each request, or with `offsets` is flat, and row `i` is
    `ids[offsets[i]:offsets[i + 1]]`. Negative ids at the end of a row are padding. With `parts`,
    each row has its parts in place of its content.
    """
    if isinstance(requests, (set, frozenset)):
        raise TypeError("requests must be in the order of their rows, and a set has no order")
    cdef bint as_parts = checked_flag(parts, "parts"), done = False
    cdef tuple owned = tuple(requests)  # a `decode` may change a list
    cdef PyObject** each = PySequence_Fast_ITEMS(owned)
    cdef Rows batch = Rows.__new__(Rows, ids, offsets)
    cdef Py_ssize_t index, reached = 0, count = len(owned)
    cdef Call* call
    cdef PyTypeObject* known_type = NULL
    if batch.count != count:
        raise ValueError(f"there are {count} requests but {batch.count} rows of ids")
    if batch.texts:
        for index, text in batch.texts.items():
            checked_request(owned[index], index)
            if not takes_text(<Request>owned[index]):
                raise wrong_form(text)
    cdef list deltas = [None] * count, ended = []
    result = deltas, ended
    cdef Call* calls = <Call*>PyMem_Malloc(count * sizeof(Call))
    if calls == NULL:
        raise MemoryError()
    try:
        for index in range(count):
            if Py_TYPE(<object>each[index]) != known_type:
                known_type = checked_request(<object>each[index], index)
            if index + 2 * ROWS_AHEAD < count:
                look_ahead(each, batch, index)
            with cython.critical_section(<Request>each[index]):
                call = call_among(<Request>each[index], calls, index)  # it may stand here twice
                if call == NULL:
                    call = &calls[index]
                    begin(<Request>each[index], call)
                reached += 1
                delta = feed_row(<Request>each[index], call, batch, index, as_parts, ended)
            deltas[index] = delta
        PyErr_CheckSignals()
        done = True
    finally:
        for index in range(reached):
            with cython.critical_section(<Request>each[index]):
                if call_among(<Request>each[index], &calls[index], 1) != NULL:
                    end(<Request>each[index], &calls[index], done)
        PyMem_Free(calls)
    return result
