# Reads literals, and sends them on as JSON: Python's, Gemma's, and JSON with bare words.
#
# They are a call's `$keywords`, or a tagged value that is no string.

cdef dict PYTHON_WORDS = {b"None": b"null", b"True": b"true", b"False": b"false"}
cdef tuple NOT_FINITE = (b"NaN", b"Infinity", b"nan", b"inf")


cdef bint read_keywords(Reply reply) except -1:
    cdef Json* json = &reply.json
    cdef Py_ssize_t at, after = NO
    cdef Match found
    while reply.read < reply.end:
        at = reply.read
        if not reply.quote and not is_space(tape_bytes(reply)[at]):
            if json.depth == 1 and reply.envelope and tape_bytes(reply)[at] == b"}":
                reply.envelope, reply.was_unwrapped = 0, True
                go_to(reply, IN_KEYWORDS, at + 1)
                continue
            if json.depth == 1:
                after = match_edges(reply, reply.grammar.closers, at, None, LOOSE, &found)
            if after == NO:
                after = match_edges(reply, reply.grammar.breaks, at, None, EXACT, &found)
            if after != NO:
                break
        after = translate(reply, at, reply.end, reply.ending)
        if after == WAIT:
            break
        go_to(reply, IN_KEYWORDS, after)
        after = NO
    if after < 0:
        reply.read = reply.end if reply.ending else reply.read
        return reply.ending and close_call(reply, CUT)
    if reply.voice < IN_PROMPT and (found.repairs or not found.has_words):
        stamp(reply, after)
        at = after_sign(reply, after, c",")  # a bracket may have come before the last keyword
        at = at if at < 0 else match_declared_key(reply, at)
        if must_wait(reply, at):
            return False
        if at >= 0:
            note_problem(reply, MISPLACED)
    json_punctuation(json, c"}")
    if json.depth or json.is_malformed:
        note_problem(reply, MALFORMED)
    if reply.problem is None:
        send(reply, b"}")
    if not found.has_words and (<Edge>found.edge).target == AMONG_CALLS:
        reply.read = after
    return close_call(reply, None)


cdef Py_ssize_t translate(Reply reply, Py_ssize_t at, Py_ssize_t end, bint is_last) except -1:
    """Sends one piece as JSON, and returns its end. WAIT if it needs more to tell."""
    cdef Json* json = &reply.json
    cdef const uint8_t* data = tape_bytes(reply)
    cdef uint8_t byte = data[at]
    cdef Py_ssize_t after
    if reply.quote:
        return translate_string(reply, at, end, is_last)
    if is_space(byte):
        after = skip_space(data, at, end)
        send_tape(reply, at, after if json.depth else at, AS_IT_IS)
        reply.has_space = True
        return after
    after = open_string(reply, at, end, is_last)
    if after != NO:
        return after
    if byte not in b")]}," and (json_expects_key(json) or json_lacks_comma(json)):
        return translate_key(reply, at, end, is_last)
    if byte not in b"([{)]},:":
        return translate_word(reply, at, end, is_last)
    if byte == b",":
        after = skip_space(data, at + 1, end)
        if after == end and not is_last and end - at < LOOKAHEAD:
            return WAIT
        if open_bracket(json) == PARENTHESES:
            set_open_bracket(json, A_TUPLE)
        if after < end and json.expects == A_COMMA_OR_END and (
            data[after] in b")]}" or match_any(reply, reply.grammar.tag_closers, after, EXACT) >= 0
        ):
            return at + 1
    send(reply, b"%c" % json_bracket(json, byte))
    return at + 1


cdef Py_ssize_t translate_key(Reply reply, Py_ssize_t at, Py_ssize_t end, bint is_last) except -1:
    cdef Json* json = &reply.json
    cdef const uint8_t* data = tape_bytes(reply)
    cdef bint is_argument = reply.place == IN_KEYWORDS and json.depth == 1
    cdef Py_ssize_t sign = match_declared_key(reply, at) if is_argument else NO
    if sign == NO:
        sign = bare_key_end(reply, at, min(end, at + LOOKAHEAD))
    if sign == WAIT and not is_last and end - at < LOOKAHEAD:
        return WAIT
    if sign < 0:
        json.is_malformed = True
        return translate_word(reply, at, end, is_last)
    key = text_between(reply, at, sign).rstrip()
    if is_argument and json.expects == A_KEY_OR_END and wraps_arguments(reply, key):
        value = next_visible(reply, sign + 1)
        if must_wait(reply, value):
            return WAIT
        if value >= 0 and data[value] == b"{" and not reply.envelope:
            reply.envelope = 1  # the members of that object are the arguments
            return value + 1
    if json_lacks_comma(json):
        json_punctuation(json, c",")
        send(reply, b",")
    if is_argument:
        if reply.was_unwrapped:  # a key that held all the arguments was not alone
            note_problem(reply, MISPLACED)
        give_key(reply, key)
        reply.has_space = False
    json_string(json)
    json_punctuation(json, c":")
    send_string(reply, key)
    send(reply, b":" if data[sign] == b":" else b": ")
    return sign + 1


