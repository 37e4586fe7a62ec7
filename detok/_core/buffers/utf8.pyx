# UTF-8: where characters end, and what bad bytes become.

cdef enum:
    REPLACEMENT_BYTES = 3  # U+FFFD, the most that one bad byte can grow to

cdef struct Unfinished:
    # The bytes so far of a character that may still become valid.
    uint8_t bytes[4]
    uint8_t length
    uint8_t from_prompt  # how many of them are the prompt's


cdef inline bint ends_with_mark(str text) except -1:
    """A "mark" is U+FFFD, which may stand for a character that is not finished yet."""
    return len(text) != 0 and text[len(text) - 1] == 0xFFFD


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
    if not is_continuation(byte):
        return False
    if position > 1:
        return True
    # The second byte rules out overlong forms, surrogates and anything past U+10FFFF.
    if first == 0xE0:
        return byte >= 0xA0
    if first == 0xED:
        return byte < 0xA0
    if first == 0xF0:
        return byte >= 0x90
    return first != 0xF4 or byte < 0x90


cdef inline uint8_t* write_replacement(uint8_t* out) noexcept nogil:
    out[0] = 0xEF
    out[1] = 0xBF
    out[2] = 0xBD
    return out + REPLACEMENT_BYTES


cdef inline uint8_t* write_cut(uint8_t* out, Unfinished* character, bint each_byte) noexcept nogil:
    """Gives up on an unfinished character. What the prompt began gives no U+FFFD."""
    cdef int _
    if each_byte:
        for _ in range(character.length - character.from_prompt):
            out = write_replacement(out)
    elif character.length and not character.from_prompt:
        out = write_replacement(out)
    character.length = character.from_prompt = 0
    return out


cdef inline uint8_t* write_repaired(
    uint8_t* out, const uint8_t* data, Py_ssize_t length, Unfinished* character, bint each_byte
) noexcept nogil:
    """Writes whole characters, and U+FFFD for bad bytes; a last part waits in `character`.

    `out` needs room for REPLACEMENT_BYTES * (length + 3). Returns its new end.
    """
    cdef Py_ssize_t index
    cdef int position
    cdef uint8_t byte
    for index in range(length):
        byte = data[index]
        if character.length:
            if continues(character.bytes[0], character.length, byte):
                character.bytes[character.length] = byte
                character.length += 1
                if character.length == sequence_length(character.bytes[0]):
                    for position in range(4):  # copying all four is quicker than `length`
                        out[position] = character.bytes[position]
                    out += character.length
                    character.length = character.from_prompt = 0
                continue
            out = write_cut(out, character, each_byte)
        if byte < 0x80:
            out[0] = byte
            out += 1
        elif sequence_length(byte):
            character.bytes[0] = byte
            character.length = 1
        else:
            out = write_replacement(out)
    return out


cdef inline int continuations_in(uint64_t word) noexcept nogil:
    """How many of eight bytes are continuation bytes."""
    return ((word & ~(word << 1) & 0x8080808080808080ULL) >> 7) * 0x0101010101010101ULL >> 56


cdef inline Py_ssize_t count_characters(const uint8_t* data, Py_ssize_t length) noexcept nogil:
    cdef Py_ssize_t index, count = length
    cdef uint64_t word
    for index in range(0, length - 7, 8):
        memcpy(&word, data + index, 8)
        count -= continuations_in(word)
    for index in range(length & ~7, length):
        count -= is_continuation(data[index])
    return count


cdef inline int valid_start(const uint8_t* data, Py_ssize_t length) noexcept nogil:
    """How many of the bytes are a valid start of the character at `data`."""
    cdef int position, needed = <int>min(sequence_length(data[0]), length)
    for position in range(1, needed):
        if not continues(data[0], position, data[position]):
            return position
    return needed


cdef inline bint is_whole(const uint8_t* data, Py_ssize_t length) noexcept nogil:
    cdef Py_ssize_t index = 0
    cdef int needed
    while index < length:
        needed = sequence_length(data[index])
        if needed == 0 or valid_start(data + index, length - index) < needed:
            return False
        index += needed
    return True


cdef inline int unfinished_tail(const uint8_t* data, Py_ssize_t length) noexcept nogil:
    """How many bytes at the end begin a character that they do not finish."""
    cdef int tail
    cdef const uint8_t* start
    for tail in range(1, <int>min(length, 3) + 1):
        start = data + length - tail
        if sequence_length(start[0]) > tail and valid_start(start, tail) == tail:
            return tail
    return 0
