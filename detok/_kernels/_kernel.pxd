from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memset

from detok._kernels._cleanup cimport Cleanup
from detok._parts._ring cimport Ring, ring_clear
from detok._parts._text cimport Text, text_init

cdef enum:
    # With some context in hand, a kernel looks no further back in a prompt than this for more.
    PROMPT_SEARCH_IDS = 512

cdef struct State:
    # All that a stream knows. Kernels work on it and keep nothing of a stream themselves,
    # but for the window kernel's note of how its ring decodes.
    Text text
    Py_ssize_t unknown_ids
    bint skip_special
    Ring ring
    uint8_t prompt_bytes  # how many bytes of the unfinished character are the prompt's
    Cleanup cleanup


cdef class Kernel:
    cdef Py_ssize_t size

    cdef Kernel fork(self)
    cdef int start(self, State* state, object prompt) except -1
    cdef bint push(self, State* state, int64_t id) except -1
    cdef int push_all(self, State* state, const int64_t* ids, Py_ssize_t count) except -1
    cdef int flush(self, State* state) except -1
    cdef void save(self) noexcept
    cdef void restore(self) noexcept

    cdef bint knows(self, int64_t id) except -1
    cdef str special_text(self, int64_t id)
    cdef bytes token_bytes(self, int64_t id)
    cdef str token_text(self, int64_t id)


cdef inline void state_init(State* state, bint skip_special) noexcept:
    text_init(&state.text)
    ring_clear(&state.ring)
    memset(&state.cleanup, 0, sizeof(Cleanup))
    state.unknown_ids = state.prompt_bytes = 0
    state.skip_special = skip_special
