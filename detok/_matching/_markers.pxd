cimport cython
from libc.stdint cimport int32_t, uint32_t

from detok._kernels._kernel cimport Kernel
from detok._matching._automaton cimport Automaton, Graph
from detok._parts._filters cimport Watch
from detok._parts._text cimport Text
from detok._vocab cimport Vocab

cdef struct MarkerState:
    uint32_t node
    int32_t match  # the pattern that has just ended, or -1
    bint drops_newlines
    Py_ssize_t fed  # bytes of text and symbols that the automaton has read in this section
    Py_ssize_t entered_at  # the request's `num_tokens` when this section opened


@cython.final
@cython.no_gc
cdef class Section:
    cdef str name
    cdef Py_ssize_t index  # 0 for content
    cdef bint has_stops
    cdef Automaton automaton  # of the markers that count here
    cdef const Graph* graph  # that automaton's
    cdef const Graph* in_text  # the same, or NULL if each of them starts with a token
    cdef tuple targets  # the index of the section that each leads to
    cdef dict symbols  # of the tokens that they name, by id
    cdef Watch watch  # those ids


@cython.final
@cython.no_gc
cdef class Layout:
    cdef tuple sections
    cdef Section start  # or None, for the prompt to tell
    cdef bytes endings  # see `endings_of`
    cdef dict options
    cdef tuple no_tallies
    cdef Py_ssize_t bytes_used


@cython.final
@cython.no_gc
cdef class Markers:
    cdef Layout layout
    cdef Section section
    cdef MarkerState state
    cdef tuple tallies  # for each section, the occurrences that have ended and their ids
    cdef tuple tokens  # for each token in a partial match: `fed` after it, its size, its text's

    cdef Markers copy(self)
    cdef bytes symbol_of(self, Kernel kernel, int32_t id)
    cdef Py_ssize_t scan_text(self, const Text* text, Py_ssize_t start) noexcept
    cdef bint scan_token(self, bytes symbol, Py_ssize_t shown) except -1
    cdef Py_ssize_t clear_until(self, const Text* text, Py_ssize_t start, Py_ssize_t end) except -1
    cdef Py_ssize_t skip_newlines(self, const Text* text, Py_ssize_t start, Py_ssize_t end) noexcept
    cdef int cross(self, Py_ssize_t num_tokens) except -1
    cdef void give_up(self) noexcept
    cdef dict count_tokens(self, Py_ssize_t num_tokens)
    cdef list write(self)
    cdef int read(self, object record, Py_ssize_t num_tokens) except -1

    cdef Py_ssize_t _text_in(self, Py_ssize_t fed) except? -1


cdef Markers markers_for(Vocab vocab, object prompt, sections, start_in, stop_in)
cdef object make_part(Markers markers, str text)
