from cpython.object cimport PyObject
from libc.stdint cimport int32_t, uint8_t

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
    Cleanup cleanup
    uint8_t prompt_bytes  # how many bytes of the unfinished character are the prompt's
    uint8_t skip_special
    uint8_t leaves_spaces  # whether the table's clean-up, if it has one, is left to the caller
    Py_ssize_t unknown_ids
    Text* text  # where the text goes
    PyObject* kept  # a frozenset of the special tokens that show all the same, or NULL; borrowed
    PyObject* note  # the window kernel's Note, or NULL; owned
    Ring ring  # last, since most of it is never read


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
