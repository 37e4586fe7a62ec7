# An Aho-Corasick automaton over bytes, which finds stop strings and markers.
#
# A node is a prefix of some pattern, and the state after a text is the node of its longest suffix
# that is one. That tells both whether a pattern ends there and how much to hold back. Nodes are
# numbered breadth first. The shallow ones, where ordinary text stays, have a full row of next
# nodes; the deep ones search their children and fall back. So building is linear in the patterns,
# and scanning is linear in the text.
#
# Relies on buffers/filters.pyx.

cdef enum:
    FREE_CELLS = 256  # rows may take this many cells, and CELLS_PER_BYTE for each byte of pattern
    CELLS_PER_BYTE = 8
    MOST_CELLS = 1 << 20
    ANY_SECOND = 0x80  # the bucket of patterns of one byte
    CACHE_BYTES = 512 * 1024
    READ_AHEAD = 8  # a power of two

cdef struct Cursor:
    # One pattern while the trie is built.
    int32_t next  # the patterns that pass through a node form a linked list
    uint32_t length
    uint8_t ahead[READ_AHEAD]  # its bytes at the depths that are being built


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


cdef const uint8_t* bytes_in(object pattern, Py_ssize_t* length) except NULL:
    if type(pattern) is str:
        return <const uint8_t*>PyUnicode_AsUTF8AndSize(pattern, length)
    length[0] = len(<bytes?>pattern)
    return <bytes>pattern


cdef void note_start(Graph* graph, const uint8_t* text, Py_ssize_t length, uint8_t bucket) noexcept:
    add_start(&graph.starts, text, length)
    if length > 1:
        graph.pairs.second[text[1]] |= bucket
    graph.pairs.first[text[0]] |= bucket if length > 1 else ANY_SECOND


cdef int32_t read_ahead(
    Cursor* cursors, int32_t* going_on, int32_t count, const uint8_t** texts, Py_ssize_t depth
) noexcept:
    """Keeps in `going_on` the patterns that pass this depth, and returns how many they are.

    They are read here in their own order. In the nodes' order, each would miss the cache.
    """
    cdef int32_t index, pattern, kept = 0
    cdef Py_ssize_t at
    for index in range(count):
        pattern = going_on[kept] = going_on[index]
        kept += depth < cursors[pattern].length
        if depth + READ_AHEAD <= cursors[pattern].length:
            memcpy(cursors[pattern].ahead, texts[pattern] + depth, READ_AHEAD)
        else:
            for at in range(depth, cursors[pattern].length):
                cursors[pattern].ahead[at - depth] = texts[pattern][at]
    return kept


cdef uint32_t node_after(const Graph* graph, const uint8_t* data, Py_ssize_t length) noexcept:
    cdef uint32_t node = 0
    cdef Py_ssize_t index
    for index in range(length):
        node = follow(graph, node, data[index])
    return node


