# Sends a raw value as JSON of a type that its schema allows. raw_value.pyx finds where it ends.
#
# A string streams, and so does a list or object where the schema allows no string. Any other value
# waits for its end, since it may be a string after all.

cdef enum:
    UNDECIDED, AS_STRING, AS_LITERAL
    AS_ARGUMENTS  # undecided, under a key that may hold all the arguments and is not sent yet

cdef enum:
    GOES_ON, IS_CUT, COMPLETE  # what is known of the rest of a value

cdef int STRING_KIND = Kind.STRING, NUMBER_KIND = Kind.NUMBER, INTEGER_KIND = Kind.INTEGER
cdef int ARRAY_KIND = Kind.ARRAY, OBJECT_KIND = Kind.OBJECT, ANY_JSON = Kind.ANY_JSON
cdef int CONTAINER_KINDS = ARRAY_KIND | OBJECT_KIND
cdef dict KIND_OF_WORD = dict.fromkeys([b"null", b"None"], Kind.NULL)
KIND_OF_WORD |= dict.fromkeys([b"true", b"True", b"false", b"False"], Kind.BOOLEAN)


cdef int kinds_begun(const uint8_t* data, Py_ssize_t length, bint is_complete) except -1:
    """The kinds, other than a string, of a value that is or begins so."""
    cdef int kinds = 0
    if not length:
        return 0 if is_complete else ~STRING_KIND
    if data[0] in b"[({":
        return OBJECT_KIND if data[0] == b"{" else ARRAY_KIND
    if starts_number(data[0]):
        return INTEGER_KIND | NUMBER_KIND
    for word, kind in KIND_OF_WORD.items() if length <= 5 and is_letter(data[0]) else ():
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
    if start == end and reply.grammar.items and not kinds & STRING_KIND and kinds & CONTAINER_KINDS:
        send(reply, b"[]" if kinds & ARRAY_KIND else b"{}")
        return True
    cdef int kind = kinds_begun(data + start, end - start, True)
    if start == end or is_space(data[end - 1]) or not (kind & kinds or kinds & ANY_JSON):
        return False
    json_start(&reply.json)
    reply.quote = 0
    cdef Py_ssize_t at = start
    while at < end and not reply.json.is_malformed:
        at = translate(reply, at, end, True)
    fits = json_has_ended(&reply.json) and not (reply.json.is_malformed or reply.quote)
    if fits and kind & INTEGER_KIND and not kinds & (NUMBER_KIND | ANY_JSON):
        fits = skip_digits(data, start + 1, end) == end or float(data[start:end]).is_integer()
    reply.quote = 0
    if not fits and reply.voice == ALOUD:
        text_cut(reply.out.text, sent)
    return fits


cdef int pass_value(Reply reply, Py_ssize_t until, int extent) except -1:
    """Sends what can be sent of the value, which reaches `until`."""
    cdef const uint8_t* data = tape_bytes(reply)
    cdef bint is_last = extent != GOES_ON, is_complete = extent == COMPLETE
    cdef bint may_wait = not is_last and until - reply.value <= MOST_WAITING
    cdef Py_ssize_t first, after
    cdef int kinds, streaming
    until = max(until, reply.value)
    if reply.form == UNDECIDED or reply.form == AS_ARGUMENTS:
        first = reply.value
        if not reply.kinds & STRING_KIND:
            first = skip_space(data, first, min(until, first + LOOKAHEAD))
        kinds = kinds_begun(data + first, until - first, False)
        if reply.form == AS_ARGUMENTS:
            if may_wait and kinds & OBJECT_KIND:
                return 0
            send_key(reply)
        reply.form = UNDECIDED
        streaming = CONTAINER_KINDS if reply.kinds & ANY_JSON else CONTAINER_KINDS & reply.kinds
        if first < until and not reply.kinds & STRING_KIND and kinds & streaming:
            reply.form = AS_LITERAL
            json_start(&reply.json)
        elif is_complete and send_typed(reply, reply.value, until, reply.kinds):
            return 0
        elif may_wait and (kinds & reply.kinds or not reply.kinds & STRING_KIND):
            return 0
        else:
            reply.form = AS_STRING
            send(reply, b'"')
    if reply.form == AS_STRING:
        send_tape(reply, reply.value, until, ALL_ESCAPED)
        reply.previous = data[until - 1] if until > reply.value else reply.previous
        reply.value = until
        if is_complete:
            send(reply, b'"')
    while reply.value < until and (after := translate(reply, reply.value, until, is_last)) != WAIT:
        reply.value = after
    if reply.form == AS_LITERAL and is_complete:
        if reply.json.is_malformed or reply.quote or not json_has_ended(&reply.json):
            note_problem(reply, MALFORMED)
    reply.start = reply.value
    return 0
