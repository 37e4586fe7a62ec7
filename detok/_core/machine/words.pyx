# Reads text that stands between a call's values. It is stray markup, words of content, or an
# orphan: a value that has lost its opener, and so its key.
#
# Relies on tagged.pyx.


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
        has_tag = b">" in tape_bytes(reply)[start:at]  # which may be its opener, misspelled
        if len(keys) == 1 and not has_tag and (not key or is_new_key(reply, key)):
            return open_value(reply, grammar.plain_argument, keys[0], start)
        if keys or at > start or key:
            note_problem(reply, NO_KEY)
    words = text_between(reply, start, at).rstrip()
    if words:
        add_words(reply, words, "\n")
    return go_to(reply, AT_ARGUMENT, max(closer, other) if closer >= 0 or at == start else at)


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
