cimport cython
from libc.stdint cimport int32_t

from detok._kernels._kernel cimport Kernel, State
from detok._kernels._strs cimport StrCache

cdef enum:
    CHARACTER_IDS = 4  # the most ids that one character can span
    LONGEST_PREFIX = 12
    MOST_DEFERRED = 48  # with the two above, the ring's capacity
    BLANK_REPEATS = 8  # enough copies of a space to outlast a decoder's stripping


@cython.final
@cython.no_gc_clear
cdef class Window(Kernel):
    cdef object spec
    cdef object decode
    cdef frozenset holes
    cdef StrCache* alone[2]  # how an id decodes on its own, by `skip_special`

    cdef inline str _decode(self, list ids, bint skip_special)
    cdef str _text(self, list ids, const State* state)
    cdef inline str _alone(self, object id, const State* state)
    cdef bint _is_kept(self, const State* state, object id) except -1
    cdef str _mid_text(self, list ids, const State* state)
    cdef bint _is_blank(self, object id, const State* state) except -1
    cdef inline bint _may_know(self, int32_t id) except -1
    cdef inline bint _known_to_skip(self, const State* state, int32_t id) except -1
    cdef bint _changes_nothing(self, const State* state, int32_t id) except -1
    cdef bint _leave_out(self, State* state, int32_t id) except -1
    cdef inline bint _only_adds(self, const State* state, str text) except -1
    cdef bint _extends(self, const State* state, str text) except -1
    cdef str _unsent(self, const State* state, list window, str text)
    cdef int _send(self, State* state, str text) except -1
    cdef int _settle(self, State* state, object only_id=*) except -1
    cdef int _defer(self, State* state, list window) except -1
    cdef int _hold_back(self, State* state, list window, Py_ssize_t growth) except -1
    cdef bint _rescue(self, State* state, list window) except -1
    cdef int _cut_window(
        self, State* state, list window, int new_prefix, int unread, Py_ssize_t marks
    ) except -1
