# `Request`: the compiled base of `Detokenizer`. It has all of a request in one object, and the
# steps that `_detokenizer.py` puts in order.
#
# Relies on transaction.pyx and stored_request.pyx.


cdef Markers markers_for(Vocab vocab, prompt, sections, start_in, stop_in, format, tools):
    """The marker stage of a new request, or None if it needs none."""
    if format is not None:
        if sections is not None:
            raise ValueError("format cannot go with sections: a format has its own")
        return reply_for(vocab, prompt, format, tools, start_in, stop_in)
    if tools:
        raise ValueError('tools needs a format, such as format="auto"')
    if sections is None and start_in is None and type(stop_in) is str and stop_in == CONTENT_NAME:
        return None
    return sections_for(vocab, prompt, sections, start_in, stop_in)


cdef int start_stream(Stream* stream, object prompt) except -1:
    """On the table kernel, the ring only has to show whether the text has begun."""
    cdef FewIds last
    cdef int32_t id
    if stream.table == NULL:
        return 0 if prompt is None else (<Kernel>stream.kernel).start(&stream.state, prompt)
    cdef Table table = <Table>stream.table
    read_last(prompt, &last)
    id = last.values[last.count - 1] if last.count > 0 else -1
    if 0 <= id < table.size and not table.slots[id].meta & (NEEDS_CARE | KEEPS_START):
        ring_replace(&stream.state.ring, id)
    elif prompt is not None:
        table.start(&stream.state, prompt)
    elif not table.treats_start_apart:  # so even the first update can take the shortcut
        ring_replace(&stream.state.ring, 0)
    return 0


cdef int adopt(
    Request request, Vocab vocab, frozenset kept, Stream* stream, Stops stops, Markers markers
) except -1:
    """The last step of making a request. It cannot fail half way."""
    stream_move(&request._stream, stream)
    request._vocab, request._kept, request._stops, request._markers = vocab, kept, stops, markers
    open_shortcut(request)
    return 0


cdef inline object stop_reason_of(Request request):
    if request._at.fired:
        return request._stops.strings.patterns[request._at.fired - 1]
    return request._stop_reason if request._at.finish else None


cdef int pass_text(Request request, Py_ssize_t start) except -1:
    """Gives the stages the stream's text from `start` on."""
    cdef Text* text = &request._stream.text
    cdef Output out
    request._at.characters += count_characters(text_bytes(text) + start, text_length(text) - start)
    if request._markers is None:
        out = output_of(request)
        search_stops(&out)
    elif start < text_length(text):
        request._markers.take_text(start)
    return 0


cdef inline int flush_text(Request request) except -1:
    cdef Py_ssize_t start = text_length(&request._stream.text)
    stream_flush(&request._stream)
    return pass_text(request, start)


cdef bint spell_out(Request request, str special) except -1:
    """A tool must get all of its string, so a special token there is never skipped."""
    cdef Text* text = &request._stream.text
    if special is None:
        return False
    flush_text(request)
    cdef Py_ssize_t start = text_length(text)
    if not request._at.fired:
        text_append_str(text, special, 0)
        pass_text(request, start)
    return True


cdef bint decode_id(Request request, int32_t id, bint is_shown) except -1:
    """Passes one id through the stages. True if it may be a special token that was skipped."""
    cdef Stream* stream = &request._stream
    cdef Kernel kernel = <Kernel>stream.kernel
    cdef Markers markers = request._markers
    cdef bytes symbol = None
    if markers is not None and markers.symbol_of(kernel, id):
        flush_text(request)  # what waits to be decoded belongs before the marker
        if request._at.fired:
            return False
        symbol = markers.symbol_of(kernel, id)
    cdef Py_ssize_t start = text_length(&stream.text)
    cdef bint skipped = is_shown and stream_push(stream, id)
    if not is_shown:
        stream.state.unknown_ids += not kernel.knows(id)
    if symbol is None:
        pass_text(request, start)
        if skipped and markers is not None and not request._at.fired and markers.is_in_string():
            return not spell_out(request, kernel.special_text(id))
    else:
        stream_flush(stream)
        request._at.characters += count_characters(
            text_bytes(&stream.text) + start, text_length(&stream.text) - start
        )
        skipped &= not markers.take_token(symbol, start, not is_shown)
    return skipped and not request._at.fired


