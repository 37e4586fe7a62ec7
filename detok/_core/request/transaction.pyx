# A request's transaction: the one place that claims it, saves it, and commits or rolls back.
#
#   begin(request, &undo)             claims it
#   feed(request, &undo, &ids, ...)   gives it ids, and returns their chunk; any number of times
#   end(request, &undo, keep)         commits or rolls back, and lets it go
#
# `begin` saves the request's `Progress`, which is enough for the shortcut. If `feed` cannot take
# that, it saves the stages too, and runs `Detokenizer`'s loop. No text is dropped before the end.
# The caller holds the request's critical section around each of the three.
#
# A chunk is a `str` if all its text belongs to the open part. Otherwise it is a list of parts,
# with a `CallEnd` after each call.

cdef struct Stages:
    PyObject* markers  # owned
    State state

cdef struct Undo:
    # The request as it was before the transaction.
    Progress at
    Stages* stages  # NULL while they have not changed

cdef enum:
    AS_CONTENT, AS_PARTS, AS_CHUNK


cdef inline int claim(Request request, Undo* undo) except -1:
    if request._undo != NULL:
        raise RuntimeError("this Detokenizer is in the middle of another call")
    request._undo, undo.stages = undo, NULL
    undo.at = request._at
    return 0


cdef inline int begin(Request request, Undo* undo) except -1:
    if not request._gate.until and request._vocab is None:
        raise RuntimeError("this Detokenizer's __init__ has not run")
    return claim(request, undo)


cdef inline object feed(Request request, Undo* undo, const Ids* ids, reason, list offsets):
    """`reason` is the engine's, unchecked. `offsets` gets the characters before each id."""
    if reason is None and offsets is None:
        text = try_shortcut(request, ids.values, ids.count)
        if text is not None:
            return text
    return feed_loop(request, undo, ids, reason, offsets)


cdef object feed_loop(Request request, Undo* undo, const Ids* ids, reason, list offsets):
    if request._at.finish:
        return ""
    if reason is not None:
        reason = FINISH_REASONS[checked_finish(reason)]
    if undo.stages == NULL:
        save_stages(request, undo)
    request._oversize = <list>ids.oversize
    chunk = request._advance(ids.values, ids.count, <str>reason, offsets)
    if ids.count > IDS_BETWEEN_SIGNALS:
        PyErr_CheckSignals()  # or Ctrl-C would raise just after, with the text lost
    request._gate.is_content = request.open_part() == CONTENT_NAME
    return chunk


cdef int save_stages(Request request, Undo* undo) except -1:
    cdef Markers fork = None if request._markers is None else request._markers.fork()
    undo.stages = <Stages*>PyMem_Malloc(sizeof(Stages))
    if undo.stages == NULL:
        raise MemoryError()
    Py_INCREF(request._markers)
    undo.stages.markers = <PyObject*>request._markers
    state_copy(&undo.stages.state, &request._stream.state)
    request._markers, request._gate.until = fork, 0
    if fork is not None:
        fork.out = output_of(request)
        catch_up(request)
    return 0


cdef inline void catch_up(Request request) noexcept:
    """Tells a format's machine how the text ended that the shortcut sent past it."""
    cdef Piece piece
    if request._at.passed:
        piece = piece_of(&(<Table>request._stream.table).slots[request._at.passed - 1])
        if piece.length and type(request._markers) is Reply:
            (<Reply>request._markers).note_passed(piece.data[piece.length - 1])
        request._at.passed = 0


cdef inline void end(Request request, Undo* undo, bint keep) noexcept:
    if not keep:
        request._at = undo.at
        text_cut(&request._stream.text, undo.at.stops.searched)  # between calls, all is searched
    if undo.stages != NULL:
        end_stages(request, undo.stages, keep)
    elif request._at.sent:
        drop_sent(request)
    request._undo = NULL


cdef void end_stages(Request request, Stages* saved, bint keep) noexcept:
    state_release(&saved.state if keep else &request._stream.state)
    if not keep:
        request._stream.state, request._markers = saved.state, <Markers>saved.markers
    elif type(request._markers) is Reply:
        (<Reply>request._markers).spare = <Reply>saved.markers
    drop_sent(request)
    if request._markers is not None:
        request._markers.drop_used()
    Py_DECREF(<object>saved.markers)
    PyMem_Free(saved)
    request._oversize = None
    open_shortcut(request)


cdef void drop_sent(Request request) noexcept:
    cdef Progress* at = &request._at
    cdef Py_ssize_t taken = text_length(&request._stream.text) if at.finish else at.sent
    at.sent, at.stops.searched = 0, max(at.stops.searched - taken, 0)
    text_drop(&request._stream.text, taken)


cdef inline Output output_of(Request request) noexcept:
    return Output(&request._stream.text, &request._at, <PyObject*>request._stops)


# A chunk in the forms that callers want. These come between `feed` and `end`.

cdef inline str content_in(Request request, object chunk):
    if type(chunk) is str:
        return <str>chunk if request._gate.is_content else ""
    return content_of_parts(chunk)


cdef str content_of_parts(list chunk):
    texts = []
    for part in chunk:
        if type(part) is PART and (<tuple>part)[0] == CONTENT_NAME:
            texts.append((<tuple>part)[2])
    return "".join(texts)


cdef inline list parts_in(Request request, object chunk):
    if type(chunk) is not str:
        return only_parts(chunk)
    if not <str>chunk:
        return []
    return [make_part(Request.open_part(request), Request.open_number(request), <str>chunk)]


cdef list only_parts(list chunk):
    cdef bint repeats = False
    parts = []
    for part in chunk:
        if type(part) is PART:
            section, number, _ = <tuple>part
            repeats |= bool(parts) and parts[-1][0] == section and parts[-1][1] == number
            parts.append(part)
    return joined(parts) if repeats else parts


# A whole transaction, for a call that has one update.

cdef inline object transact(Request request, object source, object finish_reason, int form):
    cdef Ids ids
    read_few(source, &ids)
    with cython.critical_section(request):
        # Making a str runs no other code, so that needs no claim. Making a list may.
        if finish_reason is None and request._undo == NULL and form != AS_PARTS:
            text = try_shortcut(request, ids.few, ids.count)
            if text is not None:
                if request._at.sent:
                    drop_sent(request)
                return text if request._gate.is_content or form == AS_CHUNK else ""
        return transact_claimed(request, source, &ids, finish_reason, form)


cdef object transact_claimed(Request request, source, Ids* ids, finish_reason, int form):
    cdef Undo undo
    cdef bint done = False
    begin(request, &undo)
    try:
        if ids.count < 0 and not request._at.finish:
            _owner = read_many(ids_for(request._vocab, source), ids)
        result = feed(request, &undo, ids, finish_reason, None)
        if form != AS_CHUNK:
            result = parts_in(request, result) if form == AS_PARTS else content_in(request, result)
        done = True
    finally:
        end(request, &undo, done)
    return result
