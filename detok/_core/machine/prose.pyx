# Reads reasoning and content, up to the next edge.
#
# Newlines wait, since they are markup if a marker follows. So does blank content.
#
# Relies on reply.pyx and heads.pyx.

cdef enum:
    USUAL_SPACE = 8  # no template has more bytes of white space beside a marker
    TAKEN = 0  # beside NO and WAIT: the machine has moved on


cdef inline Triggers prose_triggers(Reply reply):
    return <Triggers>reply.grammar.in_prose[reply.now.place]


cdef inline bint starts_line(Reply reply, Py_ssize_t at) noexcept:
    """Whether a line begins at `at` that could be a call with no opener."""
    cdef const uint8_t* data = tape_bytes(reply)
    return at > reply.start and data[at - 1] == b"\n" and reply.grammar.in_line.table[data[at]]


cdef bint read_prose(Reply reply) except -1:
    cdef Reading* now = &reply.now
    cdef const uint8_t* data = tape_bytes(reply)
    cdef Py_ssize_t outcome = NO, at = reply.read
    while outcome != WAIT:
        if not now.has_text:
            at = skip_space(data, at, reply.end)
        elif at < reply.end and not (now.ticks or starts_line(reply, at)):
            at = next_trigger(reply, prose_triggers(reply).table, at, reply.end)
        if at == reply.end:
            break
        outcome = NO if data[at] == b"\n" else meet_markup(reply, at)
        if outcome == TAKEN:
            return True
        if outcome == NO:
            if not now.has_text and not begin_text(reply, at):
                return False
            now.ticks = min(now.ticks + 1, 4) if data[at] in b"`~" and reply.grammar.heads else 0
            if now.ticks == 3:
                now.in_fence = not now.in_fence
            at += 1
    reply.read = at
    send_prose(reply, at)
    if reply.start < at and (reply.ending or holds_too_much(reply, at)):
        send_white_space(reply, at)
    if reply.ending and reply.blank and not (reply.calls or now.has_content):
        send(reply, reply.blank)
        reply.blank = b""
    return False


cdef int send_prose(Reply reply, Py_ssize_t until) except -1:
    """Sends the text before `until`, but for the white space that a marker there would take."""
    cdef Reading* now = &reply.now
    cdef const uint8_t* data = tape_bytes(reply)
    cdef const uint8_t* triggers = prose_triggers(reply).table
    cdef Py_ssize_t visible = until, clear = max(now.clear, reply.start)
    if not now.has_text and now.place != IN_THOUGHT:
        return 0
    while visible > clear and is_space(data[visible - 1]) and triggers[data[visible - 1]]:
        visible -= 1
    now.clear = until
    if visible > clear:
        send_tape(reply, max(reply.start, now.muted), visible, AS_IT_IS)
        reply.start = visible
        if now.place != IN_THOUGHT:
            now.ends_in_space = is_space(data[visible - 1])
    return 0


cdef int send_white_space(Reply reply, Py_ssize_t until) except -1:
    """Sends the white space that waited, unless it only trails the message's calls or content."""
    cdef Reading* now = &reply.now
    if not now.has_text and now.place != IN_THOUGHT:
        if reply.ending and (reply.calls or now.has_content):
            return go_to(reply, now.place, until)
        if not reply.ending and not begin_text(reply, until):
            return 0
    is_padded = reply.ending == STOP and now.place != IN_THOUGHT
    end = before_space(reply, until, reply.grammar.after_content) if is_padded else until
    send_tape(reply, max(reply.start, now.muted), end, AS_IT_IS)
    reply.start, now.ends_in_space = until, now.ends_in_space or now.place != IN_THOUGHT
    return 0


cdef bint holds_too_much(Reply reply, Py_ssize_t end) noexcept:
    """Whether the white space before `end` is past its limit, or is long and has a stop in it."""
    cdef Py_ssize_t start = max(reply.start, reply.now.muted)
    if end - start <= USUAL_SPACE or reply.voice != ALOUD:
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


cdef bint begin_text(Reply reply, Py_ssize_t at) except -1:
    """The place has its first text. False for a scout, which goes no further."""
    cdef Reading* now = &reply.now
    now.has_text = True
    if reply.voice == SCOUTING:
        now.has_content = True
        go_to(reply, DONE, at)
        return False
    if now.place != IN_THOUGHT:
        enter_section_at(reply, IN_CONTENT, at, 1)
        if now.has_content and not now.ends_in_space and at == max(reply.start, now.muted):
            send(reply, b"\n")  # sets this content off from the earlier
        if not now.has_content and starts_with(reply, reply.start, reply.grammar.before_content):
            reply.start = min(reply.start + len(reply.grammar.before_content), at)
        now.has_content, now.place = True, OUTSIDE if now.place == BESIDE_CALLS else now.place
    return True


