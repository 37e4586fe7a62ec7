# The way of decoded text through the marker stage and then the stop stage.
#
# The text stays in the stream's buffer, and the stages move positions in it:
#
#   | handed out | may become a stop | may become a marker |
#   0            sent                stops.searched        the end
#
# `markers` is None for a request with no sections. `parts` takes those that a marker ends.

from libc.stdint cimport int32_t, uint8_t

from detok._matching._markers cimport Markers, make_part
from detok._matching._stops cimport STOP, Stops, StopState, searching
from detok._parts._text cimport Text, text_length, text_slice

cdef struct Progress:
    Py_ssize_t num_tokens
    Py_ssize_t characters  # that have left the buffer
    StopState stops
    Py_ssize_t sent  # 0 between calls
    int32_t fired  # one more than the index of the stop string that cut the text, or 0
    uint8_t finish  # the index of the finish reason


cdef inline Progress new_progress(Stops stops, Markers markers) noexcept:
    cdef Progress at
    at.num_tokens = at.characters = at.sent = at.fired = at.finish = 0
    stops.begin(&at.stops, 0, markers is None or markers.section.has_stops)
    return at


cdef inline bint may_fire(const Progress* at, Stops stops) noexcept:
    return at.num_tokens > stops.min_tokens


cdef inline object stop_reason(const Progress* at, Stops stops, object otherwise):
    if at.fired:
        return stops.strings.patterns[at.fired - 1]
    return otherwise if at.finish else None


cdef inline void search(Progress* at, const Text* text, Stops stops, Py_ssize_t end) noexcept:
    if searching(stops, &at.stops) == NULL:
        at.stops.searched = end
        return
    at.fired = stops.search(&at.stops, text, end, may_fire(at, stops)) + 1
    if at.fired:
        at.finish = STOP


cdef inline int pass_cleared(
    Progress* at, const Text* text, Stops stops, Markers markers, list parts, Py_ssize_t end
) except -1:
    """The marker stage has read up to `end`. The stops get what is no marker."""
    cdef Py_ssize_t clear = markers.clear_until(text, at.stops.searched, end)
    cdef Py_ssize_t start = markers.skip_newlines(text, at.stops.searched, clear)
    if start != at.stops.searched:
        at.sent = at.stops.searched = start
    search(at, text, stops, clear)
    if markers.state.match >= 0 and not at.fired:
        if at.sent < clear:
            parts.append(make_part(markers, text_slice(text, at.sent, clear)))
        markers.cross(at.num_tokens)
        at.sent = end
        stops.begin(&at.stops, end, markers.section.has_stops and not at.finish)
    return 0


cdef inline int pass_text(
    Progress* at, const Text* text, Stops stops, Markers markers, list parts, Py_ssize_t start
) except -1:
    """Gives the stages the text from `start` on."""
    if markers is None:
        search(at, text, stops, text_length(text))
        return 0
    while start < text_length(text) and not at.fired:
        start = markers.scan_text(text, start)
        pass_cleared(at, text, stops, markers, parts, start)
    return 0


cdef inline str take_due(Progress* at, const Text* text, Stops stops):
    """Hands out the text that both stages have let go, since the last marker."""
    cdef Py_ssize_t end = at.stops.searched
    if at.stops.node and not at.finish:
        end -= stops.hold(&at.stops, text)
    due = text_slice(text, at.sent, end)
    at.sent = max(at.sent, end)
    return due
