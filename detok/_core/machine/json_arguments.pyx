# Reads arguments that the model writes as JSON, and sends them on as they come.

cdef enum:
    NEEDS_MORE, VALUE_ENDED, MARKER_CAME  # why `follow_json` returned


cdef inline Py_ssize_t break_at(Reply reply, Py_ssize_t at) noexcept:
    """Where markup that ends the arguments does, if it comes at `at`, white space aside."""
    at = next_visible(reply, at)
    if at >= 0 and not reply.grammar.triggers[IN_VALUE][tape_bytes(reply)[at]]:
        return NO
    at = at if at < 0 else match_any(reply, reply.grammar.breaks, at, EXACT)
    return NO if at == WAIT and reply.ending else at


cdef int follow_json(Reply reply, bint sends) except -1:
    """Moves `read` on through a value. A marker ends it early, unless that is inside a string."""
    cdef Json* json = &reply.json
    cdef Py_ssize_t at, after
    cdef bint was_in_string
    while reply.read < reply.end and not json_has_ended(json):
        at, was_in_string = reply.read, json.in_string
        after = NO if was_in_string else break_at(reply, at)
        if after != NO:
            return NEEDS_MORE if after == WAIT else MARKER_CAME
        after = json_next(json, tape_bytes(reply), at, reply.end, reply.ending)
        if after <= at:
            return NEEDS_MORE
        if sends:
            send_tape(reply, at, after, CONTROLS_ESCAPED if was_in_string else AS_IT_IS)
        reply.read = after
    return VALUE_ENDED if json_has_ended(json) else NEEDS_MORE


cdef bint wraps_arguments(Reply reply, str key) except -1:
    return key in WRAPPING_KEYS and reply.call_name in reply.tools and key not in reply.schema.keys


cdef Py_ssize_t match_wrapping_key(Reply reply, Py_ssize_t at) except -3:
    """Whether the object at `at` begins with a key that may hold the real arguments."""
    at = after_sign(reply, at, c"{")
    if at < 0 or tape_bytes(reply)[at] != b'"':
        return WAIT if at == WAIT else NO
    after = match_known(tape_bytes(reply), at + 1, reply.end, WRAPPING_NAMES, False)
    return after if after < 0 or wraps_arguments(reply, text_between(reply, at + 1, after)) else NO


cdef list WRAPPING_NAMES = spelled_out(WRAPPING_KEYS)


cdef bint start_json_arguments(Reply reply) except -1:
    """Their first bytes tell whether the arguments are missing, must be held, or can stream."""
    cdef const uint8_t* data = tape_bytes(reply)
    go_to(reply, AT_JSON, skip_space(data, reply.read, reply.end))
    cdef Py_ssize_t at = reply.read
    if at == reply.end:
        return reply.ending and close_call(reply, None if may_end_here(reply) else CUT)
    cdef Py_ssize_t marker = break_at(reply, at), null = match_text(data, at, reply.end, b"null")
    cdef Py_ssize_t late = NO if marker < 0 else match_late_arguments(reply, marker)
    if must_wait(reply, late):
        return False
    if late >= 0:
        return close_call(reply, MISPLACED)
    if marker >= 0 or null >= 0 or (reply.envelope and data[at] in b",}"):
        reply.has_arguments = True
        send(reply, b"{}")
        return go_to(reply, AT_MEMBER, max(at, null))
    cdef Py_ssize_t stray, wrapped = match_wrapping_key(reply, at)
    stray = NO if reply.envelope else match_any(reply, reply.grammar.strays, at, EXACT)
    if must_wait(reply, min(marker, null, stray, wrapped)):
        return False
    if stray >= 0:
        return go_to(reply, AT_JSON, stray)
    json_start(&reply.json)
    reply.json.is_malformed = data[at] not in b'{"'
    if not reply.envelope and data[at] not in b'{["':  # words, which go on to the call's end
        json_punctuation(&reply.json, c"[")
    reply.has_arguments = True
    reply.place = IN_HELD_JSON if data[at] == b'"' or wrapped >= 0 else IN_JSON
    return True


cdef bint read_json_arguments(Reply reply) except -1:
    cdef int outcome = follow_json(reply, reply.place == IN_JSON)
    if reply.place == IN_HELD_JSON:
        if outcome == NEEDS_MORE and not reply.ending and not has_waited_too_long(reply):
            return False
        held = text_between(reply, reply.start, reply.read) if outcome == VALUE_ENDED else ""
        held = held and object_in(held, reply.schema.keys)
        if not held:  # they are read again, and sent as they are
            json_start(&reply.json)
            reply.json.is_malformed = tape_bytes(reply)[reply.start] == b'"'
            return go_to(reply, IN_JSON, reply.start)
        pass_json(reply, held)
    go_to(reply, IN_JSON, reply.read)
    if outcome == NEEDS_MORE and not reply.ending:
        return False
    if outcome != VALUE_ENDED:
        return close_call(reply, CUT if outcome == NEEDS_MORE else MALFORMED)
    if reply.json.is_malformed:
        note_problem(reply, MALFORMED)
    return go_to(reply, AT_MEMBER, reply.read)


cdef int pass_json(Reply reply, str text) except -1:
    """Sends and checks JSON that is not on the tape."""
    cdef Reply reader = <Reply>reply.fork()
    data = text.encode("utf-8", "backslashreplace")
    reader.tape, reader.end, reader.out, reader.ending = None, 0, reply.out, STOP
    reader.append(<char*>data, len(data))
    reader.read = 0
    json_start(&reader.json)
    follow_json(reader, True)
    reply.json.is_malformed |= reader.json.is_malformed
    return 0
