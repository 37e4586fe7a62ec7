# Reads the strings of a literal: Python's, and raw ones between a format's own quotes.
#
# A raw string has no escapes, so one whose closing quote is missing would take in all that follows.
# So it waits at the first place where it could have ended, until the next quote tells.

cdef enum:
    # In `reply.quote`, beside the character of a Python string.
    RAW = 1
    RAW_WITH_NO_OPENER = 2
    TRIPLE = 256

cdef dict ESCAPE_DIGITS = {b"x": 2, b"u": 4, b"U": 8}, CONTROLS = {b"a": 7, b"v": 11}


cdef inline Py_ssize_t match_format_quote(Reply reply, Py_ssize_t at) noexcept:
    if reply.place != IN_KEYWORDS:
        return NO
    return match_known(tape_bytes(reply), at, reply.end, reply.grammar.quotes, reply.ending)


cdef Py_ssize_t open_string(Reply reply, Py_ssize_t at, Py_ssize_t end, bint is_last) except -3:
    cdef const uint8_t* data = tape_bytes(reply)
    cdef Py_ssize_t after = match_format_quote(reply, at)
    cdef int quote = RAW
    if after == NO and data[at] in b"\"'":
        after, quote = at + 1, data[at]
        while after < min(end, at + 3) and data[after] == quote:
            after += 1
        if after == end < at + 3 and not is_last:
            return WAIT
        after, quote = (after, quote | TRIPLE) if after == at + 3 else (at + 1, quote)
    if after >= 0:
        begin_string(reply, quote)
    return after


cdef int begin_string(Reply reply, int quote) except -1:
    json_string(&reply.json)
    reply.quote, reply.previous = quote, 0
    if quote <= RAW_WITH_NO_OPENER:
        reply.has_markup = False
    return send(reply, b'"')


cdef Py_ssize_t close_string(
    Reply reply, Py_ssize_t start, Py_ssize_t end, Py_ssize_t after
) except -1:
    send_tape(reply, start, end, ALL_ESCAPED)
    send(reply, b'"')
    reply.quote = reply.closer = 0
    return after


cdef Py_ssize_t translate_string(
    Reply reply, Py_ssize_t start, Py_ssize_t end, bint is_last
) except -1:
    cdef const uint8_t* data = tape_bytes(reply)
    cdef uint8_t quote = reply.quote & 0xFF
    cdef Py_ssize_t at = start, width = 3 if reply.quote & TRIPLE else 1
    if quote <= RAW_WITH_NO_OPENER:
        return translate_raw_string(reply, start)
    reply.previous = quote
    if data[at] == b"\\":
        return translate_escape(reply, at, end, is_last)
    if data[at] == quote:
        while at < min(end, start + width) and data[at] == quote:
            at += 1
        if at == start + width:
            return close_string(reply, start, start, at)
        if at == end and not is_last:
            return WAIT
    while at < end and data[at] != quote and data[at] != b"\\":
        at += 1
    send_tape(reply, start, at, ALL_ESCAPED)
    return at


cdef Py_ssize_t translate_escape(
    Reply reply, Py_ssize_t at, Py_ssize_t end, bint is_last
) except -1:
    cdef const uint8_t* data = tape_bytes(reply)
    letter = data[at + 1:min(at + 2, end)]
    cdef Py_ssize_t after = min(at + 2, end), full = at + 2 + ESCAPE_DIGITS.get(letter, 0)
    while after < min(full, end) and is_hex(data[after]):
        after += 1
    if after == end and (end < full or letter == b"N") and not is_last:
        return WAIT
    is_json = reply.quote == b'"' and reply.place != IN_KEYWORDS  # Python has no `\/`
    if after == full and (letter in b'"\\bfnrtu' or (is_json and letter == b"/")):
        send_tape(reply, at, after, AS_IT_IS)
    elif after == full and letter in b"'\n":
        send(reply, letter.strip())
    elif after == full and letter in b"av01234567":
        while after < min(at + 4, end) and is_digit(letter[0]) and c"0" <= data[after] <= c"7":
            after += 1
        if after == end < at + 4 and not is_last:
            return WAIT
        code = int(data[at + 1:after], 8) if is_digit(letter[0]) else CONTROLS[letter]
        send(reply, b"\\u%04x" % code)
    elif after == full > at + 2 and (code := int(data[at + 2:after], 16)) <= 0x10FFFF:
        send(reply, encode_basestring_ascii(chr(code))[1:-1].encode())
    else:  # as in Python, the backslash stays. A character's name, `\N{...}`, is not read
        reply.json.is_malformed |= full > at + 2 or data[at:min(at + 3, end)] == b"\\N{"
        send(reply, b"\\\\")
        return at + 1
    return after


