# Reads arguments that are raw values between tags: what stands between the values, and nested tags.

cdef enum:
    DEEPEST_TAGS = 64
    MOST_OTHER_KEYS = 512  # characters of undeclared keys that are kept, to tell one that repeats
    NEAR_START = 32  # how far into a value its misspelled opener is looked for


cdef Py_ssize_t match_argument(Reply reply, Py_ssize_t at, list keys, Match* found) except -3:
    """A value's opener. Only a declared key can make up for a tag that is missing before it."""
    cdef Py_ssize_t after = match_edges(reply, reply.grammar.arguments, at, keys, LOOSE, found)
    if after != NO:
        return after
    after = match_edges(reply, reply.grammar.arguments, at, None, LOOSE, found)
    is_tag = reply.grammar.triggers[IN_VALUE][tape_bytes(reply)[at]]
    return after if after == NO or is_tag or not found.repairs else NO


cdef bint is_new_key(Reply reply, str key) except -1:
    """Whether the tool declares it, and the call has not had it yet."""
    index = None if reply.path else reply.schema.keys.get(key)
    return index is not None and not reply.given >> index & 1


cdef int give_key(Reply reply, str key) except -1:
    index = None if reply.path else reply.schema.keys.get(key)
    if index is not None:
        is_repeated = reply.given >> index & 1
        reply.given |= 1 << index
    elif reply.path:
        is_repeated = key and key == reply.key and reply.has_arguments
    else:
        is_repeated = f"\n{key}\n" in reply.others
        reply.others = f"\n{key}\n{reply.others}"[:MOST_OTHER_KEYS]
    if is_repeated:
        note_problem(reply, REPEATED)
    reply.key = key
    return 0


cdef object schema_of_value(Reply reply):
    schema, in_list = reply.schema, False
    for key, _, is_list in reply.path:
        schema, in_list = schema.item() if in_list else schema.member(key), is_list
    return schema.item() if in_list else schema.member(reply.key)


cdef inline bint is_in_list(Reply reply) except -1:
    return len(reply.path) != 0 and reply.path[-1][2]


cdef Py_ssize_t match_in_container(Reply reply, Py_ssize_t at, Match* found) except -3:
    """In a nested value: the next item of a list, or the value's closer."""
    if not reply.path:
        return NO
    key, opener, is_list = reply.path[-1]
    after = match_edges(reply, (<Edge>opener).closers[:1], at, spelled_out((key,)), LOOSE, found)
    if after == NO and is_list:
        return match_edges(reply, reply.grammar.items, at, None, LOOSE, found)
    return after


cdef Py_ssize_t match_past_list(Reply reply, Py_ssize_t at) noexcept:
    """A tag that has no place in a list, and so shows that the list's closer is missing."""
    cdef Py_ssize_t after = match_any(reply, reply.grammar.closers, at, EXACT)
    return match_any(reply, reply.grammar.arguments, at, EXACT) if after == NO else after


cdef bint read_argument(Reply reply) except -1:
    """Reads what comes between values: the next key, or the call's end."""
    cdef const uint8_t* data = tape_bytes(reply)
    cdef Py_ssize_t at = reply.read, after
    cdef Match found
    cdef Head head
    while at < reply.end and (is_space(data[at]) or data[at] == b","):
        at += 1
    if at > reply.read:
        go_to(reply, AT_ARGUMENT, at)
    if at == reply.end:
        return reply.ending and close_arguments(reply, None if may_end_here(reply) else CUT)
    after = match_in_container(reply, at, &found)
    if after >= 0 and (<Edge>found.edge).closers:
        return open_value(reply, <Edge>found.edge, "", after)
    if after >= 0:
        return close_container(reply, after)
    if after == NO and is_in_list(reply) and (after := match_past_list(reply, at)) >= 0:
        return close_container(reply, at)
    if after == NO and (after := match_any(reply, reply.grammar.closers, at, LOOSE)) >= 0:
        late = NO if reply.has_arguments else match_late_arguments(reply, after)
        if must_wait(reply, late):
            return False
        return close_arguments(reply, MISPLACED if late >= 0 else None)
    if after == NO and (after := match_call(reply, at, False, EXACT, False, &head)) >= 0:
        is_first = head.start == at and not (reply.has_arguments or reply.path)
        if is_first and name_in(reply, &head.match) == reply.call_name:
            return go_to(reply, AT_ARGUMENT, after)  # the head is doubled
        return close_arguments(reply, None)
    if after == NO and (after := match_argument(reply, at, keys_of(reply), &found)) >= 0:
        key = name_between(reply, found.name, reply.schema.keys)
        reply.has_markup = found.repairs > 0
        if (found.repairs or ">" in key) and key not in reply.schema.keys:
            note_problem(reply, NO_KEY)  # a misspelled tag may be in the key
        return open_value(reply, <Edge>found.edge, key, after)
    if after == NO and data[at] == b"{" and not reply.has_arguments:
        return go_to(reply, AT_JSON, at)  # the model has slipped into JSON
    if after == NO:
        return read_words(reply, at)
    reply.read = reply.end if reply.ending else at
    return reply.ending and close_arguments(reply, CUT)


cdef bint close_arguments(Reply reply, str problem) except -1:
    problem = reply.problem or problem or (STRAY_MARKUP if reply.path else None)
    if reply.words and keys_left(reply):  # they may be an argument that has lost all its tags
        problem = problem or MISPLACED
    if reply.has_extra and lacks_required_key(reply):
        problem = problem or STRAY_MARKUP
    if problem is None and reply.has_arguments:
        send(reply, b"}")
    return close_call(reply, problem)


