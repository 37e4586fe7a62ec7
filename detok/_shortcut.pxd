# The usual update: whole tokens that end no stop and touch no marker.
#
# `look` makes the update's text and changes nothing; `accept` then moves the request on and
# cannot fail. So there is nothing to roll back. Any other update takes `Detokenizer._advance`.

from cpython.object cimport PyObject
from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memcpy

from detok._kernels._run cimport Run, run_gather, run_text
from detok._kernels._strs cimport cache_place, cached_signature
from detok._kernels._table cimport Table, plain_text
from detok._matching._automaton cimport Graph, Scan, add_starts, hold_at, scan
from detok._matching._flow cimport Progress
from detok._matching._markers cimport Markers, make_part
from detok._matching._stops cimport Stops, holds_back, searching
from detok._parts._filters cimport Starts, Watch, may_begin, watch_more, watches
from detok._parts._ids cimport FewIds
from detok._parts._text cimport Text, text_drop, text_length, text_reserve, text_slice
from detok._stream cimport Checkpoint, DecodeStream, is_plain

cdef struct Saved:
    # What any other update goes back to if it raises.
    Progress at
    Checkpoint stream

cdef struct Shortcut:
    # What `look` needs to know of a request, worked out after each other update. All borrowed.
    Py_ssize_t until  # it serves while `num_tokens` stays below this; 0 if it is closed
    PyObject* table
    bint is_content
    bint holds_back
    Starts starts  # of the two automata together
    Watch watch  # ids that may stop, or be of a marker
    const Graph* stops  # or NULL
    const Graph* markers
    Text* text

cdef struct Step:
    # What `look` found, for `accept`.
    uint32_t count
    uint32_t characters
    uint32_t node
    uint32_t added  # bytes that `look` left past the end of the stream's text
    uint32_t held  # bytes of that text that stay in it


cdef inline void open_shortcut(
    Shortcut* shortcut, const Progress* at, DecodeStream stream, Stops stops, Markers markers
) noexcept:
    shortcut.until = 0
    if not is_plain(stream) or at.finish or at.stops.searched != text_length(&stream.text):
        return
    shortcut.table, shortcut.text = <PyObject*>stream.table, &stream.text
    shortcut.watch, shortcut.starts = stops.watch, Starts(0, 0)
    shortcut.stops, shortcut.holds_back = searching(stops, &at.stops), holds_back(stops, &at.stops)
    shortcut.markers, shortcut.is_content = NULL, True
    if markers is not None:
        if markers.state.node or markers.state.drops_newlines:
            return
        watch_more(&shortcut.watch, markers.section.watch)
        shortcut.markers, shortcut.is_content = markers.section.in_text, markers.section.index == 0
    if shortcut.markers != NULL:
        add_starts(&shortcut.starts, shortcut.markers)
    if shortcut.stops != NULL:
        add_starts(&shortcut.starts, shortcut.stops)
    shortcut.until = stops.max_tokens


cdef inline str look(
    const Shortcut* shortcut, const Progress* at, const int32_t* ids, Py_ssize_t count, Step* step
):
    """The text of an update, or None if it is not of the usual kind."""
    if not 0 < count < shortcut.until - at.num_tokens:
        return None
    step.node = step.added = 0
    if count == 1 and passes_unread(shortcut, at, ids[0]):
        text = plain_text(shortcut.table, ids[0])
    else:
        text = look_at_run(shortcut, at, ids, count, step)
    if text is not None:
        step.count, step.characters = count, len(text)
    return text


cdef inline bint passes_unread(const Shortcut* shortcut, const Progress* at, int32_t id) noexcept:
    if id < 0 or at.stops.node or (shortcut.watch.bits and watches(&shortcut.watch, id)):
        return False
    return not shortcut.starts.firsts or (
        cache_place((<Table>shortcut.table).cache, id).id == id
        and not may_begin(&shortcut.starts, cached_signature((<Table>shortcut.table).cache, id))
    )


cdef inline str look_at_run(
    const Shortcut* shortcut, const Progress* at, const int32_t* ids, Py_ssize_t count, Step* step
):
    cdef Py_ssize_t index, held = 0
    cdef Scan found
    cdef Run run
    for index in range(count if shortcut.watch.bits else 0):
        if watches(&shortcut.watch, ids[index]):
            return None
    if not run_gather(&run, shortcut.table, ids, count):
        return None
    if shortcut.markers != NULL and scan(shortcut.markers, 0, run.bytes, 0, run.length).node:
        return None
    if shortcut.stops != NULL:
        found = scan(shortcut.stops, at.stops.node, run.bytes, 0, run.length)
        step.node = found.node
        held = hold_at(shortcut.stops, found.node) if shortcut.holds_back else 0
        if found.match >= 0 or held > at.stops.searched + run.length:
            return None
    if held or at.stops.searched:
        memcpy(text_reserve(shortcut.text, run.length), run.bytes, run.length)
        step.added, step.held = run.length, held
        return text_slice(shortcut.text, 0, at.stops.searched + run.length - held)
    return plain_text(shortcut.table, ids[0]) if count == 1 else run_text(&run)


cdef inline void accept(const Shortcut* shortcut, Progress* at, const Step* step) noexcept:
    """The ring is left alone: a table only asks of a settled ring whether it is empty."""
    at.num_tokens += step.count
    at.characters += step.characters
    at.stops.node = step.node
    if step.added:
        shortcut.text.end += step.added
        text_drop(shortcut.text, text_length(shortcut.text) - step.held)
        at.stops.searched = step.held


cdef inline str usual_text(const Shortcut* shortcut, Progress* at, const FewIds* few):
    """What `update` gives for a usual update. None, and no change, for any other."""
    cdef Step step
    if few.count == 1 < shortcut.until - at.num_tokens and shortcut.is_content:
        if passes_unread(shortcut, at, few.values[0]):  # the commonest of all needs no `Step`
            text = plain_text(shortcut.table, few.values[0])
            if text is not None:
                at.num_tokens += 1
                at.characters += len(text)
            return text
    text = look(shortcut, at, few.values, few.count, &step)
    if text is not None:
        accept(shortcut, at, &step)
        if not shortcut.is_content:
            return ""
    return text


cdef inline list usual_parts(
    const Shortcut* shortcut, Progress* at, Markers markers, const FewIds* few
):
    """The same for `update_parts`. The request must be claimed: a new list may run a finalizer."""
    cdef Step step
    text = look(shortcut, at, few.values, few.count, &step)
    if text is None:
        return None
    parts = [make_part(markers, text)] if text else []
    accept(shortcut, at, &step)
    return parts
