# `Request`: the compiled base of `Detokenizer`. It has all of a request in one object, and the
# steps that `_detokenizer.py` puts in order.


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


cdef inline bint ends_plainly(const Stream* stream, prompt) noexcept:
    """Whether the prompt's last id is whole text, which leaves the table kernel nothing to keep."""
    cdef int32_t id = -1
    if stream.table == NULL or not is_list_or_tuple(prompt):
        return False
    small_ints(<PyObject*>prompt, &id, 1)
    cdef Table table = <Table>stream.table
    return 0 <= id < table.size and not table.slots[id].meta & (NEEDS_CARE | KEEPS_START)


cdef int start_request(Request request, Vocab vocab, bint skip, prompt, resume) except -1:
    """For a new request that has its options."""
    cdef Stream* stream = &request._stream
    stream_open(stream, vocab.impl, skip)
    if skip and request._kept is not None:
        stream.state.kept = <PyObject*>request._kept
    request._stops.begin(&request._at.stops, 0, stops_count(request._markers))
    if resume is not None:
        read_request(request, vocab, resume)
    elif ends_plainly(stream, prompt):
        ring_replace(&stream.state.ring, 0)  # any read id marks the text as begun
    elif prompt is not None:
        vocab.impl.start(&stream.state, prompt)
    elif stream.table != NULL and not (<Table>stream.table).treats_start_apart:
        ring_replace(&stream.state.ring, 0)  # so even the first update can take the shortcut
    request._vocab = vocab
    open_shortcut(request)
    return 0


cdef int copy_request(Request target, Request source) except -1:
    """If this fails, `target` has not changed."""
    markers = None if source._markers is None else copy_markers(source._markers)
    stream_copy(&target._stream, &source._stream)
    target._at, target._stop_reason = source._at, source._stop_reason
    target._min_tokens, target._max_tokens = source._min_tokens, source._max_tokens
    target._stops, target._kept, target._markers = source._stops, source._kept, markers
    open_shortcut(target)
    target._vocab = source._vocab  # last, since the shortcut borrowed the old one's table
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
    request._vocab.impl.flush(&request._stream.state)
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
    cdef Kernel kernel = request._vocab.impl
    cdef Markers markers = request._markers
    cdef bytes symbol = None
    if markers is not None and markers.symbol_of(kernel, id):
        flush_text(request)  # what waits to be decoded belongs before the marker
        if request._at.fired:
            return False
        symbol = markers.symbol_of(kernel, id)
    cdef Py_ssize_t start = text_length(&stream.text)
    cdef bint skipped = is_shown and kernel.push(&stream.state, id)
    if not is_shown:
        stream.state.unknown_ids += not kernel.knows(id)
    if symbol is None:
        pass_text(request, start)
        if skipped and not request._at.fired and is_in_string(markers):
            return not spell_out(request, kernel.special_text(id))
    else:
        kernel.flush(&stream.state)
        request._at.characters += count_characters(
            text_bytes(&stream.text) + start, text_length(&stream.text) - start
        )
        skipped &= not markers.take_token(symbol, start, not is_shown)
    return skipped and not request._at.fired


