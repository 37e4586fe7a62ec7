# Reads arguments that are raw values between tags, and writes them as JSON.
#
# A string streams. Any other value waits for its end, since it may turn out to be a string after
# all. `_formats/_values.py` tells which it is.
#
# Relies on reply.pyx and json_arguments.pyx.

from json import dumps

from detok._formats._values import json_of_value, may_be_no_string


cdef bint read_tag(Reply reply, int finish) except -1:
    """Reads what comes between values: the next key, or the call's end."""
    cdef Grammar grammar = reply.grammar
    cdef Reading* now = &reply.now
    cdef const uint8_t* data = tape_bytes(reply)
    cdef Captured found
    cdef Py_ssize_t which = 0
    use_up(reply, skip_space(data, reply.read, reply.end))
    if reply.read == reply.end:
        return finish and close_arguments(reply, finish == STOP)
    cdef Py_ssize_t value = match_which(reply, grammar.parameters, reply.read, &found, &which)
    if 0 <= value and (value < reply.end or finish):
        return open_value(reply, text_of_span(reply, found.name), grammar.kinds[which], value)
    cdef Py_ssize_t marker = match_any(reply, grammar.next_markers, reply.read)
    if marker >= 0:
        return close_arguments(reply, True)
    if value != NO or marker == WAIT:
        if not finish:
            return False
        if finish > STOP:
            reply.read = reply.end
    elif data[reply.read] == b"{" and not now.has_arguments:  # the model has slipped into JSON
        now.phase = AT_ARGUMENTS
        return True
    return close_arguments(reply, False)


cdef bint close_arguments(Reply reply, bint is_whole) except -1:
    if is_whole and reply.now.has_arguments:
        send(reply, b"}")
    return close_call(reply, is_whole)


cdef bint open_value(Reply reply, str key, int kinds, Py_ssize_t position) except -1:
    """`kinds` are those that the tag gives, or 0 for the schema's."""
    cdef Reading* now = &reply.now
    key, bit, declared_kinds = reply.tools.parameter(reply.name, key)
    reply.given |= bit
    send(reply, b", " if now.has_arguments else b"{")
    send(reply, dumps(key, ensure_ascii=False).encode("utf-8", "backslashreplace") + b": ")
    use_up(reply, position)
    # The first newline is markup. It is still read, since it may also be the last.
    now.value = position + (
        reply.grammar.pads_values and position < reply.end and tape_bytes(reply)[position] == b"\n"
    )
    now.phase, now.kinds = IN_VALUE, kinds or declared_kinds
    now.has_arguments = True
    now.in_raw_string = now.spells_opener = now.spells_key = False
    return True


cdef bint is_new_key(Reply reply, Span key) except -1:
    """Whether the tool declares it, and the call has not had it yet."""
    bit = reply.tools.parameter(reply.name, text_of_span(reply, key))[1]
    return bit and not bit & reply.given


cdef Py_ssize_t value_ends_at(Reply reply, Py_ssize_t at, int finish) except? -1:
    """If the value ends at `at`, where its closer does. Else NO or WAIT."""
    cdef Grammar grammar = reply.grammar
    cdef Captured found
    cdef Py_ssize_t which, follows, marker
    cdef bint starts_line = tape_bytes(reply)[at] == b"\n"
    cdef Py_ssize_t after = match_any(
        reply, grammar.value_closers, at + (starts_line and grammar.pads_values)
    )
    if after >= 0:  # it counts only before the next tag, or the end of the turn
        at = next_visible(reply, after)
        if at < 0:
            return after if at == WAIT and finish else at
        follows = match_which(reply, grammar.parameters, at, &found, &which)
        if follows >= 0 and reply.now.spells_key and reply.given:  # it may close the value's own
            return after if is_new_key(reply, found.name) else NO
        marker = match_any(reply, grammar.next_markers, at)
        if max(follows, marker) >= 0 or (finish > STOP and min(follows, marker) == WAIT):
            return after
        after = min(follows, marker)
    elif starts_line:  # with no closer, the next tag ends it
        follows = match_which(reply, grammar.parameters, at + 1, &found, &which)
        marker = call_ends_at(reply, at + 1, finish)
        if marker >= 0:
            return at + 1
        if follows >= 0:
            return at + 1 if is_new_key(reply, found.name) else NO
        after = min(after, follows, marker)
    return NO if finish else after


cdef Py_ssize_t call_ends_at(Reply reply, Py_ssize_t at, int finish) noexcept:
    """Whether a call's closer is at `at`. A value may have one too, so markup must follow."""
    cdef Py_ssize_t follows, after = match_any(reply, reply.grammar.closers, at)
    if after < 0:
        return after
    follows = next_visible(reply, after)
    if match_any(reply, reply.grammar.last_closers, at) >= 0:
        # If the value has an opener, this closes that one, unless the turn ends here.
        if not reply.now.spells_opener or (follows == WAIT and finish == STOP):
            return after
        return min(follows, NO)
    follows = follows if follows < 0 else match_any(reply, reply.grammar.next_markers, follows)
    return after if follows >= 0 or (follows == WAIT and finish) else follows


cdef Py_ssize_t note_spelled_tag(Reply reply, Py_ssize_t at, int finish) noexcept:
    """Notes a tag at `at` that is part of the value's text. NO, or WAIT if that cannot be told."""
    cdef Py_ssize_t opener = match_any(reply, reply.grammar.openers, at)
    cdef Py_ssize_t key = match_any(reply, reply.grammar.parameters, at)
    if not finish and (opener == WAIT or key == WAIT):
        return WAIT
    reply.now.spells_opener |= opener >= 0
    if key >= 0 or match_any(reply, reply.grammar.value_closers, at) >= 0:
        reply.now.spells_key = key >= 0
    return NO


cdef bint read_value(Reply reply, int finish) except -1:
    cdef Reading* now = &reply.now
    cdef const uint8_t* data = tape_bytes(reply)
    cdef const uint8_t* may_be_marker = reply.grammar.may_be_marker
    cdef Py_ssize_t after = NO
    while reply.read < reply.end:
        if may_be_marker[data[reply.read]] and data[reply.read] not in b" \t\r":
            after = value_ends_at(reply, reply.read, finish)
            if after == NO:
                after = note_spelled_tag(reply, reply.read, finish)
            if after != NO:
                break
        reply.read += 1
    if not now.in_raw_string:
        if reply.read - now.value <= MOST_WAITING:
            if after >= 0:
                value = json_of_value(text_of_span(reply, Span(now.value, reply.read)), now.kinds)
                if value is not None:
                    send(reply, value)
                    return close_value(reply, after)
            elif not finish:
                start = data[now.value:max(min(reply.read, now.value + 6), now.value)]
                if may_be_no_string(start, now.kinds):
                    return False
        send(reply, b'"')
        now.in_raw_string = True
    send_tape(reply, now.value, reply.read, ALL_ESCAPED)
    now.value = max(now.value, reply.read)
    use_up(reply, reply.read)
    if after >= 0:
        send(reply, b'"')
        return close_value(reply, after)
    return finish and close_call(reply, False)


cdef bint close_value(Reply reply, Py_ssize_t after) except -1:
    use_up(reply, after)
    reply.now.phase = AT_TAG
    return True
