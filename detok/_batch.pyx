"""`update_batch`: one engine step for many requests, in one call that is all or nothing.

It goes over the requests three times: to claim them, to make their texts, and to let them go.
A usual row changes its request only in that last pass; any other can be rolled back until then.
"""

from detok._describe import describe

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.list cimport PyList_New, PyList_SET_ITEM
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.stdint cimport int32_t

from detok._detokenizer cimport Detokenizer
from detok._kernels._strs cimport cache_place
from detok._kernels._table cimport Table
from detok._parts._rows cimport Row, Rows
from detok._shortcut cimport Saved, Step, accept, look

cdef extern from "_cpython.h":
    void prefetch "DETOK_PREFETCH"(const void* address) noexcept

cdef enum:
    AHEAD = 8  # rows; a large batch is not in the processor's cache


cdef int save(Detokenizer request) except -1:
    """`release` frees the room."""
    cdef Saved* room
    if request._saved == NULL:
        room = <Saved*>PyMem_Malloc(sizeof(Saved))
        if room == NULL:
            raise MemoryError()
        request._save(room)
    return 0


cdef inline int claim(Detokenizer request, Rows batch) except -1:
    with cython.critical_section(request):
        if request._caller == NULL and request._shortcut.until:
            request._caller = <void*>batch
        elif request._caller == <void*>batch:
            save(request)  # its second row must see what its first did
        else:
            request._claim(<void*>batch)
    return 0


cdef inline void fetch_token(Detokenizer request, int32_t id) noexcept:
    if request._shortcut.until and 0 <= id < (<Table>request._shortcut.table).size:
        prefetch(cache_place((<Table>request._shortcut.table).cache, id))
        prefetch(&(<Table>request._shortcut.table).slots[id])


cdef str advance(Detokenizer request, Rows batch, Py_ssize_t index, list ended):
    cdef Row row = batch.rows[index]
    with cython.critical_section(request):
        if request._at.finish:
            return ""
        save(request)
        request._advance(batch.ids.values + row.start, row.end - row.start, batch.ids.oversize, 0)
        if request._at.finish:
            ended.append(index)
        return request._extract(None)


cdef inline str text_of_row(
    Detokenizer request, Rows batch, Py_ssize_t index, Step* step, list ended
):
    cdef Row row = batch.rows[index]
    text = look(
        &request._shortcut, &request._at, batch.ids.values + row.start, row.end - row.start, step
    )
    if text is None:
        step.count = 0
        return advance(request, batch, index, ended)
    return text if request._shortcut.is_content else ""


cdef inline void release(Detokenizer request, Rows batch, const Step* step) noexcept:
    """With no step, the call has failed."""
    with cython.critical_section(request):
        if request._caller != <void*>batch:
            pass  # an earlier row had it too
        elif step != NULL and step.count:
            accept(&request._shortcut, &request._at, step)
            request._caller = NULL
        else:
            room = request._saved
            request._release(step != NULL)
            PyMem_Free(room)


def update_batch(requests, ids, offsets=None):
    """Gives each request its row of `ids`. Returns their deltas, and the rows that finished.

    `ids` has one id or one row for each request, or with `offsets` is flat, and row `i` is
    `ids[offsets[i]:offsets[i + 1]]`. Negative ids at the end of a row are padding.
    """
    if isinstance(requests, (set, frozenset)):
        raise TypeError("requests must be in the order of their rows, and a set has no order")
    cdef tuple owned = tuple(requests)  # a `decode` may change a list
    cdef PyObject** each = PySequence_Fast_ITEMS(owned)
    cdef Rows batch = Rows.__new__(Rows, ids, offsets)
    cdef Py_ssize_t index, claimed = 0, count = len(owned)
    cdef bint done = False
    if batch.count != count:
        raise ValueError(f"there are {count} requests but {batch.count} rows of ids")
    cdef list texts = PyList_New(count), ended = []
    result = texts, ended
    cdef Step* steps = <Step*>PyMem_Malloc(count * sizeof(Step))
    if steps == NULL:
        raise MemoryError()
    try:
        for index in range(count):
            if type(<object>each[index]) is not Detokenizer:
                raise TypeError(
                    f"requests[{index}] must be a Detokenizer, not {describe(<object>each[index])}"
                )
            claim(<Detokenizer>each[index], batch)
            claimed += 1
        for index in range(count):
            if index + 2 * AHEAD < count:
                prefetch(&(<Detokenizer>each[index + 2 * AHEAD])._at)
                prefetch(&(<Detokenizer>each[index + 2 * AHEAD])._shortcut.watch)
                if batch.rows[index + AHEAD].start < batch.ids.count:
                    fetch_token(
                        <Detokenizer>each[index + AHEAD],
                        batch.ids.values[batch.rows[index + AHEAD].start],
                    )
            text = text_of_row(<Detokenizer>each[index], batch, index, &steps[index], ended)
            Py_INCREF(text)
            PyList_SET_ITEM(texts, index, text)
        PyErr_CheckSignals()
        done = True
    finally:
        for index in range(claimed):
            release(<Detokenizer>each[index], batch, &steps[index] if done else NULL)
        PyMem_Free(steps)
    return result
