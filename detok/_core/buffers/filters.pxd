from libc.stdint cimport int32_t, uint64_t, uint8_t

cdef struct Watch:
    # Some ids: their range, and bit `id % 64` of each. All zeros is no id.
    uint64_t bits
    int32_t lowest
    int32_t highest

cdef struct Signature:
    # Of a token.
    uint64_t groups
    uint8_t last_group

cdef struct Starts:
    # Of some patterns: the groups of their first bytes, and of their second.
    uint64_t firsts
    uint64_t seconds
