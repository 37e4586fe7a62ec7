# A `Reply` as the fields of a stored state, and back.
#
# A record may be forged. So the tape must be whole characters, and each position lie between two.
#
# Relies on reply.pyx.


cdef list write_reply(Reply reply):
    cdef Reading* now = &reply.now
    cdef Json* json = &now.json
    cdef const uint8_t* data = <const uint8_t*>b"" if reply.tape is None else tape_bytes(reply)
    # A partial marker is scanned again, so the automaton's node need not be stored.
    read = now.clear if now.phase == IN_TEXT else reply.read
    fields = [reply.state.index, reply.section, data[:reply.end], read, min(now.clear, read)]
    fields += [now.mark, now.body, now.value, now.quiet, now.draft]
    fields += [now.opened_at, now.phase, now.kinds]
    fields += [now.is_draft, now.has_opener, now.is_wrapped, now.has_name, now.in_envelope]
    fields += [now.wants_arguments, now.has_arguments, now.in_raw_string]
    fields += [now.is_stray, now.has_text, now.spells_opener, now.spells_key]
    fields += [json.depth, json.expects, json.in_string, json.is_malformed]
    fields += [json.is_object[:(min(json.depth, DEEPEST) + 7) // 8]]
    fields += [reply.name or "", reply.call_id or "", hex(reply.given), reply.stray]
    fields += [reply.is_in_call, reply.has_broken_call, reply.ignores_end_tokens]
    fields += [reply.drops_newlines, reply.part_section, reply.part_number]
    return fields + list(sum(reply.tallies, ()))


cdef Py_ssize_t read_position(Reply reply, object record) except -1:
    cdef Py_ssize_t position = record.number(reply.end)
    is_inside = position < reply.end and is_continuation(tape_bytes(reply)[position])
    record.expect(not is_inside, "a position is inside a character")
    return position


cdef int read_reply(Reply reply, object record, Py_ssize_t num_tokens) except -1:
    cdef Reading* now = &reply.now
    cdef Json* json = &now.json
    reply.state = reply.table.states[record.number(len(reply.table.states) - 1)]
    reply.section, tape = record.number(IN_CALL), record.data()
    for piece in tape.split(b"\xff"):
        piece.decode("utf-8", "surrogatepass")
    reply.append(<char*>tape, len(tape))
    reply.read, now.clear = read_position(reply, record), read_position(reply, record)
    record.expect(now.clear <= reply.read, "its positions are out of order")
    now.mark, now.body = read_position(reply, record), read_position(reply, record)
    now.value, now.quiet = read_position(reply, record), record.number()
    now.draft = now.searched = read_position(reply, record)
    now.opened_at, now.phase = record.number(num_tokens + 1), record.number(IN_VALUE)
    now.kinds, now.is_draft = record.number(255), record.number(1)
    now.has_opener, now.is_wrapped = record.number(1), record.number(1)
    now.has_name, now.in_envelope = record.number(1), record.number(1)
    now.wants_arguments, now.has_arguments = record.number(1), record.number(1)
    now.in_raw_string, now.is_stray = record.number(1), record.number(1)
    now.has_text, now.spells_opener = record.number(1), record.number(1)
    now.spells_key = record.number(1)
    json.depth, json.expects = record.number(), record.number(NO_MORE)
    json.in_string, json.is_malformed = record.number(1), record.number(1)
    for index, byte in enumerate(record.data()[:DEEPEST // 8]):
        json.is_object[<int>index] = byte
    reply.name, reply.call_id = record.text() or None, record.text() or None
    reply.given, reply.stray = int(record.text(), 16), record.text()
    reply.is_in_call, reply.has_broken_call = record.number(1), record.number(1)
    reply.ignores_end_tokens, reply.drops_newlines = record.number(1), record.number(1)
    section, reply.part_number = record.number(IN_CALL), record.number()
    reply.part_section = section
    reply.part_name = ARGUMENTS_NAME if section == IN_CALL else reply.table.sections[section]
    reply.read_tallies(record, num_tokens)
    record.expect(is_consistent(reply), "its call is in no state that a call can be in")
    return 0


cdef bint is_consistent(Reply reply) except -1:
    cdef Reading* now = &reply.now
    if now.is_draft and (now.draft > now.mark or reply.is_in_call or reply.grammar.read_header):
        return False
    if now.phase == IN_TEXT:
        return not (now.is_draft and reply.state.after_text < 0)
    return reply.state.after_call >= 0 and (now.phase == AT_HEAD or not now.has_name or reply.name)