@cython.no_gc_clear
cdef class Request:
    def __cinit__(self, *arguments, **options):
        pass  # without this, Cython repacks the keywords of every call for nothing

    def __dealloc__(self):
        stream_close(&self._stream)

    cdef object _content_of(self, object ids, object finish_reason):
        return transact(self, ids, finish_reason, AS_CONTENT)

    cdef object _parts_of(self, object ids, object finish_reason):
        return transact(self, ids, finish_reason, AS_PARTS)

    cdef object take(self, object ids, object finish_reason):
        """An update's chunk (see transaction.pyx). A `str` is of `open_part` and `open_number`."""
        return transact(self, ids, finish_reason, AS_CHUNK)

    cdef str open_part(self):
        return CONTENT_NAME if self._markers is None else self._markers.part_name

    cdef object open_number(self):
        return 0 if self._markers is None else self._markers.part_number

    cdef int _open(
        self, vocab, prompt_ids, skip_special_tokens, stop, stop_token_ids,
        include_stop_str_in_output, min_tokens, stop_after, max_tokens, keep_special, sections,
        start_in, stop_in, format, tools, resume,
    ) except -1:
        """All is made on the side first, so a second `__init__` that fails changes nothing."""
        cdef Vocab source = checked_vocab(vocab)
        if resume is not None and prompt_ids is not None:
            raise ValueError("a request that resumes takes no prompt: its state has the context")
        prompt_ids = ids_for(source, prompt_ids)
        cdef bint skip = checked_flag(skip_special_tokens, "skip_special_tokens")
        kept = None if keep_special is None else source.kept_tokens(keep_special)
        stops = stops_for(stop, stop_token_ids, include_stop_str_in_output, stop_after)
        cdef Py_ssize_t fewest = 0, most = PY_SSIZE_T_MAX
        if small_int(<PyObject*>min_tokens) != 0:
            fewest = checked_count(min_tokens, "min_tokens")
        if max_tokens is not None:
            most = checked_count(max_tokens, "max_tokens")
        markers = markers_for(source, prompt_ids, sections, start_in, stop_in, format, tools)
        if markers is not None and stop_after is not None:
            raise ValueError(
                "stop_after cannot go with sections or a format: say where stops count in stop_in"
            )
        if markers is None and not stop_in:
            stops = stops_for(None, stops.tokens, stops.shows_stop, stops.after)
        cdef Progress at = Progress(0, 0, StopState(0, 0, 0, 0, 0), 0, 0, 0, 0, 0)
        stops.begin(&at.stops, 0, stops_count(markers))
        cdef Stream stream
        cdef Call call
        stop_reason = None
        stream_open(&stream, source.impl, skip)
        if skip and kept is not None:
            stream.state.kept = <PyObject*>kept
        try:
            if resume is None:
                start_stream(&stream, prompt_ids)
            else:
                options = options_of(skip, kept, stops, fewest, markers)
                stop_reason = read_request(resume, source, options, &stream, stops, markers, &at)
            with cython.critical_section(self):
                claim(self, &call)  # dropping the old fields can run code that calls this request
                self._at, self._stop_reason = at, stop_reason
                self._min_tokens, self._max_tokens = fewest, most
                adopt(self, source, kept, &stream, stops, markers)
                end(self, &call, True)
        finally:
            stream_close(&stream)
        return 0

    cdef Request _copy_into(self, Request twin):
        cdef Stream stream
        cdef Call call
        with cython.critical_section(self):
            begin(self, &call)
            try:
                stream_copy(&stream, &self._stream)
                markers = None if self._markers is None else copy_markers(self._markers)
                twin._at, twin._stop_reason = self._at, self._stop_reason
                twin._min_tokens, twin._max_tokens = self._min_tokens, self._max_tokens
                adopt(twin, self._vocab, self._kept, &stream, self._stops, markers)
            finally:
                stream_close(&stream)
                end(self, &call, True)
        return twin

    cdef bytes _stored(self):
        """For a copy, which no other call can change meanwhile."""
        return write_request(self)

    cdef object _advance(self, const int32_t* ids, Py_ssize_t count, str reason, list offsets):
        raise NotImplementedError

    cdef Py_ssize_t _decode_unwatched(
        self, const int32_t* ids, Py_ssize_t start, Py_ssize_t end
    ) except -1:
        """Where it can, decodes in one go the ids that are no stop token and no marker.

        Returns the index of the first id that it left.
        """
        cdef Text* text = &self._stream.text
        cdef Py_ssize_t index, before = text_length(text)
        cdef Watch watch = self._stops.watch
        if type(self._markers) is Reply and end > start and stream_is_plain(&self._stream):
            watch_more(&watch, self._markers.state.watch)
            return start + take_run(
                <Reply>self._markers, <Table>self._stream.table, ids + start, end - start, watch,
                self._min_tokens,
            )
        if self._markers is not None or searching(self._stops, &self._at.stops) != NULL:
            return start
        for index in range(start, end if self._stops.watch.bits else start):
            if watches(&self._stops.watch, ids[index]):
                end = index
                break
        if end <= start:
            return start
        stream_push_all(&self._stream, ids + start, end - start)
        self._at.num_tokens += end - start
        pass_text(self, before)
        return end

    cdef int _count_id(self) except -1:
        self._at.num_tokens += 1
        self._at.may_fire = self._at.num_tokens > self._min_tokens
        return PyErr_CheckSignals() if self._at.num_tokens & (IDS_BETWEEN_SIGNALS - 1) == 0 else 0

    cdef bint _is_stop_token(self, int32_t id, bint engine_stopped) except -1:
        """`engine_stopped`: the engine said "stop" after this id, which may yet be plain text."""
        cdef Kernel kernel = <Kernel>self._stream.kernel
        if not (self._at.may_fire or engine_stopped):
            return False
        if watches(&self._stops.watch, id):
            if self._stops.is_stop_token(as_int(id, self._oversize)):
                return True
        if self._markers is not None and self._markers.ends_turn(kernel, id):
            return True
        return engine_stopped and (
            as_int(id, self._oversize) in self._vocab.eos_ids or kernel.special_text(id) is not None
        )

    cdef int _stop_at_token(self, int32_t id) except -1:
        self._at.finish = STOP
        if self._stops.shows_stop:  # the token wins over a stop string in its own text
            self._at.stops.counts = False
            if self._markers is not None and self._markers.ends_turn(self._vocab.impl, id):
                flush_text(self)
                self._markers.finish(STOP)  # the turn ends before that text, which is of no call
        decode_id(self, id, self._stops.shows_stop)
        return self._end("stop", as_int(id, self._oversize))

    cdef int _decode_and_search(self, int32_t id) except -1:
        cdef StopState* state = &self._at.stops
        cdef bint skipped = decode_id(self, id, True)
        if skipped and id != state.harmless_special and searching(self._stops, state) != NULL:
            text = (<Kernel>self._stream.kernel).special_text(id)
            if self._stops.meet_special(state, id, text, self._at.may_fire):
                self._end("stop", text)
        if watches(&self._stops.watch, id):  # last, since stops count only after their marker
            self._stops.meet_token(state, as_int(id, self._oversize))
        return 0

    cdef int _end(self, str reason, object stop_reason) except -1:
        """What finishing releases is output too, so a stop string in it still fires."""
        cdef int finish = checked_finish(reason)
        self._at.may_fire = self._at.num_tokens > self._min_tokens
        if not self._at.fired:
            flush_text(self)
        if self._markers is not None and not self._at.fired:
            self._markers.finish(finish)
        if not self._at.fired:
            self._at.finish, self._stop_reason = self._at.finish or finish, stop_reason
        return 0

    cdef object _take_chunk(self):
        cdef Output out = output_of(self)
        cdef Markers markers = self._markers
        if markers is None:
            return take_due(&out, b"")
        text = take_due(&out, markers.waiting() if self._at.stops.node else b"")
        if markers.parts is None:
            return text
        if text:
            markers.add_part(markers.part_name, markers.part_number, text)
        parts, markers.parts = markers.parts, None
        return parts

    @property
    @cython.critical_section
    def finished(self):
        return self._at.finish != 0

    @property
    @cython.critical_section
    def finish_reason(self):
        """Once finished "stop", "length" or "abort"; else None."""
        return FINISH_REASONS[self._at.finish]

    @property
    @cython.critical_section
    def stop_reason(self):
        """The stop string or stop token that ended the request, else None."""
        return stop_reason_of(self)

    @property
    @cython.critical_section
    def num_tokens(self):
        """How many ids were consumed, the one that fired a stop included."""
        return self._at.num_tokens

    @property
    @cython.critical_section
    def unknown_ids(self):
        """How many of the ids consumed were not in the vocabulary."""
        return self._stream.state.unknown_ids

    @property
    @cython.critical_section
    def section(self):
        """The name of the section that is open."""
        cdef Markers markers = self._markers
        return CONTENT_NAME if markers is None else markers.table.sections[markers.section]

    @property
    @cython.critical_section
    def section_tokens(self):
        """For each section, how many ids arrived while it was open."""
        count = self._at.num_tokens
        return {CONTENT_NAME: count} if self._markers is None else self._markers.count_tokens(count)

    @property
    @cython.critical_section
    def holds_text(self):
        """Whether any decoded text is waiting to be sent."""
        cdef Call call
        begin(self, &call)
        try:
            return not self._at.finish and bool(
                text_length(&self._stream.text)
                or (type(self._markers) is Reply and holds_output(<Reply>self._markers))
                or (self._markers is not None and self._markers.waiting())
                or flushed_text(<Kernel>self._stream.kernel, &self._stream.state)
            )
        finally:
            end(self, &call, True)

    # For detok's own writers and adapters.

    def _update_marked(self, ids, finish_reason=None):
        """`update_parts`, with a `CallEnd` after each call."""
        chunk = self.take(ids, finish_reason)
        return parts_in(self, chunk) if type(chunk) is str else chunk

    @property
    @cython.critical_section
    def _format(self):
        return (<Reply>self._markers).grammar.format if type(self._markers) is Reply else None

    @property
    @cython.critical_section
    def _tools(self):
        return (<Reply>self._markers).tools if type(self._markers) is Reply else NO_TOOLS

    @property
    @cython.critical_section
    def _calls(self):
        """How many calls have begun."""
        return 0 if self._markers is None else self._markers.calls

    @property
    @cython.critical_section
    def _calls_are_whole(self):
        if type(self._markers) is not Reply:
            return True
        cdef Reply reply = <Reply>self._markers
        return not (reply.now.has_broken_call or reply.now.is_open)

    @cython.critical_section
    def _lift_min_tokens(self):
        """Lets stops fire from the next id on."""
        self._min_tokens = 0

    @cython.critical_section
    def _ignore_end_tokens(self):
        """Lets the request go on past its format's end tokens."""
        if type(self._markers) is Reply:
            (<Reply>self._markers).now.ignores_end_tokens = True

    @cython.critical_section
    def _end_after_call(self):
        """Makes the request finish, with "stop", when the next call ends."""
        if type(self._markers) is Reply:
            (<Reply>self._markers).now.ends_after_call = True
