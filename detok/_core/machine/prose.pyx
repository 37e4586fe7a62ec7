# Reads reasoning and content, up to the next edge.
#
# Newlines wait, since they are markup if a marker follows. So does blank content.

cdef enum:
    USUAL_SPACE = 8  # no template has more bytes of white space beside a marker
    TAKEN = 1  # beside NO and WAIT: the machine has moved on
    HEADER_BYTES = 400  # about what a cached header takes, beside its text

cdef Cache HEADER_CACHE = Cache()


cdef inline bint starts_line(Reply reply, Py_ssize_t at) noexcept:
    """Whether a line begins at `at` that could be a call with no opener."""
    cdef const uint8_t* data = tape_bytes(reply)
    return at > reply.start and data[at - 1] == b"\n" and reply.grammar.triggers[AT_LINE][data[at]]


cdef bint read_prose(Reply reply) except -1:
    cdef const uint8_t* data = tape_bytes(reply)
    cdef Py_ssize_t outcome = NO, at = reply.read
    while outcome != WAIT:
        if not reply.has_text:
            at = skip_space(data, at, reply.end)
        elif at < reply.end and not (reply.ticks or starts_line(reply, at)):
            at = next_trigger(reply, reply.place, at, reply.end)
        if at == reply.end:
            break
        outcome = NO if data[at] == b"\n" else meet_markup(reply, at)
        if outcome == TAKEN:
            return True
        if outcome == NO:
            if not reply.has_text and not begin_text(reply, at):
                return False
            is_tick = data[at] in b"`~" and reply.grammar.heads
            reply.ticks = min(reply.ticks + 1, 4) if is_tick else 0
            reply.in_fence ^= reply.ticks == 3
            at += 1
    reply.read = at
    send_prose(reply, at)
    if reply.start < at and (reply.ending or holds_too_much(reply, at)):
        send_white_space(reply, at)
    if reply.ending and reply.blank and not (reply.calls or reply.has_content):
        send(reply, reply.blank)
        reply.blank = b""
    return False


cdef int send_prose(Reply reply, Py_ssize_t until) except -1:
    """Sends the text before `until`, but for the white space that a marker there would take."""
    cdef const uint8_t* data = tape_bytes(reply)
    cdef const uint8_t* triggers = reply.grammar.triggers[reply.place]
    cdef Py_ssize_t visible = until, clear = max(reply.clear, reply.start)
    if not reply.has_text and reply.place != IN_THOUGHT:
        return 0
    while visible > clear and is_space(data[visible - 1]) and triggers[data[visible - 1]]:
        visible -= 1
    reply.clear = until
    if visible > clear:
        send_tape(reply, max(reply.start, reply.muted), visible, AS_IT_IS)
        reply.start = visible
        if reply.place != IN_THOUGHT:
            reply.ends_in_space = is_space(data[visible - 1])
    return 0


cdef int send_white_space(Reply reply, Py_ssize_t until) except -1:
    """Sends the white space that waited, unless it only trails the message's calls or content."""
    if not reply.has_text and reply.place != IN_THOUGHT:
        if reply.ending and (reply.calls or reply.has_content):
            return go_to(reply, reply.place, until)
        if not reply.ending and not begin_text(reply, until):
            return 0
    is_padded = reply.ending == STOP and reply.place != IN_THOUGHT
    end = before_space(reply, until, reply.grammar.after_content) if is_padded else until
    send_tape(reply, max(reply.start, reply.muted), end, AS_IT_IS)
    reply.start, reply.ends_in_space = until, reply.ends_in_space or reply.place != IN_THOUGHT
    return 0


cdef bint holds_too_much(Reply reply, Py_ssize_t end) noexcept:
    """Whether the white space before `end` is past its limit, or is long and has a stop in it."""
    cdef Py_ssize_t start = max(reply.start, reply.muted)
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
    reply.has_text = True
    if reply.voice == SCOUTING:
        reply.has_content = True
        go_to(reply, DONE, at)
        return False
    if reply.place != IN_THOUGHT:
        enter_section_at(reply, IN_CONTENT, at, 1)
        if reply.has_content and not reply.ends_in_space and at == max(reply.start, reply.muted):
            send(reply, b"\n")  # sets this content off from the earlier
        if not reply.has_content and starts_with(reply, reply.start, reply.grammar.before_content):
            reply.start = min(reply.start + len(reply.grammar.before_content), at)
        reply.has_content = True
        reply.place = OUTSIDE if reply.place == BESIDE_CALLS else reply.place
    return True


