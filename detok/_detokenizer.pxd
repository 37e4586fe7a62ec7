cimport cython
from libc.stdint cimport int32_t

from detok._matching._flow cimport Progress
from detok._matching._markers cimport Markers
from detok._matching._stops cimport Stops
from detok._parts._ids cimport FewIds, IdBatch
from detok._parts._text cimport Text
from detok._shortcut cimport Saved, Shortcut
from detok._stream cimport DecodeStream
from detok._vocab cimport Vocab


@cython.final
@cython.no_gc_clear
cdef class Detokenizer:
    cdef void* _caller  # who has claimed it for a call, or NULL
    cdef Progress _at
    cdef Shortcut _shortcut
    cdef DecodeStream _stream
    cdef Markers _markers  # None with no sections
    cdef Stops _stops
    cdef Vocab _vocab
    cdef Text* _text  # the stream's
    cdef object _stop_reason  # once the request has finished, unless a stop string cut it

    cdef Saved* _saved  # these three are set only during a call
    cdef Markers _saved_markers
    cdef list _parts  # those that a marker has ended
    cdef object __weakref__

    @cython.locals(text=str)
    cpdef str update(self, object ids, object finish_reason=*)

    @cython.locals(parts=list)
    cpdef list update_parts(self, object ids, object finish_reason=*)

    cdef int _adopt(
        self, Vocab vocab, DecodeStream stream, Markers markers, Stops stops, Progress at, reason
    ) except -1
    cdef inline void _open_shortcut(self) noexcept

    @cython.locals(done=bint, finish=int, batch=IdBatch, text=str)
    cdef str _update(self, object ids, const FewIds* few, object finish_reason, list parts)

    cdef inline int _claim(self, void* caller) except -1
    cdef void _save(self, Saved* room) noexcept

    @cython.locals(taken=Py_ssize_t)
    cdef void _release(self, bint keep) noexcept

    @cython.locals(index=Py_ssize_t, engine_stop=Py_ssize_t, run=Py_ssize_t)
    cdef int _advance(
        self, const int32_t* ids, Py_ssize_t count, list oversize, int finish
    ) except -1

    @cython.locals(index=Py_ssize_t)
    cdef inline Py_ssize_t _plain_run(self, const int32_t* ids, Py_ssize_t count) noexcept

    @cython.locals(watched=bint, may_fire=bint, hidden=bint)
    cdef int _consume(self, int32_t id, list oversize, bint is_engine_stop) except -1

    @cython.locals(start=Py_ssize_t, symbol=bytes, skipped=bint)
    cdef bint _decode(self, int32_t id, bint shown) except -1

    @cython.locals(start=Py_ssize_t)
    cdef int _flush(self) except -1

    cdef int _end(self, int finish, object stop_reason) except -1

    @cython.locals(text=str)
    cdef str _extract(self, list parts)


# What compiled adapters may use beside `update` and `update_parts`. They read no field.

cdef inline Py_ssize_t tokens_consumed(Detokenizer request) noexcept:
    return request._at.num_tokens


cdef inline bint has_finished(Detokenizer request) noexcept:
    return request._at.finish != 0


cdef inline Py_ssize_t section_number(Detokenizer request) except -1:
    """The `number` that a `Part` of the open section has."""
    cdef Markers markers = request._markers
    return 0 if markers is None else markers.tallies[markers.section.index][0]


cdef inline Vocab vocab_of(Detokenizer request):
    """None if its `__init__` has not run."""
    return request._vocab


cdef inline void lift_min_tokens(Detokenizer request) noexcept:
    """Lets stops fire from the next id on, whatever `min_tokens` was."""
    request._stops.min_tokens = 0
