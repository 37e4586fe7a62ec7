cdef enum:
    INLINE_TEXT_BYTES = 80  # the most that keeps a `DecodeStream` within 512 bytes

cdef struct Text:
    # data[start:end] is whole UTF-8, decoded and not yet taken. Positions count from `start`.
    uint8_t* data  # inline_data, or a block on the heap
    Py_ssize_t start
    Py_ssize_t end
    Py_ssize_t capacity
    uint8_t inline_data[INLINE_TEXT_BYTES]

# The writers keep their JSON in a `Text` too.
cdef void text_init(Text* text) noexcept
cdef void text_clear(Text* text) noexcept
cdef int text_grow(Text* text, Py_ssize_t extra) except -1 nogil
