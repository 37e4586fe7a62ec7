# `DecodeStream`: ids in, whole text out, in constant memory.
#
# Every call either does all its work or raises and changes nothing. A call that arrives while
# another is under way, from a `decode` that calls back or from another thread, is refused.
#
# Relies on kernels/ and vocab.pyx.

cdef enum:
    KEEP, TAKE, FLUSH  # what a call does with the text

cdef struct Checkpoint:
    # Enough to undo any pushes and flushes, as long as no text has been dropped.
    Py_ssize_t text_length
    State state

cdef object BLANK_STREAM = object()  # `__copy__` passes this as the vocab, and fills the stream in


cdef inline void stream_open(Stream* stream, Kernel kernel, bint skip_special) noexcept:
    """`stream_close` must follow, and the caller keeps the kernel alive until then."""
    text_init(&stream.text)
    state_init(&stream.state, &stream.text, skip_special)
    stream.kernel, stream.table = <PyObject*>kernel, NULL
    if type(kernel) is Table and not (<Table>kernel).clean_up_spaces:
        stream.table = stream.kernel


cdef inline void stream_close(Stream* stream) noexcept:
    state_release(&stream.state)
    text_clear(&stream.text)


cdef int stream_copy(Stream* target, const Stream* source) except -1:
    """Opens `target`, even if it fails."""
    stream_open(target, <Kernel>source.kernel, False)
    state_copy(&target.state, &source.state)
    target.state.text = &target.text
    return text_append(&target.text, text_bytes(&source.text), text_length(&source.text))


cdef inline void stream_move(Stream* target, Stream* source) noexcept:
    """Closes `target`, and gives it all that `source` had."""
    stream_close(target)
    target.kernel, target.table = source.kernel, source.table
    text_move(&target.text, &source.text)
    state_copy(&target.state, &source.state)
    target.state.text = &target.text
    text_init(&source.text)


cdef inline bint stream_is_plain(const Stream* stream) noexcept:
    """Whether the next whole token's text would be just its bytes."""
    return stream.table != NULL and ring_is_settled(&stream.state.ring)


cdef inline bint stream_push(Stream* stream, int32_t id) except -1:
    """True if the id may be a special token that was skipped."""
    return (<Kernel>stream.kernel).push(&stream.state, id)


cdef inline int stream_push_all(Stream* stream, const int32_t* ids, Py_ssize_t count) except -1:
    if count == 1:
        return stream_push(stream, ids[0])
    return push_many(<Kernel>stream.kernel, &stream.state, ids, count)


cdef inline int stream_flush(Stream* stream) except -1:
    return (<Kernel>stream.kernel).flush(&stream.state)


cdef inline void stream_save(const Stream* stream, Checkpoint* saved) noexcept:
    """Either `stream_commit` or `stream_restore` must follow."""
    state_copy(&saved.state, &stream.state)
    saved.text_length = text_length(&stream.text)


cdef inline void stream_commit(Stream* stream, Checkpoint* saved, Py_ssize_t taken) noexcept:
    state_release(&saved.state)
    text_drop(&stream.text, taken)


cdef void stream_restore(Stream* stream, const Checkpoint* saved) noexcept:
    state_release(&stream.state)
    stream.state = saved.state
    text_cut(&stream.text, saved.text_length)
    text_drop(&stream.text, 0)  # drops nothing, but shrinks a buffer that the call grew


@cython.final
@cython.no_gc_clear
cdef class DecodeStream:
    """Turns ids into text as they arrive. `ids` is the prompt, which never comes out."""

    cdef Vocab vocab
    cdef bint busy
    cdef Stream stream

    def __cinit__(self, vocab, ids=None, skip_special_tokens=False):
        self.busy = True
        if vocab is not BLANK_STREAM:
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
        cdef Checkpoint saved
        cdef bint done = False
        self._check_idle()
        stream_save(&self.stream, &saved)
        self.busy = True
        result = None
        try:
            stream_push_all(&self.stream, ids, count)
            if action == FLUSH:
                stream_flush(&self.stream)
            if action == KEEP:
                result = text_length(text) - saved.text_length
            elif text_length(text):
                result = text_slice(text, 0, text_length(text))
            if count > IDS_BETWEEN_SIGNALS:
                PyErr_CheckSignals()
            done = True
        finally:
            if done:
                stream_commit(&self.stream, &saved, 0 if action == KEEP else text_length(text))
            else:
                stream_restore(&self.stream, &saved)
            self.busy = False
        return result

    cdef object _step(self, ids):
        cdef FewIds few
        cdef Run run
        ids = ids_for(self.vocab, ids)
        read_few(ids, &few)
        if self._takes_plain() and run_gather(&run, self.stream.table, few.values, few.count):
            text = run_text(&run)
            ring_replace(&self.stream.state.ring, few.values[few.count - 1])
            return text
        if few.count >= 0:
            return self._advance(few.values, few.count, TAKE)
        cdef IdBatch batch = batch_of(ids)
        return self._advance(batch.values, batch.count, TAKE)

    cdef inline bint _takes_plain(self) noexcept:
        return stream_is_plain(&self.stream) and not self.stream.text.end

    @cython.critical_section
    def step(self, id):
        """Takes one id or several, and returns their text as one chunk, or None if none is due."""
        cdef int32_t value = <int32_t>small_int(<PyObject*>id)
        if value < 0:
            return self._step(id)
        if self._takes_plain():  # the usual step: a whole token after whole text
            text = plain_text(self.stream.table, value)
            if text is not None:
                ring_replace(&self.stream.state.ring, value)
                return text
        return self._advance(&value, 1, TAKE)

    @cython.critical_section
    def push_token(self, id):
        """Takes one id and keeps its text for `next_chunk`. Returns the UTF-8 bytes it added."""
        cdef int32_t value = <int32_t>small_int(<PyObject*>id)
        if value < 0:
            id = one_id_for(self.vocab, id)
            value = id if 0 <= id < 2 ** 31 else -1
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
    @cython.critical_section
    def prefix_offset(self):
        """Where in `tokens()` the ids that the last text came from begin."""
        return self.stream.state.ring.prefix_offset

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
        cdef DecodeStream twin = DecodeStream.__new__(DecodeStream, BLANK_STREAM)
        self._check_idle()
        twin.vocab = self.vocab
        stream_copy(&twin.stream, &self.stream)
        twin.busy = False
        return twin

    def __deepcopy__(self, memo):
        return self.__copy__()

    def __sizeof__(self):
        cdef Text* text = &self.stream.text
        return object.__sizeof__(self) + (0 if text.data == text.inline_data else text.capacity)
