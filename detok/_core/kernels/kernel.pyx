# What the table kernel and the window kernel both do.
#
# A kernel is shared by all the streams of a `Vocab`, and works on one stream's `State`. A call
# that raises may leave that state half changed; the stream then goes back to a copy.
#
# Relies on buffers/.


cdef inline void state_init(State* state, Text* text, bint skip_special) noexcept nogil:
    ring_clear(&state.ring)
    memset(&state.cleanup, 0, sizeof(Cleanup))
    state.unknown_ids = state.prompt_bytes = state.leaves_spaces = 0
    state.skip_special = skip_special
    state.text = text
    state.kept = state.note = NULL


cdef inline void state_copy(State* target, const State* source) noexcept:
    """`target` must hold no note. It needs `state_release` when it is done with."""
    memcpy(target, source, sizeof(State) - sizeof(Ring))
    ring_copy(&target.ring, &source.ring)
    Py_XINCREF(target.note)


cdef inline void state_release(State* state) noexcept:
    Py_XDECREF(state.note)
    state.note = NULL


cdef inline bint state_may_hold(const State* state) noexcept:
    """False if a flush would surely add no text."""
    return ring_unread(&state.ring) or state.cleanup.held


cdef class Kernel:
    cdef int start(self, State* state, object prompt) except -1:
        """Fills a new state's ring from the end of the prompt."""
        raise NotImplementedError

    cdef bint push(self, State* state, int32_t id) except -1:
        """Appends the id's whole text. True if the id may be a special token that was skipped."""
        raise NotImplementedError

    cdef int push_all(self, State* state, const int32_t* ids, Py_ssize_t count) except -1:
        cdef Py_ssize_t index
        for index in range(count):
            self.push(state, ids[index])
        return 0

    cdef int flush(self, State* state) except -1:
        """Appends all that is held back, with U+FFFD for a cut character."""
        raise NotImplementedError

    cdef list write(self, State* state):
        """The fields from which `read` makes a state that goes on as this one does."""
        raise NotImplementedError

    cdef int read(self, State* state, object record) except -1:
        raise NotImplementedError

    cdef bint knows(self, int32_t id) except -1:
        raise NotImplementedError

    cdef str special_text(self, int32_t id):
        """The text of a special token, or None for any other id."""
        return self.special_texts.get(id)

    cdef bytes token_bytes(self, int32_t id):
        raise NotImplementedError

    cdef str token_text(self, int32_t id):
        raise NotImplementedError

    cdef bytes contents(self):
        """Bytes that tell this vocabulary from another. Stored states depend on them."""
        raise NotImplementedError


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class Note:
    """What the window kernel knows of one stream beside its ring. Copies of a state share it."""

    cdef str seen  # the text that `decode` gives for the ring
    cdef str sent  # the start of `seen` that has been sent; None after a flush cut a character
    cdef bint begun  # whether part of the first unread id's text has been sent
    cdef Py_ssize_t prompt_marks  # how many of the unsent U+FFFD come from the prompt
    cdef tuple textless  # recent ids that added no text: see textless_ids.pyx


cdef Note own_note(State* state):
    """Gives the state a note that no copy shares, for the kernel to change."""
    cdef Note note = Note.__new__(Note), shared
    if state.note == NULL:
        note.seen = note.sent = ""
        note.textless = ()
    else:
        shared = <Note>state.note
        note.seen, note.sent, note.textless = shared.seen, shared.sent, shared.textless
        note.begun, note.prompt_marks = shared.begun, shared.prompt_marks
    state_release(state)
    Py_INCREF(note)
    state.note = <PyObject*>note
    return note


cdef int push_many(Kernel kernel, State* state, const int32_t* ids, Py_ssize_t count) except -1:
    """`push_all`, which Ctrl-C can interrupt."""
    while count > IDS_BETWEEN_SIGNALS:
        kernel.push_all(state, ids, IDS_BETWEEN_SIGNALS)
        ids += IDS_BETWEEN_SIGNALS
        count -= IDS_BETWEEN_SIGNALS
        PyErr_CheckSignals()
    return kernel.push_all(state, ids, count)


cdef str flushed_text(Kernel kernel, const State* state):
    """The text that a flush would add. The state stays as it is."""
    cdef State trial
    cdef Text text
    if not state_may_hold(state):
        return ""
    text_init(&text)
    state_copy(&trial, state)
    trial.text = &text
    try:
        kernel.flush(&trial)
        return text_take(&text)
    finally:
        state_release(&trial)
        text_clear(&text)
