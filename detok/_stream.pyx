"""`DecodeStream`: ids in, whole text out, in constant memory.

Every call either does all its work or raises and changes nothing. A call that arrives while
another is under way, from a `decode` that calls back or from another thread, is refused.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject

from detok._kernels._kernel cimport state_init
from detok._kernels._run cimport Run, run_gather, run_text
from detok._kernels._table cimport plain_text
from detok._parts._ids cimport (
    IDS_BETWEEN_SIGNALS,
    FewIds,
    IdBatch,
    batch_of,
    checked_flag,
    checked_id,
    read_few,
    small_int,
)
from detok._parts._ring cimport ring_list, ring_replace
from detok._parts._text cimport (
    text_append,
    text_append_str,
    text_bytes,
    text_clear,
    text_init,
    text_slice,
    text_take,
)
from detok._vocab cimport checked_vocab

cdef enum:
    KEEP, TAKE, FLUSH

cdef object EMPTY = object()  # in place of a Vocab: the caller fills the stream in


@cython.final
@cython.no_gc_clear
cdef class DecodeStream:
    """Turns ids into text as they arrive. `ids` is the prompt, which never comes out."""

    def __cinit__(self, vocab, ids=None, skip_special_tokens=False):
        text_init(&self.text)
        self.busy = True
        if vocab is not EMPTY:
            self._open(checked_vocab(vocab), ids, skip_special_tokens, None)

    def __dealloc__(self):
        state_release(&self.state)
        text_clear(&self.text)

    cdef int _open(self, Vocab vocab, prompt, skip_special_tokens, frozenset kept) except -1:
        cdef bint skip = checked_flag(skip_special_tokens, "skip_special_tokens")
        state_init(&self.state, &self.text, skip)
        self.kernel, self.kept = vocab.impl, kept
        if skip and kept is not None:
            self.state.kept = <PyObject*>kept
        if prompt is not None:
            self.kernel.start(&self.state, prompt)
        if type(self.kernel) is Table and not (<Table>self.kernel).clean_up_spaces:
            self.table = <Table>self.kernel
        self.busy = False
        return 0

    cdef int _check_idle(self) except -1:
        if self.busy:
            raise RuntimeError("this DecodeStream is in the middle of another call")
        return 0

    cdef object _advance(self, const int32_t* ids, Py_ssize_t count, int action):
        cdef Checkpoint saved
        cdef bint done = False
        self._check_idle()
        save(self, &saved)
        self.busy = True
        result = None
        try:
            push_run(self, ids, count)
            if action == FLUSH:
                flush(self)
            if action == KEEP:
                result = text_length(&self.text) - saved.text_length
            elif text_length(&self.text):
                result = text_slice(&self.text, 0, text_length(&self.text))
            if count > IDS_BETWEEN_SIGNALS:
                PyErr_CheckSignals()
            done = True
        finally:
            if done:
                settle(self, &saved, 0 if action == KEEP else text_length(&self.text))
            else:
                restore(self, &saved)
            self.busy = False
        return result

    cdef object _step(self, ids):
        cdef FewIds few
        cdef Run run
        read_few(ids, &few)
        if self._takes_plain() and run_gather(&run, <PyObject*>self.table, few.values, few.count):
            text = run_text(&run)
            ring_replace(&self.state.ring, few.values[few.count - 1])
            return text
        if few.count >= 0:
            return self._advance(few.values, few.count, TAKE)
        cdef IdBatch batch = batch_of(ids)
        return self._advance(batch.values, batch.count, TAKE)

    cdef inline bint _takes_plain(self) noexcept:
        return is_plain(self) and not self.text.end

    @cython.critical_section
    def step(self, id):
        """Takes one id or several, and returns their text as one chunk, or None if none is due."""
        cdef int32_t value = <int32_t>small_int(<PyObject*>id)
        if value < 0:
            return self._step(id)
        if self._takes_plain():  # the usual step: a whole token after whole text
            text = plain_text(<PyObject*>self.table, value)
            if text is not None:
                ring_replace(&self.state.ring, value)
                return text
        return self._advance(&value, 1, TAKE)

    @cython.critical_section
    def push_token(self, id):
        """Takes one id and keeps its text for `next_chunk`. Returns the UTF-8 bytes it added."""
        cdef int32_t value = <int32_t>small_int(<PyObject*>id)
        if value < 0:
            id = checked_id(id)
            value = id if 0 <= id < 2 ** 31 else -1
        return self._advance(&value, 1, KEEP)

    @cython.critical_section
    def next_chunk(self):
        """The text that was pushed and not yet taken, or None."""
        self._check_idle()
        return text_take(&self.text) if text_length(&self.text) else None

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
        self._check_idle()
        return copy_stream(self)

    def __deepcopy__(self, memo):
        return self.__copy__()

    def __sizeof__(self):
        on_heap = self.text.data != self.text.inline_data
        return object.__sizeof__(self) + (self.text.capacity if on_heap else 0)


cdef DecodeStream open_stream(Vocab vocab, prompt, skip_special_tokens, frozenset kept):
    cdef DecodeStream stream = DecodeStream.__new__(DecodeStream, EMPTY)
    stream._open(vocab, prompt, skip_special_tokens, kept)
    return stream


cdef DecodeStream copy_stream(DecodeStream stream):
    cdef DecodeStream twin = DecodeStream.__new__(DecodeStream, EMPTY)
    twin.kernel, twin.table, twin.kept = stream.kernel, stream.table, stream.kept
    state_copy(&twin.state, &stream.state)
    twin.state.text = &twin.text
    text_append(&twin.text, text_bytes(&stream.text), text_length(&stream.text))
    twin.busy = False
    return twin


cdef list write_stream(DecodeStream stream):
    held = text_slice(&stream.text, 0, text_length(&stream.text))
    return [*stream.kernel.write(&stream.state), stream.state.unknown_ids, held]


cdef int read_stream(DecodeStream stream, object record) except -1:
    stream.kernel.read(&stream.state, record)
    stream.state.unknown_ids = record.number()
    return text_append_str(&stream.text, record.text(), 0)
