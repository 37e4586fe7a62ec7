# UTF-8: where characters end, and what bad bytes become.

cdef enum:
    REPLACEMENT = 0xFFFD
    REPLACEMENT_BYTES = 3  # the most that one bad byte can grow to

# The eight bytes at offset n are a mask that keeps the last n bytes of a word.
cdef const uint8_t* LAST_BYTES = b"\0\0\0\0\0\0\0\0\xff\xff\xff\xff\xff\xff\xff\xff"


cdef inline bint is_continuation(uint8_t byte) noexcept nogil:
    return (byte & 0xC0) == 0x80


cdef inline int sequence_length(uint8_t first) noexcept nogil:
    """The bytes in a character that starts with `first`, or 0 if none can."""
    if first < 0x80:
        return 1
    if first < 0xC2 or first > 0xF4:
        return 0
    return 2 + (first >= 0xE0) + (first >= 0xF0)


cdef inline bint continues(uint8_t first, int position, uint8_t byte) noexcept nogil:
    """Whether `byte` is valid at `position` of a character that starts with `first`."""
    if position > 1:
        return is_continuation(byte)
    # The second byte rules out overlong forms, surrogates and anything past U+10FFFF.
    cdef uint8_t lowest = 0xA0 if first == 0xE0 else 0x90 if first == 0xF0 else 0x80
    cdef uint8_t highest = 0x9F if first == 0xED else 0x8F if first == 0xF4 else 0xBF
    return lowest <= byte <= highest


cdef inline uint8_t* write_cut(uint8_t* out, Unfinished* character, bint each_byte) noexcept nogil:
    """Gives up on an unfinished character. What the prompt began gives no U+FFFD."""
    cdef int _, marks = character.length if each_byte else character.length != 0
    for _ in range(marks - character.from_prompt):
        out = write_character(out, REPLACEMENT)
    character.length = character.from_prompt = 0
    return out


cdef inline uint8_t* write_repaired(
    uint8_t* out, const uint8_t* data, Py_ssize_t length, Unfinished* character, bint each_byte
) noexcept nogil:
    """Writes whole characters, and U+FFFD for bad bytes; a last part waits in `character`.

    `out` needs room for REPLACEMENT_BYTES * (length + 3). Returns its new end.
    """
    cdef Unfinished begun = character[0]
    cdef int needed
    cdef Py_ssize_t index
    for index in range(length):
        byte = data[index]
        if begun.length and not continues(begun.bytes[0], begun.length, byte):
            out = write_cut(out, &begun, each_byte)
        needed = sequence_length(begun.bytes[0] if begun.length else byte)
        if needed == 0:
            out = write_character(out, REPLACEMENT)
        elif begun.length + 1 < needed:
            begun.bytes[begun.length] = byte
            begun.length += 1
        else:
            memcpy(out, begun.bytes, 3)  # a fixed size copies fastest
            out[begun.length] = byte
            out += needed
            begun.length = begun.from_prompt = 0
    character[0] = begun
    return out


cdef inline uint64_t word_at(const uint8_t* data) noexcept nogil:
    cdef uint64_t word
    memcpy(&word, data, 8)
    return word


cdef inline int continuations_in(uint64_t word) noexcept nogil:
    """How many of eight bytes are continuation bytes."""
    return ((word & ~(word << 1) & TOP_BITS) >> 7) * 0x0101010101010101ULL >> 56


cdef inline Py_ssize_t count_characters(const uint8_t* data, Py_ssize_t length) noexcept nogil:
    cdef Py_ssize_t index = 0, count = length
    cdef uint64_t mask
    while index + 8 <= length and not word_at(data + index) & TOP_BITS:
        index += 8
    while index + 8 <= length:
        count -= continuations_in(word_at(data + index))
        index += 8
    if length >= 8:  # the last eight bytes, masked to those that the loops have not read
        mask = word_at(LAST_BYTES + (length - index))
        return count - continuations_in(word_at(data + length - 8) & mask)
    for index in range(length):
        count -= is_continuation(data[index])
    return count


cdef inline bint is_whole(const uint8_t* data, Py_ssize_t length) noexcept nogil:
    cdef Py_ssize_t index, start = 0, end = 0  # of the character
    for index in range(length):
        if index == end:
            start, end = index, index + sequence_length(data[index])
        elif index > end or not continues(data[start], index - start, data[index]):
            return False
    return end == length
