cimport cython
from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t, uint64_t

cdef struct Node:
    uint32_t first_child  # children are numbered in a row
    uint32_t fallback  # the node of the longest proper suffix
    uint32_t hold  # the longest suffix that can still grow into a stop, in bytes
    int32_t match  # the first stop in the list that ends here, or -1
    uint16_t children

cdef struct Scan:
    uint32_t node
    Py_ssize_t end  # one past the last byte that was read


@cython.final
@cython.no_gc
cdef class StopMatcher:
    cdef tuple stops
    cdef frozenset stop_set
    cdef Py_ssize_t bytes_used
    cdef Node* nodes  # one block, with `rows` and `labels` after them
    cdef uint8_t* labels  # the byte that leads to each node
    cdef uint32_t* lengths  # of each stop, in bytes
    cdef uint32_t* rows  # the next node, for each class of byte, of the first `dense` nodes
    cdef uint64_t starts  # the `signature` of the stops' first characters
    cdef uint32_t dense
    cdef uint32_t width
    cdef uint8_t classes[256]  # 0 for a byte that is in no stop

    cdef int _allocate(self, const uint8_t** texts, Py_ssize_t total) except -1
    cdef int _build(self, const uint8_t** texts, Py_ssize_t total) except -1
    cdef Scan scan(
        self, uint32_t node, const uint8_t* data, Py_ssize_t start, Py_ssize_t end
    ) noexcept
    cdef bint has(self, str text) except -1


cdef StopMatcher matcher_for(object stop, str name)
