# An update's logprobs as JSON: an entry for each row.
#
# They are written before the request moves, so that a fault in them changes nothing. Only then is
# it known how many ids were consumed, so each entry ends with a newline until `keep_rows`.

from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_CheckBuffer
from cpython.exc cimport PyErr_Clear
from cpython.float cimport PyFloat_AsDouble
from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memchr

from detok._parts._ids cimport checked_id, small_int
from detok.integrations._common._cells cimport id_at, value_at
from detok.integrations._common._json cimport (
    JsonWriter,
    LogprobEntries,
    prefetch_entry,
    put_literal,
)

cdef extern from "Python.h":
    int try_buffer "PyObject_GetBuffer"(PyObject* source, Py_buffer* view, int flags) noexcept


cdef inline int write_cell(
    JsonWriter out, LogprobEntries entries, int64_t id, double value, Py_ssize_t column,
    Py_ssize_t width,
) except -1:
    """Column 0 is the sampled token, and the others are its alternatives."""
    if column > 1:
        put_literal(out, b",")
    entries.open(out, id, value)
    if column:
        put_literal(out, b"}")
    else:
        put_literal(out, b',"top_logprobs":[')
    return put_literal(out, b"]}\n") if column == width - 1 else 0


cdef inline bint borrow(object table, Py_buffer* view, Py_ssize_t rows) noexcept:
    """Whether `table` is a 2-D buffer with that many rows, of native items of 4 or 8 bytes."""
    if not PyObject_CheckBuffer(table):
        return False
    if try_buffer(<PyObject*>table, view, PyBUF_RECORDS_RO) < 0:
        PyErr_Clear()  # the other way reads it, or says what is wrong
        return False
    if view.ndim == 2 and view.shape[0] == rows and view.shape[1] and view.strides != NULL:
        if view.itemsize in (4, 8) and view.format != NULL and view.format[0]:
            if not view.format[1]:
                return True
    PyBuffer_Release(view)
    return False


cdef inline int write_views(
    JsonWriter out, LogprobEntries entries, const Py_buffer* ids, const Py_buffer* values
) except -1:
    cdef Py_ssize_t row, column
    cdef int64_t id
    cdef double value
    for row in range(ids.shape[0]):
        for column in range(ids.shape[1]):
            prefetch_entry(entries, id_at(ids, row, column))
        for column in range(ids.shape[1]):
            id, value = id_at(ids, row, column), value_at(values, row, column)
            write_cell(out, entries, id, value, column, ids.shape[1])
    return 0


cdef inline bint write_buffers(
    JsonWriter out, LogprobEntries entries, object ids, object values, Py_ssize_t rows
) except -1:
    """False, with nothing written, unless both are arrays of the usual types and right shape."""
    cdef Py_buffer id_view, value_view
    cdef bint usual = False
    if not borrow(ids, &id_view, rows):
        return False
    if not borrow(values, &value_view, rows):
        PyBuffer_Release(&id_view)
        return False
    try:
        if id_view.format[0] in b"ilq" and value_view.format[0] in b"fd":
            usual = id_view.shape[1] == value_view.shape[1]
        if usual:
            write_views(out, entries, &id_view, &value_view)
    finally:
        PyBuffer_Release(&id_view)
        PyBuffer_Release(&value_view)
    return usual


cdef inline int write_row(
    JsonWriter out, LogprobEntries entries, tuple ids, tuple values
) except -1:
    cdef Py_ssize_t column, id
    if not 0 < len(ids) == len(values):
        raise ValueError(
            "a row of logprobs needs as many values as ids, and at least one, "
            f"but has {len(ids)} ids and {len(values)} values"
        )
    for column in range(len(ids)):
        prefetch_entry(entries, small_int(<PyObject*>ids[column]))
    for column in range(len(ids)):
        id = small_int(<PyObject*>ids[column])
        if id < 0:
            exact = checked_id(ids[column])
            id = small_int(<PyObject*>exact)
        write_cell(out, entries, id, PyFloat_AsDouble(values[column]), column, len(ids))
    return 0


cdef inline void keep_rows(JsonWriter out, Py_ssize_t start, Py_ssize_t rows) noexcept:
    """Drops all but that many of the entries after `start`, and ends each with a comma."""
    cdef uint8_t* newline
    while rows > 0 and start < out.length:
        newline = <uint8_t*>memchr(out.data + start, c"\n", out.length - start)
        newline[0] = c","
        start, rows = newline + 1 - out.data, rows - 1
    out.length = start