cdef int send_key(Reply reply) except -1:
    is_list = is_in_list(reply)
    send(reply, b", " if reply.has_arguments else b"[" if is_list else b"{")
    if not is_list:
        send_string(reply, reply.key)
        send(reply, b": ")
    reply.has_arguments = True
    return 0


cdef bint open_value(Reply reply, Edge opener, str key, Py_ssize_t position) except -1:
    give_key(reply, key)
    reply.opener = opener
    reply.kinds, reply.form = opener.kinds or schema_of_value(reply).kinds, UNDECIDED
    if not (reply.has_arguments or reply.grammar.items) and wraps_arguments(reply, key):
        reply.form = AS_ARGUMENTS
    else:
        send_key(reply)
    return go_to(reply, AT_VALUE, position)


cdef bint open_container(Reply reply, bint begins_with_item) except -1:
    is_list = begins_with_item and reply.kinds & CONTAINER_KINDS != OBJECT_KIND
    reply.path += ((reply.key, reply.opener, is_list),)
    reply.has_arguments = False
    return go_to(reply, AT_ARGUMENT, reply.read)


cdef bint close_container(Reply reply, Py_ssize_t after) except -1:
    send(reply, b"]" if is_in_list(reply) else b"}")
    reply.key, reply.path = reply.path[-1][0], reply.path[:-1]
    return go_to(reply, AT_ARGUMENT, after)


cdef bint start_value(Reply reply) except -1:
    """Tells from its first bytes whether its opener is doubled, or the value is nested tags."""
    cdef Grammar grammar = reply.grammar
    cdef bytes pad = reply.opener.pad_before
    cdef Py_ssize_t at = reply.read, item = NO, member = NO
    cdef Py_ssize_t first = at + 1 if at < reply.end and tape_bytes(reply)[at] == b"\n" else at
    if len(pad) and starts_with(reply, at, pad):
        first = max(first, min(at + len(pad), reply.end))
    if first == reply.end and not reply.ending:
        return False
    if grammar.items:
        item = match_next(reply, grammar.items, at)
        member = match_next(reply, grammar.arguments, at)
    cdef Py_ssize_t doubled = item if is_in_list(reply) else match_doubled(reply, first)
    cdef Py_ssize_t bracket = early_bracket(reply, at) if reply.has_markup else NO
    if must_wait(reply, min(item, member, doubled, bracket)):
        return False
    if max(item, member) >= 0 and may_nest(reply, doubled >= 0):
        return open_container(reply, item >= 0)
    if doubled >= 0:
        return go_to(reply, AT_VALUE, doubled)
    if bracket >= 0:
        note_problem(reply, STRAY_MARKUP)
    is_padded = at + len(pad) <= reply.end and starts_with(reply, at, pad)
    reply.value, reply.has_space = at + len(pad) if is_padded else at, is_padded and b"\n" in pad
    reply.closer = reply.seen = reply.open_tags = reply.own_call = reply.quote = reply.previous = 0
    return go_to(reply, IN_VALUE, reply.value)


cdef Py_ssize_t match_doubled(Reply reply, Py_ssize_t at) except -3:
    """The value's opener again, or its last tag. If the second one gives a type, that counts."""
    cdef Match found
    if at == reply.end or not reply.grammar.triggers[IN_VALUE][tape_bytes(reply)[at]]:
        return NO
    keys = spelled_out((reply.key,))
    cdef Py_ssize_t after = match_edges(reply, reply.grammar.arguments, at, keys, LOOSE, &found)
    if after >= 0 and (<Edge>found.edge).kinds:
        reply.opener, reply.kinds = <Edge>found.edge, (<Edge>found.edge).kinds
    return match_any(reply, reply.grammar.echoes, at, EXACT) if after == NO else after


cdef Py_ssize_t early_bracket(Reply reply, Py_ssize_t start) except -3:
    """Finds `<` or `>` early in a value. Its opener lacked a tag, which may be there misspelled."""
    cdef Py_ssize_t at, closer
    cdef Match found
    for at in range(start, min(start + NEAR_START, reply.end)):
        if (closer := match_own_closer(reply, at, EXACT, &found)) != NO:
            # With text after it, the closer may be that tag.
            if (closer := next_visible(reply, closer)) < 0:
                return closer
            return NO if reply.grammar.triggers[IN_VALUE][tape_bytes(reply)[closer]] else at
        if tape_bytes(reply)[at] in b"<>":
            return at
    return WAIT if reply.end < start + NEAR_START else NO


cdef bint may_nest(Reply reply, bint is_own_tag) except -1:
    """Whether a value that begins with a tag is a list or an object.

    The value's own tag is doubled, unless the schema leaves room for it inside the value.
    """
    if len(reply.path) >= DEEPEST_TAGS:
        return False
    schema, kinds = schema_of_value(reply), reply.kinds
    if schema is UNDECLARED or not is_own_tag:
        return reply.path or kinds & CONTAINER_KINDS or reply.key not in reply.schema.keys
    if is_in_list(reply):
        return kinds & CONTAINER_KINDS
    return kinds & OBJECT_KIND and (not schema.keys or schema.member(reply.key) is not UNDECLARED)
