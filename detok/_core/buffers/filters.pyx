# Quick tests that a token cannot begin a stop or a marker: by its id, and by the bytes that it has.
#
# Bytes fall into 64 groups. A pattern can begin in a token only if the token has the groups of
# both its first two bytes, or ends in the group of the first.


cdef inline bint watches(const Watch* watch, int32_t id) noexcept nogil:
    return (watch.lowest <= id) & (id <= watch.highest) & (watch.bits >> (id & 63))


cdef inline void watch_more(Watch* watch, Watch more) noexcept:
    if more.bits:
        watch.lowest = min(watch.lowest, more.lowest) if watch.bits else more.lowest
        watch.highest = max(watch.highest, more.highest) if watch.bits else more.highest
        watch.bits |= more.bits


cdef inline void watch_all(Watch* watch) noexcept:
    watch[0] = Watch(~0ULL, -2 ** 31, 2 ** 31 - 1)


cdef inline int watch_id(Watch* watch, object id) except -1:
    if 0 <= id < OVERSIZE:
        watch_more(watch, Watch(1ULL << (<int32_t>id & 63), id, id))
    else:
        watch_all(watch)
    return 0


cdef inline uint8_t group_of(uint8_t byte) noexcept:
    """Each letter and the space has a group of its own. All that is not ASCII shares one."""
    return min(byte, 0x7F) & 63


cdef inline bint may_begin(const Starts* starts, uint64_t groups, uint8_t last_group) noexcept:
    """For a token with bytes of these groups (one bit each), which ends in `last_group`."""
    cdef bint has_first = groups & starts.firsts != 0
    cdef bint has_second = groups & starts.seconds != 0
    return has_first & has_second | starts.firsts >> last_group & 1  # `&`, `|`: no branch
