# `update_batch`: one engine step for many requests, in one call that is all or nothing.
#
# Each request has a transaction of its own, and none of them ends until every row has been fed.
#
# Relies on buffers/rows.pyx and transaction.pyx.

from detok._describe import describe

from cpython.exc cimport PyErr_CheckSignals
from cpython.list cimport PyList_New, PyList_SET_ITEM
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF
from cpython.sequence cimport PySequence_Fast_ITEMS

cdef enum:
    ROWS_AHEAD = 8  # a large batch is not in the processor's cache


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
    if batch.count != count:
        raise ValueError(f"there are {count} requests but {batch.count} rows of ids")
    for index in range(count):
        if not isinstance(<object>each[index], Request):
            raise TypeError(
                f"requests[{index}] must be a Detokenizer, not {describe(<object>each[index])}"
            )
    cdef list deltas = PyList_New(count), ended = []
    result = deltas, ended
    cdef Call* calls = <Call*>PyMem_Malloc(count * sizeof(Call))
    if calls == NULL:
        raise MemoryError()
    try:
        for index in range(count):
            if index + 2 * ROWS_AHEAD < count:
                prefetch_request(<Request>each[index + 2 * ROWS_AHEAD])
                if batch.rows[index + ROWS_AHEAD].start < batch.ids.count:
                    prefetch_token(
                        <Request>each[index + ROWS_AHEAD],
                        batch.ids.values[batch.rows[index + ROWS_AHEAD].start],
                    )
            with cython.critical_section(<Request>each[index]):
                call = call_among(<Request>each[index], calls, index)  # it may stand here twice
                if call == NULL:
                    call = &calls[index]
                    begin(<Request>each[index], call)
                reached += 1
                delta = feed_row(<Request>each[index], call, batch, index, as_parts, ended)
            Py_INCREF(delta)
            PyList_SET_ITEM(deltas, index, delta)
        PyErr_CheckSignals()
        done = True
    finally:
        for index in range(reached):
            with cython.critical_section(<Request>each[index]):
                if call_among(<Request>each[index], &calls[index], 1) != NULL:
                    end(<Request>each[index], &calls[index], done)
        PyMem_Free(calls)
    return result
