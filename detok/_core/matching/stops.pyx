# The stop stage: what ends a request, and how much text must wait to be sure that it goes on.
#
# `Stops` has the rules, which requests may share, and `StopState` how far one request has come.

cdef enum:
    # Looking past a partial stop can cost its length, and is done anew after each update.
    LONGEST_LOOKED_PAST = 256

cdef Py_ssize_t BYTE_LIMIT = MAX_STOP_BYTES
cdef Cache STOPS_CACHE = Cache()
cdef Stops NO_STOPS = Stops.__new__(Stops)


cdef inline const Graph* searching(Stops stops, const StopState* state) noexcept:
    """What the text is being searched for: the stops, the marker that arms them, or NULL."""
    if not state.counts or stops.strings is None:
        return NULL
    if state.armed:
        return &stops.strings.graph
    return NULL if stops.after_text is None else &stops.after_text.graph


cdef inline bint holds_back(Stops stops, const StopState* state) noexcept:
    return state.armed and not stops.shows_stop


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class Stops:
    cdef void begin(self, StopState* state, Py_ssize_t position, bint counts) noexcept:
        """Starts a stretch of text, into which no match reaches from before."""
        state[0] = StopState(position, 0, counts, self.after is None)

    cdef bint is_stop_token(self, object id) except -1:
        if self.tokens is None:
            return False
        cdef Py_ssize_t index = bisect_left(self.tokens, id)
        return index < len(self.tokens) and self.tokens[index] == id

    cdef int search(self, StopState* state, const Text* text, bint may_fire) noexcept:
        """Reads on to the text's end. Returns the index of the stop that fires in it, or -1."""
        cdef Py_ssize_t end = text_length(text)
        cdef const Graph* graph = searching(self, state)
        cdef Scan found
        while graph != NULL and state.searched < end:
            found = scan(graph, state.node, text_bytes(text), state.searched, end)
            state.node, state.searched = found.node, found.end
            if found.match >= 0 and not state.armed:
                state.node, state.armed = 0, True
                graph = &self.strings.graph
            elif found.match >= 0 and may_fire:
                state.searched -= 0 if self.shows_stop else self.strings.lengths[found.match]
                return found.match
        state.searched = end
        return -1

    cdef bint meet_special(self, StopState* state, str text) except -1:
        """A skipped special token has no text to search, but a stop or the marker may name it.

        True if a stop does.
        """
        is_named = text is not None and self._sought(state).has(text)
        if is_named and not state.armed:
            state.node, state.armed = 0, True
            return False
        return is_named

    cdef Py_ssize_t hold(self, const StopState* state, bytes waiting) noexcept:
        """How many of the bytes that were searched may yet be of a stop.

        `waiting` is a possible marker. It either follows as text or ends the stretch.
        """
        if not holds_back(self, state):
            return 0
        cdef const Graph* graph = &self.strings.graph
        if not waiting or hold_at(graph, state.node) > LONGEST_LOOKED_PAST:
            return hold_at(graph, state.node)
        cdef Py_ssize_t held = 0, end = len(waiting)
        cdef Scan ahead = Scan(state.node, -1, 0)
        while ahead.end < end:
            ahead = scan(graph, ahead.node, waiting, ahead.end, end)
            if ahead.match >= 0:
                held = max(held, self.strings.lengths[ahead.match] - ahead.end)
        return max(held, hold_at(graph, ahead.node) - end)

    cdef dict options(self):
        return {
            "stop": () if self.strings is None else self.strings.patterns,
            "stop_token_ids": list(dict(groupby(self.tokens or ()))),  # each id once
            "include_stop_str_in_output": self.shows_stop,
            "stop_after": self.after,
        }

    cdef list write(self, const StopState* state):
        automaton = self._sought(state)
        fields = [state.armed, state.searched]
        return fields if automaton is None else fields + automaton.write(state.node)

    cdef int read(self, StopState* state, const Text* text, object record) except -1:
        state.armed |= <bint>record.number(1)
        state.searched = record.number(text_length(text))
        automaton = self._sought(state)
        begun = b"" if automaton is None else automaton.read(record, &state.node)
        held = text_bytes(text)[:state.searched]
        fits = is_whole(begun, len(begun)) and is_whole(held, len(held)) and begun.endswith(held)
        record.expect(fits, "its held text begins no stop")
        return 0

    cdef Automaton _sought(self, const StopState* state):
        if searching(self, state) == NULL:
            return None
        return self.strings if state.armed else self.after_text


