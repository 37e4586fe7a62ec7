cimport cython
from cpython.object cimport PyObject
from cpython.ref cimport Py_XDECREF, Py_XINCREF
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy, memset

from detok._parts._ring cimport Ring, ring_clear, ring_copy, ring_unread
from detok._parts._text cimport Text

cdef enum:
    # With some context in hand, a kernel looks no further back in a prompt than this for more.
    PROMPT_SEARCH_IDS = 512
    CLEANUP_STAGES = 10

cdef struct Cleanup:
    uint8_t held  # bytes in all stages together
    uint8_t matched[CLEANUP_STAGES]  # how much of its pattern each stage holds
    uint8_t from_prompt[CLEANUP_STAGES]  # how many of those bytes are the prompt's

cdef struct State:
    # All that one stream knows. Kernels work on it, and keep nothing of a stream themselves.
    Ring ring
    Cleanup cleanup
    uint8_t prompt_bytes  # how many bytes of the unfinished character are the prompt's
    uint8_t skip_special
    uint8_t leaves_spaces  # whether the table's clean-up, if it has one, is left to the caller
    Py_ssize_t unknown_ids
    Text* text  # where the text goes
    PyObject* kept  # a frozenset of the special tokens that show all the same, or NULL; borrowed
    PyObject* note  # the window kernel's Note, or NULL; owned


@cython.final
@cython.no_gc
cdef class Note:
    cdef str seen  # how the ring decodes
    cdef str sent  # the start of that which is out; None if a flush has cut a character
    cdef bint begun  # whether text of the first unread id is out
    cdef Py_ssize_t prompt_marks  # how many of the U+FFFD held are the prompt's
    cdef tuple silent  # see _silent.pxd


cdef class Kernel:
    cdef Py_ssize_t size
    cdef dict special_texts  # None when only `decode` can tell

    cdef int start(self, State* state, object prompt) except -1
    cdef bint push(self, State* state, int32_t id) except -1
    cdef int push_all(self, State* state, const int32_t* ids, Py_ssize_t count) except -1
    cdef int flush(self, State* state) except -1
    cdef list write(self, State* state)
    cdef int read(self, State* state, object record) except -1

    cdef bint knows(self, int32_t id) except -1
    cdef str special_text(self, int32_t id)
    cdef bytes token_bytes(self, int32_t id)
    cdef str token_text(self, int32_t id)
    cdef bytes contents(self)


cdef Note own_note(State* state)
cdef int push_many(Kernel kernel, State* state, const int32_t* ids, Py_ssize_t count) except -1
cdef str flushed_text(Kernel kernel, const State* state)


cdef inline void state_init(State* state, Text* text, bint skip_special) noexcept nogil:
    ring_clear(&state.ring)
    memset(&state.cleanup, 0, sizeof(Cleanup))
    state.unknown_ids = state.prompt_bytes = state.leaves_spaces = 0
    state.skip_special = skip_special
    state.text = text
    state.kept = state.note = NULL


cdef inline void state_copy(State* target, const State* source) noexcept:
    """`target` must hold no note. Each copy ends with `state_release`."""
    ring_copy(&target.ring, &source.ring)
    memcpy(&target.cleanup, &source.cleanup, sizeof(State) - sizeof(Ring))  # all that follows
    Py_XINCREF(target.note)


cdef inline void state_release(State* state) noexcept:
    Py_XDECREF(state.note)
    state.note = NULL


cdef inline bint state_may_hold(const State* state) noexcept:
    """False if a flush would surely add no text."""
    return ring_unread(&state.ring) or state.cleanup.held
