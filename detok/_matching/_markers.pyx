"""The marker stage: where the output passes from one section to another.

Each section has an automaton of the markers that count in it. That reads the text, but for a
token that those markers name it reads the token's symbol (see `_sections.py`), whether or not the
token has text. So the stage notes such tokens, to tell how much text a partial match stands for.
"""

from detok._sections import CONTENT, Part, endings_of, plan_sections, section_options

cimport cython
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM

from detok._matching._automaton cimport Cache, Scan, hold_at, scan
from detok._matching._opening cimport Opening, find_opening, may_open
from detok._parts._filters cimport watch_all, watch_id, watches
from detok._parts._ids cimport IdBatch
from detok._parts._text cimport text_bytes, text_length
from detok._parts._utf8 cimport is_continuation

cdef extern from "_cpython.h":
    object allocate "detok_allocate"(PyObject* type, Py_ssize_t items)

cdef Cache CACHE = Cache()
cdef object PART = Part
cdef str CONTENT_NAME = CONTENT


@cython.final
@cython.no_gc
cdef class Section:
    def __cinit__(self, plan, Py_ssize_t index, bint knows_tokens):
        self.name, self.index, self.has_stops = plan.name, index, plan.has_stops
        self.automaton = Automaton(tuple(plan.patterns))
        self.graph = &self.automaton.graph
        self.targets, self.symbols = tuple(plan.targets), plan.symbols
        if [pattern for pattern in plan.patterns if pattern[0] != 0xFF]:
            self.in_text = self.graph
        for id in self.symbols:
            watch_id(&self.watch, id)
        if not knows_tokens:
            watch_all(&self.watch)


@cython.final
@cython.no_gc
cdef class Layout:
    """All that requests with the same sections and vocabulary share."""

    def __cinit__(self, Vocab vocab not None, tuple options not None):
        plans = plan_sections(options, vocab.added_ids(), vocab._has_token)
        knows_tokens = vocab.impl.special_texts is not None or bool(vocab.added_texts)
        self.sections = tuple([Section(plan, at, knows_tokens) for at, plan in enumerate(plans)])
        self.endings = endings_of(plans[0].patterns)
        self.no_tallies = ((0, 0),) * len(plans)
        self.options = {
            "sections": [
                (plan.name, [each.hex() for each in plan.patterns], plan.targets) for plan in plans
            ],
            "start_in": options[0],
            "stop_in": options[1],
        }
        for section in self.sections:
            self.bytes_used += 1024 + (<Section>section).automaton.bytes_used
            self.bytes_used += 4 * len((<Section>section).name)
            if (<Section>section).name == options[0]:
                self.start = section


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class Markers:
    """One request's way through its sections."""

    cdef Markers copy(self):
        cdef Markers twin = Markers.__new__(Markers)
        twin.layout, twin.section, twin.state = self.layout, self.section, self.state
        twin.tallies, twin.tokens = self.tallies, self.tokens
        return twin

    cdef bytes symbol_of(self, Kernel kernel, int32_t id):
        """What the automaton reads for this id in place of its text, or None."""
        if not watches(&self.section.watch, id):
            return None
        symbol = self.section.symbols.get(id)
        if symbol is None and kernel.special_texts is None:
            # Only `decode` knows this vocabulary's special tokens, so markers have their texts.
            spelling = (kernel.special_text(id) or "").encode("utf-8", "surrogatepass")
            for pattern in self.section.automaton.patterns if spelling else ():
                if spelling in pattern:
                    return spelling
        return symbol

    cdef Py_ssize_t scan_text(self, const Text* text, Py_ssize_t start) noexcept:
        """Reads the text from `start` to its end or a marker's, and returns that position."""
        cdef Scan found = scan(
            self.section.graph, self.state.node, text_bytes(text), start, text_length(text)
        )
        self.state.node, self.state.match = found.node, found.match
        self.state.fed += found.end - start
        return found.end

    cdef bint scan_token(self, bytes symbol, Py_ssize_t shown) except -1:
        """Reads a token that has `shown` bytes of text. True if it is or may be of a marker."""
        cdef Scan found = scan(self.section.graph, self.state.node, symbol, 0, len(symbol))
        self.state.node, self.state.match = found.node, found.match
        self.state.fed += found.end
        self.tokens += ((self.state.fed, found.end, shown),)
        return found.node != 0

    cdef Py_ssize_t clear_until(self, const Text* text, Py_ssize_t start, Py_ssize_t end) except -1:
        """Where in the text between `start` and `end` a marker begins, or one that may follow."""
        cdef Py_ssize_t fed = hold_at(self.section.graph, self.state.node)
        if self.state.match >= 0:
            fed = self.section.automaton.lengths[self.state.match]
        cdef Py_ssize_t clear = min(max(end - self._text_in(fed), start), end)
        while clear < end and is_continuation(text_bytes(text)[clear]):
            clear += 1  # only a forged state could put it inside a character
        return clear

    cdef Py_ssize_t _text_in(self, Py_ssize_t fed) except? -1:
        """The bytes of text behind the last `fed` that were read. Forgets earlier tokens."""
        cdef Py_ssize_t after, size, shown, begins = self.state.fed - fed
        while self.tokens and self.tokens[0][0] <= begins:
            self.tokens = self.tokens[1:]
        for after, size, shown in self.tokens:
            fed += shown - min(size, after - begins)
        return fed

    cdef Py_ssize_t skip_newlines(
        self, const Text* text, Py_ssize_t start, Py_ssize_t end
    ) noexcept:
        """Passes over the newlines at `start`, while only newlines have followed a marker."""
        while self.state.drops_newlines and start < end:
            self.state.drops_newlines = text_bytes(text)[start] == b"\n"
            start += self.state.drops_newlines
        return start

    cdef int cross(self, Py_ssize_t num_tokens) except -1:
        """Goes past the marker that has just ended, into the section that it leads to."""
        tallies = list(self.tallies)
        ended, tokens = tallies[self.section.index]
        tallies[self.section.index] = (
            ended + (self.section.index != 0), tokens + num_tokens - self.state.entered_at
        )
        self.tallies, self.tokens = tuple(tallies), ()
        self.section = self.layout.sections[self.section.targets[self.state.match]]
        self.state = MarkerState(0, -1, True, 0, num_tokens)
        return 0

    cdef void give_up(self) noexcept:
        """No more will come, so a partial match is text."""
        self.state.node = 0

    cdef dict count_tokens(self, Py_ssize_t num_tokens):
        cdef Section section
        counts = {section.name: self.tallies[section.index][1] for section in self.layout.sections}
        counts[self.section.name] += num_tokens - self.state.entered_at
        return counts

    cdef list write(self):
        self._text_in(hold_at(self.section.graph, self.state.node))
        tokens = [(self.state.fed - after, size, shown) for after, size, shown in self.tokens]
        return [
            self.section.index,
            self.state.drops_newlines,
            *self.section.automaton.write(self.state.node),
            [number for token in tokens for number in token],
            *[number for tally in self.tallies for number in tally],
        ]

    cdef int read(self, object record, Py_ssize_t num_tokens) except -1:
        self.section = self.layout.sections[record.number(len(self.layout.sections) - 1)]
        self.state.drops_newlines = record.number(1)
        self.state.fed = len(self.section.automaton.read(record, &self.state.node))
        numbers = record.numbers(3 * self.state.fed, 2**31)
        record.expect(len(numbers) % 3 == 0, "a held token is cut short")
        self.tokens = tuple([
            (self.state.fed - numbers[at], numbers[at + 1], numbers[at + 2])
            for at in range(0, len(numbers), 3)
        ])
        self.tallies = tuple([(record.number(), record.number()) for _ in self.tallies])
        counted = sum([tokens for _, tokens in self.tallies])
        record.expect(counted <= num_tokens and self.tallies[0][0] == 0, "its counts do not add up")
        self.state.entered_at = counted
        return 0


