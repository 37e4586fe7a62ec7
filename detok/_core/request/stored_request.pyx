# A request's stages as the fields of its stored state, and back. `_stored/request.py` has the rest
# of the format.

cdef enum:
    NO_REASON, A_STRING, AN_ID  # what a finished request's stop reason is


cdef dict options_of(Request request):
    cdef Markers markers = request._markers
    options = request._stops.options()
    options["skip_special_tokens"] = <bint>request._stream.state.skip_special
    options["keep_special"], options["min_tokens"] = request._kept, request._min_tokens
    if markers is not None:
        options |= markers.table.options
    if type(markers) is Reply:
        options["tools"] = (<Reply>markers).tools.names()
    return options


cdef bytes write_request(Request request):
    cdef Stream* stream = &request._stream
    cdef Progress* at = &request._at
    cdef Markers markers = request._markers
    held = text_slice(&stream.text, 0, text_length(&stream.text))
    if markers is not None and not at.finish:
        held += markers.waiting().decode("utf-8", "surrogatepass")
    fields = request._vocab.impl.write(&stream.state)
    fields += [stream.state.unknown_ids, held, at.num_tokens, at.characters - len(held), at.finish]
    if markers is not None:
        catch_up(request)
        fields += write_reply(markers) if type(markers) is Reply else (<Sections>markers).write()
        fields += sum(markers.tallies, ()) + (markers.calls,)
    reason = stop_reason_of(request)
    if not at.finish:
        fields += request._stops.write(&at.stops)
    elif type(reason) is str:
        fields += [A_STRING, request._stops.strings.patterns.index(reason)]
    else:
        fields += [NO_REASON] if reason is None else [AN_ID, hex(reason)]
    return sealed(request._vocab.fingerprint(), options_of(request), fields)


cdef int read_request(Request request, Vocab vocab, object data) except -1:
    """Fills in the stages of a new request."""
    cdef Stream* stream = &request._stream
    cdef Progress* at = &request._at
    cdef Markers markers = request._markers
    with opened(data, vocab.fingerprint(), options_of(request)) as record:
        vocab.impl.read(&stream.state, record)
        stream.state.unknown_ids, held = record.number(), record.text()
        text_append_str(&stream.text, held, 0)
        at.num_tokens, at.characters = record.number(), record.number() + len(held)
        record.expect(stream.state.unknown_ids <= at.num_tokens, "its counts do not add up")
        at.finish = record.number(ABORT)
        if type(markers) is Reply:
            read_reply(markers, record, at.num_tokens)
        elif markers is not None:
            (<Sections>markers).read_record(record, at)
        request._stops.begin(&at.stops, 0, stops_count(markers))
        if at.finish:
            request._stop_reason = read_stop_reason(record, request._stops, at.finish)
            return 0
        request._stops.read(&at.stops, &stream.text, record)
        waiting = text_bytes(&stream.text)[at.stops.searched:text_length(&stream.text)]
        text_cut(&stream.text, at.stops.searched)
        if type(markers) is Sections:
            (<Sections>markers).take_back(waiting, record)
        else:
            record.expect(not waiting, "its held text begins no stop")
    return 0


cdef object read_stop_reason(object record, Stops stops, int finish):
    kind = record.number(AN_ID if finish == STOP else NO_REASON)
    if kind == A_STRING:
        strings = () if stops.strings is None else stops.strings.patterns
        return strings[record.number(len(strings) - 1)]
    return int(record.text(), 16) if kind == AN_ID else None
