"""The stop-string matcher: an Aho-Corasick automaton over UTF-8 bytes.

A node is a prefix of some stop, and the state after a text is the node of its longest suffix
that is one. That tells both whether a stop ends there and how much to hold back. Nodes are
numbered breadth first. The shallow ones, where ordinary text stays, have a full row of next
nodes; the deep ones search their children and fall back. So building is linear in the stops,
and scanning is linear in the text.
"""

from detok._parts._errors import describe
from detok._parts._limits import MAX_STOP_BYTES

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Malloc
from cpython.unicode cimport PyUnicode_AsUTF8AndSize, PyUnicode_FromObject
from libc.stdint cimport int32_t, uint8_t, uint32_t
from libc.string cimport memchr, memcpy, memset

from detok._parts._utf8 cimport signature

cdef extern from "_cpython.h":
    void prefetch "DETOK_PREFETCH"(const void* address) noexcept

cdef enum:
    LOOK_AHEAD = 8  # nodes
    FREE_CELLS = 256  # rows may take this many cells, and CELLS_PER_BYTE for each byte of stop
    CELLS_PER_BYTE = 8
    MOST_CELLS = 1 << 20
    CACHE_BYTES = 512 * 1024

cdef Py_ssize_t BYTE_LIMIT = MAX_STOP_BYTES


cdef object past_the_limit():
    return ValueError(f"the stop strings together pass the limit of {BYTE_LIMIT} bytes (1 MiB)")


cdef inline uint32_t follow(StopMatcher matcher, uint32_t node, uint8_t byte) noexcept:
    cdef const Node* deep
    cdef const uint8_t* label
    while node >= matcher.dense:
        deep = &matcher.nodes[node]
        label = matcher.labels + deep.first_child
        if deep.children != 1:
            label = <const uint8_t*>memchr(label, byte, deep.children)
        if label != NULL and label[0] == byte:
            return <uint32_t>(label - matcher.labels)
        node = deep.fallback
    return matcher.rows[node * matcher.width + matcher.classes[byte]]


@cython.final
@cython.no_gc
@cython.internal
cdef class MatcherCache:
    """Recent matchers, since a server sees the same few lists of stops again and again."""

    cdef dict matchers
    cdef Py_ssize_t bytes_used

    def __cinit__(self):
        self.matchers = {}

    @cython.critical_section
    cdef int add(self, StopMatcher matcher) except -1:
        if matcher.bytes_used <= CACHE_BYTES:
            if self.bytes_used + matcher.bytes_used > CACHE_BYTES:
                self.matchers.clear()
                self.bytes_used = 0
            self.matchers[matcher.stops] = matcher
            self.bytes_used += matcher.bytes_used
        return 0


cdef MatcherCache CACHE = MatcherCache()


