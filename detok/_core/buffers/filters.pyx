# Quick tests that a token cannot begin a stop or a marker: by its id, and by the bytes that it has.
#
# Bytes fall into 64 groups. A pattern can begin in a token only if the token has the groups of
# both its first two bytes, or ends in the group of the first.


cdef inline bint watches(const Watch* watch, int32_t id) noexcept:
    return (watch.lowest <= id) & (id <= watch.highest) & (watch.bits >> (id & 63))


cdef inline void watch_more(Watch* watch, Watch more) noexcept:
    if more.bits:
        watch.lowest = min(watch.lowest, more.lowest) if watch.bits else more.lowest
        watch.highest = max(watch.highest, more.highest) if watch.bits else more.highest
        watch.bits |= more.bits


cdef inline void watch_all(Watch* watch) noexcept:
    watch[0] = Watch(~0ULL, INT32_MIN, INT32_MAX)


cdef inline int watch_id(Watch* watch, object id) except -1:
    cdef int32_t small
    if 0 <= id <= INT32_MAX:
        small = id
        watch_more(watch, Watch(1ULL << (small & 63), small, small))
    else:
        watch_all(watch)
    return 0


cdef inline uint8_t group_of(uint8_t byte) noexcept:
    """Each small letter and the space has a group of its own. Rarer bytes share groups."""
    if byte >= 0x80:
        return 60 + (byte & 3) if byte >= 0xC0 else 59
    if 0x61 <= byte <= 0x7A:
        return byte - 0x61
    if 0x41 <= byte <= 0x5A:
        return 26 + (byte & 7)
    return 34 if byte == 0x20 else 35 if byte < 0x20 else 36 + byte % 23


cdef inline Signature signature_of(
    const uint8_t* data, Py_ssize_t length, const uint8_t* group_by_byte
) noexcept:
    cdef Signature signature = Signature(0, 0)
    cdef Py_ssize_t index
    for index in range(length):
        signature.last_group = group_by_byte[data[index]]
        signature.groups |= 1ULL << signature.last_group
    return signature


cdef inline void add_start(Starts* starts, const uint8_t* pattern, Py_ssize_t length) noexcept:
    starts.firsts |= 1ULL << group_of(pattern[0])
    starts.seconds |= 1ULL << group_of(pattern[length > 1])


cdef inline bint may_begin(const Starts* starts, Signature token) noexcept:
    cdef bint has_first = token.groups & starts.firsts != 0
    cdef bint has_second = token.groups & starts.seconds != 0
    return has_first & has_second | starts.firsts >> token.last_group & 1  # `&`, `|`: no branch