cdef Py_ssize_t meet_markup(Reply reply, Py_ssize_t at) except? -1:
    """Follows the edge that starts at `at`. TAKEN, NO or WAIT."""
    cdef Reading* now = &reply.now
    cdef bint is_blank = not now.has_text, is_by_calls = is_blank and now.place >= AMONG_CALLS
    cdef bint is_unwrapped = now.place == OUTSIDE or now.place >= AMONG_CALLS
    cdef Py_ssize_t after = NO, outcome = NO
    cdef Match found
    if reply.scout is not None and now.place == IN_THOUGHT:
        return try_draft(reply, at)
    if is_blank and is_unwrapped and now.place != AMONG_CALLS and reply.grammar.read_header:
        outcome = meet_header(reply, at)
    if outcome == NO:
        after = match_marker(reply, at, &found)
    if must_wait(reply, after):
        return WAIT
    # A call's opener may begin as a closer does, which outside its own text is only dropped.
    if outcome == NO and (after < 0 or is_unwrapped):
        leads = after < 0 and is_unwrapped and (is_blank or starts_line(reply, at))
        outcome = try_call(reply, at, leads, LOOSE if after < 0 else EXACT)
    if outcome != NO:
        return outcome
    if after == NO and is_by_calls:
        after = match_edges(reply, reply.grammar.strays, at, None, EXACT, &found)
        if after == NO and now.place == AMONG_CALLS:
            after = match_edges(reply, reply.grammar.misspelled, at, None, LOOSE, &found)
    if after == WAIT and reply.ending:  # the output is cut, perhaps in a call's last markup
        return take_edge(reply, now.place, reply.end) if is_by_calls else NO
    if after < 0:
        return after
    cdef Edge marker = <Edge>found.edge
    if marker.target == IN_HEADER:
        return meet_header(reply, at)
    if marker.target == IN_THOUGHT:
        reply.thought = marker
    return follow_edge(reply, at, after, marker.target)


cdef Py_ssize_t match_marker(Reply reply, Py_ssize_t at, Match* found) except -3:
    cdef Grammar grammar = reply.grammar
    cdef Reading* now = &reply.now
    edges = grammar.marks if now.has_text else grammar.leads if now.has_content else grammar.firsts
    cdef int repairs = LOOSE if now.place == AMONG_CALLS and not now.has_text else EXACT
    cdef Py_ssize_t after = match_edges(reply, edges[now.place], at, None, repairs, found)
    if after < 0:
        return after
    cdef Edge marker = <Edge>found.edge
    if now.place == IN_THOUGHT and marker in grammar.thought_closers:
        return after if marker in thought_closers(reply) else NO
    return NO if now.ticks and marker.target == IN_WRAPPED_CONTENT else after  # quoted as code


cdef tuple thought_closers(Reply reply):
    """Reasoning ends with the closer of the spelling that opened it, if that is known."""
    is_known = reply.thought is not None and reply.thought.closers
    return reply.thought.closers if is_known else reply.grammar.thought_closers


cdef Py_ssize_t end_prose(Reply reply, Py_ssize_t at) except? -1:
    """Markup begins at `at`. TAKEN, or NO if a stop has fired before it."""
    send_prose(reply, at)
    if reply.voice == IN_PLAIN_PROMPT:  # what came so far was the turn's header
        reply.voice, reply.now.has_content = IN_PROMPT, False
    if reply.voice == ALOUD:
        reply.let_out()
        if reply.out.at.fired:
            return NO
    return TAKEN


cdef Py_ssize_t follow_edge(Reply reply, Py_ssize_t at, Py_ssize_t after, int place) except? -1:
    cdef Reading* now = &reply.now
    if end_prose(reply, at) == NO:
        return TAKEN
    if now.place == IN_WRAPPED_CONTENT and not now.has_text and at - reply.start < LOOKAHEAD:
        reply.blank = tape_bytes(reply)[min(max(reply.start, now.muted), at):at].strip(b"\n")
    place = now.place if place == STAY else place
    cdef int section = IN_REASONING if place == IN_THOUGHT else IN_CONTENT
    if place != AMONG_CALLS:
        enter_section_at(reply, section, after, 0)
    if reply.voice == ALOUD:
        reply.begin_part(reply.table.sections[section], reply.tallies[section][0], section)
    now.has_text, now.in_fence, now.ticks = False, False, 0
    reply.drops_newlines = place == IN_THOUGHT or not now.has_content
    return take_edge(reply, place, after)


cdef inline Py_ssize_t take_edge(Reply reply, int place, Py_ssize_t position) noexcept:
    go_to(reply, place, position)
    return TAKEN


cdef Py_ssize_t meet_header(Reply reply, Py_ssize_t at) except? -1:
    cdef const uint8_t* data = tape_bytes(reply)
    cdef Py_ssize_t end = min(reply.end, at + LOOKAHEAD)
    while at < end < reply.end and is_continuation(data[end]):
        end -= 1
    is_all = end < reply.end or reply.ending == STOP
    header = reply.grammar.read_header(data[at:end], reply.tools, is_all, reply.ending > STOP)
    cdef Py_ssize_t opened = at + data[at:end].find(b">") + 1  # its first tag is a call's opener
    if header is None:
        stamp(reply, opened)
        return WAIT
    length, place, name = header
    if not length:
        return NO
    if not name:
        return follow_edge(reply, at, at + length, PLACES.index(place))
    if end_prose(reply, at) == TAKEN:
        begin_call(reply, new_call(reply.tools, name, ""), at, opened, AT_JSON, at + length)
    return TAKEN
