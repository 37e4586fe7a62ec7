# Numbers as decimal digits. Each function writes at `out`, and returns the new end.
#
# A copy of a fixed size is the fastest, so a function may also write past that end.

cimport cython
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy, memset

cdef enum:
    MOST_DIGITS = 20
    NUMBER_ROOM = 48  # what a number needs at `out`, with all that is written past its end


@cython.cdivision(True)
cdef inline uint8_t* write_digits(uint8_t* out, uint64_t value) noexcept:
    cdef uint8_t digits[2 * MOST_DIGITS]
    cdef int start = MOST_DIGITS, pair
    while value >= 100:
        pair = <int>(value % 100)
        value //= 100
        start -= 2
        digits[start] = c"0" + pair // 10
        digits[start + 1] = c"0" + pair % 10
    if value >= 10:
        out[0] = <uint8_t>(c"0" + value // 10)
        out += 1
    out[0] = <uint8_t>(c"0" + value % 10)
    memcpy(out + 1, digits + start, MOST_DIGITS)
    return out + 1 + MOST_DIGITS - start


cdef inline bint is_moderate(double magnitude) noexcept:
    """Whether `write_moderate` can take it: its arithmetic then fits in 128 bits."""
    return 2e-10 <= magnitude < 1e9


@cython.cdivision(True)
cdef inline uint8_t* write_moderate(uint8_t* out, double magnitude) noexcept:
    """Writes the fewest digits that read back as the same double: the digits of `repr`.

    The value, and the points halfway to its two neighbours, are scaled to integers of 18 or 19
    digits. Last digits are dropped for as long as a number is left between the two points.
    """
    cdef uint64_t bits, fives = 1, square = 5
    memcpy(&bits, &magnitude, 8)
    cdef uint64_t leading_one = (<uint64_t>1) << 52
    cdef uint64_t mantissa = bits & (leading_one - 1) | leading_one
    cdef int power_of_two = <int>(bits >> 52) - 1023
    cdef int places = 17 - (power_of_two * 78913 >> 18)  # times log10(2), rounded down
    cdef int bit, shift = 54 - power_of_two - places
    for bit in range(5):
        if places >> bit & 1:
            fives *= square
        square *= square
    cdef uint64_t low = scaled(4 * mantissa - 2 + (mantissa == leading_one), fives, shift)
    cdef uint64_t high = scaled(4 * mantissa + 2, fives, shift)
    cdef uint64_t digits = scaled(4 * mantissa, fives, shift)
    cdef uint64_t dropped = 0
    cdef bint more_dropped = (4 * mantissa) << (64 - shift) != 0
    while high // 10 > low // 10:
        more_dropped |= dropped != 0
        dropped = digits % 10
        low, digits, high = low // 10, digits // 10, high // 10
        places -= 1
    if digits == low or dropped > 5 or (dropped == 5 and (more_dropped or digits & 1)):
        digits += 1
    return write_with_point(out, digits, places)


cdef inline uint64_t scaled(uint64_t left, uint64_t right, int shift) noexcept:
    """`left * right >> shift`, for a shift from 1 to 63. Not every compiler has 128-bit ints."""
    cdef uint64_t half = 0xFFFFFFFFU
    cdef uint64_t inner = (left >> 32) * (right & half) + ((left & half) * (right & half) >> 32)
    cdef uint64_t outer = (left & half) * (right >> 32) + (inner & half)
    cdef uint64_t top = (left >> 32) * (right >> 32) + (inner >> 32) + (outer >> 32)
    return top << (64 - shift) | (left * right) >> shift


cdef inline uint8_t* write_with_point(uint8_t* out, uint64_t value, int places) noexcept:
    """Writes `value` over ten to the power of `places`, in a form that reads back as a float."""
    cdef uint8_t digits[NUMBER_ROOM]
    cdef int count = <int>(write_digits(digits, value) - digits)
    cdef int whole = count - places
    if places <= 0:
        memcpy(out, digits, count)
        memset(out + count, c"0", 2 - places)
        out[whole] = c"."
        return out + whole + 2
    if whole > 0:
        memcpy(out, digits, MOST_DIGITS)
        out[whole] = c"."
        memcpy(out + whole + 1, digits + whole, MOST_DIGITS)
        return out + count + 1
    if whole > -5:
        memcpy(out, b"0.0000", 6)
        memcpy(out + 2 - whole, digits, MOST_DIGITS)
        return out + 2 + places
    out[0] = digits[0]
    out[1] = c"."
    memcpy(out + 2, digits + 1, count - 1)
    out += count + (count > 1)
    out[0] = c"e"
    out[1] = c"-"
    return write_digits(out + 2, 1 - whole)
