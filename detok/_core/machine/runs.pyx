# Two ways onto the machine's tape beside the usual one, which takes one id's text at a time.

cdef enum:
    RUN_IDS = 256


cdef Py_ssize_t calm_until(Reply reply, Py_ssize_t end) noexcept:
    """How far the tape can be read with no section beginning, so that no id need be told apart."""
    cdef Py_ssize_t at = reply.end
    if reply.read < at or reply.scout is not None or reply.closer:
        return at
    if reply.place < AT_MEMBER:
        while reply.has_text and not reply.ticks and at < end and not starts_line(reply, at):
            at = next_trigger(reply, reply.place, at, end)
            if at == end or tape_bytes(reply)[at] != b"\n":
                break
            at += 1
        return at
    if reply.place == IN_VALUE or (reply.place == IN_JSON and reply.json.depth):
        return next_trigger(reply, reply.place, at, end)
    return next_trigger(reply, IN_KEYWORDS, at, end) if reply.quote else at


cdef Py_ssize_t gather_run(
    Text* tape, Table table, const int32_t* ids, Py_ssize_t count, Watch watch, Py_ssize_t* ends
) except -1:
    """Copies tokens up to the first that is watched or needs care, and notes where each ends."""
    cdef const Slot* slots = table.slots
    cdef Slot slot
    cdef int32_t id
    cdef Py_ssize_t index, size = table.size, end = text_length(tape)
    cdef uint8_t* data = text_reserve(tape, count * SLOT_BYTES) - end
    for index in range(count):
        if index + SLOTS_AHEAD < count:
            prefetch_slot(<PyObject*>table, ids[index + SLOTS_AHEAD])
        id = ids[index]
        if <uint32_t>id >= size or (id >= watch.lowest and watches(&watch, id)):
            count = index
            break
        slot = slots[id]
        if slot.meta & (NEEDS_CARE | LONG):
            count = index
            break
        memcpy(data + end, &slot, SLOT_BYTES)  # a fixed size copies fastest
        end += slot.meta & LENGTH_MASK
        ends[index] = end
    text_cut(tape, end)
    return count


cdef Py_ssize_t take_run(
    Reply reply, Table table, const int32_t* ids, Py_ssize_t count, Watch watch, Py_ssize_t fewest
) except -1:
    """Puts plain ids on the tape, and shows it to the machine id by id, but for calm stretches."""
    cdef Progress* at = reply.out.at
    cdef Py_ssize_t ends[RUN_IDS]
    cdef Py_ssize_t gathered, taken = 0, first, calm, end
    if PyBytes_GET_SIZE(reply.withheld):
        return 0
    reply.append(b"", 0)
    gathered = gather_run(&reply.tape.text, table, ids, min(count, RUN_IDS), watch, ends)
    while taken < gathered and not at.finish:
        first, taken = taken, taken + 1
        if taken < gathered and searching(<Stops>reply.out.stops, &at.stops) == NULL:
            calm = calm_until(reply, ends[gathered - 1])
            taken = gathered if calm == ends[gathered - 1] else taken
            while taken < gathered and ends[taken] <= calm:
                taken += 1
            if calm > reply.end and (reply.place < AT_MEMBER or reply.place == IN_VALUE):
                reply.read = min(calm, ends[taken - 1])  # these readers would only search it again
        end = ends[taken - 1]
        at.characters += count_characters(tape_bytes(reply) + reply.end, end - reply.end)
        at.num_tokens += taken - first
        at.may_fire, reply.end = at.num_tokens > fewest, end
        while reply.step(0):
            pass
    if count > RUN_IDS:
        PyErr_CheckSignals()
    return taken


cdef int take_spelled(Reply reply, Py_ssize_t start) except -1:
    """`take_text` on `detok.TEXT`, where an end token is text that ends the turn."""
    cdef Automaton ends = reply.grammar.spelled_ends
    cdef Text* text = reply.out.text
    cdef bytes data = reply.withheld + text_bytes(text)[start:text_length(text)]
    cdef Py_ssize_t searched = 0 if reply.ignores_end_tokens else len(data)
    cdef Scan found = scan(&ends.graph, 0, data, 0, searched)
    cdef bint has_ended = found.match >= 0 and reply.out.at.may_fire
    held = ends.lengths[found.match] if has_ended else hold_at(&ends.graph, found.node)
    text_cut(text, start)
    reply.append(<char*>data, len(data) - held)
    reply.withheld = b"" if has_ended else data[len(data) - held:]
    Markers.take_text(reply, start)
    if has_ended and not reply.out.at.finish:
        reply.finish(STOP)
        reply.out.at.finish = STOP
    return 0
