cimport cython
from libc.stdint cimport int64_t, uint8_t

from detok._core cimport Request, Text


@cython.final
@cython.no_gc
cdef class JsonWriter:
    cdef Text text  # its `start` stays 0. Lower its `end` to drop what was written last

    cpdef int raw(self, bytes json) except -1
    cpdef int value(self, object value) except -1
    cpdef bytes take(self)
    cpdef str take_str(self)

    cdef void clear(self) noexcept
    cdef int _members(self, dict members) except -1
    cdef int _end_list(self, char bracket) except -1


cdef enum:
    FRAGMENT_BYTES = 118

cdef struct Fragment:
    # One id's token as a JSON string, then its bytes as a JSON array.
    int64_t id
    uint8_t token_length  # 0 in an empty slot
    uint8_t array_length
    uint8_t data[FRAGMENT_BYTES]

cdef struct Score:
    int64_t id
    double logprob


@cython.final
cdef class LogprobEntries:
    cdef object _token_of
    cdef Fragment* _fragments

    cdef bint _open(self, JsonWriter out, const Score* score) except -1
    cdef bint _open_and_keep(self, JsonWriter out, const Score* score) except -1


cdef struct Row:
    Py_ssize_t width  # that many Scores follow


@cython.final
cdef class Logprobs:
    cdef public Py_ssize_t position
    cdef LogprobEntries _entries
    cdef object _in_context
    cdef Py_ssize_t _top, _count
    cdef JsonWriter _rows

    cpdef int add(self, ids, values) except -1
    cpdef int keep(self, Py_ssize_t count) except -1
    cpdef int write(self, JsonWriter out) except -1
    cpdef Py_ssize_t write_for_completion(self, JsonWriter out, Py_ssize_t offset) except -1

    cdef bint _add_arrays(self, ids, values) except -1
    cdef int _add_lists(self, tuple id_rows, tuple value_rows) except -1
    cdef Row* _new_row(self, Py_ssize_t* width) except NULL
    cdef void _add_score(self, Row* row, int64_t id, double logprob) noexcept
    cdef void _end_row(self, Row* row) noexcept
    cdef int _write_entries(self, JsonWriter out, char separator) except -1
    cdef int _open_entry(self, JsonWriter out, const Score* score, Py_ssize_t row) except -1
    cdef str _token(self, int64_t id, Py_ssize_t row)


@cython.final
@cython.no_gc
cdef class CustomInput:
    cdef int place
    cdef str held  # an escape that has not ended

    cdef bint passes(self, str text) except -1
    cdef tuple read(self, str text)


cdef class Events:
    cdef readonly JsonWriter out
    cdef public bytes head, tail, ending
    cdef public Py_ssize_t sequence, most_calls
    cdef public bint hides_reasoning
    cdef readonly bint is_cut
    cdef readonly object call_id
    cdef readonly str section
    cdef readonly tuple call
    cdef readonly Py_ssize_t count
    cdef readonly list history
    cdef Py_ssize_t _number
    cdef JsonWriter _kept  # with a history, the open block's text as JSON, without its quotes
    cdef CustomInput _input
    cdef str _own_id
    cdef dict _own_ids  # the hash of each id that the model wrote, and the call that has it

    cpdef int write(self, list parts) except -1
    cpdef int part(self, str section, Py_ssize_t number, str text) except -1
    cpdef int text(self, str section, Py_ssize_t number, str text) except -1
    cpdef int close(self, bint is_whole=*) except -1
    cpdef int end(self, str finish_reason) except -1
    cpdef int reopen(self) except -1

    cdef int _begin_call(self, Py_ssize_t number, str name) except -1
    cdef int _close(self, bint is_whole, bint precedes_call) except -1
    cdef bint _is_open(self, str section, Py_ssize_t number) except -1
    cdef bint _continue(self, Request request, chunk) except -1
    cdef int _write_chunk(self, Request request, chunk) except -1
    cdef int _delta(self, str text) except -1
    cdef int _input_delta(self, str text) except -1
    cdef int _write_piece(self, str text, bint is_escaped) except -1
    cdef tuple _save(self)
    cdef int _restore(self, tuple saved) except -1
