# The usual update: whole tokens that end no stop and touch no marker.
#
# `try_shortcut` makes the update's text and changes nothing. `accept` then moves the request on,
# and cannot fail. So there is nothing to save or roll back. Only transaction.pyx calls these two.
#
# Relies on kernels/table_run.pyx, stream.pyx and matching/.

cdef struct Step:
    # What `try_shortcut` found, for `accept`.
    uint32_t count
    uint32_t characters
    uint32_t node
    uint32_t passed  # see `Progress`
    uint32_t added  # bytes that `try_shortcut` left past the end of the stream's text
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


cdef inline str try_shortcut(Request request, const int32_t* ids, Py_ssize_t count, Step* step):
    """The text of an update, or None if it is not of the usual kind."""
    cdef PyObject* cached = try_cached_token(request, ids[0], step) if count == 1 else NULL
    return try_whole_tokens(request, ids, count, step) if cached == NULL else <str>cached


cdef inline PyObject* try_cached_token(Request request, int32_t id, Step* step) noexcept:
    """The commonest update of all: one token whose str is cached. Borrowed, or NULL."""
    if request._at.num_tokens + 1 >= request._gate.until or id < 0:
        return NULL
    cdef CachedStr* cached = cache_place((<Table>request._gate.table).cache, id)
    prefetch_slot(request._gate.table, id)  # in case it is not cached
    if cached.id != id or (request._gate.is_guarded and not is_harmless(request, id)):
        return NULL
    cached.credit = FULL_CREDIT
    step[0] = Step(1, cached.length, 0, id + 1, 0, 0)
    return cached.text


cdef inline bint is_harmless(Request request, int32_t id) noexcept:
    """Whether the filters prove, with no scan, that a cached token starts no stop and no marker."""
    cdef const Guards* guards = &request._guards
    if request._at.stops.node or (guards.watch.bits and watches(&guards.watch, id)):
        return False
    return not guards.starts.firsts or not may_begin(
        &guards.starts, cached_signature((<Table>request._gate.table).cache, id)
    )


cdef str try_whole_tokens(Request request, const int32_t* ids, Py_ssize_t count, Step* step):
    cdef PyObject* table = request._gate.table
    cdef Run run
    if not 0 < count < request._gate.until - request._at.num_tokens:
        return None
    step.node = step.added = step.held = 0
    step.passed = <uint32_t>ids[count - 1] + 1
    if count == 1 and not request._gate.is_guarded and ids[0] >= 0:
        text = make_plain_text(table, ids[0])
    elif not run_gather(&run, table, ids, count):
        return None
    elif request._gate.is_guarded and not passes_guards(request, ids, count, &run, step):
        return None
    elif step.added:
        return join_with_held(request, count, &run, step)
    else:
        text = plain_text(table, ids[0]) if count == 1 else run_text(&run)
    if text is not None:
        step.count, step.characters = count, PyUnicode_GET_LENGTH(text)
    return text


cdef inline bint passes_guards(
    Request request, const int32_t* ids, Py_ssize_t count, const Run* run, Step* step
) noexcept:
    """Whether the run ends no stop and touches no marker. Notes what a stop makes it hold."""
    cdef const Guards* guards = &request._guards
    cdef Py_ssize_t index, waiting = request._at.stops.searched
    for index in range(count if guards.watch.bits else 0):
        if watches(&guards.watch, ids[index]):
            return False
    if guards.needs_care != NULL and scan(guards.needs_care, 0, run.bytes, 0, run.length).node:
        return False
    if guards.stops == NULL:
        return True
    cdef Scan found = scan(guards.stops, request._at.stops.node, run.bytes, 0, run.length)
    step.node = found.node
    step.held = hold_at(guards.stops, found.node) if guards.holds_back else 0
    step.added = run.length if step.held or waiting else 0
    return found.match < 0 and step.held <= waiting + run.length


cdef inline str join_with_held(Request request, Py_ssize_t count, const Run* run, Step* step):
    """Copies the run after the held text, and returns what is due. `accept` then keeps it."""
    cdef Text* text = &request._stream.text
    cdef Py_ssize_t due = text_length(text) + run.length - step.held
    if run.length <= SLOT_BYTES:
        memcpy(text_reserve(text, SLOT_BYTES), run.bytes, SLOT_BYTES)  # a fixed size copies fastest
    else:
        memcpy(text_reserve(text, run.length), run.bytes, run.length)
    if due and run.is_ascii and request._guards.stops.is_ascii:
        sent = str_from_ascii(text_bytes(text), due)
    else:
        sent = text_slice(text, 0, due)
    step.count = count
    step.characters = run.length if run.is_ascii else count_characters(run.bytes, run.length)
    return sent


cdef inline void accept(Request request, const Step* step) noexcept:
    """The table kernel only checks whether the ring is empty, so the ids need not be stored."""
    request._at.num_tokens += step.count
    request._at.characters += step.characters
    request._at.stops.node, request._at.passed = step.node, step.passed
    if step.added:
        accept_held(request, step)


cdef void accept_held(Request request, const Step* step) noexcept:
    cdef Text* text = &request._stream.text
    text.end += step.added
    text_drop(text, text_length(text) - step.held)
    request._at.stops.searched = step.held


cdef inline void prefetch_request(Request request) noexcept:
    prefetch(&request._call)
    prefetch(&request._at.stops.searched)


cdef inline void prefetch_tokens(Request request, int32_t near, int32_t far) noexcept:
    """For the ids of two later rows, which are likely to have this request's vocabulary."""
    cdef CachedStr* cached
    if HAS_GIL and request._gate.until:  # with no GIL, the request is not yet ours to read
        prefetch(cache_place((<Table>request._gate.table).cache, far))
        cached = cache_place((<Table>request._gate.table).cache, near)
        prefetch(cached.text)
        prefetch_slot(request._gate.table, near if cached.id != near else 0)
