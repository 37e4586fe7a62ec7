cdef struct Node:
    uint32_t first_child  # children are numbered in a row, up to the next node's first child
    uint32_t fallback  # the node of the longest proper suffix
    uint32_t hold  # the longest suffix that can still grow into a pattern, in bytes
    int32_t match  # the first pattern in the list that ends here, or -1

cdef struct Graph:
    # Passed by address, since threads would fight over an object's reference count.
    Node* nodes
    uint8_t* labels  # the byte that leads to each node
    uint32_t* rows  # the next node, for each class of byte, of the first `dense` nodes
    uint32_t dense
    uint32_t width
    uint8_t classes[256]  # 0 for a byte that is in no pattern
    # For each byte, a bit for each bucket of patterns that has it first, and that has it second.
    uint8_t first[256]
    uint8_t second[256]
    Starts starts
    bint has_non_ascii

cdef struct Scan:
    uint32_t node
    int32_t match
    Py_ssize_t end  # one past the last byte that was read


cdef class Automaton:
    cdef tuple patterns  # each a str or bytes
    cdef uint32_t* lengths  # of each pattern, in bytes
    cdef Graph graph
    cdef bytes block  # the memory of `lengths`, and of the graph's nodes, rows and labels
    cdef Py_ssize_t bytes_used
    cdef frozenset as_set

    cdef bint has(self, object pattern) except -1
    cdef list write(self, uint32_t node)
    cdef bytes read(self, object record, uint32_t* node)
