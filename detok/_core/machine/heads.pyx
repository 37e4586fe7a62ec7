# Tells whether a call begins: its openers, and its head, which is all before the arguments.
#
# Nothing is sent until the call has a name. If it is no call, its bytes are read on as text, and
# `quiet` keeps any call from being tried in them again, which keeps the time linear.

cdef enum:
    MOST_OPENERS = 4  # a wrapper, doubled, and the bracket of a list

cdef struct Head:
    Match match
    Py_ssize_t start
    Py_ssize_t opened  # where its last opener ends
    bint has_opener  # with one, its name need not be declared
    bint is_wrapped  # that opener also serves the calls that follow


cdef inline list names_of(Reply reply):
    if reply.names is None:
        reply.names = spelled_out(reply.tools)
    return reply.names


cdef str name_between(Reply reply, Span span, declared):
    text = text_between(reply, span.start, span.end)
    return text if text in declared else declared_as(text, declared)


cdef inline bint is_headless(const Match* found) noexcept:
    """Whether a call's head is missing, so that the opener of its first value matched instead."""
    return len((<Edge>found.edge).closers) != 0


cdef str name_in(Reply reply, const Match* found):
    if is_headless(found):
        return reply.tools.only_one_with(text_between(reply, found.name.start, found.name.end))
    if found.name.start < found.name.end:
        return name_between(reply, found.name, reply.tools)
    id = text_between(reply, found.id.start, found.id.end).strip()
    return name_in_id(id, reply.grammar.format, reply.tools)


cdef Py_ssize_t match_call(
    Reply reply, Py_ssize_t at, bint leads, int repairs, bint is_wrapped, Head* head
) except -3:
    """Where the head of a call that starts at `at` ends, after any openers.

    A tag must begin it, unless it `leads` its line. `is_wrapped`: an earlier opener serves it.
    """
    cdef Grammar grammar = reply.grammar
    cdef const uint8_t* data = tape_bytes(reply)
    cdef Py_ssize_t after, end, first = at
    cdef Match opener
    head.opened, head.has_opener, head.is_wrapped = at, is_wrapped, is_wrapped
    head.match = Match(NULL, Span(0, 0), Span(0, 0), 0, False, False)
    for _ in range(MOST_OPENERS):
        head.start = at
        after = match_edges(reply, grammar.openers, at, None, repairs, &opener)
        if after == NO or (after >= 0 and (opener.repairs or not opener.has_words)):
            end = match_head(reply, grammar.heads if leads else grammar.tag_heads, head)
            if end != NO:
                return end
        if after == WAIT:
            stamp(reply, match_so_far(reply, grammar.openers, at))
        elif after >= 0 and opener.has_words:
            if head.opened == first < at and data[first] not in b",;":  # text came before it
                return NO
            head.has_opener, head.opened = True, after
            head.is_wrapped = len((<Edge>opener.edge).closers) != 0
            stamp(reply, after)
        elif after == NO and head.opened == at > first:
            after = match_any(reply, grammar.echoes, at, EXACT)
        if after == NO and leads and data[at] == b"[" and grammar.has_envelopes:
            after = at + 1
        elif after == NO and leads and data[at] in b",;":
            after = at + 1 if at > first or (reply.calls and not reply.has_text) else NO
        at, leads = next_visible(reply, after), True
        head.match.name = Span(0, 0)
        if at < 0:
            return NO if reply.ending == STOP else at
    return NO


cdef Py_ssize_t match_head(Reply reply, tuple heads, Head* head) except -3:
    """Tries the declared names first, since they may have any characters."""
    cdef Grammar grammar = reply.grammar
    cdef Match* found = &head.match
    cdef list names = names_of(reply)
    cdef int repairs = LOOSE if head.has_opener else EXACT
    cdef Py_ssize_t after = match_edges(reply, heads, head.start, names, repairs, found)
    if after >= 0:
        head.has_opener |= <Edge>found.edge in grammar.sure_heads
        after = checked_head(reply, head, after, True)
    if after != NO:
        return after
    if not head.has_opener and grammar.has_envelopes:  # a sure head may then begin with the name
        if heads is not grammar.heads:
            return NO
        after = match_edges(reply, grammar.sure_heads, head.start, names, LOOSE, found)
        if after != NO:
            return after
    heads = heads if head.has_opener else grammar.sure_heads
    after = match_edges(reply, heads, head.start, None, LOOSE if head.has_opener else EXACT, found)
    head.has_opener |= after >= 0
    if after == NO and head.has_opener:
        return match_headless(reply, head)
    return after if after < 0 else checked_head(reply, head, after, False)


cdef Py_ssize_t match_headless(Reply reply, Head* head) except -3:
    """A name that is lost with its tag is that of the only tool that declares the first key."""
    cdef Py_ssize_t after
    if reply.grammar.format.header:  # the message's header may have named another tool
        return NO
    after = match_edges(reply, reply.grammar.arguments, head.start, None, EXACT, &head.match)
    if after < 0:
        head.match.name = Span(0, 0)
        return after
    if reply.has_broken_call or has_new_key(reply, &head.match):  # it may be an earlier call's
        return NO
    return head.start if name_in(reply, &head.match) else NO


