# Reads a call from its opener up to its name, or the header of a message.
#
# Relies on reply.pyx.


cdef bint read_head(Reply reply, int finish) except -1:
    cdef Grammar grammar = reply.grammar
    cdef Reading* now = &reply.now
    cdef Captured found
    cdef Py_ssize_t after
    cdef tuple head
    cdef bint is_unfinished = False
    if grammar.read_header is not None:
        return read_header(reply, finish)
    cdef Py_ssize_t opened = match_any(reply, grammar.openers, now.mark)
    cdef Py_ssize_t start = now.mark if opened < 0 else next_visible(reply, opened)
    if (opened == WAIT or start == WAIT) and not finish:
        return False
    now.has_opener = opened >= 0 or (now.is_wrapped and reply.state.section == IN_CALL)
    cdef bint is_opened_by_prompt = now.has_opener and not (reply.calls or now.is_draft)
    for head in grammar.heads if start >= 0 else ():
        # Any word looks like a bare name, so such a head needs an opener straight before it.
        if head[0] is NAME_FIELD and opened < 0 and not is_opened_by_prompt:
            continue
        if is_unfinished and head[-1] is not NAME_FIELD:
            continue
        after = match_tag(reply, head, start, &found)
        if after >= 0 and head[-1] is ENVELOPE_FIELD:
            # With no closers, an earlier call's opener does not reach an object that stands alone.
            if opened < 0 and len(head) == 1 and not (is_opened_by_prompt or grammar.closers):
                now.has_opener = False
            return start_envelope(reply, after + 1)
        if after == WAIT and finish == STOP and head[-1] is NAME_FIELD:
            after = match_last_name(reply, head, start, &found)
        if after == NO:
            continue
        if after == WAIT and not finish:
            return False
        take_name(reply, &found)
        if after == WAIT:  # the output ends in the head, perhaps after the name
            if now.has_opener and reply.name in reply.tools:
                open_call(reply, reply.end)
                return close_call(reply, False)
            is_unfinished = True  # so a shorter head would misread it
            continue
        after = checked_head(reply, head, after, finish)
        if after == WAIT:
            return False
        if after >= 0:
            open_call(reply, after)
            now.phase = AT_TAG if grammar.parameters else AT_ARGUMENTS
            return True
    return reject(reply, now.mark)


cdef Py_ssize_t match_last_name(Reply reply, tuple head, Py_ssize_t at, Captured* found) except? -1:
    """`match_tag` for a head whose name may be the last thing in the turn."""
    at = match_tag(reply, head[:-1], at, found)
    at = at if at < 0 else next_visible(reply, at)
    if at < 0:
        return NO
    found.name = Span(at, reply.end)
    return reply.end


cdef int take_name(Reply reply, const Captured* found) except -1:
    reply.name = text_of_span(reply, found.name)
    reply.call_id = text_of_span(reply, found.id) or None
    if not reply.name and reply.call_id is not None and reply.grammar.name_in_id is not None:
        reply.name = reply.grammar.name_in_id.fullmatch(reply.call_id)[1]
    return 0


cdef Py_ssize_t checked_head(Reply reply, tuple head, Py_ssize_t after, int finish) except? -1:
    """`after` if the head that ends there begins a call; else NO or WAIT.

    Prose may quote a tag. So a head with no opener, or with nothing to close its name, counts only
    if what follows is what a call goes on with.
    """
    cdef Grammar grammar = reply.grammar
    cdef const uint8_t* data = tape_bytes(reply)
    cdef bint is_known = reply.name in reply.tools
    if not (is_known or reply.now.has_opener):
        return NO
    if reply.now.has_opener and head[-1] is not NAME_FIELD:
        return after
    cdef Py_ssize_t follows, closed, visible = next_visible(reply, after)
    if visible < 0:
        return visible if not finish else after if is_known and visible == WAIT else NO
    follows = match_any(reply, grammar.parameters, visible)
    if follows >= 0 or data[visible] == b"{":
        return after
    if is_known or b" " not in data[reply.now.mark:visible]:
        closed = match_any(reply, grammar.next_markers, visible)
        follows = after if closed >= 0 else min(follows, closed)
    if follows == WAIT and finish:
        return after if is_known else NO
    return follows


cdef bint read_header(Reply reply, int finish) except -1:
    """For a format of messages with headers. Its Python tells what a header means."""
    cdef const uint8_t* data = tape_bytes(reply)
    cdef Py_ssize_t mark = reply.now.mark, end = min(reply.end, mark + LOOKAHEAD)
    while mark < end < reply.end and is_continuation(data[end]):
        end -= 1
    header = reply.grammar.read_header(data[mark:end], finish or end < reply.end, finish > STOP)
    if header is None:
        return False
    length, is_reasoning, name = header
    if not length:
        return reject(reply, mark)
    if name and reply.tools:
        reply.name, reply.now.has_opener = name, True
        open_call(reply, mark + length)
        reply.now.phase = AT_ARGUMENTS
        return True
    reply.read, reply.now.opened_at = mark + length, 0
    grammar = reply.grammar
    return enter_state(reply, grammar.reasoning_state if is_reasoning else grammar.message_state)
