cimport cython
from libc.stdint cimport int64_t, uint32_t, uint64_t

from detok._parts._ids cimport FewIds, IdBatch, checked_flag, checked_id, is_oversize, read_few
from detok._kernels._run cimport Run
from detok._matching._stops cimport Scan, StopMatcher, matcher_for
from detok._stream cimport (
    Checkpoint,
    DecodeStream,
    discard,
    gather,
    leave_out,
    pending_bytes,
    pending_characters,
    pending_length,
    push,
    push_first,
    release_held,
    restore,
    save,
    step_plain,
    step_run,
    take,
)


@cython.final
@cython.no_gc_clear
cdef class Detokenizer:
    cdef DecodeStream _stream
    cdef StopMatcher _matcher  # the stops, or the marker until it is found, or None
    cdef uint32_t _node
    cdef bint _ready  # set up, not finished, and not in a call
    cdef uint64_t _watched  # bit `id % 64` of each stop token and of a marker token
    cdef Py_ssize_t _num_tokens
    cdef Py_ssize_t _sent_characters

    cdef bint _busy
    cdef bint _armed  # whether the marker, if there is one, has passed
    cdef bint _include_stop
    cdef Py_ssize_t _min_tokens
    cdef Py_ssize_t _cut  # where in the pending text a stop string ends the output, or -1
    cdef IdBatch _batch
    cdef StopMatcher _stops
    cdef frozenset _stop_tokens
    cdef object _marker_token
    cdef object _finish_reason
    cdef object _stop_reason
    cdef int64_t _harmless_special
    cdef Py_ssize_t _counted_tokens
    cdef Py_ssize_t _counted_characters
    cdef Checkpoint _checkpoint
    cdef object __weakref__

    @cython.locals(text=str)
    cpdef str update(self, object ids, object finish_reason=*)

    cdef inline str _pass_token(self, int id)

    @cython.locals(index=int)
    cdef str _pass_run(self, const FewIds* few)

    @cython.locals(text=str, matcher=StopMatcher, node=uint32_t, armed=bint, num_tokens=Py_ssize_t)
    cdef str _update(self, object ids, object finish_reason, list offsets)

    cdef int _refuse_if_busy(self) except -1

    @cython.locals(
        batch=IdBatch,
        count=Py_ssize_t,
        engine_stop=Py_ssize_t,
        first=Py_ssize_t,
        index=Py_ssize_t,
        start=Py_ssize_t,
    )
    cdef int _consume_batch(self, object finish_reason, list offsets) except -1

    @cython.locals(id=int64_t, watched=bint, start=Py_ssize_t, skipped=bint)
    cdef int _consume(self, Py_ssize_t index, bint is_engine_stop) except -1

    cdef inline bint _watches(self, int64_t id) noexcept

    @cython.locals(end=Py_ssize_t, scan=Scan, match=int)
    cdef int _scan(self, Py_ssize_t start) except -1

    cdef int _meet_special(self, int64_t id) except -1
    cdef int _arm(self) except -1

    @cython.locals(start=Py_ssize_t)
    cdef int _end(self, object finish_reason, object stop_reason) except -1

    @cython.locals(text=str, hold=Py_ssize_t)
    cdef str _extract(self)


cdef frozenset _stop_token_set(object stop_token_ids)
cdef Py_ssize_t _checked_min_tokens(object min_tokens) except -1
cdef object _checked_reason(object finish_reason)


# What compiled adapters may use beside `update`. They read no field.

cdef inline Py_ssize_t tokens_consumed(Detokenizer request) noexcept:
    return request._num_tokens


cdef inline bint has_finished(Detokenizer request) noexcept:
    return request._finish_reason is not None


cdef inline void lift_min_tokens(Detokenizer request) noexcept:
    """Lets stops fire from the next id on, whatever `min_tokens` was."""
    request._min_tokens = 0
