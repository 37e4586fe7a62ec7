# The usual update: whole tokens that end no stop and touch no marker.
#
# `look` makes the update's text and changes nothing; `accept` then moves the request on and
# cannot fail. So there is nothing to roll back. Any other update takes `Detokenizer._advance`.

from cpython.object cimport PyObject
from libc.stdint cimport int32_t, uint8_t, uint32_t
from libc.string cimport memcpy, memmove, memset

from detok._kernels._run cimport Run, run_gather, run_text
from detok._kernels._strs cimport cache_place, cached_signature
from detok._kernels._table cimport Table, plain_text
from detok._matching._automaton cimport Automaton, Scan, hold_at, scan
from detok._matching._flow cimport Progress
from detok._matching._markers cimport Markers, make_part
from detok._matching._stops cimport Stops, holds_back, searching
from detok._parts._filters cimport Starts, Watch, may_begin, watch_more, watches
from detok._parts._ids cimport FewIds, read_few
from detok._parts._text cimport Text, text_length
from detok._stream cimport Checkpoint, DecodeStream, is_plain

cdef enum:
    HELD_BYTES = 16  # the most text that this path holds back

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
    PyObject* stops  # an Automaton, or NULL
    PyObject* markers
    Text* text

cdef struct Step:
    # What `look` found, for `accept`.
    int32_t count
    int32_t characters
    uint32_t node
    uint32_t held
    uint8_t held_bytes[HELD_BYTES]


cdef inline void open_shortcut(
    Shortcut* shortcut, const Progress* at, DecodeStream stream, Stops stops, Markers markers
) noexcept:
    cdef Automaton automaton = searching(stops, &at.stops)
    cdef Py_ssize_t held = text_length(&stream.text)
    memset(shortcut, 0, sizeof(Shortcut))
    shortcut.table, shortcut.text = <PyObject*>stream.table, &stream.text
    shortcut.watch = stops.watch
    shortcut.holds_back = holds_back(stops, &at.stops)
    shortcut.is_content = markers is None or markers.section.index == 0
    if markers is not None:
        watch_more(&shortcut.watch, markers.section.watch)
        if markers.state.node or markers.state.drops_newlines:
            return
        if markers.section.in_text is not None:
            shortcut.markers = <PyObject*>markers.section.in_text
            shortcut.starts = markers.section.in_text.starts
    if automaton is not None:
        shortcut.stops = <PyObject*>automaton
        shortcut.starts.firsts |= automaton.starts.firsts
        shortcut.starts.seconds |= automaton.starts.seconds
    if is_plain(stream) and not at.finish and at.stops.searched == held <= HELD_BYTES:
        if stream.text.start:
            memmove(stream.text.data, stream.text.data + stream.text.start, held)
            stream.text.start, stream.text.end = 0, held
        shortcut.until = stops.max_tokens


cdef inline str look(
    const Shortcut* shortcut, const Progress* at, const int32_t* ids, Py_ssize_t count, Step* step
):
    """The text of an update, or None if it is not of the usual kind."""
    if not 0 < count < shortcut.until - at.num_tokens:
        return None
    step.node = step.held = 0
    if count == 1 and not at.stops.node and passes_unread(shortcut, ids[0]):
        text = plain_text(shortcut.table, ids[0])
    else:
        text = look_at_run(shortcut, at, ids, count, step)
    if text is not None:
        step.count, step.characters = <int32_t>count, len(text)
    return text


cdef inline bint passes_unread(const Shortcut* shortcut, int32_t id) noexcept:
    if id < 0 or (shortcut.watch.bits and watches(&shortcut.watch, id)):
        return False
    return not shortcut.starts.firsts or (
        cache_place((<Table>shortcut.table).cache, id).id == id
        and not may_begin(&shortcut.starts, cached_signature((<Table>shortcut.table).cache, id))
    )


cdef inline str look_at_run(
    const Shortcut* shortcut, const Progress* at, const int32_t* ids, Py_ssize_t count, Step* step
):
    cdef Py_ssize_t index, held = at.stops.searched
    cdef Scan found
    cdef Run run
    for index in range(count if shortcut.watch.bits else 0):
        if watches(&shortcut.watch, ids[index]):
            return None
    if held:
        memcpy(run.bytes, shortcut.text.data, HELD_BYTES)
    if not run_gather(&run, held, <Table>shortcut.table, ids, count):
        return None
    if shortcut.markers != NULL:
        if scan(<Automaton>shortcut.markers, 0, run.bytes, held, run.length).node:
            return None
    if shortcut.stops != NULL:
        found = scan(<Automaton>shortcut.stops, at.stops.node, run.bytes, held, run.length)
        step.node = found.node
        step.held = hold_at(<Automaton>shortcut.stops, found.node) if shortcut.holds_back else 0
        if found.match >= 0 or step.held > min(HELD_BYTES, run.length):
            return None
        memcpy(step.held_bytes, run.bytes + run.length - step.held, HELD_BYTES)
    if count == 1 and not held and not step.held:
        return plain_text(shortcut.table, ids[0])
    for index in range(held):
        run.is_ascii &= run.bytes[index] < 0x80
    return run_text(&run, run.length - step.held)


cdef inline void accept(const Shortcut* shortcut, Progress* at, const Step* step) noexcept:
    """The ring is left alone: a table only asks of a settled ring whether it is empty."""
    at.num_tokens += step.count
    at.characters += step.characters
    if at.stops.node | step.node:
        memcpy(shortcut.text.data, step.held_bytes, HELD_BYTES)
        at.stops.node = step.node
        at.stops.searched = shortcut.text.end = step.held


cdef inline str usual_text(const Shortcut* shortcut, Progress* at, object ids):
    """What `update` gives for a usual update. None, and no change, for any other."""
    cdef FewIds few
    cdef Step step
    read_few(ids, &few)
    text = look(shortcut, at, few.values, few.count, &step)
    if text is not None:
        accept(shortcut, at, &step)
        if not shortcut.is_content:
            return ""
    return text


cdef inline list usual_parts(const Shortcut* shortcut, Progress* at, Markers markers, object ids):
    """The same for `update_parts`. The request must be claimed: a new list may run a finalizer."""
    cdef FewIds few
    cdef Step step
    read_few(ids, &few)
    text = look(shortcut, at, few.values, few.count, &step)
    if text is None:
        return None
    parts = [make_part(markers, text)] if text else []
    accept(shortcut, at, &step)
    return parts
