from libc.stdint cimport int32_t, uint64_t, uint8_t

cdef struct Watch:
    # An approximate set of ids: their range, and bit `id % 64` of each. All zeros is the empty set.
    uint64_t bits
    int32_t lowest
    int32_t highest

cdef struct Signature:
    # Which byte groups a token has (one bit each), and the group of its last byte.
    uint64_t groups
    uint8_t last_group

cdef struct Starts:
    # The byte groups (one bit each) of some patterns' first bytes, and of their second bytes.
    uint64_t firsts
    uint64_t seconds
