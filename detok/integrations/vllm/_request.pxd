cimport cython

from detok._detokenizer cimport Detokenizer


@cython.final
cdef class RequestDetokenizer:
    cdef list ids
    cdef object lane  # where outputs in mid-stream go, if they are relayed
    cdef Detokenizer _core
    cdef object _vocab
    cdef list _group  # the last ids, which the core has not seen yet
    cdef list _chunks  # the text, in pieces that are joined on demand
    cdef Py_ssize_t _min_tokens
    cdef Py_ssize_t _stopped_after  # how many of an update's ids it took to fire a stop string
    cdef bint _has_stops, _skips_special, _shows_stop, _resumable, _copies_ids

    cdef bint advance(self, list ids) except -1
    cdef str take_text(self)

    cdef int _decode(self, list ids) except -1
    cdef int _add_text(self, str text) except -1
    cdef Py_ssize_t _scan(self, list ids) except -1
    cdef bint _each_ends_whole(self, list ids) except -1
    cdef int _hand_over_group(self) except -1
