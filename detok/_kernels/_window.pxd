cimport cython
from libc.stdint cimport int32_t, int64_t

from detok._kernels._id_lists cimport IdLists
from detok._kernels._kernel cimport Kernel, State


@cython.final
@cython.no_gc_clear
cdef class Window(Kernel):
    cdef object spec
    cdef object decode
    cdef frozenset holes
    cdef dict special_texts  # None when only `decode` can tell
    cdef IdLists lists

    cdef str seen  # how the ring decodes
    cdef str sent  # the start of that which is out; None if a flush has cut a character
    cdef bint begun  # whether text of the first unread id is out
    cdef Py_ssize_t prompt_marks  # how many of the U+FFFD held are the prompt's
    cdef tuple silent  # see _silent.pyx
    cdef str saved_seen
    cdef str saved_sent
    cdef tuple saved_silent
    cdef bint saved_begun
    cdef Py_ssize_t saved_prompt_marks

    cdef inline str _text(self, list ids, bint skip_special)
    cdef inline str _ring_text(self, const State* state, int start, int32_t newest)
    cdef str _mid_text(self, list ids, bint skip_special)
    cdef bint _is_blank(self, object id, bint skip_special) except -1
    cdef inline bint _may_know(self, int64_t id) except -1
    cdef inline bint _known_to_skip(self, const State* state, int64_t id) except -1
    cdef bint _changes_nothing(self, const State* state, int64_t id) except -1
    cdef bint _leave_out(self, State* state, int64_t id) except -1
    cdef inline bint _only_adds(self, const State* state, str text) except -1
    cdef bint _extends(self, const State* state, str text) except -1
    cdef str _unsent(self, const State* state, list window, str text)
    cdef int _send(self, State* state, str text) except -1
    cdef int _settle(self, State* state) except -1
    cdef int _defer(self, State* state, list window) except -1
    cdef int _hold_back(self, State* state, list window, Py_ssize_t growth) except -1
    cdef bint _rescue(self, State* state, list window) except -1
    cdef int _cut_window(
        self, State* state, list window, int new_prefix, int unread, Py_ssize_t marks
    ) except -1
