# Where a reply starts: the prompt's last turn runs through the machine, which sends nothing of it.
#
# If the turn ends inside a call, that call stays on the tape for the first update to send.

cdef enum:
    LONGEST_TURN = 1 << 17  # in ids
    UNMARKED_IDS = 64  # what the window kernel decodes before the turn's first marker
    LONGEST_ROLE = 64  # in bytes


cdef int start_reply(Reply reply, Vocab vocab, object prompt, str start_in) except -1:
    cdef int section = IN_CONTENT
    reply.voice, reply.place = IN_PLAIN_PROMPT, OUTSIDE
    is_padded, is_marked_off = write_last_turn(reply, vocab, prompt)
    if reply.end:
        is_marked_off |= follow_turn(reply)
    if reply.has_content and reply.place == OUTSIDE and not is_marked_off:
        reply.voice = IN_PLAIN_PROMPT  # it may be the user's text alone
    if reply.voice == IN_PLAIN_PROMPT:  # the turn's header, or no turn at all
        reply.has_text, reply.has_content, reply.in_fence, reply.ticks = False, False, False, 0
        go_to(reply, IN_THOUGHT if reply.grammar.starts_in_reasoning else OUTSIDE, reply.read)
    reply.drops_newlines = reply.voice == IN_PROMPT and not (reply.has_text or reply.has_content)
    if reply.place >= AT_MEMBER:
        reply.has_text, reply.is_open, reply.closer = False, False, 0
        go_to(reply, reply.call_place, reply.call_start)
        section = IN_CALL
    elif reply.read < reply.end and match_so_far(reply, reply.grammar.openers, reply.read) >= 0:
        section = IN_CALL
    is_overruled = start_in is not None and (section != IN_CALL or start_in != "tool_call")
    if is_overruled or (is_padded and reply.read < reply.end):
        section = reply.table.sections.index(start_in or CONTENT_NAME)
        reply.has_text = reply.has_content = False
        reply.is_wrapped = section == IN_CALL
        go_to(reply, (OUTSIDE, IN_THOUGHT, AMONG_CALLS)[section], reply.end)
    reply.section = IN_REASONING if reply.place == IN_THOUGHT else section
    if reply.place == IN_THOUGHT:
        reply.part_name, reply.part_section = reply.table.sections[IN_REASONING], IN_REASONING
    reply.voice, reply.scout, reply.calls, reply.muted = ALOUD, None, 0, reply.end
    reply.blank = b""
    new_call(reply, "", "")
    reply.drop_used()
    return 0


cdef tuple write_last_turn(Reply reply, Vocab vocab, object prompt):
    """Puts it on the tape. Returns whether padding follows it, and whether a token marks it off."""
    cdef Grammar grammar = reply.grammar
    cdef IdBatch batch = IdBatch.__new__(IdBatch)
    cdef Py_ssize_t padding = 0, length, marked = 0, reach
    cdef const int32_t* last
    cdef int32_t id
    cdef bint is_marked_off = False
    if prompt is None or not reach_back(batch, prompt, 1):
        return False, False
    id = batch.values[batch.count - 1]
    if not vocab.impl.knows(id) or (
        vocab.impl.special_text(id) is not None
        and reply.symbol_of(vocab.impl, id) is None
        and id not in grammar.role_ids
    ):
        while reach_back(batch, prompt, padding + 1):
            if batch.values[batch.count - 1 - padding] != id:
                break
            padding += 1
    length, reach = padding, padding + LONGEST_TURN
    while length < reach and reach_back(batch, prompt, length + 1):
        last = batch.values + batch.count - 1
        while length < min(batch.count, reach) and not watches(&vocab.added, last[-length]):
            length += 1
        if length < min(batch.count, reach):
            id = last[-length]
            is_marker = reply.state.symbols.get(id) is not None
            if id in grammar.turn_ends:  # a marker that begins the turn is part of it
                reach = length + 1 if is_marker else length
            marked = length if is_marker else marked
            is_marked_off = True
            length = min(length + 1, reach)
    if type(vocab.impl) is not Table:
        length = min(length, max(marked, padding) + UNMARKED_IDS)
    reply.append(b"", 0)
    write_symbols(reply, vocab.impl, batch.values + batch.count - length, length - padding)
    return padding > 0, is_marked_off


cdef int write_symbols(Reply reply, Kernel kernel, const int32_t* ids, Py_ssize_t count) except -1:
    """Decodes onto the tape. A character that the ids leave unfinished is the output's."""
    cdef State* state = &reply.tape.state
    cdef Watch watch = reply.state.watch
    cdef Py_ssize_t index, start = 0
    for index in range(count):
        if watches(&watch, ids[index]) and (symbol := reply.symbol_of(kernel, ids[index])):
            push_many(kernel, state, ids + start, index - start)
            push_symbol(kernel, state, ids[index], symbol)
            start = index + 1
    push_many(kernel, state, ids + start, count - start)
    state_release(state)
    reply.end = text_length(state.text)
    return 0


cdef bint follow_turn(Reply reply) except -1:
    """Returns whether the tape has earlier turns, which it skips."""
    cdef Py_ssize_t start = 0
    pattern = reply.grammar.earlier_turns
    if pattern and (found := pattern.match(tape_bytes(reply)[:reply.end])):
        start = found.end()
    go_to(reply, OUTSIDE, after_header(reply, start))
    while read_on(reply):
        pass
    # A call that has ended, and only waits to see what follows, stays in the prompt.
    is_closed = reply.place == IN_VALUE and reply.closer and reply.seen
    if is_closed or (reply.place == AT_MEMBER and not reply.envelope):
        reply.ending = STOP
        while reply.place >= AT_MEMBER and read_on(reply):
            pass
        reply.ending = 0
        while read_on(reply):
            pass
    return start > 0


cdef Py_ssize_t after_header(Reply reply, Py_ssize_t start) noexcept:
    """Where the reply begins, after the role and whatever else a template writes before it.

    That is at a marker of reasoning that follows the role or a tag, or that ends the prompt.
    """
    cdef const uint8_t* data = tape_bytes(reply)
    cdef Py_ssize_t after, at = skip_space(data, start, reply.end), role_end = at
    start = at
    while role_end < min(reply.end, start + LONGEST_ROLE) and c" " < data[role_end] < TOKEN:
        role_end += 1
    is_role = role_end < reply.end and data[role_end] == b"\n"
    markup = reply.grammar.breaks + reply.grammar.marks[OUTSIDE] if is_role else ()
    if is_role and match_so_far(reply, markup, start) < 0:
        start = skip_space(data, role_end, reply.end)
    while (at := next_trigger(reply, IN_HEADER, at, reply.end)) < reply.end:
        after = match_so_far(reply, reply.grammar.early, at)
        is_last = next_visible(reply, after) == WAIT
        if after >= 0 and (at <= start or data[at - 1] in b">]" or is_last):
            return at
        at += 1
    return start
