"""UTF-8: where characters end, what bad bytes become, and how whole text turns into a str."""

from cpython.unicode cimport PyUnicode_DATA, PyUnicode_New
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

ctypedef fused CodeUnit:
    uint8_t
    uint16_t
    uint32_t


cdef bint is_ascii(const uint8_t* data, Py_ssize_t length) noexcept:
    cdef uint64_t word, seen = 0
    cdef Py_ssize_t index = 0
    if length < 8:
        for index in range(length):
            seen |= data[index]
    else:
        memcpy(&seen, data + length - 8, 8)
        while index < length - 8:
            memcpy(&word, data + index, 8)
            seen |= word
            index += 8
    return not seen & 0x8080808080808080ULL


cdef inline void decode_into(CodeUnit* out, Py_ssize_t count, const uint8_t* data) noexcept:
    cdef Py_ssize_t index
    cdef uint32_t first
    for index in range(count):
        first = data[0]
        if first < 0x80:
            out[index] = <CodeUnit>first
            data += 1
        elif first < 0xE0:
            out[index] = <CodeUnit>((first & 0x1F) << 6 | data[1] & 0x3F)
            data += 2
        elif first < 0xF0:
            out[index] = <CodeUnit>((first & 0x0F) << 12 | (data[1] & 0x3F) << 6 | data[2] & 0x3F)
            data += 3
        else:
            out[index] = <CodeUnit>(
                (first & 0x07) << 18
                | (data[1] & 0x3F) << 12
                | (data[2] & 0x3F) << 6
                | data[3] & 0x3F
            )
            data += 4


cdef str str_from_whole(const uint8_t* data, Py_ssize_t length):
    """The str of bytes that are known to be whole characters. They are not checked again."""
    cdef Py_ssize_t index, count = 0
    cdef uint8_t highest = 0
    if is_ascii(data, length):
        return str_from_ascii(data, length)
    for index in range(length):
        count += not is_continuation(data[index])
        highest = max(highest, data[index])
    # CPython needs the narrowest width that fits, and the highest lead byte tells which.
    if highest < 0xC4:
        text = PyUnicode_New(count, 0xFF)
        decode_into(<uint8_t*>PyUnicode_DATA(text), count, data)
    elif highest < 0xF0:
        text = PyUnicode_New(count, 0xFFFF)
        decode_into(<uint16_t*>PyUnicode_DATA(text), count, data)
    else:
        text = PyUnicode_New(count, 0x10FFFF)
        decode_into(<uint32_t*>PyUnicode_DATA(text), count, data)
    return <str>text


cdef Py_ssize_t count_characters(const uint8_t* data, Py_ssize_t length) noexcept:
    cdef Py_ssize_t index, count = 0
    for index in range(length):
        count += not is_continuation(data[index])
    return count


cdef inline int valid_start(const uint8_t* data, Py_ssize_t length) noexcept:
    """How many of the bytes are a valid start of the character at `data`."""
    cdef int position, needed = <int>min(sequence_length(data[0]), length)
    for position in range(1, needed):
        if not continues(data[0], position, data[position]):
            return position
    return needed


cdef bint is_whole(const uint8_t* data, Py_ssize_t length) noexcept:
    cdef Py_ssize_t index = 0
    cdef int needed
    while index < length:
        needed = sequence_length(data[index])
        if needed == 0 or valid_start(data + index, length - index) < needed:
            return False
        index += needed
    return True


cdef int unfinished_tail(const uint8_t* data, Py_ssize_t length) noexcept:
    """How many bytes at the end begin a character that they do not finish."""
    cdef int tail
    cdef const uint8_t* start
    for tail in range(1, <int>min(length, 3) + 1):
        start = data + length - tail
        if sequence_length(start[0]) > tail and valid_start(start, tail) == tail:
            return tail
    return 0


cdef uint64_t signature(const uint8_t* data, Py_ssize_t length) noexcept:
    """One bit for each group of characters in the text: no bit in common, no character in common.

    The characters that stop strings tend to start with share no group with those that most
    tokens have, which are small letters, the space and all that is not ASCII.
    """
    cdef uint64_t bits = 0
    cdef Py_ssize_t index
    cdef uint8_t byte
    for index in range(length):
        byte = data[index]
        if byte >= 0xC0:
            bits |= 1ULL << (0x30 + (byte & 7))  # with the digits
        elif 0x61 <= byte <= 0x7A:
            bits |= 1ULL << 0x1F  # with the underscore
        elif byte < 0x80:
            bits |= 1ULL << (byte if byte < 0x40 else byte & 0x1F)
    return bits