@cython.final
@cython.no_gc
cdef class Automaton:
    """Made from any number of patterns, none empty. Immutable: a request keeps its own node."""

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
        PyMem_Free(self.graph.nodes)
        PyMem_Free(self.lengths)

    cdef int _allocate(self, const uint8_t** texts, Py_ssize_t total) except -1:
        cdef Graph* graph = &self.graph
        cdef Py_ssize_t pattern, index, width = 1
        cdef Py_ssize_t most_nodes = total + 2  # one more tells where the last one's children end
        cdef const uint8_t* text
        graph.is_ascii = True
        for pattern in range(len(self.patterns)):
            text = texts[pattern]
            for index in range(self.lengths[pattern]):
                if not graph.classes[text[index]]:
                    graph.classes[text[index]] = width  # UTF-8 uses 243 values
                    graph.is_ascii &= text[index] < 0x80
                    width += 1
        cdef Py_ssize_t cells = min(FREE_CELLS + CELLS_PER_BYTE * total, <Py_ssize_t>MOST_CELLS)
        graph.width, graph.dense = width, min(most_nodes, cython.cdiv(cells, width))
        cdef Py_ssize_t row_bytes = graph.dense * width * sizeof(uint32_t)
        graph.nodes = <Node*>PyMem_Malloc(
            most_nodes * (sizeof(Node) + 1) + row_bytes + sizeof(Pairs)
        )
        if graph.nodes == NULL:
            raise MemoryError()
        graph.rows = <uint32_t*>(graph.nodes + most_nodes)
        graph.labels = <uint8_t*>graph.rows + row_bytes
        graph.pairs = <Pairs*>(graph.labels + most_nodes)
        memset(graph.pairs.first, 0, sizeof(graph.pairs.first))
        memset(graph.pairs.second, ANY_SECOND, sizeof(graph.pairs.second))
        for pattern in range(len(self.patterns)):
            note_start(graph, texts[pattern], self.lengths[pattern], 1 << pattern % 7)
        # Rounded up, for the strings that it keeps alive and for `as_set`.
        self.bytes_used = 1536 + row_bytes + most_nodes * (sizeof(Node) + 8)
        self.bytes_used += 256 * len(self.patterns)
        return 0

    cdef int _build(self, const uint8_t** texts, Py_ssize_t total) except -1:
        """Splits each node's patterns by their next byte, one level of the trie after another."""
        cdef Graph* graph = &self.graph
        cdef int32_t pattern, following, live = <int32_t>len(self.patterns)
        cdef Cursor* cursors = <Cursor*>PyMem_Malloc(live * (sizeof(Cursor) + sizeof(int32_t)))
        if cursors == NULL:
            raise MemoryError()
        cdef int32_t* going_on = <int32_t*>(cursors + live)
        cdef uint32_t spare_row[256]  # for a node with none; stale but for that node's children
        cdef uint32_t* row
        cdef uint32_t* cell
        cdef uint32_t child, first_child, number = 0, count = 1, level_end = 0
        cdef Py_ssize_t depth = -1
        cdef uint8_t byte
        cdef bint has_children
        cdef Node* node
        cdef Cursor* cursor
        memset(spare_row, 0, graph.width * sizeof(uint32_t))
        memset(graph.rows, 0, graph.width * sizeof(uint32_t))
        for pattern in range(live):
            cursors[pattern].next, cursors[pattern].length = pattern - 1, self.lengths[pattern]
            going_on[pattern] = pattern
        graph.nodes[0] = Node(1, 0, live - 1, -1)  # until built, `hold` is its first pattern

        while number < count:
            if number == level_end:
                depth, level_end = depth + 1, count
                if depth & (READ_AHEAD - 1) == 0:
                    live = read_ahead(cursors, going_on, live, texts, depth)
            node, first_child = &graph.nodes[number], count
            pattern, node.match = node.hold, graph.nodes[node.fallback].match
            row = spare_row
            if number < graph.dense:  # its fallback's row, with its own children written over it
                row = graph.rows + number * graph.width
                memmove(row, graph.rows + node.fallback * graph.width, graph.width * sizeof(row[0]))
            while pattern >= 0:
                cursor = &cursors[pattern]
                following = cursor.next
                if cursor.length != depth:
                    byte = cursor.ahead[depth & (READ_AHEAD - 1)]
                    cell = &row[graph.classes[byte]]
                    child = cell[0]
                    if child < first_child:
                        if row == spare_row:
                            child = follow(graph, node.fallback, byte)
                        graph.nodes[count].fallback = child
                        child = cell[0] = count
                        count += 1
                        graph.labels[child], cursor.next = byte, -1
                    else:
                        cursor.next = graph.nodes[child].hold
                    graph.nodes[child].hold = pattern
                elif node.match < 0 or pattern < node.match:
                    node.match = pattern
                pattern = following
            node[1].first_child = count
            has_children = count > first_child
            node.hold = depth if has_children or not number else graph.nodes[node.fallback].hold
            number += 1
        PyMem_Free(cursors)
        return 0

    @cython.critical_section
    cdef bint has(self, object pattern) except -1:
        if self.as_set is None:  # few requests ever ask
            self.as_set = frozenset(self.patterns)
        return pattern in self.as_set

    cdef list write(self, uint32_t node):
        """A node as a pattern and a length of its start, which holds however nodes are numbered."""
        cdef const Node* nodes = self.graph.nodes
        cdef Py_ssize_t index, length, held = nodes[node].hold
        cdef const uint8_t* data
        while node and nodes[node].first_child == nodes[node + 1].first_child:
            node = nodes[node].fallback
        for index in range(len(self.patterns)):
            data = bytes_in(self.patterns[index], &length)
            if held < length and node_after(&self.graph, data, held) == node:
                return [index, held]
        raise AssertionError("a node that has children is the start of a pattern")

    cdef bytes read(self, object record, uint32_t* node):
        """Sets the node that `write` told of, and returns the bytes that lead to it."""
        cdef Py_ssize_t length
        pattern = self.patterns[record.number(len(self.patterns) - 1)]
        cdef const uint8_t* data = bytes_in(pattern, &length)
        length = record.number(length - 1)
        node[0] = node_after(&self.graph, data, length)
        return data[:length]


@cython.final
@cython.no_gc
cdef class Cache:
    """What was built for recent requests, since a server sees the same few options again."""

    cdef dict entries
    cdef Py_ssize_t bytes_used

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
