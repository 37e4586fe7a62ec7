# Reads arguments that the model writes as JSON, and sends them on as they come.
#
# Relies on json.pyx, reply.pyx and bare_keys.pyx.

from detok._formats._values import object_in_string

cdef enum:
    NEEDS_MORE, VALUE_ENDED, MARKER_CAME  # why `follow_json` returned

cdef tuple NULL_TAGS = ((b"null",),)


cdef Py_ssize_t marker_at(Reply reply, Py_ssize_t at, int finish) noexcept:
    """Whether a marker that ends a call comes at `at`, white space aside: NO, WAIT or its end."""
    if not reply.grammar.may_be_marker[tape_bytes(reply)[at]]:
        return NO
    at = next_visible(reply, at)
    at = at if at < 0 else match_any(reply, reply.grammar.next_markers, at)
    return NO if finish and at == WAIT else at


cdef int follow_json(Reply reply, int finish, bint sends) except -1:
    """Moves `read` on through a value. A marker ends it early, unless that is inside a string."""
    cdef Json* json = &reply.now.json
    cdef Py_ssize_t at, after
    cdef bint was_in_string
    while reply.read < reply.end and not (json_has_ended(json) and not reply.now.in_raw_string):
        at, was_in_string = reply.read, json.in_string
        if not (was_in_string or (sends and reply.now.in_raw_string)):
            after = marker_at(reply, at, finish)
            if after != NO:
                return NEEDS_MORE if after == WAIT else MARKER_CAME
        after = NO
        if sends and reply.grammar.quotes and not was_in_string:
            after = translate_piece(reply, at, finish)
        if after == NO:
            after = json_next(json, tape_bytes(reply), at, reply.end, finish)
            if sends:
                send_tape(reply, at, after, CONTROLS_ESCAPED if was_in_string else AS_IT_IS)
        if after <= at:
            return NEEDS_MORE
        reply.read = after
    return VALUE_ENDED if json_has_ended(json) and not reply.now.in_raw_string else NEEDS_MORE


cdef bint start_arguments(Reply reply, int finish) except -1:
    """Tells from their first bytes whether the arguments are missing, a string, or to be sent."""
    cdef Reading* now = &reply.now
    cdef const uint8_t* data = tape_bytes(reply)
    use_up(reply, skip_space(data, reply.read, reply.end))
    if reply.read == reply.end:
        return finish and close_call(reply, finish == STOP and not now.in_envelope)
    cdef Py_ssize_t marker = marker_at(reply, reply.read, finish)
    cdef Py_ssize_t null = match_any(reply, NULL_TAGS, reply.read)
    if marker >= 0 or (now.in_envelope and data[reply.read] in b",}"):
        return close_call(reply, True)
    if null >= 0:
        reply.read = null
        return close_call(reply, True)
    if marker == WAIT or (null == WAIT and not finish):
        return False
    json_start(&now.json)
    now.json.is_malformed = data[reply.read] not in b'{"'
    now.phase = IN_QUOTED if data[reply.read] == b'"' else IN_JSON
    now.value, now.has_arguments, now.in_raw_string = reply.read, True, False
    return True


cdef bint read_json_arguments(Reply reply, int finish) except -1:
    cdef Reading* now = &reply.now
    cdef int outcome = follow_json(reply, finish, now.phase == IN_JSON)
    if now.phase == IN_QUOTED:
        if outcome == NEEDS_MORE and not finish and reply.read - now.value <= MOST_WAITING:
            return False
        if outcome == VALUE_ENDED:
            held = object_in_string(text_of_span(reply, Span(now.value, reply.read)))
            if held is not None:
                send(reply, held)
                return close_call(reply, True)
        send_tape(reply, now.value, reply.read, CONTROLS_ESCAPED)
        now.phase, now.json.is_malformed = IN_JSON, True
    use_up(reply, reply.read)
    if outcome == NEEDS_MORE and not finish:
        return False
    return close_call(reply, outcome == VALUE_ENDED and not now.json.is_malformed)
