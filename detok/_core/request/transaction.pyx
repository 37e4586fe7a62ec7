# A request's transaction: the one place that claims it, saves it, and commits or rolls back.
#
#   begin(request, &call)            claims it
#   feed(request, &call, &update)    gives it ids, and returns their chunk; any number of times
#   end(request, &call, keep)        commits or rolls back, and lets it go
#
# `feed` tries the shortcut first. Otherwise it saves the request, and runs `Detokenizer`'s loop.
# The caller holds the request's critical section around each of the three.
#
# A chunk is a `str` if all its text belongs to the open part. Otherwise it is a list of parts,
# with a `CallEnd` after each call.
#
# Relies on shortcut.pyx.

from detok._parts import joined

cdef struct Update:
    const int32_t* ids
    Py_ssize_t count
    PyObject* reason  # the engine's finish reason, unchecked
    PyObject* oversize  # a list or None: see `IdBatch`
    PyObject* offsets  # None, or a list that gets the characters before each id

cdef struct Saved:
    Progress at
    PyObject* markers  # owned
    Checkpoint stream

cdef struct Call:
    Saved* saved  # NULL while the request has not changed
    Step step  # a usual update that is still to be accepted, unless its count is 0

cdef enum:
    AS_CONTENT, AS_PARTS, AS_CHUNK


cdef inline Update update_of(const int32_t* ids, Py_ssize_t count, object reason) noexcept:
    return Update(ids, count, <PyObject*>reason, <PyObject*>None, <PyObject*>None)


cdef inline Update update_of_batch(IdBatch ids, object reason) noexcept:
    cdef Update update = update_of(ids.values, ids.count, reason)
    update.oversize = <PyObject*>ids.oversize
    return update


cdef bint takes_text(Request request) noexcept:
    with cython.critical_section(request):
        return request._vocab is not None and request._vocab.is_text


cdef inline int claim(Request request, Call* call) except -1:
    if request._call != NULL:
        raise RuntimeError("this Detokenizer is in the middle of another call")
    request._call, call.saved, call.step.count = call, NULL, 0
    return 0


cdef inline int begin(Request request, Call* call) except -1:
    if not request._gate.until and request._vocab is None:
        raise RuntimeError("this Detokenizer's __init__ has not run")
    return claim(request, call)


cdef inline Call* call_among(Request request, Call* calls, Py_ssize_t count) noexcept:
    """The one of these calls that has claimed the request, or NULL."""
    cdef size_t offset = <size_t>request._call - <size_t>calls
    return <Call*>request._call if offset < count * sizeof(Call) else NULL


cdef inline object feed(Request request, Call* call, const Update* update):
    if update.reason == update.offsets == <PyObject*>None and not call.step.count:
        text = try_shortcut(request, update.ids, update.count, &call.step)
        if text is not None:
            return text
    return feed_loop(request, call, update)


cdef object feed_loop(Request request, Call* call, const Update* update):
    if request._at.finish:
        return ""
    reason = <object>update.reason
    if reason is not None:
        reason = FINISH_REASONS[checked_finish(reason)]
    if call.saved == NULL:
        save(request, call)
    request._oversize = <list>update.oversize
    chunk = request._advance(update.ids, update.count, <str>reason, <list>update.offsets)
    if update.count > IDS_BETWEEN_SIGNALS:
        PyErr_CheckSignals()  # or Ctrl-C would raise just after, with the text lost
    return chunk


cdef int save(Request request, Call* call) except -1:
    cdef Markers fork = None if request._markers is None else request._markers.fork()
    cdef Saved* saved = <Saved*>PyMem_Malloc(sizeof(Saved))
    if saved == NULL:
        raise MemoryError()
    Py_INCREF(request._markers)
    saved.at, saved.markers = request._at, <PyObject*>request._markers
    stream_save(&request._stream, &saved.stream)
    call.saved, request._markers, request._gate.until = saved, fork, 0
    # The request stands twice in a batch. Its first row is accepted here, with no text dropped.
    if call.step.count:
        request._at.num_tokens += call.step.count
        request._at.characters += call.step.characters
        request._at.stops.node, request._at.passed = call.step.node, call.step.passed
        request._stream.text.end += call.step.added
        request._at.stops.searched = text_length(&request._stream.text)
        request._at.sent = request._at.stops.searched - call.step.held
        call.step.count = 0
    if fork is not None:
        fork.out = output_of(request)
        catch_up(request)
    return 0