cdef Py_ssize_t checked_head(Reply reply, Head* head, Py_ssize_t after, bint is_strict) except -3:
    """Prose may quote a tag, so a doubtful head counts only if the rest of a call follows."""
    cdef Grammar grammar = reply.grammar
    cdef const uint8_t* data = tape_bytes(reply)
    cdef const Match* found = &head.match
    cdef int target = (<Edge>found.edge).target
    cdef Match argument
    if target == AT_MEMBER:
        return after
    name = name_in(reply, found)
    cdef bint is_known = name in reply.tools, is_open = found.ends_in_field or found.repairs
    is_blank = not (name or text_between(reply, found.id.start, found.id.end).strip())
    if is_blank or (is_strict and not is_known):
        return NO
    if target == IN_KEYWORDS or (is_known and head.has_opener and not is_open):
        return after
    cdef bint is_marked = head.has_opener or found.has_words
    cdef Py_ssize_t follows = NO, visible = next_visible(reply, after)
    if visible < 0:
        if reply.ending != STOP:
            return visible
        return after if is_known and is_marked else NO
    if data[visible] == b"{" and is_marked:
        return after
    if target == AT_ARGUMENT:
        keys = spelled_out(reply.tools.parameters(name).keys)
        follows = match_argument(reply, visible, keys, &argument)
    if follows == NO and (is_known or not is_open or b" " not in data[head.opened:visible]):
        endings = grammar.breaks if is_marked else grammar.tag_closers
        follows = match_any(reply, endings, visible, EXACT)
        if follows == NO and is_marked:
            follows = match_any(reply, grammar.strays, visible, EXACT)
    return after if follows >= 0 else follows


cdef Py_ssize_t try_call(Reply reply, Py_ssize_t at, bint leads, int repairs) except? -1:
    """Begins the call that starts at `at`, if one does. TAKEN, NO or WAIT."""
    cdef Grammar grammar = reply.grammar
    cdef Head head
    if at < reply.quiet or not grammar.heads:
        return NO
    cdef bint follows_call = reply.place == AMONG_CALLS and not reply.has_text
    cdef bint is_wrapped = follows_call and reply.is_wrapped and repairs == LOOSE
    leads = leads and not reply.in_fence
    cdef Py_ssize_t after = match_call(reply, at, leads, repairs, is_wrapped, &head)
    if after == NO:
        return drop_empty_wrapper(reply, at)
    stamp(reply, at)
    if must_wait(reply, after):
        return WAIT
    cdef bint lacks_name = after >= 0 and is_headless(&head.match)
    if (lacks_name or not head.has_opener) and (reply.ticks or reply.in_fence):
        return NO  # it is quoted as code
    if reply.place == IN_THOUGHT:
        return try_draft(reply, at)
    if after == WAIT:  # the output is cut in the head, perhaps after the name
        name = text_between(reply, head.match.name.start, head.match.name.end)
        if not head.has_opener or name not in reply.tools:
            return NO
        new_call(reply, name, "")
        return begin_call(reply, at, head.opened, AT_JSON, reply.end)
    cdef int target = (<Edge>head.match.edge).target
    cdef bint is_marked = head.has_opener or <Edge>head.match.edge in grammar.tag_heads
    is_marked &= not lacks_name
    # A format that writes no opener streams a call that has none, if no text came before it.
    cdef bint is_expected = grammar.needs_no_opener and not reply.has_text
    is_expected = is_expected and (target == AT_MEMBER or head.start > at or reply.calls > 0)
    if reply.voice != SCOUTING and (target == AT_MEMBER or not (is_marked or is_expected)):
        outcome = scout_call(reply, &head.match, after, is_marked, is_expected)
        if outcome != TAKEN:
            return outcome
        new_call(reply, reply.scout.call_name, reply.scout.call_id)
        reply.scout = None
    else:
        read_head(reply, &head.match)
    reply.is_wrapped = head.is_wrapped
    return begin_call(reply, at, head.opened, target, after)


cdef int read_head(Reply reply, const Match* head) except -1:
    """`new_call` for a head. An envelope's name comes later."""
    cdef bint is_envelope = (<Edge>head.edge).target == AT_MEMBER
    id = text_between(reply, head.id.start, head.id.end).strip()
    new_call(reply, "" if is_envelope else name_in(reply, head), id)
    if not (is_envelope or reply.call_name):
        reply.call_name, reply.problem = id, NO_NAME
    return 0


cdef int begin_call(
    Reply reply, Py_ssize_t at, Py_ssize_t opened, int place, Py_ssize_t position
) except -1:
    if not end_prose(reply, at):
        return TAKEN
    enter_section_at(reply, IN_CALL, opened, 0)
    reply.call_start, reply.call_place = at, reply.place
    return open_call(reply, place, position)


cdef Py_ssize_t drop_empty_wrapper(Reply reply, Py_ssize_t at) except? -1:
    cdef Match opener
    if reply.place == IN_THOUGHT or reply.ticks or reply.in_fence:
        return NO
    cdef Py_ssize_t after = match_edges(reply, reply.grammar.openers, at, None, EXACT, &opener)
    if after < 0 or not opener.has_words:
        return NO
    after = match_next(reply, (<Edge>opener.edge).closers, after)
    if after < 0:
        return WAIT if must_wait(reply, after) else NO
    return follow_edge(reply, at, after, STAY)