@cython.no_gc_clear
cdef class Request:
    def __cinit__(self, *arguments, **options):  # with fewer, Cython repacks the keywords
        text_init(&self._stream.text)

    def __init__(
        self, vocab, prompt_ids=None, *, skip_special_tokens=True, stop=(), stop_token_ids=(),
        include_stop_str_in_output=False, min_tokens=0, stop_after=None, max_tokens=None,
        keep_special=None, sections=None, start_in=None, stop_in="content", format=None,
        tools=None, resume=None,
    ):
        cdef Undo undo
        cdef Vocab source = checked_vocab(vocab)
        if resume is not None and prompt_ids is not None:
            raise ValueError("a request that resumes takes no prompt: its state has the context")
        prompt_ids = ids_for(source, prompt_ids)
        cdef bint skip = checked_flag(skip_special_tokens, "skip_special_tokens")
        kept = None if keep_special is None else source.kept_tokens(keep_special)
        stops = stops_for(stop, stop_token_ids, include_stop_str_in_output, stop_after)
        fewest, most = clipped(checked_count(min_tokens, "min_tokens"), NULL), PY_SSIZE_T_MAX
        if max_tokens is not None:
            most = clipped(checked_count(max_tokens, "max_tokens"), NULL)
        markers = markers_for(source, prompt_ids, sections, start_in, stop_in, format, tools)
        if markers is not None and stop_after is not None:
            raise ValueError(
                "stop_after cannot go with sections or a format: say where stops count in stop_in"
            )
        if markers is None and not stop_in:
            stops = stops_for(None, stops.tokens, stops.shows_stop, stops.after)
        with cython.critical_section(self):
            claim(self, &undo)
            try:
                # A second `__init__` works on the side, so that one that fails changes nothing.
                new = self if self._stops is None else <Request>Request.__new__(Request)
                new._stops, new._kept, new._markers = stops, kept, markers
                new._min_tokens, new._max_tokens = fewest, most
                start_request(new, source, skip, prompt_ids, resume)
                if new is not self:
                    copy_request(self, new)
            finally:
                end(self, &undo, True)

    def __dealloc__(self):
        stream_close(&self._stream)

    def __copy__(self):
        cdef Request twin = <Request?>type(self).__new__(type(self))
        cdef Undo undo
        with cython.critical_section(self):
            begin(self, &undo)
            try:
                copy_request(twin, self)
            finally:
                end(self, &undo, True)
        return twin

    def __deepcopy__(self, memo):
        return self.__copy__()

    def state(self):
        """The request as bytes, for `Detokenizer(vocab, resume=..., **same_options)`."""
        return write_request(self.__copy__())  # no other call can change a copy meanwhile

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
        push_many(self._vocab.impl, &self._stream.state, ids + start, end - start)
        self._at.num_tokens += end - start
        pass_text(self, before)
        return end

    cdef int _count_id(self) except -1:
        self._at.num_tokens += 1
        self._at.may_fire = self._at.num_tokens > self._min_tokens
        return PyErr_CheckSignals() if self._at.num_tokens & (IDS_BETWEEN_SIGNALS - 1) == 0 else 0

    cdef bint _is_stop_token(self, int32_t id, bint engine_stopped) except -1:
        """`engine_stopped`: the engine said "stop" after this id, which may yet be plain text."""
        if not (self._at.may_fire or engine_stopped):
            return False
        if watches(&self._stops.watch, id):
            if self._stops.is_stop_token(as_int(id, self._oversize)):
                return True
        if ends_turn(self._markers, self._vocab.impl, id):
            return True
        return engine_stopped and (
            as_int(id, self._oversize) in self._vocab.eos_ids
            or self._vocab.impl.special_text(id) is not None
        )

    cdef int _stop_at_token(self, int32_t id) except -1:
        self._at.finish = STOP
        if self._stops.shows_stop:  # the token wins over a stop string in its own text
            self._at.stops.counts = False
            if ends_turn(self._markers, self._vocab.impl, id):
                flush_text(self)
                self._markers.finish(STOP)  # the turn ends before that text, which is of no call
        decode_id(self, id, self._stops.shows_stop)
        return self._end("stop", as_int(id, self._oversize))

    cdef int _decode_and_search(self, int32_t id) except -1:
        cdef StopState* state = &self._at.stops
        if decode_id(self, id, True) and searching(self._stops, state) != NULL:
            text = self._vocab.impl.special_text(id)
            if self._stops.meet_special(state, text) and self._at.may_fire:
                self._end("stop", text)
        # Last, since stops count only after their marker.
        if not state.armed and as_int(id, self._oversize) == self._stops.after:
            state.node, state.armed = 0, True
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
        cdef Undo undo
        begin(self, &undo)
        try:
            return not self._at.finish and bool(
                text_length(&self._stream.text)
                or (type(self._markers) is Reply and holds_output(<Reply>self._markers))
                or (self._markers is not None and self._markers.waiting())
                or flushed_text(self._vocab.impl, &self._stream.state)
            )
        finally:
            end(self, &undo, True)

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
    def _has_calls_to_run(self):
        if type(self._markers) is not Reply:
            return False
        cdef Reply reply = <Reply>self._markers
        return reply.calls > 0 and not (reply.has_broken_call or reply.is_open)

    @cython.critical_section
    def _lift_min_tokens(self):
        """Lets stops fire from the next id on."""
        self._min_tokens = 0

    @cython.critical_section
    def _ignore_end_tokens(self):
        """Lets the request go on past its format's end tokens."""
        if type(self._markers) is Reply:
            (<Reply>self._markers).ignores_end_tokens = True

    @cython.critical_section
    def _end_after_call(self):
        """Makes the request finish, with "stop", when the next call ends."""
        if type(self._markers) is Reply:
            (<Reply>self._markers).ends_after_call = True
