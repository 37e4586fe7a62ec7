cimport cython
from libc.stdint cimport int64_t

from detok.integrations._common._json cimport JsonWriter, LogprobEntries

cdef struct Score:
    int64_t id
    double logprob


@cython.final
cdef class LogprobRows:
    cdef object _processor
    cdef list _strings
    cdef LogprobEntries _entries
    cdef Py_ssize_t _width
    cdef JsonWriter _kept  # no JSON: rows of `_width` Scores
    cdef Py_ssize_t _unknown_to_stock

    cdef bint keep(self, object lists, list ids) except -1
    cdef void drop(self, Py_ssize_t count) noexcept
    cdef int tell_stock(self, list ids) except -1
    cdef int write_for_chat(self, JsonWriter out, list ids, Py_ssize_t start) except -1
    cdef Py_ssize_t write_for_completion(
        self, JsonWriter out, list ids, Py_ssize_t start, Py_ssize_t offset
    ) except -1

    cdef Py_ssize_t _count(self) noexcept
    cdef bint _read_row(self, Score* row, Py_buffer* ids, Py_buffer* values, Py_ssize_t at) noexcept
    cdef int _open_entry(self, JsonWriter out, Score* score, list ids, Py_ssize_t at) except -1
    cdef str _string(self, int64_t id, list ids, Py_ssize_t at)