cdef Py_ssize_t match_declared_key(Reply reply, Py_ssize_t at) except -3:
    """Where the `:` or `=` is, if a key that the call still lacks starts at `at`."""
    cdef const uint8_t* data = tape_bytes(reply)
    cdef Py_ssize_t after = match_known(data, at, reply.end, keys_of(reply), reply.ending)
    cdef Py_ssize_t sign = next_visible(reply, after)
    if sign < 0:
        return NO if reply.ending else sign
    return sign if data[sign] in b":=" and is_new_key(reply, text_between(reply, at, after)) else NO


cdef Py_ssize_t bare_key_end(Reply reply, Py_ssize_t at, Py_ssize_t end) noexcept:
    """Where its sign is. A key may have colons, as `test:unit` does: no value ends in one."""
    cdef Py_ssize_t sign = NO, start = at
    cdef uint8_t byte
    for at in range(start, end):
        byte = tape_bytes(reply)[at]
        if byte == b":" or (byte == b"=" and sign < 0):
            sign = at if at > start else NO
            if byte == b"=" or not reply.grammar.quotes:
                return sign
        elif sign < 0 and (byte in b"\n,{}()<" or byte == TOKEN):
            return NO
        elif sign >= 0 and (not is_in_name(byte) or (at == sign + 1 and starts_number(byte))):
            return sign
    return sign if reply.ending and sign >= 0 else WAIT


cdef Py_ssize_t translate_word(Reply reply, Py_ssize_t at, Py_ssize_t end, bint is_last) except -1:
    """A number, a constant, or a string with no quotes."""
    cdef Json* json = &reply.json
    cdef const uint8_t* data = tape_bytes(reply)
    cdef Py_ssize_t after = at + 1, limit = min(end, at + LOOKAHEAD)
    cdef bint is_keyword = reply.place == IN_KEYWORDS
    cdef bint is_plain = is_in_name(data[at]) and not is_digit(data[at]) and data[at] not in b"+-.="
    while after < limit and data[after] not in b",)]}\n<" and data[after] != TOKEN:
        if is_keyword and is_space(data[after]) and is_constant(data + at, after - at):
            break
        is_plain &= data[after] == b" " or (is_in_name(data[after]) and data[after] != b"=")
        after += 1
    if after == end < at + LOOKAHEAD and not is_last:
        return WAIT
    while after < end and is_continuation(data[after]):
        after += 1
    word = data[at:after].rstrip() or data[at:after]
    after = at + len(word)
    cdef Py_ssize_t quote = match_format_quote(reply, after) if after < end else NO
    if quote == WAIT and not is_last:
        return WAIT
    cdef bint is_value = json.expects == A_VALUE or json.expects == A_VALUE_OR_END
    cdef bint is_string = quote >= 0 or not is_constant(word, len(word))
    if is_string and is_value and is_keyword and json.depth == 1 and reply.grammar.quotes:
        begin_string(reply, RAW_WITH_NO_OPENER)
        return translate_raw_string(reply, at)
    takes_bare_words = is_keyword or (json.depth and not reply.kinds & STRING_KIND)
    json_value(json)
    if not is_string:
        send(reply, PYTHON_WORDS.get(word, word))
    elif is_plain and is_value and takes_bare_words and quote < 0 and word not in NOT_FINITE:
        send_string(reply, text_between(reply, at, after))
    else:
        json.is_malformed = True
        send_tape(reply, at, after, AS_IT_IS)
    return after


cdef inline bint is_constant(const uint8_t* data, Py_ssize_t length) except -1:
    return is_scalar(data, length) or (length <= 5 and data[:length] in PYTHON_WORDS)
