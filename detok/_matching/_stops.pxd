cimport cython
from libc.stdint cimport int32_t, uint32_t

from detok._matching._automaton cimport Automaton, Graph
from detok._parts._filters cimport Watch
from detok._parts._text cimport Text

cdef enum:
    STOP = 1  # finish reasons; 0 is none
    LENGTH
    ABORT

cdef struct StopState:
    uint32_t node
    bint counts  # whether stop strings count in this part of the output
    bint armed  # whether the `stop_after` marker, if there is one, has passed
    int32_t harmless_special  # the last skipped token that no stop names, or -1
    Py_ssize_t searched  # how far the text has been searched; after a stop, where it ends


@cython.final
@cython.no_gc
cdef class Stops:
    cdef Automaton strings  # or None
    cdef object after  # the `stop_after` marker: a str, an int or None
    cdef Automaton after_text  # that marker, if it is a str
    cdef list tokens  # sorted, or None; a set of a client's ints could be made slow
    cdef Watch watch  # the stop tokens, and the marker if it is an id
    cdef bint shows_stop
    cdef Py_ssize_t min_tokens
    cdef Py_ssize_t max_tokens

    cdef Stops of(self, stop, stop_token_ids, shows_stop, min_tokens, max_tokens, stop_after)
    cdef void begin(self, StopState* state, Py_ssize_t position, bint counts) noexcept
    cdef bint is_stop_token(self, object id) except -1
    cdef int search(
        self, StopState* state, const Text* text, Py_ssize_t end, bint may_fire
    ) noexcept
    cdef str meet_special(self, StopState* state, int32_t id, str text, bint may_fire)
    cdef int meet_token(self, StopState* state, object id) except -1
    cdef Py_ssize_t hold(self, const StopState* state, const Text* text) noexcept
    cdef dict options(self)
    cdef list write(self, const StopState* state)
    cdef int read(self, StopState* state, const Text* text, object record) except -1

    cdef Automaton _sought(self, const StopState* state)


cdef int checked_finish(object reason) except -1
cdef str finish_name(int finish)


cdef inline const Graph* searching(Stops stops, const StopState* state) noexcept:
    """What the text is being searched for: the stops, the marker that arms them, or NULL."""
    if not state.counts or stops.strings is None:
        return NULL
    if state.armed:
        return &stops.strings.graph
    return NULL if stops.after_text is None else &stops.after_text.graph


cdef inline bint holds_back(Stops stops, const StopState* state) noexcept:
    return state.armed and not stops.shows_stop
