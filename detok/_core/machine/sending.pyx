# What the machine sends: text from the tape, and the start and end of a call.


cdef int send(Reply reply, bytes text) except -1:
    return 0 if reply.voice != ALOUD else text_append(reply.out.text, text, len(text))


cdef int send_tape(Reply reply, Py_ssize_t start, Py_ssize_t end, int form) except -1:
    """Sends the tape's text there, with its tokens spelled out."""
    cdef const uint8_t* data = tape_bytes(reply)
    cdef uint8_t* out
    cdef uint8_t byte
    cdef bint escapes = form != AS_IT_IS
    cdef Py_ssize_t at, stretch_end
    end = start if reply.voice != ALOUD else min(end, reply.end - reply.hidden)
    if start < end and not escapes and not memchr(data + start, TOKEN, end - start):
        return text_append(reply.out.text, data + start, end - start)
    while start < end:
        stretch_end = min(end, start + LOOKAHEAD)
        out = text_reserve(reply.out.text, (stretch_end - start) * LONGEST_ESCAPE)
        while start < stretch_end:
            at = skip_plain(data, start, stretch_end)
            memcpy(out, data + start, at - start)
            out += at - start
            start = min(at + 8, stretch_end)
            for byte in data[at:start]:
                if json_must_escape(byte) and (byte < 0x20 or form == ALL_ESCAPED) and escapes:
                    out = write_escape(out, byte)
                elif byte != TOKEN:
                    out[0] = byte
                    out += 1
        reply.out.text.end = out - reply.out.text.data
    return 0


cdef int send_string(Reply reply, str text) except -1:
    return send(reply, encode_basestring(text).encode("utf-8", "backslashreplace"))


cdef bint open_call(Reply reply, int place, Py_ssize_t position) except -1:
    """After `new_call`. Its arguments, or its envelope, are read from `position`."""
    reply.is_open, reply.envelope = True, 1 if place == AT_MEMBER else 0
    reply.has_arguments = reply.has_extra = reply.has_markup = reply.has_space = False
    reply.was_unwrapped, reply.quote, reply.closer = False, 0, 0
    json_start(&reply.json)
    if reply.voice == ALOUD:
        reply.begin_part(ARGUMENTS_NAME, reply.calls, IN_CALL)
        if reply.call_id:
            reply.add_part(TOOL_ID, reply.calls, reply.call_id)
        reply.add_part(TOOL_NAME, reply.calls, reply.call_name)
    reply.calls += 1
    reply.drops_newlines = False
    if place == IN_KEYWORDS:
        json_punctuation(&reply.json, c"{")
        reply.has_arguments = True
        send(reply, b"{")
    return go_to(reply, place, position)


cdef bint may_end_here(Reply reply) except -1:
    """Whether the end of the turn makes up for the call's closer."""
    if reply.ending != STOP or reply.envelope:
        return False
    is_declared = reply.call_name in reply.tools
    return reply.has_arguments or (is_declared and not reply.schema.required)


cdef bint close_call(Reply reply, str problem) except -1:
    """The call ends at `read`. No arguments at all are `{}`, or `{` if the call is not whole."""
    problem = reply.problem or problem
    if reply.is_open and not reply.has_arguments:
        send(reply, b"{}" if problem is None else b"{")
    if reply.is_open and reply.voice == ALOUD:
        reply.let_out()
        problem = STOPPED if reply.out.at.fired else problem
        reply.begin_part(CONTENT_NAME, 0, IN_CONTENT)
        reply.parts.append(CallEnd(reply.calls - 1, problem))
        reply.has_broken_call |= problem is not None
    note_problem(reply, problem)  # for the machine whose scout this may be
    reply.is_open = reply.has_text = reply.in_fence = False
    reply.closer = reply.ticks = 0
    if reply.ends_after_call and reply.voice == ALOUD:
        reply.out.at.finish = STOP
        return go_to(reply, DONE, reply.end)
    if reply.words and not (problem is CUT and reply.ending > STOP):
        if reply.has_content and not reply.ends_in_space:
            send(reply, b"\n")
        send(reply, reply.words.encode("utf-8", "surrogatepass"))
        reply.has_content, reply.ends_in_space = True, False
    reply.words, reply.drops_newlines = "", not reply.has_content
    return go_to(reply, AMONG_CALLS, reply.read)
