# Finds where a raw value ends, although it may hold the format's own tags.
#
# At the first place where it could end, the value is in doubt, and waits. It ends there if the next
# argument follows, or the rest of the call and then another call or the end of the turn. If its
# closer comes again instead, all that waited was its text.
#
#   | the value so far | its closer, if it has one | what followed |
#   value              doubt                       closed          read

cdef enum:
    # In `reply.closer`: what put the value in doubt, or 0. The first two are text if text follows.
    MISSPELLED_CLOSER = 1
    PAIRED_CLOSER  # it pairs with a tag in the value, unless that tag was only mentioned
    A_CLOSER
    DOUBLED_CLOSER
    LATER_CLOSER  # an earlier one was text
    NO_CLOSER  # the next argument or the call's closer came without it

cdef enum:
    SAW_TEXT = 1  # in `reply.seen`: what has followed the doubt
    SAW_CALL_CLOSER = 2

cdef enum:
    ENDS = -4  # beside a position and WAIT: the value ends at the doubt


cdef bint read_value(Reply reply) except -1:
    cdef const uint8_t* data = tape_bytes(reply)
    cdef Py_ssize_t after = NO, at = reply.read
    while after != WAIT and after != ENDS:
        if reply.closer and not reply.seen & SAW_TEXT:
            while at < reply.end and (is_space(data[at]) or data[at] == b","):
                at += 1
            after = WAIT if at == reply.end else follow_doubt(reply, at)
        else:
            at = next_trigger(reply, IN_VALUE, at, reply.end)
            after = WAIT if at == reply.end else meet_tag(reply, at)
            if after == NO or (after == WAIT and reply.ending and at < reply.end):
                after = at + 1
        at = max(at, after)
    reply.read = at
    if reply.closer and after != ENDS:
        after = settle_doubt(reply)
    if after == ENDS:
        return end_value(reply)
    cdef Edge opener = reply.opener
    if reply.closer:
        pass_value(reply, reply.doubt, GOES_ON)
    elif reply.ending:
        reply.read = reply.end
        pass_value(reply, reply.end, IS_CUT)
        return close_call(reply, CUT)
    else:
        pass_value(reply, before_space(reply, at, opener.gap), GOES_ON)
    return False


cdef Py_ssize_t settle_doubt(Reply reply) noexcept:
    """The tape has no more. ENDS, or WAIT with the doubt kept or given up."""
    cdef bint is_closed = A_CLOSER <= reply.closer < NO_CLOSER and reply.seen != SAW_TEXT
    if reply.seen == SAW_TEXT | SAW_CALL_CLOSER and is_closed and waits_on_a_stop(reply):
        return ENDS
    if not (reply.ending or reply.end - reply.doubt > MOST_WAITING):
        return WAIT
    if reply.ending == STOP or (is_closed and (reply.ending or reply.seen)):
        reply.settled = reply.end
        return ENDS
    reply.closer = 0
    return WAIT


cdef bint waits_on_a_stop(Reply reply) noexcept:
    """Whether the text after the call has a stop string, which must not wait for the turn's end."""
    cdef Stops stops = <Stops>reply.out.stops if reply.voice == ALOUD else NO_STOPS
    if stops.strings is None or not (<char*>reply.table.has_stops)[IN_CONTENT]:
        return False
    cdef Py_ssize_t start = max(reply.searched, reply.end - LOOKAHEAD)
    return scan(&stops.strings.graph, 0, tape_bytes(reply), start, reply.end).match >= 0


cdef bint end_value(Reply reply) except -1:
    cdef Py_ssize_t after = max(reply.closed, reply.value)
    unsent = tape_bytes(reply)[reply.value:max(reply.doubt, reply.value)]
    if reply.has_two_ends or is_end_unsure(reply):
        note_problem(reply, STRAY_MARKUP)
    cdef bint was_irregular = reply.has_extra
    reply.has_extra |= reply.has_markup or reply.open_tags > 0 or reply.closer != A_CLOSER
    reply.closer = 0
    is_alone = reply.form == AS_ARGUMENTS and is_last_value(reply, after)
    if is_alone and send_typed(reply, reply.value, reply.doubt, OBJECT_KIND):
        reply.has_arguments, reply.read = True, after
        return close_call(reply, None)
    pass_value(reply, reply.doubt, COMPLETE)
    is_misfit = reply.form == AS_STRING and not reply.kinds & STRING_KIND
    reply.has_extra |= is_misfit
    if is_misfit and (was_irregular or b">" in unsent or b"</" in unsent):
        note_problem(reply, STRAY_MARKUP)
    return go_to(reply, AT_ARGUMENT, after)


