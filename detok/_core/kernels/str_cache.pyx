# The cache of whole tokens' strs, which lets the usual step allocate nothing.
#
# An id has one place in it. A cached string survives a few misses on its place, and more if it was
# used, so rare tokens seldom push common ones out.

cdef enum:
    CACHED_STRS = 8192  # a power of two
    FIRST_CREDIT = 3
    FULL_CREDIT = 7
    LONGEST_CACHED_BYTES = 20  # this limit keeps a full cache under 1 MiB

cdef struct CachedStr:
    int32_t tag  # `~id`, so that an entry of zeros is empty
    uint8_t credit  # how many more misses on this place it survives
    uint8_t length  # in characters; here so that counting does not touch the str
    uint8_t last_group  # the group (see filters.pyx) of the token's last byte
    PyObject* text

cdef struct StrCache:
    CachedStr entries[CACHED_STRS]
    uint64_t groups[CACHED_STRS]  # of each token's bytes; only stops and markers read them


cdef inline void cache_release(StrCache* cache) noexcept:
    for index in range(CACHED_STRS):
        Py_XDECREF(cache.entries[index].text)


cdef inline CachedStr* cache_place(StrCache* cache, int32_t id) noexcept:
    return &cache.entries[id & (CACHED_STRS - 1)]


cdef inline str cache_get(StrCache* cache, int32_t id):
    cdef CachedStr* cached = cache_place(cache, id)
    if cached.tag != ~id:
        return None
    cached.credit = FULL_CREDIT
    return <str>cached.text


cdef inline int cache_offer(StrCache* cache, int32_t id, str text, Piece piece) except -1:
    """After a miss: stores `text`, unless the entry in its place still has credit."""
    cdef CachedStr* cached = cache_place(cache, id)
    cdef uint64_t groups = 0
    cdef uint8_t last_group = 0
    if cached.credit:
        cached.credit -= 1
    # Without the GIL, threads would race on the entry and fight over the reference count.
    elif HAS_GIL and len(text) * PyUnicode_KIND(text) <= LONGEST_CACHED_BYTES:
        for index in range(piece.length):
            last_group = group_of(piece.data[index])
            groups |= 1ULL << last_group
        Py_INCREF(text)
        Py_XDECREF(cached.text)
        cached[0] = CachedStr(~id, FIRST_CREDIT, len(text), last_group, <PyObject*>text)
        cache.groups[id & (CACHED_STRS - 1)] = groups
    return 0
