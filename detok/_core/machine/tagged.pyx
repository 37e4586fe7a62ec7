# Reads arguments that are raw values between tags: the tags, and how a value becomes JSON.
#
# A string streams, and so does a list or object where the schema allows no string. Any other value
# waits for its end, since it may be a string after all. raw_value.pyx finds that end.
#
# Relies on reply.pyx, heads.pyx and literals.pyx.

from detok._formats._schema import Kind

cdef enum:
    UNDECIDED, AS_STRING, AS_LITERAL
    AS_ARGUMENTS  # undecided, under a key that may hold all the arguments and is not sent yet

cdef enum:
    GOES_ON, IS_CUT, COMPLETE  # what is known of the rest of a value

cdef enum:
    DEEPEST_TAGS = 64

cdef int STRING_KIND = Kind.STRING, NUMBER_KIND = Kind.NUMBER, INTEGER_KIND = Kind.INTEGER
cdef int ARRAY_KIND = Kind.ARRAY, OBJECT_KIND = Kind.OBJECT, ANY_JSON = Kind.ANY_JSON
cdef dict KIND_OF_WORD = dict.fromkeys([b"null", b"None"], Kind.NULL)
KIND_OF_WORD |= dict.fromkeys([b"true", b"True", b"false", b"False"], Kind.BOOLEAN)


cdef Py_ssize_t match_argument(Reply reply, Py_ssize_t at, list keys, Match* found) except -3:
    """A value's opener. Only a declared key can make up for a tag that is missing before it."""
    cdef Py_ssize_t after = match_edges(reply, reply.grammar.arguments, at, keys, 1, found)
    if after != NO:
        return after
    after = match_edges(reply, reply.grammar.arguments, at, None, 1, found)
    if after != NO and found.repairs and not reply.grammar.in_call.table[tape_bytes(reply)[at]]:
        return NO
    return after


cdef bint is_new_key(Reply reply, str key) except -1:
    """Whether the tool declares it, and the call has not had it yet."""
    index = None if reply.call.path else reply.call.schema.keys.get(key)
    return index is not None and not reply.call.given >> index & 1


cdef int give_key(Reply reply, str key) except -1:
    cdef OpenCall call = changed_call(reply)
    index = None if call.path else call.schema.keys.get(key)
    call.key = key
    if index is not None:
        call.problem = call.problem or (REPEATED if call.given >> index & 1 else None)
        call.given |= 1 << index
    return 0


cdef object schema_of_container(OpenCall call):
    schema = call.schema
    for index, (key, _, _) in enumerate(call.path):
        schema = schema.item() if index and call.path[index - 1][2] else schema.member(key)
    return schema


cdef inline bint is_in_list(OpenCall call) except -1:
    return len(call.path) != 0 and call.path[-1][2]


cdef Py_ssize_t match_in_container(Reply reply, Py_ssize_t at, Match* found) except -3:
    """In a nested value: the next item of a list, or the value's closer."""
    if not reply.call.path:
        return NO
    key, opener, is_list = reply.call.path[-1]
    cdef Py_ssize_t after = match_edges(reply, (<Edge>opener).closers[:1], at, spelled_out([key]), 1, found)
    return after if after != NO or not is_list else match_edges(reply, reply.grammar.items, at, None, 1, found)


