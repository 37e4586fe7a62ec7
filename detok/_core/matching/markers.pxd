from libc.stdint cimport int32_t, uint8_t

cdef enum:
    TOKEN = 0xFF  # starts a token's symbol; no text has this byte


@cython.final
@cython.no_gc
cdef class MarkerState:
    cdef Py_ssize_t index
    cdef Py_ssize_t section  # an index into the table's sections
    cdef Automaton markers  # those that count here
    cdef tuple targets  # the index of the state that each leads to
    cdef tuple tags  # the markers, or all the tags of a format
    cdef dict symbols  # of the tokens that count here, by id
    cdef Watch watch  # the ids that need a closer look
    cdef Automaton needs_care  # finds the text that cannot simply pass; None if all can


@cython.final
@cython.no_gc
cdef class MarkerTable:
    cdef tuple states
    cdef tuple sections  # their names; content is first
    cdef bytes has_stops  # for each section, whether stop strings count in it
    cdef bytes endings  # see `endings_of`
    cdef MarkerState start  # or None, for the prompt to tell
    cdef object grammar  # a format's Grammar, or None
    cdef dict options  # what a stored state is checked against
    cdef tuple no_tallies
    cdef Py_ssize_t bytes_used


@cython.final
@cython.no_gc
cdef class Tape:
    cdef Text text


@cython.no_gc
cdef class Markers:
    cdef MarkerTable table
    cdef MarkerState state
    cdef Tape tape
    cdef Py_ssize_t start  # on the tape, the first byte that is neither sent nor dropped
    cdef Py_ssize_t read  # how far it has been read
    cdef Py_ssize_t end
    cdef Py_ssize_t dropped  # how many bytes have left the tape
    cdef bint drops_newlines  # whether only newlines have followed the last marker
    cdef Py_ssize_t section  # the one that ids count for
    cdef Py_ssize_t entered_at  # the request's `num_tokens` when that one opened
    cdef tuple tallies  # for each section, the occurrences that have ended and their ids
    cdef Py_ssize_t calls
    cdef str part_name  # of the part that the text now belongs to
    cdef object part_number
    cdef Py_ssize_t part_section  # whose stop strings count in that part
    cdef list section_starts  # for `parse`: each section entered, and the id it starts at

    cdef Output out  # these two are set only during a call
    cdef list parts  # those that have ended

    cdef int take_text(self, Py_ssize_t start) except -1
    cdef int finish(self, int reason) except -1
    cdef bytes symbol_of(self, Kernel kernel, int32_t id)
    cdef int append(self, const void* data, Py_ssize_t length) except -1
    cdef int enter_section(self, Py_ssize_t section, Py_ssize_t num_tokens) except -1
    cdef int begin_part(self, str name, object number, Py_ssize_t section) except -1
    cdef int add_part(self, object name, object number, str text) except -1
    cdef void let_out(self) noexcept
    cdef dict count_tokens(self, Py_ssize_t num_tokens)
    cdef Markers copy_into(self, Markers twin)
    cdef int read_tallies(self, object record, Py_ssize_t num_tokens) except -1

    # Each kind of table has its own of these.
    cdef Markers fork(self)
    cdef bint step(self, int finish) except -1
    cdef void note_passed(self, uint8_t last) noexcept
    cdef bint take_token(self, bytes symbol, Py_ssize_t start, bint is_hidden) except -1
    cdef bint ends_turn(self, Kernel kernel, int32_t id) except -1
    cdef bint is_in_string(self) except -1
    cdef bint lets_text_pass(self, const Graph** needs_care) noexcept
    cdef bytes waiting(self)
    cdef void drop_used(self) noexcept
    cdef list write(self)
    cdef int read_record(self, object record, Py_ssize_t num_tokens) except -1
