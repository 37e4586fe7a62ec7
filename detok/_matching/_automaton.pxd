cimport cython
from libc.stdint cimport int32_t, uint8_t, uint32_t
from libc.string cimport memchr

from detok._parts._filters cimport Starts

cdef struct Node:
    uint32_t first_child  # children are numbered in a row, up to the next node's first child
    uint32_t fallback  # the node of the longest proper suffix
    uint32_t hold  # the longest suffix that can still grow into a pattern, in bytes
    int32_t match  # the first pattern in the list that ends here, or -1

cdef struct Pairs:
    # For each byte, a bit for each bucket of patterns that has it first, and that has it second.
    uint8_t first[256]
    uint8_t second[256]

cdef struct Graph:
    # Only this module reads it. It goes by address, so threads count no reference to it.
    Node* nodes  # one block, with `rows`, `labels` and `pairs` after them
    uint8_t* labels  # the byte that leads to each node
    uint32_t* rows  # the next node, for each class of byte, of the first `dense` nodes
    Pairs* pairs
    uint32_t dense
    uint32_t width
    uint8_t classes[256]  # 0 for a byte that is in no pattern
    Starts starts

cdef struct Scan:
    uint32_t node
    int32_t match
    Py_ssize_t end  # one past the last byte that was read


@cython.final
@cython.no_gc
cdef class Automaton:
    cdef tuple patterns  # each a str or bytes
    cdef uint32_t* lengths  # of each pattern, in bytes
    cdef Graph graph
    cdef Py_ssize_t bytes_used
    cdef frozenset as_set

    cdef bint has(self, object pattern) except -1
    cdef list write(self, uint32_t node)
    cdef bytes read(self, object record, uint32_t* node)

    cdef int _allocate(self, const uint8_t** texts, Py_ssize_t total) except -1
    cdef int _build(self, const uint8_t** texts, Py_ssize_t total) except -1


@cython.final
@cython.no_gc
cdef class Cache:
    cdef dict entries
    cdef Py_ssize_t bytes_used

    cdef int add(self, tuple key, object value, Py_ssize_t size) except -1


cdef inline uint32_t follow(const Graph* graph, uint32_t node, uint8_t byte) noexcept:
    cdef const Node* deep
    cdef const uint8_t* label
    while node >= graph.dense:
        deep = &graph.nodes[node]
        label = graph.labels + deep.first_child
        if deep[1].first_child - deep.first_child != 1:
            label = <const uint8_t*>memchr(label, byte, deep[1].first_child - deep.first_child)
        if label != NULL and label[0] == byte:
            return <uint32_t>(label - graph.labels)
        node = deep.fallback
    return graph.rows[node * graph.width + graph.classes[byte]]


cdef inline Scan scan(
    const Graph* graph, uint32_t node, const uint8_t* data, Py_ssize_t start, Py_ssize_t end
) noexcept:
    """Reads data[start:end], but no further than the end of the first match."""
    while start < end:
        if node == 0:  # pass over what no pattern's first two bytes fit
            while start + 1 < end and not (
                graph.pairs.first[data[start]] & graph.pairs.second[data[start + 1]]
            ):
                start += 1
        node = follow(graph, node, data[start])
        start += 1
        if graph.nodes[node].match >= 0:
            return Scan(node, graph.nodes[node].match, start)
    return Scan(node, -1, start)


cdef inline Py_ssize_t hold_at(const Graph* graph, uint32_t node) noexcept:
    """How many of the last bytes could still grow into a pattern."""
    return graph.nodes[node].hold


cdef inline void add_starts(Starts* starts, const Graph* graph) noexcept:
    starts.firsts |= graph.starts.firsts
    starts.seconds |= graph.starts.seconds