cdef bint read_argument(Reply reply) except -1:
    """Reads what comes between values: the next key, or the call's end."""
    cdef Grammar grammar = reply.grammar
    cdef Reading* now = &reply.now
    cdef const uint8_t* data = tape_bytes(reply)
    cdef Py_ssize_t at = reply.read, after
    cdef Match found
    cdef Head head
    while at < reply.end and (is_space(data[at]) or data[at] == b","):
        at += 1
    if at > reply.read:
        go_to(reply, AT_ARGUMENT, at)
    if at == reply.end:
        return reply.ending and close_arguments(reply, None if reply.ending == STOP else CUT)
    after = match_in_container(reply, at, &found)
    if after >= 0:
        return open_value(reply, <Edge>found.edge, "", after) if (<Edge>found.edge).closers else close_container(reply, after)
    if after == NO and (after := match_any(reply, grammar.closers, at, 1)) >= 0:
        return close_arguments(reply, None)
    head.has_opener = now.is_wrapped
    if after == NO and (after := match_call(reply, at, False, 0, &head)) >= 0:
        if head.start == at and not now.has_arguments and name_in(reply, &head.match) == reply.call.name:
            return go_to(reply, AT_ARGUMENT, after)  # the head is doubled
        return close_arguments(reply, None)
    if after == NO and (after := match_argument(reply, at, keys_of(reply.call), &found)) >= 0:
        key = text_between(reply, found.name.start, found.name.end)
        now.has_markup = found.repairs > 0
        return open_value(reply, <Edge>found.edge, declared_as(key, reply.call.schema.keys), after)
    if after == NO and data[at] == b"{" and not now.has_arguments:  # the model has slipped into JSON
        return go_to(reply, AT_JSON, at)
    if after == NO:
        return read_words(reply, at)
    reply.read = reply.end if reply.ending else at
    return reply.ending and close_arguments(reply, CUT)


cdef bint read_words(Reply reply, Py_ssize_t start) except -1:
    """Text between values is stray markup, a value whose opener is missing, or words of content."""
    cdef Grammar grammar = reply.grammar
    cdef Reading* now = &reply.now
    cdef Py_ssize_t closer = NO, other = NO, at = max(now.searched, start)
    cdef Py_ssize_t end = min(reply.end, start + MOST_WORDS - len(reply.call.words))
    cdef Match found
    while (at := next_trigger(reply, grammar.in_call.table, at, end)) < end:
        closer = match_edges(reply, grammar.value_closers, at, None, 0, &found)
        if closer == NO or found.name.end:
            other = match_any(reply, grammar.breaks, at, 0)
            closer = closer if other == NO else NO
        for edges in (grammar.arguments, grammar.strays, grammar.misspelled):
            if closer == NO and other == NO:
                other = match_any(reply, edges, at, edges is grammar.misspelled)
        if must_wait(reply, min(closer, other)) or max(closer, other) >= 0:
            break
        at += 1
    now.searched = at
    if max(closer, other) < 0:
        if not reply.ending and (at < end or end == reply.end):
            return False
        return close_arguments(reply, CUT if reply.ending else NO_KEY)
    key = text_between(reply, found.name.start, found.name.end) if closer >= 0 else ""
    if closer >= 0 and (at > start or not now.has_arguments or (key and key != reply.call.key)):
        keys = keys_for_orphan(reply, closer) if not key else [key] * (at > start)
        if keys is None:
            return False
        if len(keys) == 1 and (not key or is_new_key(reply, key)):
            return open_value(reply, opener_of(grammar, ""), keys[0], start)
        if keys or at > start or key:
            note_problem(reply, NO_KEY)
    words = text_between(reply, start, at).rstrip()
    if words:
        for key in keys_left(reply.call):
            if key in words or not (now.has_arguments or match_any(reply, grammar.closers, at, 1) < 0):
                note_problem(reply, MISPLACED)
        add_words(reply, words, "\n")
    return go_to(reply, AT_ARGUMENT, max(closer, other) if closer >= 0 or at == start else at)


cdef Edge opener_of(Grammar grammar, str spelled):
    """The opener that is spelled so, or else the argument that leaves the type to the schema."""
    cdef Edge edge, plain = None
    for edge in grammar.arguments + grammar.items + grammar.early if spelled else ():
        if edge.spelled == spelled:
            return edge
    for edge in grammar.arguments:
        plain = edge if plain is None or (plain.kinds and not edge.kinds) else plain
    return plain


cdef list keys_left(OpenCall call):
    left = []
    for key, index in call.schema.keys.items():
        if not call.given >> index & 1:
            left.append(key)
    return left


cdef list keys_for_orphan(Reply reply, Py_ssize_t after):
    """The keys that a value which ends at `after` could have lost. None until the call has ended."""
    if reply.voice == SCOUTING or reply.call.problem or reply.call.path or not keys_left(reply.call):
        return []
    cdef Reply scout = scout_from(reply, AT_ARGUMENT, after)
    while scout.now.is_open and read_on(scout):
        pass
    if scout.now.is_open and not has_waited_too_long(reply):
        return None
    reply.scout, reply.now.quiet = None, scout.read
    left = keys_left(scout.call)
    return list(filter(scout.call.schema.required.__contains__, left)) or left


