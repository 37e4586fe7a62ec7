"""`DecodeStream`: ids in, whole text out, in constant memory.

Every call either does all its work or raises and changes nothing. A call that arrives while
another is under way, from a `decode` that calls back or from another thread, is refused.
"""

cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport int64_t

from detok._parts._ids cimport IdBatch, checked_flag, checked_id, read_few, small_int
from detok._kernels._kernel cimport state_init
from detok._parts._ring cimport ring_list
from detok._parts._text cimport text_append, text_clear, text_drop, text_init, text_take
from detok._vocab cimport checked_vocab

cdef enum:
    KEEP, TAKE, FLUSH

cdef object COPY = object()  # in place of a Vocab: the caller fills the stream in


@cython.final
@cython.no_gc_clear
cdef class DecodeStream:
    """Turns ids into text as they arrive. `ids` is the prompt, which never comes out."""

    def __cinit__(self, vocab, ids=None, skip_special_tokens=False):
        text_init(&self.state.text)
        if vocab is COPY:
            return
        self.busy = True
        kernel = checked_vocab(vocab).prototype.fork()
        state_init(&self.state, checked_flag(skip_special_tokens, "skip_special_tokens"))
        if ids is not None:
            kernel.start(&self.state, ids)
        self.kernel = kernel
        if type(kernel) is Table and not (<Table>kernel).clean_up_spaces:
            self.table = <Table>kernel
        self.busy = False

    def __dealloc__(self):
        text_clear(&self.state.text)

    cdef int _check_idle(self) except -1:
        if self.busy:
            raise RuntimeError("this DecodeStream is in the middle of another call")
        return 0

    cdef object _advance(self, const int64_t* ids, Py_ssize_t count, int action):
        cdef Checkpoint saved
        self._check_idle()
        save(self, &saved)
        self.busy = True
        result = None
        try:
            if count == 1:
                self.kernel.push(&self.state, ids[0])
            else:
                self.kernel.push_all(&self.state, ids, count)
            if action == FLUSH:
                self.kernel.flush(&self.state)
            if action == KEEP:
                result = text_length(&self.state.text) - saved.text_length
            else:
                result = text_take(&self.state.text, 0)
        finally:
            if result is None:
                restore(self, &saved)
            self.busy = False
        return result if action == KEEP or <str>result else None

    cdef object _step(self, ids):
        cdef FewIds few
        cdef Run run
        cdef int64_t lone
        cdef IdBatch batch
        read_few(ids, &few)
        if gather(self, &few, &run):
            return step_run(self, &few, &run)
        if few.count == 1 and few.values[0] >= 0:
            lone = few.values[0]
            return self._advance(&lone, 1, TAKE)
        batch = IdBatch.__new__(IdBatch)
        batch.load(ids)
        return self._advance(batch.values, batch.count, TAKE)

    @cython.critical_section
    def step(self, id):
        """Takes one id or several, and returns their text as one chunk, or None if none is due."""
        text = step_plain(self, <int>small_int(<PyObject*>id), 0)
        return self._step(id) if text is None else text

    @cython.critical_section
    def push_token(self, id):
        """Takes one id and keeps its text for `next_chunk`. Returns the UTF-8 bytes it added."""
        cdef int64_t value = small_int(<PyObject*>id)
        if value < 0:
            id = checked_id(id)
            value = id if 0 <= id < 2 ** 31 else -1
        return self._advance(&value, 1, KEEP)

    @cython.critical_section
    def next_chunk(self):
        """The text that was pushed and not yet taken, or None."""
        self._check_idle()
        return text_take(&self.state.text, 0) or None

    @cython.critical_section
    def flush(self):
        """All that is left, with U+FFFD for a cut character, or None. The stream may go on."""
        return self._advance(NULL, 0, FLUSH)

    @cython.critical_section
    def tokens(self):
        """The ids that the stream retains: a short window, not the history."""
        return ring_list(&self.state.ring)

    @property
    @cython.critical_section
    def prefix_offset(self):
        """Where in `tokens()` the ids that the last text came from begin."""
        return self.state.ring.prefix_offset

    @property
    @cython.critical_section
    def read_offset(self):
        """Where in `tokens()` the ids whose text is not complete yet begin."""
        return self.state.ring.read_offset

    @property
    @cython.critical_section
    def unknown_ids(self):
        """How many ids, the prompt aside, were not in the vocabulary."""
        return self.state.unknown_ids

    @cython.critical_section
    def __copy__(self):
        cdef DecodeStream other = DecodeStream.__new__(DecodeStream, COPY)
        self._check_idle()
        self.busy = True
        try:
            other.kernel = self.kernel.fork()
        finally:
            self.busy = False
        other.table = self.table
        other.state = self.state
        text_init(&other.state.text)
        text_append(&other.state.text, pending_bytes(self), pending_length(self))
        return other

    def __deepcopy__(self, memo):
        return self.__copy__()

    def __sizeof__(self):
        on_heap = self.state.text.data != self.state.text.inline_data
        return object.__sizeof__(self) + (self.state.text.capacity if on_heap else 0)


cdef void restore(DecodeStream stream, const Checkpoint* saved) noexcept:
    stream.state.text.end = stream.state.text.start + saved.text_length
    text_drop(&stream.state.text, 0)  # gives back what the failed call grew
    stream.state.unknown_ids = saved.unknown_ids
    stream.state.prompt_bytes = saved.prompt_bytes
    stream.state.cleanup = saved.cleanup
    ring_copy(&stream.state.ring, &saved.ring)
    stream.kernel.restore()
