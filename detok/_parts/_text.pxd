from cpython.unicode cimport PyUnicode_DATA, PyUnicode_New
from libc.stdint cimport uint8_t
from libc.string cimport memcpy

cdef enum:
    INLINE_TEXT_BYTES = 80  # what fits in a stream of 512 bytes

cdef struct Text:
    # data[start:end] is whole UTF-8, decoded and not yet taken. Positions count from `start`.
    uint8_t* data  # inline_data, or a block on the heap
    Py_ssize_t start
    Py_ssize_t end
    Py_ssize_t capacity
    uint8_t inline_data[INLINE_TEXT_BYTES]

cdef int text_grow(Text* text, Py_ssize_t extra) except -1 nogil
cdef void text_shrink(Text* text) noexcept
cdef int text_append_str(Text* text, str string, Py_ssize_t start) except -1
cdef str str_from_whole(const uint8_t* data, Py_ssize_t length)


cdef inline str str_from_ascii(const uint8_t* data, Py_ssize_t length):
    text = PyUnicode_New(length, 0x7F)
    memcpy(PyUnicode_DATA(text), data, length)
    return <str>text


cdef inline void text_init(Text* text) noexcept:
    text.data = text.inline_data
    text.start = text.end = 0
    text.capacity = INLINE_TEXT_BYTES


cdef inline Py_ssize_t text_length(const Text* text) noexcept nogil:
    return text.end - text.start


cdef inline const uint8_t* text_bytes(const Text* text) noexcept:
    return text.data + text.start


cdef inline uint8_t* text_reserve(Text* text, Py_ssize_t extra) except NULL nogil:
    """Makes room for `extra` bytes, and returns where they go."""
    if extra > text.capacity - text.end:
        text_grow(text, extra)
    return text.data + text.end


cdef inline int text_append(Text* text, const uint8_t* data, Py_ssize_t length) except -1:
    memcpy(text_reserve(text, length), data, length)
    text.end += length
    return 0


cdef inline str text_slice(const Text* text, Py_ssize_t start, Py_ssize_t end):
    return str_from_whole(text_bytes(text) + start, end - start) if start < end else ""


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


cdef inline str text_take(Text* text):
    taken = text_slice(text, 0, text_length(text))
    text_clear(text)
    return taken
