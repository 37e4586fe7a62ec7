cimport cython
from libc.stdint cimport int32_t

from detok._kernels._kernel cimport Kernel, State, push_many, state_copy, state_release
from detok._kernels._table cimport Table
from detok._parts._ring cimport ring_is_settled
from detok._parts._text cimport Text, text_drop, text_length
from detok._vocab cimport Vocab

cdef struct Checkpoint:
    # Enough to undo any pushes and flushes, as long as no text has been dropped.
    State state
    Py_ssize_t text_length


@cython.final
@cython.no_gc_clear
cdef class DecodeStream:
    cdef Kernel kernel
    cdef Table table  # the kernel, if a whole token's text can go straight out; else None
    cdef State state
    cdef Text text
    cdef frozenset kept
    cdef bint busy

    cdef int _open(self, Vocab vocab, prompt, skip_special_tokens, frozenset kept) except -1
    cdef int _check_idle(self) except -1
    cdef object _advance(self, const int32_t* ids, Py_ssize_t count, int action)
    cdef object _step(self, ids)
    cdef inline bint _takes_plain(self) noexcept


# The rest is for the stream's owner. It takes no lock: the owner does.

cdef DecodeStream open_stream(Vocab vocab, prompt, skip_special_tokens, frozenset kept)
cdef DecodeStream copy_stream(DecodeStream stream)
cdef list write_stream(DecodeStream stream)
cdef int read_stream(DecodeStream stream, object record) except -1


cdef inline bint is_plain(DecodeStream stream) noexcept:
    """Whether the next whole token's text would be just its bytes."""
    return stream.table is not None and ring_is_settled(&stream.state.ring)


cdef inline bint push(DecodeStream stream, int32_t id) except -1:
    """True if the id may be a special token that was skipped."""
    return stream.kernel.push(&stream.state, id)


cdef inline int push_run(DecodeStream stream, const int32_t* ids, Py_ssize_t count) except -1:
    if count == 1:
        return push(stream, ids[0])
    return push_many(stream.kernel, &stream.state, ids, count)


cdef inline int flush(DecodeStream stream) except -1:
    return stream.kernel.flush(&stream.state)


cdef inline void save(DecodeStream stream, Checkpoint* saved) noexcept:
    """Either `settle` or `restore` must follow."""
    state_copy(&saved.state, &stream.state)
    saved.text_length = text_length(&stream.text)


cdef inline void settle(DecodeStream stream, Checkpoint* saved, Py_ssize_t taken) noexcept:
    state_release(&saved.state)
    text_drop(&stream.text, taken)


cdef inline void restore(DecodeStream stream, const Checkpoint* saved) noexcept:
    state_release(&stream.state)
    stream.state = saved.state
    stream.text.end = stream.text.start + saved.text_length
    text_drop(&stream.text, 0)  # gives back what the failed call grew
