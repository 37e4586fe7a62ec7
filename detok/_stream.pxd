cimport cython
from libc.stdint cimport int64_t, uint8_t, uint64_t

from detok._kernels._cleanup cimport Cleanup
from detok._parts._ids cimport FewIds, IdBatch
from detok._kernels._kernel cimport Kernel, State
from detok._parts._ring cimport Ring, ring_copy, ring_is_settled, ring_replace
from detok._kernels._run cimport Run, run_gather, run_text
from detok._kernels._table cimport Table, plain_text
from detok._parts._text cimport text_clear, text_length, text_take
from detok._parts._utf8 cimport count_characters

cdef struct Checkpoint:
    # Enough to undo any pushes and flushes, as long as no text has been taken.
    Py_ssize_t text_length
    Py_ssize_t unknown_ids
    uint8_t prompt_bytes
    Cleanup cleanup
    Ring ring


@cython.final
@cython.no_gc_clear
cdef class DecodeStream:
    cdef Kernel kernel
    cdef Table table  # the kernel, if a plain token's text can go straight out; else None
    cdef bint busy
    cdef State state

    cdef object _advance(self, const int64_t* ids, Py_ssize_t count, int action)
    cdef object _step(self, ids)
    cdef int _check_idle(self) except -1


cdef void restore(DecodeStream stream, const Checkpoint* saved) noexcept


# The rest is for the stream's owner, and inline because it runs for every token. It takes no
# lock and makes no checkpoint: the owner does.

cdef inline bint takes_plain(DecodeStream stream) noexcept:
    """Whether a whole token's text would go straight out."""
    return (
        stream.table is not None
        and ring_is_settled(&stream.state.ring)
        and not stream.state.text.end
    )


cdef inline str step_plain(DecodeStream stream, int id, uint64_t avoid):
    """The usual step: a whole token after whole text. None, and no change, for any other."""
    if id < 0 or not takes_plain(stream):
        return None
    text = plain_text(stream.table, id, avoid)
    if text is not None:
        ring_replace(&stream.state.ring, id)
    return text


cdef inline bint gather(DecodeStream stream, const FewIds* few, Run* run) noexcept:
    """Whether the ids are whole tokens after whole text. If so, `step_run` may follow."""
    return takes_plain(stream) and run_gather(run, stream.table, few)


cdef inline str step_run(DecodeStream stream, const FewIds* few, const Run* run):
    text = run_text(run)
    ring_replace(&stream.state.ring, few.values[few.count - 1])
    return text


cdef inline void save(DecodeStream stream, Checkpoint* saved) noexcept:
    saved.text_length = text_length(&stream.state.text)
    saved.unknown_ids = stream.state.unknown_ids
    saved.prompt_bytes = stream.state.prompt_bytes
    saved.cleanup = stream.state.cleanup
    ring_copy(&saved.ring, &stream.state.ring)
    if stream.table is None:
        stream.kernel.save()


cdef inline bint push(DecodeStream stream, int64_t id) except -1:
    """True if the id may be a special token that was skipped."""
    return stream.kernel.push(&stream.state, id)


cdef inline int push_first(DecodeStream stream, IdBatch batch, Py_ssize_t count) except -1:
    return stream.kernel.push_all(&stream.state, batch.values, count)


cdef inline int leave_out(DecodeStream stream, int64_t id) except -1:
    """Consumes an id without its text."""
    stream.state.unknown_ids += not stream.kernel.knows(id)
    return 0


cdef inline int release_held(DecodeStream stream) except -1:
    return stream.kernel.flush(&stream.state)


cdef inline const uint8_t* pending_bytes(DecodeStream stream) noexcept:
    """The text that has been decoded and not taken."""
    return stream.state.text.data + stream.state.text.start


cdef inline Py_ssize_t pending_length(DecodeStream stream) noexcept:
    return text_length(&stream.state.text)


cdef inline Py_ssize_t pending_characters(DecodeStream stream, Py_ssize_t start) noexcept:
    return count_characters(pending_bytes(stream) + start, pending_length(stream) - start)


cdef inline str take(DecodeStream stream, Py_ssize_t hold):
    return text_take(&stream.state.text, hold)


cdef inline void discard(DecodeStream stream) noexcept:
    text_clear(&stream.state.text)
