# A request's text on its way out: past the stops, and into a delta or a `Part`.
#
# The text stays in the stream's buffer until the call has succeeded, and positions move in it:
#
#   | handed out | may become a stop |
#   0            sent                stops.searched

cdef tuple FINISH_REASONS = (None, "stop", "length", "abort")
cdef object PART = Part


cdef int checked_finish(object reason) except -1:
    cdef int finish
    for finish in range(STOP, ABORT + 1):
        if isinstance(reason, str) and <str>reason == <str>FINISH_REASONS[finish]:
            return finish
    error = ValueError if isinstance(reason, str) else TypeError
    raise error(f'a finish reason is "stop", "length" or "abort", not {describe(reason)}')


cdef inline void put_item(object items, Py_ssize_t index, object item) noexcept:
    Py_INCREF(item)
    PyTuple_SET_ITEM(items, index, item)


cdef inline object make_part(object section, object number, str text):
    part = allocate(<PyObject*>PART, 3)
    put_item(part, 0, section)
    put_item(part, 1, number)
    put_item(part, 2, text)
    return part


cdef inline void search_stops(const Output* out) noexcept:
    """Gives the stops the text that is new. Once one has fired, later text is never sent."""
    cdef Progress* at = out.at
    if at.fired:
        return
    if searching(<Stops>out.stops, &at.stops) == NULL:
        at.stops.searched = text_length(out.text)
        return
    at.fired = (<Stops>out.stops).search(&at.stops, out.text, at.may_fire) + 1
    if at.fired:
        at.finish = STOP


cdef void drop_newlines(const Output* out) noexcept:
    """Passes over the newlines that the new text starts with.

    A stop may begin in them, but not end in them.
    """
    cdef Progress* at = out.at
    cdef Py_ssize_t start = at.stops.searched, end = start, length = text_length(out.text)
    while end < length and text_bytes(out.text)[end] == b"\n":
        end += 1
    if end > start and not at.fired:
        text_cut(out.text, end)
        (<Stops>out.stops).search(&at.stops, out.text, False)
        text_cut(out.text, length)
        at.sent = end


cdef inline str take_due(const Output* out, bytes waiting):
    """Hands out the text that can be no stop. `waiting` is text that may follow it."""
    cdef Progress* at = out.at
    cdef Py_ssize_t end = at.stops.searched
    if at.stops.node and not at.finish:
        end -= (<Stops>out.stops).hold(&at.stops, waiting)
    due = text_slice(out.text, at.sent, end)
    at.sent = max(at.sent, end)
    return due


cdef str end_stretch(const Output* out, bint stops_count_next):
    """Hands out all the text. No stop matches across this place."""
    cdef Progress* at = out.at
    rest = text_slice(out.text, at.sent, at.stops.searched)
    at.sent = text_length(out.text)
    stops_count_next &= not (at.finish and (<Stops>out.stops).shows_stop)
    (<Stops>out.stops).begin(&at.stops, at.sent, stops_count_next)
    return rest