cdef bint close_arguments(Reply reply, str problem) except -1:
    problem = reply.call.problem or problem or (STRAY_MARKUP if reply.call.path else None)
    if problem is None and reply.now.has_arguments:
        send(reply, b"}")
    return close_call(reply, problem)


cdef int send_key(Reply reply) except -1:
    is_list = is_in_list(reply.call)
    send(reply, b", " if reply.now.has_arguments else b"[" if is_list else b"{")
    if not is_list:
        send_string(reply, reply.call.key)
        send(reply, b": ")
    reply.now.has_arguments = True
    return 0


cdef bint open_value(Reply reply, Edge opener, str key, Py_ssize_t position) except -1:
    cdef Reading* now = &reply.now
    give_key(reply, key)
    reply.call.opener = opener
    schema = schema_of_container(reply.call)
    now.kinds = opener.kinds or (schema.item() if is_in_list(reply.call) else schema.member(key)).kinds
    now.form = UNDECIDED
    if not (now.has_arguments or reply.call.path or reply.grammar.items) and wraps_arguments(reply, key):
        now.form = AS_ARGUMENTS
    else:
        send_key(reply)
    return go_to(reply, AT_VALUE, position)


cdef bint close_container(Reply reply, Py_ssize_t after) except -1:
    cdef OpenCall call = changed_call(reply)
    send(reply, b"]" if is_in_list(call) else b"}")
    call.key, call.path = call.path[-1][0], call.path[:-1]
    return go_to(reply, AT_ARGUMENT, after)


cdef bint start_value(Reply reply) except -1:
    """Tells from its first bytes whether its opener is doubled, or the value is nested tags."""
    cdef Grammar grammar = reply.grammar
    cdef Reading* now = &reply.now
    cdef const uint8_t* data = tape_bytes(reply)
    cdef bytes pad = reply.call.opener.pad_before
    cdef Py_ssize_t at = reply.read, item = NO, member = NO, doubled = NO
    cdef Py_ssize_t first = at + (at < reply.end and data[at] == b"\n")
    cdef Match found
    if len(pad) and starts_with(reply, at, pad):
        first = max(first, min(at + len(pad), reply.end))
    if first == reply.end and not reply.ending:
        return False
    if grammar.items and (visible := next_visible(reply, at)) != NO:
        item = visible if visible < 0 else match_any(reply, grammar.items, visible, 0)
        member = visible if visible < 0 else match_any(reply, grammar.arguments, visible, 0)
    if first < reply.end and grammar.in_call.table[data[first]]:
        doubled = match_edges(reply, grammar.arguments, first, spelled_out([reply.call.key]), 1, &found)
        if doubled >= 0 and (<Edge>found.edge).kinds:  # the second may say more
            changed_call(reply).opener, now.kinds = <Edge>found.edge, (<Edge>found.edge).kinds
        doubled = match_any(reply, grammar.echoes, first, 0) if doubled == NO else doubled
    if must_wait(reply, min(item, member, doubled)):
        return False
    cdef bint is_text = now.kinds == STRING_KIND and reply.call.key in reply.call.schema.keys
    if max(item, member) >= 0 and not (is_text and not reply.call.path) and len(reply.call.path) < DEEPEST_TAGS:
        is_list = item >= 0 and (now.kinds & ARRAY_KIND != 0 or not now.kinds & OBJECT_KIND)
        call = changed_call(reply)
        call.path += ((call.key, call.opener, is_list),)
        now.has_arguments = False
        return go_to(reply, AT_ARGUMENT, at)
    if doubled >= 0:
        return go_to(reply, AT_VALUE, doubled)
    now.value = at + len(pad) * (at + len(pad) <= reply.end and starts_with(reply, at, pad))
    now.closer = now.seen = now.open_tags = now.own_call = now.quote = 0
    return go_to(reply, IN_VALUE, now.value)


cdef inline bint starts_with(Reply reply, Py_ssize_t at, bytes text) noexcept:
    """As far as the tape shows."""
    return memcmp(tape_bytes(reply) + at, <char*>text, min(len(text), reply.end - at)) == 0


