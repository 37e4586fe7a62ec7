# `update_batch`: one engine step for many requests, in one call that is all or nothing.
#
# Each request has a transaction of its own, and none of them ends until every row has been fed.

cdef enum:
    ROWS_AHEAD = 12  # a large batch is not in the processor's cache


cdef inline void look_ahead(PyObject** requests, Rows batch, Py_ssize_t index) noexcept:
    """Prefetches for two later rows, which are likely to have this request's vocabulary."""
    cdef const Gate* gate = &(<Request>requests[index])._gate
    cdef Py_ssize_t near = batch.rows[index + ROWS_AHEAD].start
    cdef Py_ssize_t far = batch.rows[index + 2 * ROWS_AHEAD].start
    prefetch(&(<Request>requests[index + ROWS_AHEAD])._undo)
    prefetch(&(<Request>requests[index + ROWS_AHEAD])._gate.is_guarded)
    if HAS_GIL and gate.until and far < batch.ids.count:  # with no GIL, it is not yet ours to read
        prefetch(cache_place(&(<Table>gate.table).cache, batch.ids.values[far]))
        id = batch.ids.values[near]
        cached = cache_place(&(<Table>gate.table).cache, id)
        prefetch(cached.text)
        prefetch_slot(gate.table, id if cached.tag != ~id else 0)


cdef inline Undo* undo_among(Request request, Undo* undos, Py_ssize_t count) noexcept:
    """The one of these whose transaction has claimed the request, or NULL."""
    cdef size_t offset = <size_t>request._undo - <size_t>undos
    return <Undo*>request._undo if offset < count * sizeof(Undo) else NULL


cdef inline object feed_row(
    Request request, Undo* undo, Rows batch, Py_ssize_t index, bint as_parts, list ended
):
    cdef Ids ids
    cdef Span row = batch.rows[index]
    cdef bint was_open = not request._at.finish
    if batch.texts is not None:
        ids_for(request._vocab, batch.texts.get(index))
    ids.values, ids.count = batch.ids.values + row.start, row.end - row.start
    ids.oversize = <PyObject*>batch.ids.oversize
    chunk = feed(request, undo, &ids, None, None)
    if was_open and request._at.finish:
        ended.append(index)
    return parts_in(request, chunk) if as_parts else content_in(request, chunk)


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
    cdef Request request
    if batch.count != count:
        raise ValueError(f"there are {count} requests but {batch.count} rows of ids")
    cdef list deltas = [None] * count, ended = []
    result = deltas, ended
    block = new_block(count, sizeof(Undo))
    cdef Undo* undos = <Undo*><char*>block
    try:
        for index in range(count):
            request = <Request>each[index]
            if Py_TYPE(request).tp_base != <PyTypeObject*>Request:
                raise TypeError(f"requests[{index}] must be a Detokenizer, not {describe(request)}")
            if index + 2 * ROWS_AHEAD < count:
                look_ahead(each, batch, index)
            with cython.critical_section(request):
                undo = undo_among(request, undos, index)  # it may stand here twice
                if undo == NULL:
                    undo = &undos[index]
                    begin(request, undo)
                reached += 1
                delta = feed_row(request, undo, batch, index, as_parts, ended)
            Py_INCREF(delta)
            PyList_SetItem(deltas, index, delta)
        PyErr_CheckSignals()
        done = True
    finally:
        for index in range(reached):
            request = <Request>each[index]
            with cython.critical_section(request):
                if request._undo == &undos[index]:
                    end(request, &undos[index], done)
    return result
