"""An Aho-Corasick automaton over bytes, which finds stop strings and markers.

A node is a prefix of some pattern, and the state after a text is the node of its longest suffix
that is one. That tells both whether a pattern ends there and how much to hold back. Nodes are
numbered breadth first. The shallow ones, where ordinary text stays, have a full row of next
nodes; the deep ones search their children and fall back. So building is linear in the patterns,
and scanning is linear in the text.
"""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Malloc
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport int32_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

from detok._parts._filters cimport add_start

cdef enum:
    FREE_CELLS = 256  # rows may take this many cells, and CELLS_PER_BYTE for each byte of pattern
    CELLS_PER_BYTE = 8
    MOST_CELLS = 1 << 20
    ANY_SECOND = 0x80  # the bucket of patterns of one byte
    CACHE_BYTES = 512 * 1024


cdef const uint8_t* bytes_in(object pattern, Py_ssize_t* length) except NULL:
    if type(pattern) is str:
        return <const uint8_t*>PyUnicode_AsUTF8AndSize(pattern, length)
    length[0] = len(<bytes?>pattern)
    return <bytes>pattern


@cython.final
@cython.no_gc
cdef class Automaton:
    """Made from patterns that are not empty. Immutable: each request keeps its own node."""

    def __cinit__(self, tuple patterns not None):
        cdef Py_ssize_t index, length, total = 0
        cdef const uint8_t** texts = <const uint8_t**>PyMem_Calloc(len(patterns), sizeof(void*))
        self.patterns = patterns
        try:
            self.lengths = <uint32_t*>PyMem_Calloc(len(patterns), sizeof(uint32_t))
            if texts == NULL or self.lengths == NULL:
                raise MemoryError()
            for index in range(len(patterns)):
                texts[index] = bytes_in(patterns[index], &length)
                self.lengths[index] = <uint32_t>length
                total += length
            self._allocate(texts, total)
            self._build(texts, total)
        finally:
            PyMem_Free(texts)

    def __dealloc__(self):
        PyMem_Free(self.nodes)
        PyMem_Free(self.lengths)

    cdef int _allocate(self, const uint8_t** texts, Py_ssize_t total) except -1:
        cdef Py_ssize_t pattern, index, most_nodes = total + 1
        self.width = 1
        memset(self.second_of, ANY_SECOND, sizeof(self.second_of))
        for pattern in range(len(self.patterns)):
            self._note_start(texts[pattern], self.lengths[pattern], 1 << pattern % 7)
            for index in range(self.lengths[pattern]):
                if not self.classes[texts[pattern][index]]:
                    self.classes[texts[pattern][index]] = self.width  # UTF-8 uses 243 values
                    self.width += 1
        cdef Py_ssize_t cells = min(FREE_CELLS + CELLS_PER_BYTE * total, <Py_ssize_t>MOST_CELLS)
        self.dense = <uint32_t>min(most_nodes, cython.cdiv(cells, <Py_ssize_t>self.width))
        cdef Py_ssize_t row_bytes = self.dense * self.width * sizeof(uint32_t)
        self.nodes = <Node*>PyMem_Malloc(most_nodes * (sizeof(Node) + 1) + row_bytes)
        if self.nodes == NULL:
            raise MemoryError()
        self.rows = <uint32_t*>(self.nodes + most_nodes)
        self.labels = <uint8_t*>self.rows + row_bytes
        # Rounded up, for the strings that it keeps alive and for `as_set`.
        self.bytes_used = 1536 + row_bytes + most_nodes * (sizeof(Node) + 8)
        self.bytes_used += 256 * len(self.patterns)
        return 0

    cdef void _note_start(self, const uint8_t* text, Py_ssize_t length, uint8_t bucket) noexcept:
        add_start(&self.starts, text, length)
        if length > 1:
            self.second_of[text[1]] |= bucket
            self.first_of[text[0]] |= bucket
        else:
            self.first_of[text[0]] |= ANY_SECOND

    cdef int _build(self, const uint8_t** texts, Py_ssize_t total) except -1:
        """Splits each node's patterns by their next byte, one level of the trie after another."""
        # The patterns that pass through a node form a linked list, from `first_pattern`.
        cdef int32_t* first_pattern = <int32_t*>PyMem_Malloc(
            (total + 1 + len(self.patterns)) * sizeof(int32_t)
        )
        if first_pattern == NULL:
            raise MemoryError()
        cdef int32_t* next_pattern = first_pattern + total + 1
        cdef int32_t pattern, following, going_on = 0
        cdef uint32_t child_by_class[256]  # stale unless it is one of the current node's children
        cdef uint32_t child, number = 0, count = 1, depth = 0, level_end = 1
        cdef uint32_t* row
        cdef uint8_t byte
        cdef Node* node
        memset(child_by_class, 0, self.width * sizeof(uint32_t))
        first_pattern[0] = -1
        for pattern in range(<int32_t>len(self.patterns)):
            next_pattern[pattern] = first_pattern[0]
            first_pattern[0] = pattern
        self.nodes[0] = Node(0, 0, 0, 0, -1, 0)

        while number < count:
            if number == level_end:
                depth += 1
                level_end = count
            node = &self.nodes[number]
            node.first_child = count
            node.match = self.nodes[node.fallback].match
            pattern = first_pattern[number]
            while pattern >= 0:
                following = next_pattern[pattern]
                if self.lengths[pattern] == depth:
                    if node.match < 0 or pattern < node.match:
                        node.match = pattern
                else:
                    going_on = pattern
                    byte = texts[pattern][depth]
                    child = child_by_class[self.classes[byte]]
                    if child < node.first_child:
                        child = child_by_class[self.classes[byte]] = count
                        count += 1
                        self.labels[child] = byte
                        self.nodes[child].fallback = depth and follow(self, node.fallback, byte)
                        first_pattern[child] = -1
                    next_pattern[pattern] = first_pattern[child]
                    first_pattern[child] = pattern
                pattern = following
            node.children = count - node.first_child
            node.hold = depth if node.children else self.nodes[node.fallback].hold
            node.source = going_on if node.children else self.nodes[node.fallback].source
            if number < self.dense:
                row = self.rows + number * self.width
                if number:
                    memcpy(row, self.rows + node.fallback * self.width, self.width * sizeof(row[0]))
                else:
                    memset(row, 0, self.width * sizeof(row[0]))
                for child in range(node.first_child, count):
                    row[self.classes[self.labels[child]]] = child
            number += 1
        PyMem_Free(first_pattern)
        return 0

    @cython.critical_section
    cdef bint has(self, object pattern) except -1:
        if self.as_set is None:  # few requests ever ask
            self.as_set = frozenset(self.patterns)
        return pattern in self.as_set

    cdef list write(self, uint32_t node):
        """A node as a pattern and a length of its start, which holds however nodes are numbered."""
        return [self.nodes[node].source, self.nodes[node].hold]

    cdef bytes read(self, object record, uint32_t* node):
        """Sets the node that `write` told of, and returns the bytes that lead to it."""
        cdef Py_ssize_t index, length
        pattern = self.patterns[record.number(len(self.patterns) - 1)]
        cdef const uint8_t* data = bytes_in(pattern, &length)
        length = record.number(length - 1)
        node[0] = 0
        for index in range(length):
            node[0] = follow(self, node[0], data[index])
        return data[:length]


@cython.final
@cython.no_gc
cdef class Cache:
    """What was built for recent requests, since a server sees the same few options again."""

    def __cinit__(self):
        self.entries = {}

    @cython.critical_section
    cdef int add(self, tuple key, object value, Py_ssize_t size) except -1:
        if size <= CACHE_BYTES:
            if self.bytes_used + size > CACHE_BYTES:
                self.entries.clear()
                self.bytes_used = 0
            self.entries[key] = value
            self.bytes_used += size
        return 0