@cython.final
@cython.no_gc
cdef class StopMatcher:
    """Immutable once built: each request keeps its own node number."""

    def __cinit__(self, tuple stops not None):
        cdef Py_ssize_t index, length, total = 0
        cdef const uint8_t** texts = <const uint8_t**>PyMem_Calloc(len(stops), sizeof(void*))
        self.stops = stops
        try:
            self.lengths = <uint32_t*>PyMem_Calloc(len(stops), sizeof(uint32_t))
            if texts == NULL or self.lengths == NULL:
                raise MemoryError()
            for index in range(len(stops)):
                texts[index] = utf8_of(stops[index], &length, BYTE_LIMIT - total)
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
        cdef Py_ssize_t stop, index, most_nodes = total + 1
        self.width = 1
        for stop in range(len(self.stops)):
            self.starts |= signature(texts[stop], 1)
            for index in range(self.lengths[stop]):
                if not self.classes[texts[stop][index]]:
                    self.classes[texts[stop][index]] = self.width  # UTF-8 uses 243 values
                    self.width += 1
        cdef Py_ssize_t cells = min(FREE_CELLS + CELLS_PER_BYTE * total, <Py_ssize_t>MOST_CELLS)
        self.dense = <uint32_t>min(most_nodes, cython.cdiv(cells, <Py_ssize_t>self.width))
        cdef Py_ssize_t row_bytes = self.dense * self.width * sizeof(uint32_t)
        self.nodes = <Node*>PyMem_Malloc(most_nodes * (sizeof(Node) + 1) + row_bytes)
        if self.nodes == NULL:
            raise MemoryError()
        self.rows = <uint32_t*>(self.nodes + most_nodes)
        self.labels = <uint8_t*>self.rows + row_bytes
        # Rounded up, for the strings that it keeps alive and for `stop_set`.
        self.bytes_used = 1024 + row_bytes + most_nodes * (sizeof(Node) + 8) + 256 * len(self.stops)
        return 0

    cdef int _build(self, const uint8_t** texts, Py_ssize_t total) except -1:
        """Splits each node's stops by their next byte, one level of the trie after another."""
        # The stops that pass through a node form a linked list, from `first_stop`.
        cdef int32_t* first_stop = <int32_t*>PyMem_Malloc(
            (total + 1 + len(self.stops)) * sizeof(int32_t)
        )
        if first_stop == NULL:
            raise MemoryError()
        cdef int32_t* next_stop = first_stop + total + 1
        cdef int32_t stop, following
        cdef uint32_t child_by_class[256]  # stale unless it is one of the current node's children
        cdef uint32_t child, number = 0, count = 1, depth = 0, level_end = 1
        cdef uint32_t* row
        cdef uint8_t byte
        cdef Node* node
        memset(child_by_class, 0, self.width * sizeof(uint32_t))
        first_stop[0] = -1
        for stop in range(<int32_t>len(self.stops)):
            next_stop[stop] = first_stop[0]
            first_stop[0] = stop
        self.nodes[0] = Node(0, 0, 0, -1, 0)

        while number < count:
            if number == level_end:
                depth += 1
                level_end = count
            if number + 2 * LOOK_AHEAD < level_end:
                # A wide level is too big for the processor's cache, and is read in no order.
                prefetch(texts[first_stop[number + 2 * LOOK_AHEAD]] + depth)
                byte = texts[first_stop[number + LOOK_AHEAD]][depth]
                child = min(self.nodes[number + LOOK_AHEAD].fallback, self.dense - 1)
                prefetch(&self.rows[child * self.width + self.classes[byte]])
            node = &self.nodes[number]
            node.first_child = count
            node.match = self.nodes[node.fallback].match
            stop = first_stop[number]
            while stop >= 0:
                following = next_stop[stop]
                if self.lengths[stop] == depth:
                    if node.match < 0 or stop < node.match:
                        node.match = stop
                else:
                    byte = texts[stop][depth]
                    child = child_by_class[self.classes[byte]]
                    if child < node.first_child:
                        child = child_by_class[self.classes[byte]] = count
                        count += 1
                        self.labels[child] = byte
                        self.nodes[child].fallback = depth and follow(self, node.fallback, byte)
                        first_stop[child] = -1
                    next_stop[stop] = first_stop[child]
                    first_stop[child] = stop
                stop = following
            node.children = count - node.first_child
            node.hold = depth if node.children else self.nodes[node.fallback].hold
            if number < self.dense:
                row = self.rows + number * self.width
                if number:
                    memcpy(row, self.rows + node.fallback * self.width, self.width * sizeof(row[0]))
                else:
                    memset(row, 0, self.width * sizeof(row[0]))
                for child in range(node.first_child, count):
                    row[self.classes[self.labels[child]]] = child
            number += 1
        PyMem_Free(first_stop)
        return 0

    cdef Scan scan(
        self, uint32_t node, const uint8_t* data, Py_ssize_t start, Py_ssize_t end
    ) noexcept:
        """Reads data[start:end], but no further than the end of the first match."""
        while start < end:
            node = follow(self, node, data[start])
            start += 1
            if self.nodes[node].match >= 0:
                break
        return Scan(node, start)

    @cython.critical_section
    cdef bint has(self, str text) except -1:
        if self.stop_set is None:  # few requests ever ask
            self.stop_set = frozenset(self.stops)
        return text in self.stop_set


cdef const uint8_t* utf8_of(object stop, Py_ssize_t* length, Py_ssize_t most) except NULL:
    cdef const char* data
    if len(<str?>stop) == 0:
        raise ValueError("a stop string must not be empty, and '' is")
    if len(stop) > most:
        raise past_the_limit()
    try:
        data = PyUnicode_AsUTF8AndSize(stop, length)
    except UnicodeEncodeError:
        raise ValueError(
            f"the stop string {describe(stop)} has a lone surrogate, so it is not valid text"
        ) from None
    if length[0] > most:
        raise past_the_limit()
    return <const uint8_t*>data


cdef tuple checked_stops(object stop, str name):
    cdef Py_ssize_t total = 0
    if type(stop) is tuple or (type(stop) is list and len(stop) <= BYTE_LIMIT):
        stops = tuple(stop)
        for text in stops:
            if type(text) is not str:
                break
        else:
            return stops
    elif isinstance(stop, str):
        stop = (stop,)
    elif isinstance(stop, (bytes, bytearray)) or not hasattr(stop, "__iter__"):
        raise TypeError(f"{name} must be a str or several, not {describe(stop)}")
    exact = []
    for text in stop:
        if not isinstance(text, str):
            raise TypeError(f"each of {name} must be a str, not {describe(text)}")
        # A subclass could bring its own hash and equality into the cache.
        exact.append(PyUnicode_FromObject(text))
        total += max(len(exact[-1]), 1)
        if total > BYTE_LIMIT:  # here, since an iterator may never end
            raise past_the_limit()
    return tuple(exact)


cdef StopMatcher matcher_for(object stop, str name):
    """The matcher for None, one string or several, or None if there are none."""
    if stop is None:
        return None
    stops = checked_stops(stop, name)
    if not stops:
        return None
    matcher = CACHE.matchers.get(stops)
    if matcher is None:
        matcher = StopMatcher.__new__(StopMatcher, stops)
        CACHE.add(matcher)
    return <StopMatcher>matcher
