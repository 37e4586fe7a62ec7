# Reads the members around a call's JSON arguments. In an envelope, the name is one of them.

cdef enum:
    MOST_WORDS = 4096  # bytes in a call that are not of the call


cdef Py_ssize_t string_end(Reply reply, Py_ssize_t at) noexcept:
    """Where a short JSON string that starts at `at` ends. It passes a NO or WAIT on."""
    if at < 0 or tape_bytes(reply)[at] != b'"':
        return WAIT if at == WAIT else NO
    return closing_quote(reply, at + 1)


cdef Py_ssize_t closing_quote(Reply reply, Py_ssize_t at) noexcept:
    """Where the line's next quote ends that is not escaped."""
    cdef const uint8_t* data = tape_bytes(reply)
    cdef Py_ssize_t end = min(reply.end, at + LOOKAHEAD)
    while at < end and data[at] not in b'"\n':
        at += 2 if data[at] == b"\\" else 1
    if at >= end:
        return WAIT if end == reply.end else NO
    return at + 1 if data[at] == b'"' else NO


cdef inline Py_ssize_t after_sign(Reply reply, Py_ssize_t at, uint8_t sign) noexcept:
    """Where the next thing after that sign begins, if the sign comes at `at`."""
    at = next_visible(reply, at)
    return at if at < 0 else next_visible(reply, at + 1) if tape_bytes(reply)[at] == sign else NO


cdef str string_between(Reply reply, Py_ssize_t start, Py_ssize_t end):
    if memchr(tape_bytes(reply) + start, c"\\", end - start):
        return string_in(text_between(reply, start, end))
    return text_between(reply, start + 1, end - 1)


cdef bint read_member(Reply reply) except -1:
    cdef const uint8_t* data = tape_bytes(reply)
    cdef Py_ssize_t start = after_sign(reply, reply.read, c",")
    cdef bint is_object = start == NO and not reply.envelope  # one that follows the arguments
    if start == NO:
        at = reply.read
        start = after_sign(reply, at, c"{") if is_object else next_visible(reply, at)
    if start >= 0 and data[start] == b"}" and reply.envelope:
        reply.envelope -= 1
        return go_to(reply, AT_MEMBER, start + 1)
    cdef Py_ssize_t key_end = string_end(reply, start)
    cdef Py_ssize_t value = after_sign(reply, key_end, c":")
    if must_wait(reply, value):
        return False
    key = string_between(reply, start, key_end) if key_end >= 0 else None
    cdef str role = reply.grammar.members.get(key, "")
    if not reply.envelope and key is not None and value >= 0:  # a brace may have come too early
        is_argument = key in reply.schema.keys and not (is_object and role)
        if is_argument or (role == "arguments" and not is_object):
            note_problem(reply, MISPLACED)
    if not reply.envelope:
        return end_members(reply)
    if role == "arguments" and reply.is_open and not reply.has_arguments and value != NO:
        return go_to(reply, AT_JSON, reply.end if value == WAIT else value)
    if value < 0:
        if value == WAIT and reply.ending > STOP:
            reply.read = reply.end
        return end_members(reply)
    if role == "envelope" and data[value] == b"{" and reply.envelope < DEEPEST:
        reply.envelope += 1
        return go_to(reply, AT_MEMBER, value + 1)
    cdef Py_ssize_t after = string_end(reply, value)
    if must_wait(reply, after):
        return False
    text = ((string_between(reply, value, after) or "") if after >= 0 else "").strip()
    text = text if text.isprintable() else ""
    reply.is_stray = not take_member(reply, key, role, text, data[value])
    if reply.is_stray and (key in reply.schema.keys or role == "arguments"):
        note_problem(reply, MISPLACED)
    json_start(&reply.json)
    reply.value, reply.place, reply.read = start, IN_MEMBER, value
    return True


cdef bint take_member(Reply reply, key, str role, str text, uint8_t first) except -1:
    """Whether the member is the call's own. `text` is its value, if that is a short string."""
    if role == "name":
        if text and not reply.call_name:
            words = reply.words
            new_call(reply, text, reply.call_id)
            reply.words = words
        elif text != reply.call_name and text in reply.tools:
            note_problem(reply, REPEATED)
        return text != "" and text == reply.call_name
    if role == "id" or (not role and key == "id"):
        if text and reply.voice == SCOUTING and not (reply.call_id or reply.has_arguments):
            reply.call_id = text
    if role:
        return role in ("id", "markup")
    # Models add these two to any envelope. With no arguments beside them, they may be arguments.
    reply.has_extra |= text != "function"
    return (key == "id" or key == "type") and first in b'"0123456789n'


cdef bint skip_member(Reply reply) except -1:
    cdef int outcome = follow_json(reply, False)
    cdef bint fits = reply.read - reply.value + len(reply.words) <= MOST_WORDS
    if outcome == NEEDS_MORE and fits and not reply.ending:
        return False
    if outcome != VALUE_ENDED or not fits:
        if reply.ending <= STOP or (reply.has_arguments and reply.is_stray):
            reply.read = max(reply.value, reply.start)
        return end_members(reply)
    if reply.is_stray:
        add_words(reply, text_between(reply, reply.value, reply.read), ", ")
    return go_to(reply, AT_MEMBER, reply.read)


cdef int add_words(Reply reply, str words, str separator) except -1:
    reply.words = reply.words + separator + words if reply.words else words
    return 0


cdef bint end_members(Reply reply) except -1:
    cdef Py_ssize_t closer = NO, brace = NO, at = next_visible(reply, reply.read)
    if not reply.has_arguments:
        if reply.envelope:
            return close_call(reply, CUT if reply.ending else MALFORMED)
        return close_call(reply, MISPLACED if reply.words or reply.has_extra else None)
    if at >= 0:  # if a value's closer follows, the JSON was only that value
        closer = match_any(reply, reply.grammar.value_closers, at, EXACT)
    if at >= 0 and reply.envelope and break_at(reply, at) < 0:
        # If a quote and a brace follow, a string had a quote in it, and the JSON ended too early.
        brace = next_visible(reply, closing_quote(reply, at))
    if must_wait(reply, min(closer, brace)):
        return False
    if brace >= 0 and tape_bytes(reply)[brace] == b"}":
        return close_call(reply, MALFORMED)
    return close_call(reply, NO_KEY if closer >= 0 else None)