cdef bint is_end_unsure(Reply reply) except -1:
    """Whether a value that ends with no true closer may have markup in it."""
    if A_CLOSER <= reply.closer < NO_CLOSER:
        return False
    if reply.closer == PAIRED_CLOSER:  # only declared keys can show that its own is not missing
        return reply.path or not reply.schema.keys
    if reply.has_markup or reply.open_tags:
        return True
    if reply.closer == MISSPELLED_CLOSER:
        return False
    # It may end in a misspelled closer. If it is blank, its opener may be some other tag.
    last_of_closer = (<Edge>reply.opener.closers[0]).program[-2]
    is_blank = reply.previous <= c" " and reply.form != AS_LITERAL
    is_undeclared = reply.path or (reply.key and reply.key not in reply.schema.keys)
    return reply.previous == last_of_closer or (is_blank and is_undeclared)


cdef bint is_last_value(Reply reply, Py_ssize_t after) noexcept:
    return reply.seen != SAW_TEXT and match_next(reply, reply.grammar.arguments, after) < 0


cdef Py_ssize_t doubt_at(Reply reply, int closer, Py_ssize_t at, Py_ssize_t after) noexcept:
    cdef Edge opener = reply.opener
    reply.doubt = before_space(reply, at, opener.gap if closer == NO_CLOSER else opener.pad_after)
    reply.closer, reply.closed = closer, after
    reply.seen, reply.own_call, reply.has_two_ends = 0, 0, False
    if reply.doubt > reply.start:
        reply.previous = tape_bytes(reply)[reply.doubt - 1]
    return after


cdef Py_ssize_t follow_doubt(Reply reply, Py_ssize_t at) except -3:
    """Only markup has followed the doubt, and something more starts at `at`."""
    cdef Grammar grammar = reply.grammar
    cdef Match found
    cdef Py_ssize_t after
    if reply.seen:  # a call is tried first, since its opener may begin as a closer does
        after = match_next_call(reply, at, False, False)
    else:
        after = match_in_container(reply, at, &found)
    if after >= 0:
        return ENDS
    if after == NO and (after := match_edges(reply, grammar.closers, at, None, LOOSE, &found)) >= 0:
        return meet_call_closer(reply, <Edge>found.edge, after)
    if after == NO:
        after = match_next_call(reply, at, reply.seen != 0, reply.is_wrapped and reply.seen != 0)
        if after >= 0:
            return ENDS
    if after == NO and not reply.seen:
        after = match_argument(reply, at, keys_of(reply), &found)
        if after >= 0 and (reply.closer != PAIRED_CLOSER or has_new_key(reply, &found)):
            return ENDS
    elif after == NO and (after := match_any(reply, grammar.marks[BESIDE_CALLS], at, EXACT)) >= 0:
        return ENDS
    elif after == NO and reply.closer == NO_CLOSER:
        if (after := match_next_argument(reply, at)) >= 0:
            note_problem(reply, MISPLACED)  # the call's closer may stand for the value's
            return ENDS
    if after == WAIT:
        stamp(reply, at)
        return WAIT
    after = meet_tag(reply, at) if reply.closer >= A_CLOSER else meet_closer(reply, at)
    if after != NO:
        return after
    if reply.seen and reply.voice != ALOUD:  # a scout or a prompt need not wait for the turn
        return ENDS
    reply.seen |= SAW_TEXT
    reply.has_markup |= reply.closer == MISSPELLED_CLOSER
    reply.closer = reply.closer if reply.closer >= A_CLOSER or reply.seen & SAW_CALL_CLOSER else 0
    stamp(reply, at)
    return at


cdef Py_ssize_t match_next_call(Reply reply, Py_ssize_t at, bint leads, bint is_wrapped) except -3:
    """`match_call`, but an envelope needs its opener and a known key, not just any brace."""
    cdef Head head
    cdef Py_ssize_t after = match_call(reply, at, leads, EXACT, is_wrapped, &head)
    if after < 0 or (<Edge>head.match.edge).target != AT_MEMBER:
        return after
    cdef Py_ssize_t key = next_visible(reply, after) if head.opened > at else NO
    after = string_end(reply, key)
    return after if after < 0 or string_between(reply, key, after) in reply.grammar.members else NO


cdef inline bint has_new_key(Reply reply, const Match* found) except -1:
    return is_new_key(reply, text_between(reply, found.name.start, found.name.end))


