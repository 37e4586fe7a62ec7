from cpython.unicode cimport PyUnicode_DATA, PyUnicode_New
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

cdef enum:
    REPLACEMENT_BYTES = 3  # U+FFFD, the most that one bad byte can grow to

cdef struct Unfinished:
    # The bytes so far of a character that may still become valid.
    uint8_t bytes[4]
    uint8_t length
    uint8_t from_prompt  # how many of them are the prompt's

cdef str str_from_whole(const uint8_t* data, Py_ssize_t length)
cdef Py_ssize_t count_characters(const uint8_t* data, Py_ssize_t length) noexcept
cdef bint is_whole(const uint8_t* data, Py_ssize_t length) noexcept
cdef int unfinished_tail(const uint8_t* data, Py_ssize_t length) noexcept
cdef bint is_ascii(const uint8_t* data, Py_ssize_t length) noexcept
cdef uint64_t signature(const uint8_t* data, Py_ssize_t length) noexcept


cdef inline str str_from_ascii(const uint8_t* data, Py_ssize_t length):
    text = PyUnicode_New(length, 0x7F)
    memcpy(PyUnicode_DATA(text), data, length)
    return <str>text


cdef inline bint ends_with_mark(str text) except -1:
    return len(text) != 0 and text[len(text) - 1] == 0xFFFD


cdef inline bint is_continuation(uint8_t byte) noexcept:
    return (byte & 0xC0) == 0x80


cdef inline int sequence_length(uint8_t first) noexcept:
    """The bytes in a character that starts with `first`, or 0 if none can."""
    if first < 0x80:
        return 1
    if first < 0xC2 or first > 0xF4:
        return 0
    return 2 + (first >= 0xE0) + (first >= 0xF0)


cdef inline bint continues(uint8_t first, int position, uint8_t byte) noexcept:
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


cdef inline uint8_t* write_character(uint8_t* out, uint32_t code) noexcept:
    if code < 0x80:
        out[0] = <uint8_t>code
        return out + 1
    cdef int position, length = 2 + (code >= 0x800) + (code >= 0x10000)
    for position in range(length - 1, 0, -1):
        out[position] = 0x80 | code & 0x3F
        code >>= 6
    out[0] = <uint8_t>(0xFF00 >> length | code)
    return out + length


cdef inline uint8_t* write_replacement(uint8_t* out) noexcept:
    out[0] = 0xEF
    out[1] = 0xBF
    out[2] = 0xBD
    return out + REPLACEMENT_BYTES


cdef inline uint8_t* write_cut(uint8_t* out, Unfinished* character, bint each_byte) noexcept:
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
) noexcept:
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
                    for position in range(4):  # a fixed size copies fastest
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
