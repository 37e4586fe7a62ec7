cdef struct Watch:
    # An approximate set of ids: their range, and bit `id % 64` of each. All zeros is the empty set.
    uint64_t bits
    int32_t lowest
    int32_t highest

cdef struct Starts:
    # The byte groups (one bit each) of some patterns' first bytes, and of their second bytes.
    uint64_t firsts
    uint64_t seconds
