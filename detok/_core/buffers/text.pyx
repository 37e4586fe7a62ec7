# The buffer of decoded text, and the way from its UTF-8 to a str and back.
#
# The buffer is inside the stream while it is small, and on the heap when it is not. A new block
# has room for twice the text that moves to it, so each byte is moved a constant number of times on
# average, even while a long tail is held for a stop string.


cdef inline bytes new_block(Py_ssize_t count, Py_ssize_t size):
    """Uninitialised memory for `count` structs, which is freed with its last reference."""
    if count > cython.cdiv(PY_SSIZE_T_MAX >> 1, size):
        raise MemoryError()
    return PyBytes_FromStringAndSize(NULL, count * size)


cdef inline str str_from_ascii(const uint8_t* data, Py_ssize_t length):
    text = PyUnicode_New(length, 0x7F)
    memcpy(PyUnicode_DATA(text), data, length)
    return <str>text


cdef inline str str_of(const uint8_t* data, Py_ssize_t length, bint is_ascii):
    """For whole characters. `is_ascii` may be False if that is not known."""
    return str_from_ascii(data, length) if is_ascii else str_from_whole(data, length)


cdef inline void text_init(Text* text) noexcept:  # no-cython-lint: inlined in the core only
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
    if text.capacity > INLINE_TEXT_BYTES and text_length(text) < text.capacity >> 3:
        move_to_block(text, 2 * text_length(text))  # optional, so a failure is ignored


cdef inline void text_cut(Text* text, Py_ssize_t length) noexcept:
    """Keeps only the first `length` bytes."""
    text.end = text.start + length


cdef inline void text_clear(Text* text) noexcept:  # no-cython-lint: inlined in the core only
    """Empties the buffer, which also frees its block."""
    text_drop(text, text_length(text))


cdef inline str text_take(Text* text):
    taken = text_slice(text, 0, text_length(text))
    text_clear(text)
    return taken


cdef bint move_to_block(Text* text, Py_ssize_t capacity) noexcept nogil:
    cdef Py_ssize_t length = text_length(text)
    cdef uint8_t* block = text.inline_data
    if capacity > INLINE_TEXT_BYTES:
        block = <uint8_t*>PyMem_RawMalloc(capacity)
        if block == NULL:
            return False
    memmove(block, text.data + text.start, length)
    if text.data != text.inline_data:
        PyMem_RawFree(text.data)
    text.data = block
    text.start = 0
    text.end = length
    text.capacity = max(capacity, <Py_ssize_t>INLINE_TEXT_BYTES)
    return True


cdef int text_grow(Text* text, Py_ssize_t extra) except -1 nogil:
    cdef Py_ssize_t length = text_length(text)
    if extra > (PY_SSIZE_T_MAX >> 1) - length or not move_to_block(text, 2 * length + extra):
        with gil:
            raise MemoryError()
    return 0


cdef int text_append_str(Text* text, str string, Py_ssize_t start) except -1:
    """Appends string[start:]. A lone surrogate is encoded like any other character."""
    cdef Py_ssize_t index, length = len(string)
    cdef int kind = PyUnicode_KIND(string)
    cdef void* data = PyUnicode_DATA(string)
    if PyUnicode_IS_ASCII(string):
        return text_append(text, <const uint8_t*>data + start, length - start)
    cdef uint8_t* out = text_reserve(text, (length - start) * min(kind + 1, 4))
    for index in range(start, length):
        out = write_character(out, PyUnicode_READ(kind, data, index))
    text.end = out - text.data
    return 0


cdef inline uint32_t decode_into(uint16_t* out, Py_ssize_t count, const uint8_t* data) noexcept:
    """Gives all the characters' bits together. It gives up at one that needs more than 16."""
    cdef uint16_t* end = out + count
    cdef uint8_t ascii[8]
    cdef uint32_t first, bits = 0
    cdef int index
    while out < end:
        first = data[0]
        if 0xE0 <= first < 0xF0:
            out[0] = <uint16_t>(first << 12 | (data[1] & 0x3F) << 6 | data[2] & 0x3F)
            data += 3
        elif first < 0x80 and end - out >= 8 and not word_at(data) & TOP_BITS:
            memcpy(ascii, data, 8)
            for index in range(8):
                out[index] = ascii[index]
            out += 7
            data += 8
        elif first < 0x80:
            out[0] = first
            data += 1
        elif first < 0xE0:
            out[0] = (first & 0x1F) << 6 | data[1] & 0x3F
            data += 2
        else:
            return 0x10000
        bits |= out[0]
        out += 1
    return bits


cdef str str_from_whole(const uint8_t* data, Py_ssize_t length):
    """The str of bytes that are known to be whole characters. They are not checked again."""
    cdef Py_ssize_t count = count_characters(data, length)
    if count == length:
        return str_from_ascii(data, length)
    text = PyUnicode_New(count, 0xFFFF)
    cdef uint32_t bits = decode_into(<uint16_t*>PyUnicode_DATA(text), count, data)
    if bits > 0xFFFF:
        return data[:length].decode("utf-8", "surrogatepass")
    # A str compares wrongly unless it has the narrowest width that fits its characters.
    return <str>text if bits > 0xFF else PyUnicode_FromKindAndData(2, PyUnicode_DATA(text), count)
