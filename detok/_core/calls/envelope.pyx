# Reads a call that is one JSON object, with the name and the arguments as its members.
#
# The members are read twice: first to find the name, with nothing sent, and then from the start
# again. So the arguments stream if the name came first, and wait if it did not.
#
# Relies on json_arguments.pyx.

from detok._formats._values import name_in_string

cdef enum:
    MOST_STRAY = 4096  # bytes of members that are not of the call; they become content

cdef tuple MEMBER_TAGS = (
    (b"", b'"', KEY_FIELD, b'"', b":"), (b"", b",", b'"', KEY_FIELD, b'"', b":")
)
cdef tuple END_TAGS = ((b"", b"}"), (b"", b",", b"}"))
cdef tuple STRING_TAG = (b'"', KEY_FIELD, b'"')


cdef bint start_envelope(Reply reply, Py_ssize_t position) except -1:
    reply.read = reply.now.body = position
    reply.now.phase, reply.now.in_envelope, reply.now.in_raw_string = AT_MEMBER, True, False
    reply.name = reply.call_id = None
    return True


cdef bint read_member(Reply reply, int finish) except -1:
    cdef Reading* now = &reply.now
    cdef Captured found, name
    cdef Py_ssize_t which, after, closed = match_any(reply, END_TAGS, reply.read)
    cdef Py_ssize_t value = match_which(reply, MEMBER_TAGS, reply.read, &found, &which)
    key = None if value < 0 else text_of_span(reply, found.name)
    cdef bint is_arguments = key == "arguments" or key == "parameters"
    if is_arguments and reply.name is not None and not now.has_name:
        return name_is_found(reply)
    value = value if value < 0 else next_visible(reply, value)
    if value < 0:
        if closed < 0 and (value == WAIT or closed == WAIT):
            if not finish:
                return False
            if now.has_name and finish > STOP:
                reply.read = reply.end
        return end_envelope(reply, closed, finish)
    cdef bint is_ours = key == "name" or key == "id" or key == "type"
    if not now.has_name:
        if reply.name is not None and now.has_opener and key != "id":
            return name_is_found(reply)
        if not (now.has_opener or is_arguments or is_ours):
            return reject(reply, reply.read)
        if key == "name" or key == "id":
            return read_name(reply, key == "name", value, finish)
    elif is_arguments and now.wants_arguments:
        use_up(reply, value)
        now.phase = AT_ARGUMENTS
        return True
    elif key == "name":  # another name than the call's is text that must not be lost
        after = match_tag(reply, STRING_TAG, value, &name)
        if after == WAIT and not finish:
            return False
        is_ours = after >= 0 and name_in_string(text_of_span(reply, name.name)) == reply.name
    elif tape_bytes(reply)[value] not in b'"0123456789n':  # no id or type begins like that
        is_ours = False
    json_start(&now.json)
    now.value = found.name.start - 1
    now.phase, now.is_stray, reply.read = IN_OTHER_MEMBER, now.has_name and not is_ours, value
    return True


cdef bint read_name(Reply reply, bint is_name, Py_ssize_t position, int finish) except -1:
    """Reads the value of "name" or "id"."""
    cdef Reading* now = &reply.now
    cdef Captured found
    cdef Py_ssize_t after = match_tag(reply, STRING_TAG, position, &found)
    if after == WAIT and not finish:
        return False
    text = None if after < 0 else name_in_string(text_of_span(reply, found.name))
    if text is None and not is_name:
        json_start(&now.json)
        now.phase, now.is_stray, reply.read = IN_OTHER_MEMBER, False, position
        return True
    if is_name and (text is None or not (now.has_opener or text in reply.tools)):
        return reject(reply, reply.read)
    reply.read = after
    if not is_name:
        reply.call_id = text
        return True
    reply.name = text
    return name_is_found(reply) if now.has_opener and not reply.grammar.has_ids else True


cdef bint name_is_found(Reply reply) except -1:
    open_call(reply, max(reply.now.body, reply.start))
    reply.now.phase = AT_MEMBER
    return True


cdef bint skip_member(Reply reply, int finish) except -1:
    cdef Reading* now = &reply.now
    cdef int outcome = follow_json(reply, finish, False)
    cdef bint fits = reply.read - (now.value if now.has_name else now.mark) <= MOST_WAITING
    if now.is_stray:
        fits = len(reply.stray) + reply.read - now.value <= MOST_STRAY
    if outcome == NEEDS_MORE and fits and not finish:
        return False
    if outcome != VALUE_ENDED or not fits:
        if now.has_name and (finish <= STOP or (now.is_stray and not now.wants_arguments)):
            reply.read = max(now.value, reply.start)
        return end_envelope(reply, NO, finish)
    if now.is_stray and not now.is_draft:
        member = text_of_span(reply, Span(now.value, reply.read))
        reply.stray = f"{reply.stray}, {member}" if reply.stray else member
    if now.has_name:
        use_up(reply, reply.read)
    now.phase = AT_MEMBER
    return True


cdef bint end_envelope(Reply reply, Py_ssize_t closed, int finish) except -1:
    """There is no further member. `closed` is where the closing brace ends, if there is one."""
    cdef Reading* now = &reply.now
    if not now.has_name:
        if reply.name is not None and (now.has_opener or closed >= 0):
            return name_is_found(reply)
        return reject(reply, reply.read)
    reply.read, now.in_envelope = max(closed, reply.read), False
    if now.wants_arguments:
        close_call(reply, closed >= 0 and not reply.stray)  # those may be its arguments
    use_up(reply, reply.read)
    if reply.stray and not (finish > STOP and reply.has_broken_call):  # a cut call gives no content
        begin_content(reply)
        send(reply, reply.stray.encode("utf-8", "surrogatepass"))
    reply.stray = ""
    return rewind(reply, reply.read)