cdef Py_ssize_t meet_markup(Reply reply, Py_ssize_t at) except? -1:
    """Follows the edge that starts at `at`. TAKEN, NO or WAIT."""
    cdef bint is_blank = not reply.has_text, is_by_calls = is_blank and reply.place >= AMONG_CALLS
    cdef bint is_unwrapped = reply.place == OUTSIDE or reply.place >= AMONG_CALLS
    cdef Py_ssize_t after = NO, outcome = NO
    cdef Match found
    if reply.scout is not None and reply.place == IN_THOUGHT:
        return try_draft(reply, at)
    if is_blank and is_unwrapped and reply.place != AMONG_CALLS and reply.grammar.read_header:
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
        if after == NO and reply.place == AMONG_CALLS:
            after = match_edges(reply, reply.grammar.misspelled, at, None, LOOSE, &found)
    if after == WAIT and reply.ending:  # the output is cut, perhaps in a call's last markup
        return go_to(reply, reply.place, reply.end) if is_by_calls else NO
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
    leads = grammar.leads if reply.has_content else grammar.firsts
    edges = grammar.marks if reply.has_text else leads
    cdef int repairs = LOOSE if reply.place == AMONG_CALLS and not reply.has_text else EXACT
    cdef Py_ssize_t after = match_edges(reply, edges[reply.place], at, None, repairs, found)
    if after < 0:
        return after
    cdef Edge marker = <Edge>found.edge
    if reply.place == IN_THOUGHT and marker in grammar.thought_closers:
        return after if marker in thought_closers(reply) else NO
    return NO if reply.ticks and marker.target == IN_WRAPPED_CONTENT else after  # quoted as code


cdef tuple thought_closers(Reply reply):
    """Reasoning ends with the closer of the spelling that opened it, if that is known."""
    is_known = reply.thought is not None and reply.thought.closers
    return reply.thought.closers if is_known else reply.grammar.thought_closers


cdef bint end_prose(Reply reply, Py_ssize_t at) except -1:
    """Markup begins at `at`. False if a stop has fired before it."""
    send_prose(reply, at)
    if reply.voice == IN_PLAIN_PROMPT:  # what came so far was the turn's header
        reply.voice, reply.has_content = IN_PROMPT, False
    if reply.voice == ALOUD:
        reply.let_out()
    return reply.voice != ALOUD or not reply.out.at.fired


cdef Py_ssize_t follow_edge(Reply reply, Py_ssize_t at, Py_ssize_t after, int place) except? -1:
    if not end_prose(reply, at):
        return TAKEN
    if reply.place == IN_WRAPPED_CONTENT and not reply.has_text and at - reply.start < LOOKAHEAD:
        reply.blank = tape_bytes(reply)[min(max(reply.start, reply.muted), at):at].strip(b"\n")
    place = reply.place if place == STAY else place
    cdef int section = IN_REASONING if place == IN_THOUGHT else IN_CONTENT
    if place != AMONG_CALLS:
        enter_section_at(reply, section, after, 0)
    if reply.voice == ALOUD:
        reply.begin_part(reply.table.sections[section], reply.tallies[section][0], section)
    reply.has_text, reply.in_fence, reply.ticks = False, False, 0
    reply.drops_newlines = place == IN_THOUGHT or not reply.has_content
    return go_to(reply, place, after)


cdef object header_in(Reply reply, bytes tape, bint is_all):
    """A header is read anew after each of its ids, and most replies have the same few."""
    read, is_cut = reply.grammar.read_header, reply.ending > STOP
    key = (read, tape, hash(tuple(reply.tools)), is_all, is_cut)
    header = HEADER_CACHE.entries.get(key, key)
    if header is key:
        header = read(tape, reply.tools, is_all, is_cut)
        HEADER_CACHE.add(key, header, 2 * len(tape) + HEADER_BYTES)
    return header


cdef Py_ssize_t meet_header(Reply reply, Py_ssize_t at) except? -1:
    cdef const uint8_t* data = tape_bytes(reply)
    cdef Py_ssize_t end = min(reply.end, at + LOOKAHEAD)
    while at < end < reply.end and is_continuation(data[end]):
        end -= 1
    is_all = end < reply.end or reply.ending == STOP
    header = header_in(reply, data[at:end], is_all)
    cdef Py_ssize_t opened = at + data[at:end].find(b">") + 1  # its first tag is a call's opener
    if header is None:
        stamp(reply, opened)
        return WAIT
    length, place, name = header
    if not length:
        return NO
    if not name:
        return follow_edge(reply, at, at + length, PLACES.index(place))
    new_call(reply, name, "")
    return begin_call(reply, at, opened, AT_JSON, at + length)
