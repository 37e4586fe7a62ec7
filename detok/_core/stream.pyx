# `DecodeStream`: ids in, whole text out, in constant memory.
#
# Every call either does all its work or raises and changes nothing. A call that arrives while
# another is under way, from a `decode` that calls back or from another thread, is refused.

cdef enum:
    KEEP, TAKE, FLUSH  # what a call does with the text


cdef inline void stream_open(Stream* stream, Kernel kernel, bint skip_special) noexcept:
    """`stream_close` must follow, and the caller keeps the kernel alive until then."""
    text_init(&stream.text)
    state_init(&stream.state, &stream.text, skip_special)
    is_plain = type(kernel) is Table and not (<Table>kernel).clean_up_spaces
    stream.table = <PyObject*>kernel if is_plain else NULL


cdef inline void stream_close(Stream* stream) noexcept:
    state_release(&stream.state)
    text_clear(&stream.text)


cdef int stream_copy(Stream* target, const Stream* source) except -1:
    """`target` must be open. If this fails, it has not changed."""
    text_reserve(&target.text, text_length(&source.text))
    text_cut(&target.text, 0)
    text_append(&target.text, text_bytes(&source.text), text_length(&source.text))
    state_release(&target.state)
    state_copy(&target.state, &source.state)
    target.state.text, target.table = &target.text, source.table
    return 0


cdef inline bint stream_is_plain(const Stream* stream) noexcept:
    """Whether the next whole token's text would be just its bytes."""
    return stream.table != NULL and ring_is_settled(&stream.state.ring)


@cython.final
@cython.no_gc_clear
cdef class DecodeStream:
    """Turns ids into text as they arrive. `ids` is the prompt, which never comes out."""

    cdef Vocab vocab
    cdef bint busy
    cdef Stream stream

    def __cinit__(self, vocab, ids=None, skip_special_tokens=False):
        self.busy = True
        self.vocab = checked_vocab(vocab)
        skip = checked_flag(skip_special_tokens, "skip_special_tokens")
        stream_open(&self.stream, self.vocab.impl, skip)
        if ids is not None:
            self.vocab.impl.start(&self.stream.state, ids_for(self.vocab, ids))
        self.busy = False

    def __dealloc__(self):
        stream_close(&self.stream)

    cdef int _check_idle(self) except -1:
        if self.busy:
            raise RuntimeError("this DecodeStream is in the middle of another call")
        return 0

    cdef object _advance(self, const int32_t* ids, Py_ssize_t count, int action):
        cdef Text* text = &self.stream.text
        cdef Py_ssize_t before = text_length(text)
        cdef State saved
        cdef bint done = False
        self._check_idle()
        state_copy(&saved, &self.stream.state)
        self.busy = True
        result = None
        try:
            if count == 1:
                self.vocab.impl.push(&self.stream.state, ids[0])
            else:
                push_many(self.vocab.impl, &self.stream.state, ids, count)
            if action == FLUSH:
                self.vocab.impl.flush(&self.stream.state)
            if action == KEEP:
                result = text_length(text) - before
            elif text_length(text):
                result = text_slice(text, 0, text_length(text))
            if count > IDS_BETWEEN_SIGNALS:
                PyErr_CheckSignals()
            done = True
        finally:
            state_release(&saved if done else &self.stream.state)
            if not done:
                self.stream.state = saved
                text_cut(text, before)
            text_drop(text, text_length(text) if done and action != KEEP else 0)
            self.busy = False
        return result

    cdef object _step(self, source):
        cdef Ids ids
        read_few(source, &ids)
        _owner = read_many(ids_for(self.vocab, source), &ids) if ids.count < 0 else None
        return self._advance(ids.values, ids.count, TAKE)

    @cython.critical_section
    def step(self, id):
        """Takes one id or several, and returns their text as one chunk, or None if none is due."""
        cdef int32_t value = <int32_t>small_int(<PyObject*>id)
        if value < 0:
            return self._step(id)
        # The usual step: a whole token after whole text.
        if stream_is_plain(&self.stream) and not self.stream.text.end:
            text = plain_text(self.stream.table, value)
            if text is not None:
                ring_replace(&self.stream.state.ring, value)
                return text
        return self._advance(&value, 1, TAKE)

    @cython.critical_section
    def push_token(self, id):
        """Takes one id and keeps its text for `next_chunk`. Returns the UTF-8 bytes it added."""
        cdef int32_t value = one_id_for(self.vocab, id)
        return self._advance(&value, 1, KEEP)

    @cython.critical_section
    def next_chunk(self):
        """The text that was pushed and not yet taken, or None."""
        self._check_idle()
        return text_take(&self.stream.text) if text_length(&self.stream.text) else None

    @cython.critical_section
    def flush(self):
        """All that is left, with U+FFFD for a cut character, or None. The stream may go on."""
        return self._advance(NULL, 0, FLUSH)

    @cython.critical_section
    def tokens(self):
        """The ids that the stream retains: a short window, not the history."""
        return ring_list(&self.stream.state.ring)

    @property
    def prefix_offset(self):
        """Where in `tokens()` the ids that the last text came from begin."""
        return 0  # the ring drains what lies before them

    @property
    @cython.critical_section
    def read_offset(self):
        """Where in `tokens()` the ids whose text is not complete yet begin."""
        return self.stream.state.ring.read_offset

    @property
    @cython.critical_section
    def unknown_ids(self):
        """How many ids, the prompt aside, were not in the vocabulary."""
        return self.stream.state.unknown_ids

    @cython.critical_section
    def __copy__(self):
        cdef DecodeStream twin = DecodeStream.__new__(DecodeStream, self.vocab)
        self._check_idle()
        stream_copy(&twin.stream, &self.stream)
        return twin

    def __deepcopy__(self, memo):
        return self.__copy__()
