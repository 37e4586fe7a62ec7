# Reads reasoning and content by the table, up to a marker that may open a call.
#
# White space waits, since it is markup if a marker follows it.
#
# Relies on reply.pyx.

cdef enum:
    USUAL_SPACE = 8  # no template has more bytes of white space beside a marker


cdef bint read_text(Reply reply, int finish) except -1:
    cdef Reading* now = &reply.now
    cdef const uint8_t* data = tape_bytes(reply)
    cdef Py_ssize_t begins, visible, target
    # If the output is cut inside a call's closing markers, their start must not become content.
    cdef bint is_cut_call = finish > STOP and reply.state.section == IN_CALL
    cdef int match = reply.scan_markers(finish and not is_cut_call, &begins)
    begins = max(begins, now.clear)
    if reply.state.after_text >= 0:
        visible = skip_space(data, now.clear, begins)
        if visible < begins or (match < 0 and waits_too_long(reply, begins)):
            return meet_text(reply, visible)
        # White space is not sent beside a call.
        if match < 0 and finish and not (reply.calls or now.is_draft):
            send_tape(reply, reply.start, begins, AS_IT_IS)
            reply.start = begins
    else:
        visible = begins
        if match >= 0 or not finish:
            while visible > now.clear and data[visible - 1] == b"\n":
                visible -= 1  # newlines before a marker are markup
            visible = reply.start if visible == now.clear else visible
        send_tape(reply, reply.start, visible, AS_IT_IS)
        now.has_text |= skip_space(data, reply.start, visible) < visible
        reply.start = visible
        if match < 0 and waits_too_long(reply, begins):
            send_tape(reply, reply.start, begins, AS_IT_IS)
            reply.start = begins
    now.clear = begins
    if match < 0:
        return False
    target = reply.state.targets[match]
    if target == reply.grammar.reasoning_state == reply.state.index and now.has_text:
        return True  # reasoning quotes its own opener
    if target >= 0:
        return enter_state(reply, target)
    return begins < now.quiet or try_call(reply, begins)


cdef bint waits_too_long(Reply reply, Py_ssize_t end) noexcept:
    """Whether the white space before `end` is past its limit, or is long and has a stop in it."""
    cdef Py_ssize_t start = reply.start
    if end - start <= USUAL_SPACE or reply.now.is_draft:
        return False
    if end - start > MOST_WAITING:
        return True
    reply.let_out()
    cdef const Graph* stops = searching(<Stops>reply.out.stops, &reply.out.at.stops)
    if stops == NULL or reply.out.at.fired:
        return False
    end = min(end, start + LOOKAHEAD)
    while reply.drops_newlines and start < end and tape_bytes(reply)[start] == b"\n":
        start += 1
    return scan(stops, reply.out.at.stops.node, tape_bytes(reply), start, end).match >= 0


cdef bint meet_text(Reply reply, Py_ssize_t position) except -1:
    """Text after nothing but markup and white space is a call with no opener, or content."""
    if reply.grammar.heads and reply.now.quiet <= position < reply.end:
        return try_call(reply, position)
    if reply.now.is_draft:
        return reject(reply, position)
    return begin_content(reply) and rewind(reply, reply.start)


cdef bint begin_content(Reply reply) except -1:
    if reply.state.after_text >= 0:
        reply.state = reply.table.states[reply.state.after_text]
    if reply.section != IN_CONTENT:
        reply.enter_section(IN_CONTENT, reply.out.at.num_tokens - 1)
    return True


cdef bint enter_state(Reply reply, Py_ssize_t index) except -1:
    """Goes past the marker that ends at `read`."""
    cdef MarkerState state = reply.table.states[index]
    if reply.now.is_draft and state.section == IN_REASONING:
        return reject(reply, reply.now.clear)
    reply.state, reply.now.has_text = state, False
    use_up(reply, reply.read)
    if not reply.now.is_draft:
        reply.let_out()
        if reply.out.at.fired:
            return True
        if state.section != reply.section:
            reply.enter_section(state.section, reply.out.at.num_tokens)
        if state.section == IN_REASONING:
            name, number = reply.table.sections[IN_REASONING], reply.tallies[IN_REASONING][0]
            reply.begin_part(name, number, IN_REASONING)
        else:
            reply.begin_part(CONTENT_NAME, 0, IN_CONTENT)
        reply.drops_newlines = True
    return rewind(reply, reply.read)
