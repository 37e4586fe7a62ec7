cdef struct StopState:
    Py_ssize_t searched  # how far the text has been searched; after a stop, where it ends
    uint32_t node
    uint8_t counts  # whether stop strings count in this part of the output
    uint8_t armed  # whether the `stop_after` marker, if there is one, has passed


cdef class Stops:
    cdef Automaton strings  # or None
    cdef object after  # the `stop_after` marker: a str, an int or None
    cdef Automaton after_text  # that marker, if it is a str
    cdef list tokens  # sorted, or None; a set of a client's ints could be made slow
    cdef Watch watch  # the stop tokens, and the marker if it is an id
    cdef bint shows_stop

    cdef void begin(self, StopState* state, Py_ssize_t position, bint counts) noexcept
    cdef bint is_stop_token(self, object id) except -1
    cdef int search(self, StopState* state, const Text* text, bint may_fire) noexcept
    cdef bint meet_special(self, StopState* state, str text) except -1
    cdef Py_ssize_t hold(self, const StopState* state, bytes waiting) noexcept
    cdef dict options(self)
    cdef list write(self, const StopState* state)
    cdef int read(self, StopState* state, const Text* text, object record) except -1
    cdef Automaton _sought(self, const StopState* state)
