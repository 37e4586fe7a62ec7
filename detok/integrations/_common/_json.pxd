cimport cython
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, strlen

cdef extern from "_cpython.h":
    void prefetch "DETOK_PREFETCH"(const void* address) noexcept


@cython.final
@cython.no_gc
cdef class JsonWriter:
    cdef uint8_t* data
    cdef Py_ssize_t length  # lower it to drop what was written last
    cdef Py_ssize_t capacity

    cpdef int raw(self, bytes json) except -1
    cpdef int string(self, str text) except -1
    cpdef int integer(self, int64_t value) except -1
    cpdef int number(self, double value) except -1
    cpdef int open_logprob(self, str token, bytes token_bytes, double logprob) except -1
    cpdef bytes take(self)
    cpdef str take_str(self)

    cdef int grow(self, Py_ssize_t extra) except -1
    cdef void clear(self) noexcept


cdef enum:
    FRAGMENT_BYTES = 118
    FRAGMENT_SLOTS = 32768  # 4 MiB, of which only the pages in use take memory

cdef struct Fragment:
    # One id's token as a JSON string, then its bytes as a JSON array.
    int64_t id
    uint8_t token_length  # 0 in an empty slot
    uint8_t array_length
    uint8_t data[FRAGMENT_BYTES]


@cython.final
cdef class LogprobEntries:
    cdef object _describe
    cdef Fragment* _fragments

    cpdef int open(self, JsonWriter writer, int64_t id, double logprob) except -1
    cdef int _open_and_keep(self, JsonWriter writer, int64_t id, double logprob) except -1


cdef inline void prefetch_entry(LogprobEntries entries, int64_t id) noexcept:
    """Called for a whole row first, this lets the waits for memory overlap."""
    cdef Fragment* slot = &entries._fragments[<uint64_t>id % FRAGMENT_SLOTS]
    prefetch(slot)
    prefetch(&slot.data[FRAGMENT_BYTES // 2])
    prefetch(&slot.data[FRAGMENT_BYTES - 1])


cdef inline uint8_t* reserve(JsonWriter writer, Py_ssize_t extra) except NULL:
    """Makes room for `extra` bytes, and returns where they go."""
    if extra >= writer.capacity - writer.length:
        writer.grow(extra)
    return writer.data + writer.length


cdef inline int put(JsonWriter writer, const void* json, Py_ssize_t length) except -1:
    memcpy(reserve(writer, length), json, length)
    writer.length += length
    return 0


cdef inline int put_literal(JsonWriter writer, const char* json) except -1:
    return put(writer, json, strlen(json))