cdef Py_ssize_t translate_raw_string(Reply reply, Py_ssize_t start) except -1:
    cdef const uint8_t* data = tape_bytes(reply)
    cdef Py_ssize_t after = NO, at = max(start, reply.searched)
    while (at := next_trigger(reply, IN_KEYWORDS, at, reply.end)) < reply.end:
        after = match_format_quote(reply, at)
        if after >= 0 and reply.closer and at > start and data[at - 1] in b":=[,":
            return end_at_doubt(reply, start, at)  # this quote opens a later string
        if after >= 0:
            after = meet_quote(reply, start, at, after)
            if after >= 0:
                return after
        elif after == NO and not reply.closer and reply.json.depth == 1:
            reply.has_markup |= data[at] in b"<>"  # perhaps of a misspelled quote
            after = could_end_at(reply, at)
            if after >= 0:
                reply.closer, reply.doubt = NO_CLOSER, at
                if at < reply.settled:
                    return end_at_doubt(reply, start, reply.settled)
        if must_wait(reply, after):
            break
        at += 1
    if reply.closer and reply.ending == STOP:
        return end_at_doubt(reply, start, reply.end)
    if reply.ending or has_waited_too_long(reply):
        reply.closer = 0
    after = reply.doubt if reply.closer else at
    send_raw(reply, start, after)
    reply.start = reply.read = after
    reply.searched = at
    return WAIT


cdef int send_raw(Reply reply, Py_ssize_t start, Py_ssize_t end) except -1:
    if start < end:  # all that matters of the last byte is whether it is a comma or a colon
        last = tape_bytes(reply)[end - 1]
        reply.previous = last if last in b",:" else c"a"
    return send_tape(reply, start, end, ALL_ESCAPED)


cdef Py_ssize_t end_at_doubt(Reply reply, Py_ssize_t start, Py_ssize_t settled) except -1:
    """No quote closes a string before `settled`, so later strings need not look that far again."""
    reply.settled = settled
    if reply.has_markup or (reply.has_space and reply.quote == RAW):
        note_problem(reply, STRAY_MARKUP)
    return close_string(reply, start, reply.doubt, max(reply.doubt, start))


cdef Py_ssize_t could_end_at(Reply reply, Py_ssize_t at) except -3:
    """Whether the next argument or the call's end follows, as if a closing quote stood at `at`."""
    cdef uint8_t byte = tape_bytes(reply)[at]
    cdef bint is_bare = reply.quote == RAW_WITH_NO_OPENER
    if byte in b"})":
        return at if is_bare else match_next(reply, reply.grammar.tag_closers, at + 1)
    at = next_visible(reply, at + 1) if byte == b"," else NO
    if at < 0:
        return at
    if not is_bare:
        return match_declared_key(reply, at)
    after = bare_key_end(reply, at, min(reply.end, at + LOOKAHEAD))
    return NO if reply.end - at >= LOOKAHEAD and after == WAIT else after


cdef Py_ssize_t meet_quote(
    Reply reply, Py_ssize_t start, Py_ssize_t at, Py_ssize_t after
) except -3:
    """A quote closes the string if the literal goes on from it. Any other is doubled or stray."""
    cdef Py_ssize_t closes = next_visible(reply, after), again = NO
    if closes >= 0 and tape_bytes(reply)[closes] not in b",:}])":
        again = match_format_quote(reply, after)
        closes, visible = match_any(reply, reply.grammar.breaks, closes, EXACT), closes
        if closes == NO and reply.json.depth == 1:
            closes = match_declared_key(reply, visible)
    if must_wait(reply, min(closes, again)):
        return WAIT
    reply.closer = 0
    send_raw(reply, start, at)
    if closes != NO and again < 0:
        if (reply.has_markup or reply.has_space) and reply.quote == RAW_WITH_NO_OPENER:
            note_problem(reply, STRAY_MARKUP)
        return close_string(reply, at, at, after)
    if reply.previous and (again < 0 or reply.previous in b",:"):
        note_problem(reply, STRAY_MARKUP)
        send_raw(reply, at, after)
    return after
