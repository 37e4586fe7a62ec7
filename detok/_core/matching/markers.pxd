cdef enum:
    TOKEN = 0xFF  # starts a token's symbol; no text has this byte


cdef class MarkerState:
    cdef dict symbols  # of the tokens that count here, by id; one with None is only watched for
    cdef Watch watch  # the ids that need a closer look
    cdef tuple tags  # the markers that count here, or all the tags of a format
    cdef Automaton markers  # finds them; None for a format
    cdef tuple targets  # the section that each leads to
    cdef bint is_led_by_tokens  # every marker begins with a token, so any text can pass


cdef class MarkerTable:
    cdef tuple sections  # their names; content is first
    cdef tuple states  # one for each section, or a format's only one
    cdef bytes has_stops  # for each section, whether stop strings count in it
    cdef dict options  # what a stored state is checked against
    cdef tuple no_tallies


cdef class Markers:
    cdef MarkerTable table
    cdef MarkerState state
    cdef Scratch tape
    cdef Py_ssize_t start  # on the tape, the first byte that is neither sent nor dropped
    cdef public Py_ssize_t read  # how far it has been read
    cdef Py_ssize_t end
    cdef Py_ssize_t dropped  # how many bytes have left the tape
    cdef public bint drops_newlines  # whether only newlines have followed the last marker
    cdef public Py_ssize_t section  # the one that ids count for
    cdef Py_ssize_t entered_at  # the request's `num_tokens` when that one opened
    cdef tuple tallies  # for each section, the occurrences that have ended and their ids
    cdef Py_ssize_t calls
    cdef str part_name  # of the part that the text now belongs to
    cdef public object part_number
    cdef public Py_ssize_t part_section  # whose stop strings count in that part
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
    cdef bint take_token(self, bytes symbol, Py_ssize_t start, bint is_hidden) except -1
    cdef bint lets_text_pass(self, const Graph** needs_care) noexcept
    cdef bytes waiting(self)
    cdef void drop_used(self) noexcept
