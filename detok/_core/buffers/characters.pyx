# One character as UTF-8, plain or inside a JSON string. The writers' extension includes this too.
#
# Each function writes at `out`, where there must be room, and returns the new end.

cdef enum:
    LONGEST_ESCAPE = 6

cdef const char* HEX_DIGITS = b"0123456789abcdef"
cdef const char* SHORT_ESCAPES = b"btn\0fr"  # from U+0008 on


cdef inline uint8_t* write_character(uint8_t* out, uint32_t code) noexcept nogil:
    if code < 0x80:
        out[0] = <uint8_t>code
        return out + 1
    cdef int position, length = 2 + (code >= 0x800) + (code >= 0x10000)
    for position in range(length - 1, 0, -1):
        out[position] = 0x80 | code & 0x3F
        code >>= 6
    out[0] = <uint8_t>(0xFF00 >> length | code)
    return out + length


cdef inline bint json_must_escape(uint32_t code) noexcept:
    return code < 0x20 or code == c'"' or code == c"\\"


cdef uint8_t* write_escape(uint8_t* out, uint32_t code) noexcept:
    """`code` is below 0x10000."""
    cdef int position
    out[0] = c"\\"
    if code == c'"' or code == c"\\":
        out[1] = <uint8_t>code
        return out + 2
    if 0x08 <= code <= 0x0D and SHORT_ESCAPES[code - 0x08]:
        out[1] = SHORT_ESCAPES[code - 0x08]
        return out + 2
    out[1] = c"u"
    for position in range(4):
        out[2 + position] = HEX_DIGITS[code >> (12 - 4 * position) & 0xF]
    return out + LONGEST_ESCAPE
