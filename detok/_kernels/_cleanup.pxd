from libc.stdint cimport uint8_t

from detok._parts._text cimport Text

cdef enum:
    CLEANUP_STAGES = 10

cdef struct Cleanup:
    uint8_t held  # bytes in all stages together
    uint8_t matched[CLEANUP_STAGES]  # how much of its pattern each stage holds
    uint8_t from_prompt[CLEANUP_STAGES]  # how many of those bytes are the prompt's

cdef int cleanup_filter(Cleanup* cleanup, Text* text, Py_ssize_t length) except -1
cdef int cleanup_flush(Cleanup* cleanup, Text* text) except -1
cdef void cleanup_end_prompt(Cleanup* cleanup) noexcept