cdef inline void put(object items, Py_ssize_t index, object item) noexcept:
    Py_INCREF(item)
    PyTuple_SET_ITEM(items, index, item)


cdef object make_part(Markers markers, str text):
    """A `Part` of the open section, or of content if `markers` is None."""
    number = 0 if markers is None else (<tuple>markers.tallies[markers.section.index])[0]
    part = allocate(<PyObject*>PART, 3)
    put(part, 0, CONTENT_NAME if markers is None else markers.section.name)
    put(part, 1, number)
    put(part, 2, text)
    return part


cdef inline bint is_plain(object value) noexcept:
    return type(value) is str or type(value) is int or value is None


cdef tuple plain_key(Vocab vocab, sections, start_in, stop_in):
    """The options as a key for the cache, unchecked. None unless they have the usual types."""
    cdef Py_ssize_t at = 3
    if type(sections) is not dict or not is_plain(start_in):
        return None
    if type(stop_in) is tuple or type(stop_in) is list:
        stop_in = tuple(stop_in)
        for name in <tuple>stop_in:
            if type(name) is not str:
                return None
    elif type(stop_in) is not str:
        return None
    cdef Py_ssize_t size = 3 + 3 * len(<dict>sections)
    key = PyTuple_New(size)
    put(key, 0, vocab.serial)
    put(key, 1, start_in)
    put(key, 2, stop_in)
    for name, pair in (<dict>sections).items():
        if at == size or not (type(pair) is tuple or type(pair) is list) or len(pair) != 2:
            return None
        opener, closer = pair
        if not (type(name) is str and is_plain(opener) and is_plain(closer)):
            return None
        put(key, at, name)
        put(key, at + 1, opener)
        put(key, at + 2, closer)
        at += 3
    return key if at == size else None


cdef Layout layout_for(Vocab vocab, sections, start_in, stop_in):
    key = plain_key(vocab, sections, start_in, stop_in)
    cdef Layout layout = None if key is None else CACHE.entries.get(key)
    if layout is None:
        options = section_options(sections, start_in, stop_in)
        key = key or (vocab.serial, *options)
        layout = CACHE.entries.get(key)
    if layout is None and len(options) > 2:
        layout = Layout(vocab, options)
        CACHE.add(key, layout, layout.bytes_used + 8 * len(key[2] or ()))
    return layout


cdef Markers markers_for(Vocab vocab, object prompt, sections, start_in, stop_in):
    """The stage for a new request, or None if it has no sections."""
    if sections is None and start_in is None and type(stop_in) is str and stop_in == CONTENT_NAME:
        return None
    cdef Layout layout = layout_for(vocab, sections, start_in, stop_in)
    if layout is None:
        return None
    cdef Section content = layout.sections[0]
    cdef Opening opening = Opening(-1, False)
    cdef IdBatch batch = IdBatch.__new__(IdBatch)
    if prompt is not None and may_open(vocab.impl, batch, prompt, &content.watch, layout.endings):
        opening = find_opening(vocab.impl, batch, prompt, content.automaton, content.symbols)
    cdef Markers markers = Markers.__new__(Markers)
    markers.layout, markers.section = layout, layout.start
    if layout.start is None:
        markers.section = content
        if opening.match >= 0:
            markers.section = layout.sections[content.targets[opening.match]]
    markers.state = MarkerState(0, -1, opening.is_last, 0, 0)
    markers.tallies, markers.tokens = layout.no_tallies, ()
    return markers
