# The window of ids that a stream retains, in a ring of fixed size.
#
#   [:read_offset]  the prefix: the ids that the last text came from
#   [read_offset:]  the ids whose text is not complete yet
#
# Offsets count from `head`. Draining rebases them, so the prefix always starts at 0. An empty ring
# means that the text has not begun.


cdef inline int32_t ring_get(const Ring* ring, int offset) noexcept nogil:
    return ring.ids[(ring.head + offset) & (RING_CAPACITY - 1)]


cdef inline int ring_unread(const Ring* ring) noexcept nogil:
    return ring.size - ring.read_offset


cdef inline bint ring_is_settled(const Ring* ring) noexcept nogil:
    """Whether the text has begun and no id waits to be completed."""
    return ring.read_offset == ring.size and ring.size != 0


cdef inline void ring_clear(Ring* ring) noexcept nogil:
    ring.head = ring.size = ring.read_offset = 0


cdef inline void ring_copy(Ring* target, const Ring* source) noexcept:
    cdef int offset
    target.head, target.size, target.read_offset = 0, source.size, source.read_offset
    for offset in range(source.size):
        target.ids[offset] = ring_get(source, offset)


cdef inline void ring_drain(Ring* ring, int new_prefix, int unread) noexcept nogil:
    """Drops the ids below `new_prefix` and rebases, leaving the last `unread` ids unread."""
    ring.head = (ring.head + new_prefix) & (RING_CAPACITY - 1)
    ring.size -= new_prefix
    ring.read_offset = ring.size - min(unread, ring.size)


cdef inline void ring_append(Ring* ring, int32_t id) noexcept nogil:
    if ring.size == RING_CAPACITY:
        ring_drain(ring, 1, ring_unread(ring))
    ring.ids[(ring.head + ring.size) & (RING_CAPACITY - 1)] = id
    ring.size += 1


cdef inline void ring_prepend(Ring* ring, int32_t id) noexcept:
    ring.head = (ring.head - 1) & (RING_CAPACITY - 1)
    ring.ids[ring.head] = id
    ring.size += 1


cdef inline void ring_replace(Ring* ring, int32_t id) noexcept nogil:
    """Makes `id` the ring's only id. For a step after which no text waits."""
    ring.head = 0
    ring.size = ring.read_offset = 1
    ring.ids[0] = id


cdef inline list ring_list(const Ring* ring):
    cdef int offset
    ids = []
    for offset in range(ring.size):
        ids.append(ring_get(ring, offset))
    return ids