cdef inline void catch_up(Request request) noexcept:
    """Tells the marker stage how the text ended that the shortcut sent past it."""
    cdef Piece piece
    if request._at.passed:
        piece = piece_of(&(<Table>request._stream.table).slots[request._at.passed - 1])
        if piece.length:
            request._markers.note_passed(piece.data[piece.length - 1])
        request._at.passed = 0


cdef inline void end(Request request, Call* call, bint keep) noexcept:
    if call.saved != NULL:
        end_saved(request, call.saved, keep)
    elif keep and call.step.count:
        accept(request, &call.step)
    request._call = NULL


cdef void end_saved(Request request, Saved* saved, bint keep) noexcept:
    if keep:
        commit(request, saved)
    else:
        roll_back(request, saved)
    if request._markers is not None:
        request._markers.drop_used()
    Py_DECREF(<object>saved.markers)
    PyMem_Free(saved)
    request._oversize = None
    open_shortcut(request)


cdef void commit(Request request, Saved* saved) noexcept:
    cdef Progress* at = &request._at
    cdef Py_ssize_t taken = text_length(&request._stream.text) if at.finish else at.sent
    at.sent, at.stops.searched = 0, max(at.stops.searched - taken, 0)
    stream_commit(&request._stream, &saved.stream, taken)


cdef void roll_back(Request request, Saved* saved) noexcept:
    request._at, request._markers = saved.at, <Markers>saved.markers
    stream_restore(&request._stream, &saved.stream)


cdef inline Output output_of(Request request) noexcept:
    return Output(&request._stream.text, &request._at, <PyObject*>request._stops)


cdef inline Py_ssize_t tokens_fed(Request request, const Call* call) noexcept:
    """What `num_tokens` will be if the call is kept."""
    return request._at.num_tokens + call.step.count


# A chunk in the forms that callers want. These come between `feed` and `end`.

cdef inline str content_in(Request request, const Call* call, object chunk):
    if call.saved == NULL:
        return <str>chunk if request._gate.is_content else ""
    return content_in_any(request, chunk)


cdef str content_in_any(Request request, object chunk):
    if type(chunk) is str:
        return <str>chunk if request.open_part() == CONTENT_NAME else ""
    texts = []
    for part in <list>chunk:
        if type(part) is PART and (<tuple>part)[0] == CONTENT_NAME:
            texts.append((<tuple>part)[2])
    return "".join(texts)


cdef inline list parts_in(Request request, object chunk):
    if type(chunk) is not str:
        return only_parts(chunk)
    if not <str>chunk:
        return []
    if request._markers is None:
        return [make_part(CONTENT_NAME, 0, <str>chunk)]
    return [make_part(request._markers.part_name, request._markers.part_number, <str>chunk)]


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

cdef inline object transact(Request request, object ids, object finish_reason, int form):
    cdef FewIds few
    cdef Step step
    read_few(ids, &few)
    if few.count < 0 and isinstance(ids, str) and takes_text(request):
        read_few(characters_of(ids), &few)
    with cython.critical_section(request):
        # Making a str runs no other code, so that needs no claim. Making a list may.
        if finish_reason is None and request._call == NULL and form != AS_PARTS:
            text = try_shortcut(request, few.values, few.count, &step)
            if text is not None:
                accept(request, &step)
                return text if request._gate.is_content or form == AS_CHUNK else ""
        return transact_claimed(request, ids, &few, finish_reason, form)


cdef object transact_claimed(Request request, ids, const FewIds* few, finish_reason, int form):
    cdef Update update = update_of(few.values, few.count, finish_reason)
    cdef IdBatch batch = None
    cdef Call call
    cdef bint done = False
    begin(request, &call)
    try:
        if few.count < 0 and not request._at.finish:
            batch = batch_of(ids_for(request._vocab, ids))
            update = update_of_batch(batch, finish_reason)
        if form == AS_PARTS:
            result = parts_in(request, feed(request, &call, &update))
        else:
            result = feed_loop(request, &call, &update)  # the shortcut was tried
        if form == AS_CONTENT:
            result = content_in(request, &call, result)
        done = True
    finally:
        end(request, &call, done)
    return result