cdef Py_ssize_t meet_tag(Reply reply, Py_ssize_t at) except -3:
    """Notes the tag that starts at `at`, if one does, and returns its end."""
    cdef bint is_settled = reply.closer and at < reply.settled  # its closer does not come again
    cdef Match found
    cdef Head head
    if reply.form != AS_STRING and not reply.closer:
        pass_value(reply, before_space(reply, at, reply.opener.gap), GOES_ON)
        if reply.quote:  # inside a literal's string, a tag is text
            return NO
    cdef Py_ssize_t after = match_edges(reply, reply.grammar.tag_closers, at, None, EXACT, &found)
    if after >= 0 and match_own_closer(reply, at, EXACT, &head.match) == NO:
        if not (reply.closer or reply.own_call):
            doubt_at(reply, NO_CLOSER, at, at)
        return meet_call_closer(reply, <Edge>found.edge, after)
    if after == WAIT or (after := meet_closer(reply, at)) != NO:
        return after
    if (after := match_call(reply, at, False, EXACT, False, &head)) >= 0:
        reply.own_call = max(reply.own_call, 2 if head.opened > at and head.is_wrapped else 1)
        return ENDS if is_settled else after
    if after == NO and not reply.seen & SAW_CALL_CLOSER and not reply.own_call:
        if (after := match_next_argument(reply, at)) >= 0:
            if not reply.closer:
                doubt_at(reply, NO_CLOSER, at, at)
            return ENDS
    if after == NO and (after := meet_inner_opener(reply, at)) >= 0 and is_settled:
        return ENDS
    return meet_stray_tag(reply, at) if after == NO else after


cdef Py_ssize_t match_next_argument(Reply reply, Py_ssize_t at) except -3:
    """A tag that ends the value even with no closer: a new key's, or one of the nested value."""
    cdef Match found
    cdef Py_ssize_t after = match_in_container(reply, at, &found)
    if after != NO:
        return after
    keys = None if reply.path else keys_of(reply)
    after = match_edges(reply, reply.grammar.arguments, at, keys, EXACT, &found)
    if after < 0 or keys is None:
        return after
    if not has_new_key(reply, &found):
        return NO
    # Where the model puts each tag on a line of its own, one inside a line is only mentioned.
    cdef bint begins_line = at > reply.start and tape_bytes(reply)[at - 1] == b"\n"
    if reply.form == AS_STRING and reply.has_space and not begins_line:
        return WAIT if after == reply.end else after if tape_bytes(reply)[after] == b"\n" else NO
    return after


cdef Py_ssize_t meet_inner_opener(Reply reply, Py_ssize_t at) except -3:
    """Counts a tag in the value that the next closer would pair with."""
    cdef Py_ssize_t after = match_any(reply, reply.grammar.arguments, at, EXACT)
    # A closer such as `]]></param>` pairs with no plain `<param>`.
    if after == NO and (<Edge>reply.opener.closers[0]).program[1] == tape_bytes(reply)[at]:
        after = match_any(reply, reply.grammar.pairs, at, LOOSE)
    cdef Py_ssize_t inner = next_trigger(reply, IN_VALUE, at + 1, after)
    if inner < after and match_any(reply, reply.opener.closers[:1], inner, EXACT) >= 0:
        return NO  # its key would take in the value's closer
    if after >= 0 and reply.open_tags < MOST_WAITING:
        reply.open_tags += 1
    return after


cdef Py_ssize_t meet_stray_tag(Reply reply, Py_ssize_t at) except -3:
    cdef Match found
    cdef Py_ssize_t after = match_edges(reply, reply.grammar.strays, at, None, EXACT, &found)
    if after < 0:
        return after
    if found.name.end and reply.open_tags:  # the closer of another key
        reply.open_tags -= 1
    elif found.name.end and reply.grammar.items and not reply.closer:
        note_problem(reply, STRAY_MARKUP)
    else:
        reply.has_markup |= not (reply.closer or reply.own_call)
    return after


cdef Py_ssize_t meet_call_closer(Reply reply, Edge closer, Py_ssize_t after) except -3:
    if reply.own_call:
        reply.own_call = 0 if closer.target == BESIDE_CALLS or reply.own_call == 1 else 2
    else:
        reply.seen, reply.searched = reply.seen | SAW_CALL_CLOSER, after
        reply.is_wrapped &= closer.target != BESIDE_CALLS
        stamp(reply, after)
    return after


