# The cache of whole tokens' strs, which lets the usual step allocate nothing.
#
# An id has one place in it. A cached string survives a few misses on its place, and more if it was
# used, so rare tokens seldom push common ones out.
#
# Relies on buffers/filters.pyx and slots.pyx.

cdef extern from "cpython.h":
    const bint HAS_GIL "DETOK_HAS_GIL"

cdef enum:
    CACHED_STRS = 8192  # a power of two
    FIRST_CREDIT = 3
    FULL_CREDIT = 7
    LONGEST_CACHED_BYTES = 20  # this limit keeps a full cache under 1 MiB

cdef struct CachedStr:
    int32_t id  # -1 while empty
    uint8_t credit  # how many more misses on this place it survives
    uint8_t length  # in characters; here so that counting does not touch the str
    uint8_t last_group  # `Signature.last_group` of the token
    PyObject* text

cdef struct StrCache:
    CachedStr entries[CACHED_STRS]
    uint64_t groups[CACHED_STRS]  # `Signature.groups`; only stops and markers read it
    uint8_t group_by_byte[256]  # `group_of` as a table, which has no branch to mispredict


cdef inline StrCache* cache_new() except NULL:
    cdef StrCache* cache = <StrCache*>PyMem_Malloc(sizeof(StrCache))
    cdef int index
    if cache == NULL:
        raise MemoryError()
    for index in range(CACHED_STRS):
        cache.entries[index] = CachedStr(-1, 0, 0, 0, NULL)
    for index in range(256):
        cache.group_by_byte[index] = group_of(index)
    return cache


cdef inline void cache_free(StrCache* cache) noexcept:
    cdef int index
    for index in range(CACHED_STRS if cache != NULL else 0):
        Py_XDECREF(cache.entries[index].text)
    PyMem_Free(cache)


cdef inline CachedStr* cache_place(StrCache* cache, int32_t id) noexcept:
    return &cache.entries[id & (CACHED_STRS - 1)]


cdef inline str cache_get(StrCache* cache, int32_t id):
    cdef CachedStr* cached = cache_place(cache, id)
    if cached.id != id:
        return None
    cached.credit = FULL_CREDIT
    return <str>cached.text


cdef inline Signature cached_signature(StrCache* cache, int32_t id) noexcept:
    return Signature(cache.groups[id & (CACHED_STRS - 1)], cache_place(cache, id).last_group)


cdef inline int cache_offer(StrCache* cache, int32_t id, str text, Piece piece) except -1:
    """After a miss: stores `text`, unless the entry in its place still has credit."""
    cdef CachedStr* cached = cache_place(cache, id)
    cdef Signature signature
    if cached.credit:
        cached.credit -= 1
    # Without the GIL, threads would race on the entry and fight over the reference count.
    elif HAS_GIL and len(text) * PyUnicode_KIND(text) <= LONGEST_CACHED_BYTES:
        signature = signature_of(piece.data, piece.length, cache.group_by_byte)
        Py_INCREF(text)
        Py_XDECREF(cached.text)
        cached[0] = CachedStr(id, FIRST_CREDIT, len(text), signature.last_group, <PyObject*>text)
        cache.groups[id & (CACHED_STRS - 1)] = signature.groups
    return 0
