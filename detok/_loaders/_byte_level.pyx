"""The ByteLevel alphabet, which writes each byte as one printable character."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize

cdef enum:
    ALPHABET_END = 324  # 256, and the 68 bytes that are not printable
    UNMAPPED = -1

cdef short byte_of[ALPHABET_END]


cdef void fill_alphabet() noexcept:
    cdef short byte, stand_in = 256
    for byte in range(256):
        if 0x21 <= byte <= 0x7E or (byte >= 0xA1 and byte != 0xAD):
            byte_of[byte] = byte
        else:
            byte_of[byte] = UNMAPPED
            byte_of[stand_in] = byte
            stand_in += 1


fill_alphabet()


cdef bytes token_bytes(str token):
    cdef Py_UCS4 character
    cdef Py_ssize_t length = 0
    for character in token:
        if <unsigned int>character >= ALPHABET_END or byte_of[<int>character] == UNMAPPED:
            return token.encode("utf-8")
    cdef bytes piece = PyBytes_FromStringAndSize(NULL, len(token))
    cdef char* out = PyBytes_AS_STRING(piece)
    for character in token:
        out[length] = <char>byte_of[<int>character]
        length += 1
    return piece


def byte_level_pieces(tokens):
    """Each token's bytes; its own UTF-8 if it has a character outside the alphabet."""
    return [None if token is None else token_bytes(token) for token in tokens]
