# Two ways onto the machine's tape beside the usual one, which takes one id's text at a time.
#
# Relies on reply.pyx and kernels/table.pyx.

cdef enum:
    RUN_IDS = 256

cdef bytes JSON_ENDS = bytes(byte in b"]}" for byte in range(256))


cdef Py_ssize_t calm_until(Reply reply, Py_ssize_t end) noexcept:
    """How far the tape can be read with no section beginning, so that no id need be told apart."""
    cdef Reading* now = &reply.now
    cdef Py_ssize_t at = reply.end
    if reply.read < at or reply.scout is not None or now.closer:
        return at
    if now.place < AT_MEMBER:
        is_calm = now.has_text and not now.ticks and not starts_line(reply, at)
        return next_trigger(reply, prose_triggers(reply).table, at, end) if is_calm else at
    if now.place == IN_VALUE:
        return next_trigger(reply, reply.grammar.in_call.table, at, end)
    if now.place == IN_JSON and reply.json.depth:
        end = next_trigger(reply, JSON_ENDS, at, end)
        return next_trigger(reply, reply.grammar.in_call.table, at, end)
    return next_trigger(reply, reply.grammar.in_raw_string.table, at, end) if now.quote else at


cdef Py_ssize_t take_run(
    Reply reply, Table table, const int32_t* ids, Py_ssize_t count, Watch watch, Py_ssize_t fewest
) except -1:
    """Takes the ids up to the first that is watched or needs care, and returns how many it took.

    Their bytes go on the tape at once. The machine is shown them id by id, but for calm stretches.
    """
    cdef Progress* at = reply.out.at
    cdef Py_ssize_t ends[RUN_IDS]
    cdef Py_ssize_t gathered = 0, taken = 0, first, calm
    cdef Piece piece
    if PyBytes_GET_SIZE(reply.withheld):
        return 0
    reply.append(b"", 0)
    cdef Text* tape = &reply.tape.text
    while gathered < min(count, RUN_IDS) and <uint32_t>ids[gathered] < table.size:
        if table.slots[ids[gathered]].meta & NEEDS_CARE or watches(&watch, ids[gathered]):
            break
        piece = piece_of(&table.slots[ids[gathered]])
        if piece.length <= SLOT_BYTES - 2:
            memcpy(text_reserve(tape, SLOT_BYTES), piece.data, SLOT_BYTES)  # a fixed size is fastest
        else:
            memcpy(text_reserve(tape, piece.length), piece.data, piece.length)
        tape.end += piece.length
        ends[gathered] = text_length(tape)
        gathered += 1
    while taken < gathered and not at.finish:
        first, taken = taken, taken + 1
        if taken < gathered and searching(<Stops>reply.out.stops, &at.stops) == NULL:
            calm = calm_until(reply, ends[gathered - 1])
            while taken < gathered and ends[taken] <= calm:
                taken += 1
        at.characters += count_characters(tape_bytes(reply) + reply.end, ends[taken - 1] - reply.end)
        at.num_tokens += taken - first
        at.may_fire, reply.end = at.num_tokens > fewest, ends[taken - 1]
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
    cdef Scan found = scan(&ends.graph, 0, data, 0, 0 if reply.now.ignores_end_tokens else len(data))
    cdef bint has_ended = found.match >= 0 and reply.out.at.may_fire
    cdef Py_ssize_t held = ends.lengths[found.match] if has_ended else hold_at(&ends.graph, found.node)
    text_cut(text, start)
    reply.append(<char*>data, len(data) - held)
    reply.withheld = b"" if has_ended else data[len(data) - held:]
    Markers.take_text(reply, start)
    if has_ended and not reply.out.at.finish:
        reply.finish(STOP)
        reply.out.at.finish = STOP
    return 0
