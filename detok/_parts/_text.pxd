from libc.stdint cimport uint8_t
from libc.string cimport memcpy

from detok._parts._utf8 cimport str_from_whole

cdef enum:
    INLINE_TEXT_BYTES = 104  # what fits in a stream of 512 bytes

cdef struct Text:
    # data[start:end] is whole UTF-8, decoded and not yet taken.
    uint8_t* data  # inline_data, or a block on the heap
    Py_ssize_t start
    Py_ssize_t end
    Py_ssize_t capacity
    uint8_t inline_data[INLINE_TEXT_BYTES]

cdef int text_grow(Text* text, Py_ssize_t extra) except -1
cdef void text_shrink(Text* text) noexcept
cdef int text_append_str(Text* text, str string, Py_ssize_t start) except -1


cdef inline void text_init(Text* text) noexcept:
    text.data = text.inline_data
    text.start = text.end = 0
    text.capacity = INLINE_TEXT_BYTES


cdef inline Py_ssize_t text_length(const Text* text) noexcept:
    return text.end - text.start


cdef inline uint8_t* text_reserve(Text* text, Py_ssize_t extra) except NULL:
    """Makes room for `extra` bytes, and returns where they go."""
    if extra > text.capacity - text.end:
        text_grow(text, extra)
    return text.data + text.end


cdef inline int text_append(Text* text, const uint8_t* data, Py_ssize_t length) except -1:
    memcpy(text_reserve(text, length), data, length)
    text.end += length
    return 0


cdef inline void text_drop(Text* text, Py_ssize_t length) noexcept:
    """Removes `length` bytes from the front."""
    text.start += length
    if text.start == text.end:
        text.start = text.end = 0
    if text.capacity > INLINE_TEXT_BYTES:
        text_shrink(text)


cdef inline void text_clear(Text* text) noexcept:
    """Empties the buffer, which also frees its block."""
    text_drop(text, text_length(text))


cdef inline str text_take(Text* text, Py_ssize_t hold):
    """Removes and returns all but the last `hold` bytes."""
    cdef Py_ssize_t length = text_length(text) - hold
    if length <= 0:
        return ""
    taken = str_from_whole(text.data + text.start, length)
    text_drop(text, length)
    return taken
