cdef enum:
    # Once a kernel has found a character's start in a prompt, it looks at most this far back.
    PROMPT_SEARCH_IDS = 512
    CLEANUP_STAGES = 10

cdef struct Cleanup:
    uint8_t held  # bytes in all stages together
    uint8_t matched[CLEANUP_STAGES]  # how much of its pattern each stage holds
    uint8_t from_prompt[CLEANUP_STAGES]  # how many of those bytes are the prompt's

cdef struct Unfinished:
    # The bytes so far of a character that may still become valid.
    uint8_t bytes[3]
    uint8_t length
    uint8_t from_prompt  # how many of them are the prompt's

cdef struct State:
    # All that one stream knows. Kernels work on it, and keep nothing of a stream themselves.
    Py_ssize_t unknown_ids
    Text* text  # where the text goes
    PyObject* kept  # a frozenset of the special tokens that show all the same, or NULL; borrowed
    PyObject* note  # the window kernel's Note, or NULL; owned
    Unfinished character  # the table kernel's: the bytes of the ring's unread ids
    Cleanup cleanup
    uint8_t skip_special
    uint8_t leaves_spaces  # skip the clean-up of spaces, which `decode_with_spans` does itself
    Ring ring  # last, because a copy of the state takes only the used part of it


cdef class Kernel:
    cdef Py_ssize_t size
    cdef dict special_texts  # by id; None if the special tokens are not listed

    cdef int start(self, State* state, object prompt) except -1
    cdef bint push(self, State* state, int32_t id) except -1
    cdef int flush(self, State* state) except -1
    cdef list write(self, State* state)
    cdef int read(self, State* state, object record) except -1

    cdef bint knows(self, int32_t id) except -1
    cdef str special_text(self, int32_t id)
    cdef bytes token_bytes(self, int32_t id)
    cdef str token_text(self, int32_t id)
    cdef bytes contents(self)


cdef class Scratch:
    cdef State state
    cdef Text text
