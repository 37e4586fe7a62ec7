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


cdef Py_ssize_t take_run(
    Reply reply, Table table, const int32_t* ids, Py_ssize_t count, Watch watch, Py_ssize_t fewest
) except -1:
    """Puts plain ids on the tape, and shows it to the machine id by id, but for calm stretches."""
    cdef Progress* at = reply.out.at
    cdef Py_ssize_t ends[RUN_IDS]  # of each id's text, counted from `base`
    cdef Py_ssize_t first, calm, end, taken = 0, base = reply.end, most = min(count, RUN_IDS)
    if PyBytes_GET_SIZE(reply.withheld):
        return 0
    reply.append(b"", 0)
    out = text_reserve(&reply.tape.text, (most + 1) * SLOT_BYTES)
    cdef Run run = copy_slots(<PyObject*>table, ids, most, out, most * SLOT_BYTES, &watch, ends)
    text_cut(&reply.tape.text, base + run.length)
    while taken < run.count and not at.finish:
        first, taken = taken, taken + 1
        if taken < run.count and searching(<Stops>reply.out.stops, &at.stops) == NULL:
            calm = calm_until(reply, base + run.length)
            taken = run.count if calm == base + run.length else taken
            while taken < run.count and base + ends[taken] <= calm:
                taken += 1
            if calm > reply.end and (reply.place < AT_MEMBER or reply.place == IN_VALUE):
                # The readers of these places would only search the calm stretch again.
                reply.read = min(calm, base + ends[taken - 1])
        end = base + ends[taken - 1]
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