cdef Py_ssize_t match_own_closer(Reply reply, Py_ssize_t at, int repairs, Match* found) except -3:
    cdef Edge opener = reply.opener
    keys = spelled_out((reply.key,)) if opener.closes_by_key else None
    return match_edges(reply, opener.closers, at, keys, repairs, found)


cdef Py_ssize_t meet_closer(Reply reply, Py_ssize_t at) except -3:
    cdef Match found
    cdef Py_ssize_t after = match_own_closer(reply, at, LOOSE, &found)
    # A firm doubt stays even if text follows it.
    cdef bint is_firm = reply.closer >= A_CLOSER or (reply.closer and reply.seen & SAW_CALL_CLOSER)
    if after < 0:
        return after
    cdef bint is_on_next_line = at == reply.closed + 1 and tape_bytes(reply)[at - 1] == b"\n"
    is_next = (at <= reply.closed or is_on_next_line) and is_firm and reply.closer != NO_CLOSER
    is_next &= reply.closer == A_CLOSER or reply.closer == DOUBLED_CLOSER or found.repairs
    if is_next and found.repairs:
        is_next = not is_misspelled_opener(tape_bytes(reply)[at:after], keys_left(reply))
    if is_next and not is_padded_better(reply, at):
        reply.closer, reply.closed = DOUBLED_CLOSER, after
    elif found.repairs:
        return after if is_firm or reply.own_call else doubt_at(reply, MISSPELLED_CLOSER, at, after)
    elif reply.open_tags:
        reply.open_tags -= 1
        if not reply.own_call and (not is_firm or reply.closer == NO_CLOSER):
            return doubt_at(reply, PAIRED_CLOSER, at, after)
        reply.has_two_ends |= not reply.own_call  # the value could end here as well as at the doubt
    elif is_firm and reply.own_call:
        reply.has_markup = True
    elif is_firm and (reply.path or not reply.kinds & STRING_KIND):
        if reply.closer != NO_CLOSER or reply.seen != SAW_CALL_CLOSER:
            return ENDS  # only an argument that is a string can hold a closer
        # The call's closer came before the value's, and is dropped.
        reply.closer, reply.closed, reply.seen = A_CLOSER, after, 0
    elif is_firm and (outcome := check_for_orphan(reply, at, after)) != NO:
        return outcome
    else:
        doubt_at(reply, LATER_CLOSER if is_firm and not reply.seen else A_CLOSER, at, after)
    return after


cdef bint is_padded_better(Reply reply, Py_ssize_t at) noexcept:
    """Whether the closer at `at` has the format's white space before it, and the last had none."""
    cdef bytes pad = reply.opener.pad_after
    cdef bint had_pad = reply.doubt < reply.end and is_space(tape_bytes(reply)[reply.doubt])
    return len(pad) and not had_pad and at - reply.closed == len(pad)


cdef Py_ssize_t check_for_orphan(Reply reply, Py_ssize_t at, Py_ssize_t after) except -3:
    """If a key is missing, what lies between two closers may be a value that lost its opener."""
    if reply.seen & SAW_CALL_CLOSER or at < reply.quiet:
        return NO
    if reply.scout is None and not keys_that_fit(reply, at, keys_left(reply)):
        return NO
    keys = keys_for_orphan(reply, after)
    if keys is None:
        return WAIT
    keys = keys_that_fit(reply, at, keys)
    if len(keys) == 1 and keys[0]:
        return ENDS
    if keys:
        note_problem(reply, NO_KEY)
    return NO


cdef list keys_that_fit(Reply reply, Py_ssize_t at, list keys):
    """For each key that the text since the closer could be a value of, whether that is likely."""
    cdef Edge opener = reply.opener
    if not keys:
        return keys
    schema, text = reply.schema, tape_bytes(reply)[reply.closed:max(at, reply.closed)].strip()
    cdef int kinds = kinds_begun(text, len(text), True)
    # Unlike a file that quotes the closer, a lost tag leaves the white space as the format has it.
    space = opener.gap[len(opener.pad_after):] + opener.pad_before
    is_listed = text.startswith(b"<") or (not opener.pad_after and reply.previous == b"\n")
    has_space = starts_with(reply, reply.closed, space)
    is_spaced = reply.closer == A_CLOSER and has_space and not is_listed
    fitting, required = [], schema.required
    for key in keys:
        allowed = schema.member(key).kinds
        if is_misspelled_opener(text, [key]):
            fitting.append(False)
        elif allowed & kinds or (allowed & STRING_KIND and (is_spaced or key in required)):
            fitting.append(allowed & kinds or key in required)
    return fitting