cdef Py_ssize_t scout_call(
    Reply reply, const Match* head, Py_ssize_t position, bint is_marked, bint is_expected
) except? -1:
    """Reads ahead for an envelope's name and id. A call with no opener must also be exact."""
    cdef int place = (<Edge>head.edge).target
    cdef bint is_new = reply.scout is None
    cdef Reply scout = scout_from(reply, place, position)
    if is_new:
        scout.has_content = False
        read_head(scout, head)
        open_call(scout, place, position)
    cdef bint has_name, has_arguments
    while True:
        has_name = len(scout.call_name) != 0
        has_arguments = scout.has_arguments or AT_JSON <= scout.place <= IN_HELD_JSON
        if not is_marked and is_inexact(scout):
            break
        if has_name and has_arguments and (is_marked or is_expected):
            return TAKEN
        if has_name and is_marked:  # only an id before the arguments is still worth waiting for
            if scout.call_id or not reply.grammar.has_ids or not scout.is_open:
                return TAKEN
        if has_waited_too_long(reply):
            break
        if not scout.is_open:
            is_exact = has_name and (has_arguments or place != AT_MEMBER)
            if is_headless(head):  # then all the rest must be as the format and the schema say
                is_exact = not (scout.others or scout.has_extra or lacks_required_key(scout))
                is_exact &= match_next(reply, reply.grammar.closers, scout.read) >= 0
            outcome = ends_like_a_call(reply, scout.read) if is_exact else NO
            if outcome == TAKEN or must_wait(reply, outcome):
                return outcome
            break
        if not read_on(scout):
            if reply.ending or (not is_marked and is_inexact(scout)):
                break
            return WAIT
    reply.settled = scout.settled  # or each later scout would read that far again
    return give_up_scout(reply, scout.read)


cdef bint is_inexact(Reply scout) except -1:
    """Whether the scout has met anything but a declared name and its arguments."""
    if scout.call_name and scout.call_name not in scout.tools:
        return True
    in_stray_member = scout.place == IN_MEMBER and scout.is_stray
    return in_stray_member or scout.has_content or bool(scout.problem or scout.words)


cdef Py_ssize_t ends_like_a_call(Reply reply, Py_ssize_t at) except? -1:
    """Text after a call with no opener makes it an example: on its line, or anywhere in prose."""
    cdef const uint8_t* data = tape_bytes(reply)
    cdef bint is_first = not reply.has_text
    cdef Py_ssize_t visible
    cdef Match closer
    cdef Head head
    for _ in range(MOST_OPENERS):
        visible = next_visible(reply, at)
        if visible < 0:
            return TAKEN if reply.ending == STOP or (is_first and reply.ending) else visible
        if is_first and b"\n" in data[at:visible]:
            return TAKEN
        at = match_edges(reply, reply.grammar.closers, visible, None, LOOSE, &closer)
        if at == WAIT or (at >= 0 and closer.has_words):
            return WAIT if at == WAIT else TAKEN
        if at == NO and data[visible] not in b",;]":
            at = match_call(reply, visible, True, EXACT, False, &head)
            return TAKEN if at >= 0 else at
        at = max(at, visible + 1)
    return NO


cdef Py_ssize_t try_draft(Reply reply, Py_ssize_t at) except? -1:
    """A call inside reasoning is a call if the turn ends on it, with or without the closer."""
    cdef Py_ssize_t closed = NO
    if reply.scout is None:
        scout_from(reply, OUTSIDE, at).has_content = reply.scout.has_text = False
        reply.searched = max(reply.searched, at)
    cdef Reply scout = scout_from(reply, OUTSIDE, at)
    while closed == NO and reply.searched < reply.end:
        reply.searched = next_trigger(reply, reply.place, reply.searched, reply.end)
        if reply.searched < reply.end:
            closed = match_any(reply, thought_closers(reply), reply.searched, EXACT)
            if closed == NO:
                reply.searched += 1
    follows = next_visible(reply, closed)
    cdef bint is_last = reply.ending == STOP and (closed < 0 or follows == WAIT)
    scout.end, scout.ending = max(reply.searched, scout.read), STOP if is_last else 0
    while not scout.has_content and scout.place != IN_THOUGHT and read_on(scout):
        if not (scout.is_open or scout.call_name):  # what it passed was no call
            scout.has_content = True
    if scout.has_content or scout.place == IN_THOUGHT:
        return give_up_scout(reply, max(scout.read, at + 1))
    if closed >= 0 and (follows != WAIT or (is_last and scout.problem is not None)):
        return give_up_scout(reply, closed)
    if reply.ending > STOP or has_waited_too_long(reply):
        return give_up_scout(reply, max(scout.read, at + 1))
    if not is_last:
        return WAIT
    if end_prose(reply, at):
        reply.scout, reply.has_text = None, False
        go_to(reply, OUTSIDE, at)
    return TAKEN
