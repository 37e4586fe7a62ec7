# Reads text that stands between a call's values. It is stray markup, words of content, or an
# orphan: a value that has lost its opener, and so its key.


cdef bint read_words(Reply reply, Py_ssize_t start) except -1:
    cdef Grammar grammar = reply.grammar
    cdef Py_ssize_t closer = NO, other = NO, at = max(reply.searched, start)
    cdef Py_ssize_t end = min(reply.end, start + MOST_WORDS - len(reply.words))
    cdef Match found
    while (at := next_trigger(reply, IN_VALUE, at, end)) < end:
        closer = match_edges(reply, grammar.value_closers, at, None, EXACT, &found)
        if closer == NO or found.name.end:
            other = match_any(reply, grammar.breaks, at, EXACT)
            closer = closer if other == NO else NO
        for edges in (grammar.arguments, grammar.strays, grammar.misspelled):
            if closer == NO and other == NO:
                other = match_any(reply, edges, at, LOOSE if edges is grammar.misspelled else EXACT)
        if must_wait(reply, min(closer, other)) or max(closer, other) >= 0:
            break
        at += 1
    reply.searched = at
    if max(closer, other) < 0:
        if not reply.ending and (at < end or end == reply.end):
            return False
        return close_arguments(reply, CUT if reply.ending else NO_KEY)
    key = text_between(reply, found.name.start, found.name.end) if closer >= 0 else ""
    if closer >= 0 and (at > start or not reply.has_arguments or (key and key != reply.key)):
        if key:  # its closer names it
            keys = [key] if at > start else []
        else:
            keys = keys_for_orphan(reply, closer)
        if keys is None:
            return False
        if len(keys) == 1 and is_value_of(reply, keys[0], text_between(reply, start, at)):
            reply.has_markup = True
            return open_value(reply, grammar.plain_argument, keys[0], start)
        if keys or at > start or key:
            note_problem(reply, NO_KEY)
    words = text_between(reply, start, at).rstrip()
    if words:
        add_words(reply, words, "\n")
    return go_to(reply, AT_ARGUMENT, max(closer, other) if closer >= 0 or at == start else at)


cdef bint is_value_of(Reply reply, str key, str orphan) except -1:
    if reply.has_extra or not is_new_key(reply, key):
        return False
    if not orphan:  # a closer alone may be a stray one
        return key in reply.schema.required
    return ">" not in orphan and not orphan.startswith(key)  # or it has part of its opener


cdef Py_ssize_t match_late_arguments(Reply reply, Py_ssize_t at) except -3:
    """A call with no arguments has a closer before `at`. Do they come after it, tags aside?"""
    cdef Grammar grammar = reply.grammar
    cdef Match found
    cdef Py_ssize_t start, after
    for _ in range(MOST_OPENERS if reply.schema.keys and reply.voice < IN_PROMPT else 0):
        stamp(reply, at)
        if (at := next_visible(reply, at)) < 0:
            return at
        start = after_sign(reply, at, c"{") if reply.place == AT_JSON else NO
        if (after := string_end(reply, start)) >= 0:
            key = string_between(reply, start, after)
            return after if key in reply.schema.keys and key not in grammar.members else NO
        if after == NO:
            after = match_edges(reply, grammar.arguments, at, keys_of(reply), LOOSE, &found)
        if after != NO:
            return after
        at = match_any(reply, grammar.strays, at, EXACT)
    return NO


cdef list keys_left(Reply reply):
    left = []
    for key, index in reply.schema.keys.items():
        if not reply.given >> index & 1:
            left.append(key)
    return left


cdef bint lacks_required_key(Reply reply) except -1:
    return not reply.schema.required.isdisjoint(keys_left(reply))


cdef list keys_for_orphan(Reply reply, Py_ssize_t after):
    """The keys that an orphan which ends at `after` could have. None until the call has ended."""
    if reply.voice == SCOUTING or reply.problem or reply.path or not keys_left(reply):
        return []
    cdef Reply scout = scout_from(reply, AT_ARGUMENT, after)
    while scout.is_open and read_on(scout):
        pass
    if scout.is_open and not has_waited_too_long(reply):
        return None
    give_up_scout(reply, scout.read)
    left = keys_left(scout)
    return list(filter(reply.schema.required.__contains__, left)) or left


cdef bint is_misspelled_opener(bytes text, list keys) except -1:
    """Whether the text's first line looks like a tag that has one of the keys."""
    cdef bytes line = text[:2 * LONGEST_TAG].partition(b"\n")[0]
    cdef const uint8_t* data = line
    cdef Py_ssize_t at, after
    for at in range(len(line) if b"<" in line or b">" in line else 0):
        if data[at] in b"=\"'<>":
            after = match_known(data, at + 1, len(line), spelled_out(keys), True)
            if after >= 0 and (data[at] == b"=" or not is_in_name(data[after])):
                return True
    return False
