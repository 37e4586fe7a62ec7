# What the table kernel and the window kernel both do.
#
# A kernel is shared by all the streams of a `Vocab`, and works on one stream's `State`. A call
# that raises may leave that state half changed; the stream then goes back to a copy.


cdef inline void state_init(State* state, Text* text, bint skip_special) noexcept nogil:
    memset(state, 0, sizeof(State) - sizeof(Ring))
    ring_clear(&state.ring)
    state.text, state.skip_special = text, skip_special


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
        return self.token_text(id).encode("utf-8", "surrogatepass")

    cdef str token_text(self, int32_t id):
        raise NotImplementedError

    cdef bytes contents(self):
        """Bytes that tell this vocabulary from another. Stored states depend on them."""
        raise NotImplementedError


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class Scratch:
    """A state and its text, apart from any stream."""

    def __dealloc__(self):
        state_release(&self.state)
        text_clear(&self.text)


cdef inline Scratch new_scratch(bint skip_special):
    cdef Scratch scratch = Scratch.__new__(Scratch)
    text_init(&scratch.text)
    state_init(&scratch.state, &scratch.text, skip_special)
    return scratch


cdef str flushed_text(Kernel kernel, const State* state):
    """The text that a flush would add. The state stays as it is."""
    if not state_may_hold(state):
        return ""
    cdef Scratch trial = new_scratch(False)
    state_copy(&trial.state, state)
    trial.state.text = &trial.text
    kernel.flush(&trial.state)
    return text_take(&trial.text)