cdef int kinds_begun(const uint8_t* data, Py_ssize_t length, bint is_complete) except -1:
    """The kinds, other than a string, of a value that is or begins so."""
    cdef int kinds = 0
    if not length:
        return 0 if is_complete else ~STRING_KIND
    if data[0] in b"[({":
        return OBJECT_KIND if data[0] == b"{" else ARRAY_KIND
    if is_digit(data[0]) or data[0] == b"-":
        return INTEGER_KIND | NUMBER_KIND
    for word, kind in KIND_OF_WORD.items() if length <= 5 else ():
        if word == data[:length] or (not is_complete and word.startswith(data[:length])):
            kinds |= kind
    return kinds


cdef bint send_typed(Reply reply, Py_ssize_t start, Py_ssize_t end, int kinds) except -1:
    """Sends a whole value as JSON, if it has one of those kinds and is no string."""
    cdef const uint8_t* data = tape_bytes(reply)
    cdef Py_ssize_t sent = text_length(reply.out.text) if reply.voice == ALOUD else 0
    while not kinds & STRING_KIND and start < end and is_space(data[end - 1]):
        end -= 1
    start = start if kinds & STRING_KIND else skip_space(data, start, end)
    if start == end and reply.grammar.items and not kinds & STRING_KIND and kinds & (ARRAY_KIND | OBJECT_KIND):
        return not send(reply, b"[]" if kinds & ARRAY_KIND else b"{}")
    cdef int kind = kinds_begun(data + start, end - start, True)
    if start == end or is_space(data[end - 1]) or not (kind & kinds or kinds & ANY_JSON):
        return False
    json_start(&reply.json)
    cdef Py_ssize_t at = start
    while at < end and not reply.json.is_malformed:
        at = translate(reply, at, end, True)
    cdef bint fits = json_has_ended(&reply.json) and not (reply.json.is_malformed or reply.now.quote)
    if fits and kind & INTEGER_KIND and not kinds & (NUMBER_KIND | ANY_JSON):
        fits = skip_digits(data, start + 1, end) == end or float(data[start:end]).is_integer()
    reply.now.quote = 0
    if not fits and reply.voice == ALOUD:
        text_cut(reply.out.text, sent)
    return fits


cdef int pass_value(Reply reply, Py_ssize_t until, int extent) except -1:
    """Sends what can be sent of the value, which reaches `until`."""
    cdef Reading* now = &reply.now
    cdef const uint8_t* data = tape_bytes(reply)
    cdef bint is_last = extent != GOES_ON, is_complete = extent == COMPLETE
    cdef bint may_wait = not is_last and until - now.value <= MOST_WAITING
    cdef Py_ssize_t first, after
    until = max(until, now.value)
    if now.form == UNDECIDED or now.form == AS_ARGUMENTS:
        first = now.value
        if not now.kinds & STRING_KIND:
            first = skip_space(data, first, min(until, first + LOOKAHEAD))
        kinds = kinds_begun(data + first, until - first, False)
        if now.form == AS_ARGUMENTS:
            if may_wait and kinds & OBJECT_KIND:
                return 0
            send_key(reply)
        now.form = UNDECIDED
        allowed = ARRAY_KIND | OBJECT_KIND if now.kinds & ANY_JSON else now.kinds
        if first < until and not now.kinds & STRING_KIND and kinds & allowed & (ARRAY_KIND | OBJECT_KIND):
            now.form = AS_LITERAL
            json_start(&reply.json)
        elif is_complete and send_typed(reply, now.value, until, now.kinds):
            return 0
        elif may_wait and (kinds & now.kinds or not now.kinds & STRING_KIND):
            return 0
        else:
            now.form = AS_STRING
            send(reply, b'"')
    if now.form == AS_STRING:
        send_tape(reply, now.value, until, ALL_ESCAPED)
        now.value = until
        send(reply, b'"' if is_complete else b"")
    while now.value < until and (after := translate(reply, now.value, until, is_last)) != WAIT:
        now.value = after
    if now.form == AS_LITERAL and is_complete:
        if reply.json.is_malformed or now.quote or not json_has_ended(&reply.json):
            note_problem(reply, MALFORMED)
    reply.start = now.value
    return 0
