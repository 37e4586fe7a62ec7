# An Aho-Corasick automaton over bytes, which finds stop strings and markers.
#
# A node is a prefix of some pattern, and the state after a text is the node of its longest suffix
# that is one. That tells both whether a pattern ends there and how much to hold back. Nodes are
# numbered breadth first. The shallow ones, where ordinary text stays, have a full row of next
# nodes; the deep ones search their children and fall back. So building is linear in the patterns,
# and scanning is linear in the text.

cdef enum:
    FREE_CELLS = 256  # rows may take this many cells, and CELLS_PER_BYTE for each byte of pattern
    CELLS_PER_BYTE = 8
    MOST_CELLS = 1 << 20
    ANY_SECOND = 0x80  # the bucket of patterns of one byte
    CACHE_BYTES = 512 * 1024

cdef struct Cursor:
    # A pattern, while the graph is built.
    const uint8_t* text
    int32_t length
    int32_t following  # the next pattern through the same node, or -1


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
            while start + 1 < end and not graph.first[data[start]] & graph.second[data[start + 1]]:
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
    if graph != NULL:
        starts.firsts |= graph.starts.firsts
        starts.seconds |= graph.starts.seconds


cdef const uint8_t* bytes_in(object pattern, Py_ssize_t* length) except NULL:
    if type(pattern) is str:
        return <const uint8_t*>PyUnicode_AsUTF8AndSize(pattern, length)
    length[0] = len(<bytes?>pattern)
    return <bytes>pattern


cdef uint32_t node_after(const Graph* graph, const uint8_t* data, Py_ssize_t length) noexcept:
    cdef uint32_t node = 0
    for index in range(length):
        node = follow(graph, node, data[index])
    return node


cdef Py_ssize_t survey_patterns(Graph* graph, tuple patterns, Cursor* cursors) except -1:
    """Fills in the classes of bytes, the filters and the cursors. Returns the size in bytes."""
    cdef Py_ssize_t index, length, total = 0
    graph.width = 1
    memset(graph.second, ANY_SECOND, sizeof(graph.second))
    for index, pattern in enumerate(patterns):
        text = bytes_in(pattern, &length)
        cursors[index] = Cursor(text, length, index - 1)
        total += length
        for at in range(length):
            if not graph.classes[text[at]]:
                graph.classes[text[at]] = graph.width  # UTF-8 uses 243 values
                graph.width += 1
                graph.has_non_ascii |= text[at] >= 0x80
        graph.starts.firsts |= 1ULL << group_of(text[0])
        graph.starts.seconds |= 1ULL << group_of(text[length > 1])
        graph.first[text[0]] |= 1 << index % 7 if length > 1 else ANY_SECOND
        graph.second[text[length > 1]] |= 1 << index % 7
    return total


cdef void build_graph(Graph* graph, Cursor* cursors, int32_t patterns) noexcept:
    """Splits each node's patterns by their next byte, one level of the trie after another.

    The patterns that pass through a node are a linked list, whose head is its `hold` until then.
    """
    cdef int32_t pattern, following
    cdef uint32_t child, first_child, number = 0, count = 1, level_end = 0
    cdef Py_ssize_t depth = -1
    cdef uint32_t latest[256]  # the newest node that each byte leads to
    memset(latest, 0, sizeof(latest))
    graph.nodes[0] = Node(1, 0, patterns - 1, -1)
    memset(graph.rows, 0, graph.width * sizeof(uint32_t))
    while number < count:
        if number == level_end:
            depth, level_end = depth + 1, count
        node, first_child = &graph.nodes[number], count
        pattern, node.match = node.hold, graph.nodes[node.fallback].match
        while pattern >= 0:
            cursor, following = &cursors[pattern], cursors[pattern].following
            if depth < cursor.length:
                byte = cursor.text[depth]
                if latest[byte] < first_child:
                    graph.nodes[count] = Node(0, follow(graph, node.fallback, byte), -1, -1)
                    graph.labels[count], latest[byte] = byte, count
                    count += 1
                child = latest[byte]
                cursor.following, graph.nodes[child].hold = graph.nodes[child].hold, pattern
            elif node.match < 0 or pattern < node.match:
                node.match = pattern
            pattern = following
        if number < graph.dense:  # its fallback's row, with its own children written over it
            row = graph.rows + number * graph.width
            memmove(row, graph.rows + node.fallback * graph.width, graph.width * sizeof(uint32_t))
            for child in range(first_child, count):
                row[graph.classes[graph.labels[child]]] = child
        node[1].first_child = count
        node.hold = depth if count > first_child or not number else graph.nodes[node.fallback].hold
        number += 1


@cython.final
@cython.no_gc
cdef class Automaton:
    """Made from any number of patterns, none empty. Immutable: a request keeps its own node."""

    def __cinit__(self, tuple patterns not None):
        cdef Graph* graph = &self.graph
        block = new_block(len(patterns), sizeof(Cursor))
        cdef Cursor* cursors = <Cursor*><char*>block
        cdef Py_ssize_t index, total = survey_patterns(graph, patterns, cursors)
        cdef Py_ssize_t nodes = total + 2  # one more tells where the last one's children end
        cdef Py_ssize_t cells = min(FREE_CELLS + CELLS_PER_BYTE * total, <Py_ssize_t>MOST_CELLS)
        graph.dense = min(nodes, cells // graph.width)
        cells = graph.dense * graph.width
        self.block = new_block(nodes * (sizeof(Node) + 1) + (cells + len(patterns)) * 4, 1)
        graph.nodes = <Node*><char*>self.block
        graph.rows = <uint32_t*>(graph.nodes + nodes)
        self.patterns, self.lengths = patterns, graph.rows + cells
        graph.labels = <uint8_t*>(self.lengths + len(patterns))
        for index in range(len(patterns)):
            self.lengths[index] = cursors[index].length
        build_graph(graph, cursors, len(patterns))
        # Rounded up, for the strings that it keeps alive and for `as_set`.
        self.bytes_used = 1536 + len(self.block) + 7 * nodes + 256 * len(patterns)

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


cdef tuple plain_key(tuple key):
    """Unchecked options as a key for a `Cache`. None if one could equal a value of another type."""
    for value in key:
        if type(value) is not str and type(value) is not int and value is not None:
            return None
    return key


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