cdef inline bint is_empty(object option) noexcept:
    return option is None or (is_list_or_tuple(option) and Py_SIZE(option) == 0)


cdef list sorted_ids(object ids):
    if is_empty(ids):
        return None
    if isinstance(ids, str) or not hasattr(ids, "__iter__"):
        raise TypeError(f"stop_token_ids must be a list of ids, not {describe(ids)}")
    return sorted(map(checked_id, ids)) or None


cdef tuple checked_strings(object stop, str name):
    cdef Py_ssize_t length, room = BYTE_LIMIT
    if isinstance(stop, str):
        stop = (stop,)
    elif isinstance(stop, (bytes, bytearray)) or not hasattr(stop, "__iter__"):
        raise TypeError(f"{name} must be a str or several, not {describe(stop)}")
    strings = []
    for text in stop:
        if not isinstance(text, str):
            raise TypeError(f"each of {name} must be a str, not {describe(text)}")
        text = PyUnicode_FromObject(text)  # a subclass could bring its own hash into the cache
        length = len(<str>text)
        if length == 0:
            raise ValueError("a stop string must not be empty, and '' is")
        try:
            if length <= room:
                PyUnicode_AsUTF8AndSize(text, &length)
        except UnicodeEncodeError:
            raise ValueError(
                f"the stop string {describe(text)} has a lone surrogate, so it is not valid text"
            ) from None
        room -= length
        if room < 0:
            raise ValueError(
                f"the stop strings together pass the limit of {BYTE_LIMIT} bytes (1 MiB)"
            )
        strings.append(text)
    # A set's order differs between processes, and a stored state counts on the order.
    return tuple(sorted(strings) if isinstance(stop, (set, frozenset)) else strings)


cdef Stops stops_of_strings(object stop, str name):
    """The rules for None, one string or several, and nothing else."""
    if is_empty(stop):
        return NO_STOPS
    strings = plain_key(tuple(stop)) if is_list_or_tuple(stop) else None
    cdef Stops stops = STOPS_CACHE.entries.get(strings)
    if stops is None:
        strings = checked_strings(stop, name)
        stops = STOPS_CACHE.entries.get(strings) if strings else NO_STOPS
    if stops is None:
        stops = Stops.__new__(Stops)
        stops.strings = Automaton(strings)
        STOPS_CACHE.add(strings, stops, stops.strings.bytes_used)
    return stops


cdef Stops stops_for(stop, stop_token_ids, include_stop_str_in_output, stop_after):
    cdef Stops plain = stops_of_strings(stop, "stop")
    tokens = sorted_ids(stop_token_ids)
    cdef bint shows_stop = checked_flag(include_stop_str_in_output, "include_stop_str_in_output")
    if tokens is None and not shows_stop and stop_after is None:
        return plain
    cdef Stops stops = Stops.__new__(Stops)
    stops.strings, stops.tokens, stops.shows_stop = plain.strings, tokens, shows_stop
    for id in tokens or ():
        watch_id(&stops.watch, id)
    if isinstance(stop_after, str):
        stops.after_text = stops_of_strings(stop_after, "stop_after").strings
        stops.after = stops.after_text.patterns[0]
    elif stop_after is not None:
        if not PyIndex_Check(stop_after):
            raise TypeError(f"stop_after must be a str or an id, not {describe(stop_after)}")
        stops.after = checked_id(stop_after)
        watch_id(&stops.watch, stops.after)
    return stops
