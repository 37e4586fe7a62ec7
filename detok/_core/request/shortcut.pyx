# The usual update: whole tokens that end no stop and touch no marker.
#
# `look` makes the update's text and changes nothing; `accept` then moves the request on and
# cannot fail. So there is nothing to save or roll back. Only transaction.pyx calls these.
#
# Relies on kernels/table_run.pyx, stream.pyx and matching/.

from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memcpy

cdef extern from "cpython.h":
    void prefetch "DETOK_PREFETCH"(const void* address) noexcept

cdef struct Step:
    # What `look` found, for `accept`.
    uint32_t count
    uint32_t characters
    uint32_t node
    uint32_t added  # bytes that `look` left past the end of the stream's text
    uint32_t held  # bytes of that text that stay in it


cdef void open_shortcut(Request request) noexcept:
    """Opens it if the request is in a state where an update can be usual."""
    cdef Gate* gate = &request._gate
    cdef Guards* guards = &request._guards
    cdef const StopState* stops = &request._at.stops
    gate.until = 0
    gate.is_content = request._markers is None or request._markers.part_name == CONTENT_NAME
    if request._at.finish or not stream_is_plain(&request._stream):
        return
    guards.watch, guards.starts, guards.needs_care = request._stops.watch, Starts(0, 0), NULL
    guards.stops = searching(request._stops, stops)
    guards.holds_back = holds_back(request._stops, stops)
    if request._markers is not None:
        if not request._markers.lets_text_pass(&guards.needs_care):
            return
        watch_more(&guards.watch, request._markers.state.watch)
    if guards.needs_care != NULL:
        add_starts(&guards.starts, guards.needs_care)
    if guards.stops != NULL:
        add_starts(&guards.starts, guards.stops)
    gate.is_guarded = (guards.watch.bits | guards.starts.firsts) != 0
    gate.table, gate.until = request._stream.table, request._max_tokens


cdef inline str look(Request request, const int32_t* ids, Py_ssize_t count, Step* step):
    """The text of an update, or None if it is not of the usual kind."""
    if not 0 < count < request._gate.until - request._at.num_tokens:
        return None
    if count != 1 or ids[0] < 0 or (request._gate.is_guarded and not is_harmless(request, ids[0])):
        return look_closely(request, ids, count, step)
    text = plain_text(request._gate.table, ids[0])
    if text is not None:
        step[0] = Step(1, len(text), 0, 0, 0)
    return text


cdef inline bint is_harmless(Request request, int32_t id) noexcept:
    """Whether the filters prove, with no scan, that a token starts no stop and no marker."""
    cdef const Guards* guards = &request._guards
    cdef StrCache* cache = (<Table>request._gate.table).cache
    if request._at.stops.node or (guards.watch.bits and watches(&guards.watch, id)):
        return False
    return not guards.starts.firsts or (
        cache_place(cache, id).id == id
        and not may_begin(&guards.starts, cached_signature(cache, id))
    )


cdef str look_closely(Request request, const int32_t* ids, Py_ssize_t count, Step* step):
    cdef const Guards* guards = &request._guards
    cdef Text* text = &request._stream.text
    cdef Py_ssize_t index, held = 0, waiting = 0
    cdef Scan found = Scan(0, -1, 0)
    cdef Run run
    if not run_gather(&run, request._gate.table, ids, count):
        return None
    if request._gate.is_guarded:
        for index in range(count if guards.watch.bits else 0):
            if watches(&guards.watch, ids[index]):
                return None
        if guards.needs_care != NULL and scan(guards.needs_care, 0, run.bytes, 0, run.length).node:
            return None
        if guards.stops != NULL:
            found = scan(guards.stops, request._at.stops.node, run.bytes, 0, run.length)
            held = hold_at(guards.stops, found.node) if guards.holds_back else 0
            waiting = request._at.stops.searched
            if found.match >= 0 or held > waiting + run.length:
                return None
    if held or waiting:
        memcpy(text_reserve(text, run.length), run.bytes, run.length)
        due = text_slice(text, 0, waiting + run.length - held)
        step[0] = Step(count, count_characters(run.bytes, run.length), found.node, run.length, held)
        return due
    due = plain_text(request._gate.table, ids[0]) if count == 1 else run_text(&run)
    step[0] = Step(count, len(due), found.node, 0, 0)
    return due


cdef inline void accept(Request request, const Step* step) noexcept:
    """The table kernel only checks whether the ring is empty, so the ids need not be stored."""
    cdef Text* text = &request._stream.text
    request._at.num_tokens += step.count
    request._at.characters += step.characters
    request._at.stops.node = step.node
    if step.added:
        text.end += step.added
        text_drop(text, text_length(text) - step.held)
        request._at.stops.searched = step.held


cdef inline void prefetch_request(Request request) noexcept:
    prefetch(&request._call)
    prefetch(&request._at.stops.searched)


cdef inline void prefetch_token(Request request, int32_t id) noexcept:
    if request._gate.until and 0 <= id < (<Table>request._gate.table).size:
        prefetch(cache_place((<Table>request._gate.table).cache, id))
        prefetch(&(<Table>request._gate.table).slots[id])
