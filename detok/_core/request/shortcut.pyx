# The usual update: whole tokens that end no stop and touch no marker.
#
# `try_shortcut` makes the update's text, and only then moves the request on, which cannot fail. It
# changes nothing but the request's `Progress` and the end of its text, so the stream and the marker
# stage need not be saved. Only transaction.pyx calls it.

cdef enum:
    RUN_BYTES = 512  # the most that is joined on the stack


cdef void open_shortcut(Request request) noexcept:
    """Opens it if the request is in a state where an update can be usual."""
    cdef Gate* gate = &request._gate
    cdef const StopState* stops = &request._at.stops
    gate.until = 0
    gate.is_content = request._markers is None or request._markers.part_name == CONTENT_NAME
    if request._at.finish or not stream_is_plain(&request._stream):
        return
    gate.watch, gate.starts, gate.needs_care = request._stops.watch, Starts(0, 0), NULL
    gate.stops = searching(request._stops, stops)
    gate.holds_back = holds_back(request._stops, stops)
    if request._markers is not None:
        if not request._markers.lets_text_pass(&gate.needs_care):
            return
        watch_more(&gate.watch, request._markers.state.watch)
    add_starts(&gate.starts, gate.needs_care)
    add_starts(&gate.starts, gate.stops)
    gate.is_guarded = (gate.watch.bits | gate.starts.firsts) != 0
    gate.table, gate.until = request._stream.table, request._max_tokens


cdef inline str try_shortcut(Request request, const int32_t* ids, Py_ssize_t count):
    """The text of a usual update. None, with nothing changed, for any other."""
    cdef PyObject* cached = try_cached_token(request, ids[0]) if count == 1 else NULL
    return try_whole_tokens(request, ids, count) if cached == NULL else <str>cached


cdef inline PyObject* try_cached_token(Request request, int32_t id) noexcept:
    """The commonest update of all: one token whose str is cached. Borrowed, or NULL."""
    cdef const Gate* gate = &request._gate
    if request._at.num_tokens + 1 >= gate.until or id < 0:
        return NULL
    cdef StrCache* cache = &(<Table>gate.table).cache
    cdef CachedStr* cached = cache_place(cache, id)
    prefetch_slot(gate.table, id)  # in case it is not cached
    if cached.tag != ~id:
        return NULL
    if gate.is_guarded:  # the filters must prove, with no scan, that it starts no stop or marker
        if request._at.stops.node or (gate.watch.bits and watches(&gate.watch, id)):
            return NULL
        groups = &cache.groups[id & (CACHED_STRS - 1)]
        if gate.starts.firsts and may_begin(&gate.starts, groups[0], cached.last_group):
            return NULL
    cached.credit = FULL_CREDIT
    move_on(request, 1, id, cached.length)
    return cached.text


cdef str try_whole_tokens(Request request, const int32_t* ids, Py_ssize_t count):
    cdef const Gate* gate = &request._gate
    cdef PyObject* table = gate.table
    cdef Progress* at = &request._at
    cdef uint8_t data[RUN_BYTES + SLOT_BYTES]
    cdef Py_ssize_t characters, held = 0
    cdef Scan found = Scan(0, -1, 0)
    if not 0 < count < gate.until - at.num_tokens:
        return None
    cdef Run run = copy_slots(table, ids, count, data, RUN_BYTES, NULL, NULL)
    if run.count < count or (gate.is_guarded and is_watched(gate, ids, count, data, run.length)):
        return None
    if gate.is_guarded and gate.stops != NULL:
        found = scan(gate.stops, at.stops.node, data, 0, run.length)
        held = hold_at(gate.stops, found.node) if gate.holds_back else 0
        if found.match >= 0 or held > at.stops.searched - at.sent + run.length:
            return None
    if held or at.stops.searched:
        text = join_with_held(request, data, run, held)
        characters = run.length if run.is_ascii else count_characters(data, run.length)
    else:
        text = str_of(data, run.length, run.is_ascii) if count > 1 else plain_text(table, ids[0])
        characters = PyUnicode_GET_LENGTH(text)
    at.stops.node = found.node
    move_on(request, count, ids[count - 1], characters)
    return text


cdef inline bint is_watched(
    const Gate* gate, const int32_t* ids, Py_ssize_t count, const uint8_t* data, Py_ssize_t length
) noexcept:
    """Whether one of the ids may stop or be of a marker, or their text touches a marker."""
    for index in range(count if gate.watch.bits else 0):
        if watches(&gate.watch, ids[index]):
            return True
    return gate.needs_care != NULL and scan(gate.needs_care, 0, data, 0, length).node != 0


cdef inline str join_with_held(Request request, const uint8_t* data, Run run, Py_ssize_t held):
    """Puts the run after the held text, and hands out all but the last `held` bytes."""
    cdef Text* text = &request._stream.text
    cdef Py_ssize_t sent = request._at.sent, end = text_length(text) + run.length
    if run.length <= SLOT_BYTES:
        memcpy(text_reserve(text, SLOT_BYTES), data, SLOT_BYTES)  # a fixed size copies fastest
    else:
        memcpy(text_reserve(text, run.length), data, run.length)
    # What was held is the start of a stop, so it is ASCII if they all are.
    cdef const Graph* stops = request._gate.stops
    cdef bint is_ascii = run.is_ascii and stops != NULL and not stops.has_non_ascii
    due = str_of(text_bytes(text) + sent, end - held - sent, is_ascii) if sent < end - held else ""
    text_cut(text, end)
    request._at.sent, request._at.stops.searched = end - held, end
    return due


cdef inline void move_on(
    Request request, Py_ssize_t count, int32_t last_id, Py_ssize_t characters
) noexcept:
    """The table kernel only checks whether the ring is empty, so the ids need not be stored."""
    request._at.num_tokens += count
    request._at.characters += characters
    request._at.passed = last_id + 1
