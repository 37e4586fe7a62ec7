# Reads Gemma's arguments: JSON with bare keys, and with strings that a token quotes and that have
# no escapes. `follow_json` asks here first, and reads what is the same in both as JSON.
#
# Relies on json.pyx and reply.pyx.

cdef tuple BARE_KEY_TAG = (b"", KEY_FIELD, b":")
cdef dict PYTHON_WORDS = {b"None": b"null", b"True": b"true", b"False": b"false"}


cdef Py_ssize_t translate_piece(Reply reply, Py_ssize_t at, int finish) except? -1:
    """Sends the piece at `at` as JSON, and returns its end. `at` to wait; NO if it is JSON."""
    cdef Json* json = &reply.now.json
    cdef const uint8_t* data = tape_bytes(reply)
    cdef Captured found
    if reply.now.in_raw_string:
        return read_raw_string(reply, at, finish)
    cdef Py_ssize_t after = match_any(reply, reply.grammar.quotes, at)
    if after >= 0:
        json_string(json)
        send(reply, b'"')
        reply.now.in_raw_string = True
        return after
    if after == NO and json_expects_key(json) and data[at] not in b'"{} \n\t\r':
        after = match_tag(reply, BARE_KEY_TAG, at, &found)
        after = after if after < 0 else after_last_colon(reply, after, at + LOOKAHEAD, finish)
        if after >= 0 and b"}" not in data[at:after]:
            json_string(json)
            send(reply, b'"')
            send_tape(reply, at, at + len(data[at:after - 1].rstrip()), ALL_ESCAPED)
            send(reply, b'"')
            return after - 1
    if after == WAIT and not finish:
        return at
    after = skip_word(data, at, min(reply.end, at + 6))
    word = PYTHON_WORDS.get(data[at:after])  # the template prints Python's values
    if word is None or (after == reply.end and not finish):
        return NO
    json_value(json)
    send(reply, word)
    return after


cdef Py_ssize_t after_last_colon(
    Reply reply, Py_ssize_t after, Py_ssize_t limit, int finish
) noexcept:
    """A key may have colons, as `test:unit` does. No value is a word that a colon ends."""
    cdef const uint8_t* data = tape_bytes(reply)
    cdef Py_ssize_t at
    for at in range(after, min(limit, reply.end)):
        if data[at] == b":":
            after = at + 1
        elif not is_in_name(data[at]) or (at == after and (is_digit(data[at]) or data[at] == b"-")):
            return after
    return after if finish or limit <= reply.end else WAIT


cdef Py_ssize_t read_raw_string(Reply reply, Py_ssize_t start, int finish) except -1:
    """A quote ends the string only where JSON could go on, so a string may have the token in it."""
    cdef const uint8_t* data = tape_bytes(reply)
    cdef uint8_t first = (<bytes>reply.grammar.quotes[0][0])[0]
    cdef Py_ssize_t follows, after = NO, at = start
    while at < reply.end:
        if data[at] == first:
            after = match_any(reply, reply.grammar.quotes, at)
            follows = after if after < 0 else next_visible(reply, after)
            if follows == WAIT and not finish:
                after = NO
                break
            if after >= 0 and (follows == WAIT or (follows >= 0 and ends_string(reply, follows))):
                break
            after = NO
        at += 1
    send_tape(reply, start, at, ALL_ESCAPED)
    if after == NO:
        return at
    send(reply, b'"')
    reply.now.in_raw_string = False
    return after


cdef inline bint ends_string(Reply reply, Py_ssize_t follows) noexcept:
    return tape_bytes(reply)[follows] in b",:}]" or (
        match_any(reply, reply.grammar.closers, follows) >= 0
    )
