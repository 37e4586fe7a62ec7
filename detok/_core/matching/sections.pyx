# The marker stage for `sections=`: each state is a section, and all but the markers is its text.
#
# Relies on markers.pyx.

from detok._sections import plan_sections, section_options


@cython.final
@cython.no_gc
cdef class Sections(Markers):
    # For each symbol on the tape: its end, `dropped` included, its size, and its token's text.
    cdef tuple tokens
    cdef uint32_t node  # of the state's automaton

    cdef Markers fork(self):
        cdef Sections twin = Sections.__new__(Sections)
        twin.tokens, twin.node = self.tokens, self.node
        return self.copy_into(twin)

    cdef bint step(self, int finish) except -1:
        if self.out.at.fired:
            return False
        cdef Automaton markers = self.state.markers
        cdef Scan found = scan(&markers.graph, self.node, tape_bytes(self), self.read, self.end)
        self.node, self.read = found.node, found.end
        cdef Py_ssize_t begins = self.read  # of the marker, or of one that may be under way
        if found.match >= 0:
            begins -= markers.lengths[found.match]
        elif not finish:
            begins -= hold_at(&markers.graph, self.node)
        if begins > self.start:
            self._spell(self.out.text, begins)
            self._pass(begins)
            self.let_out()
        if found.match < 0 or self.out.at.fired:
            return False
        self.state = self.table.states[self.state.targets[found.match]]
        self.enter_section(self.state.section, self.out.at.num_tokens)
        name = self.table.sections[self.section]
        self.begin_part(name, self.tallies[self.section][0], self.section)
        self._pass(self.read)
        self.node, self.drops_newlines = 0, True
        return True

    cdef int _spell(self, Text* text, Py_ssize_t until) except -1:
        """Appends the text that the tape stands for, from `start` on."""
        cdef Py_ssize_t after, size, at = self.start
        for after, size, shown in self.tokens:
            after -= self.dropped
            if after - size < until:
                text_append(text, tape_bytes(self) + at, max(after - size - at, 0))
                if after <= until:
                    text_append(text, <bytes>shown, len(shown))
                at = min(after, until)
        return text_append(text, tape_bytes(self) + at, until - at)

    cdef inline int _pass(self, Py_ssize_t until) except -1:
        self.start = until
        while self.tokens and self.tokens[0][0] <= self.dropped + until:
            self.tokens = self.tokens[1:]
        return 0

    cdef bint take_token(self, bytes symbol, Py_ssize_t start, bint is_hidden) except -1:
        cdef MarkerState before = self.state
        cdef tuple tallies = self.tallies
        shown = text_bytes(self.out.text)[start:text_length(self.out.text)]
        text_cut(self.out.text, start)
        self.append(<char*>symbol, len(symbol))
        self.tokens += ((self.dropped + self.end, len(symbol), shown),)
        self.take_text(start)
        return self.node != 0 or self.state is not before or self.tallies is not tallies

    cdef bytes waiting(self):
        cdef Text text
        if self.start == self.end:
            return b""
        text_init(&text)
        try:
            self._spell(&text, self.end)
            return text.data[:text.end]
        finally:
            text_clear(&text)

    cdef list write(self):
        """The tape is not stored. It is the start of a marker, and its text is in the stream's."""
        held = []
        for after, size, shown in self.tokens:
            held += [self.dropped + self.end - after, size, len(shown)]
        fields = [self.state.index, self.drops_newlines] + self.state.markers.write(self.node)
        return fields + [held] + list(sum(self.tallies, ()))

    cdef int read_record(self, object record, Py_ssize_t num_tokens) except -1:
        """`take_back` must follow, or `give_up_waiting` if the request has finished."""
        self.state = self.table.states[record.number(len(self.table.states) - 1)]
        self.section, self.drops_newlines = self.state.section, record.number(1)
        begun = self.state.markers.read(record, &self.node)
        self.append(<char*>begun, len(begun))
        self.read = self.end
        numbers = record.numbers(3 * self.end, 2**31)
        record.expect(len(numbers) % 3 == 0, "a held token is cut short")
        for at in range(0, len(numbers), 3):
            self.tokens += ((self.end - numbers[at], numbers[at + 1], numbers[at + 2]),)
        self.read_tallies(record, num_tokens)
        self.part_name, self.part_section = self.table.sections[self.section], self.section
        self.part_number = self.tallies[self.section][0]
        return 0

    cdef int give_up_waiting(self) except -1:
        self.tokens, self.node, self.start = (), 0, self.end
        return 0

    cdef int take_back(self, bytes text, object record) except -1:
        """On resuming: finds each waiting token's text in `text`, the stored text of the tape."""
        tape = tape_bytes(self)[:self.end]
        tokens, pieces, at, taken = (), [], 0, 0
        for after, size, length in self.tokens:
            record.expect(at < after and (at <= after - size or not at), "its tokens overlap")
            plain = tape[at:max(after - size, at)]
            shown = text[taken + len(plain):taken + len(plain) + length]
            tokens += ((after, size, shown),)
            pieces += [plain, shown]
            at, taken = after, taken + len(plain) + length
        pieces.append(tape[at:])
        for piece in pieces:
            record.expect(is_whole(<bytes>piece, len(piece)), "its held text begins no marker")
        record.expect(b"".join(pieces) == text, "its held text begins no marker")
        self.tokens = tokens
        return 0


cdef inline bint is_plain_option(object value) noexcept:
    return type(value) is str or type(value) is int or value is None


cdef tuple plain_key(Vocab vocab, sections, start_in, stop_in):
    """The options as a key for the cache, unchecked. None unless they have the usual types."""
    cdef Py_ssize_t at = 3
    if type(sections) is not dict or not is_plain_option(start_in):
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
    put_item(key, 0, vocab.serial)
    put_item(key, 1, start_in)
    put_item(key, 2, stop_in)
    for name, pair in (<dict>sections).items():
        if at == size or not (type(pair) is tuple or type(pair) is list) or len(pair) != 2:
            return None
        opener, closer = pair
        if not (type(name) is str and is_plain_option(opener) and is_plain_option(closer)):
            return None
        put_item(key, at, name)
        put_item(key, at + 1, opener)
        put_item(key, at + 2, closer)
        at += 3
    return key if at == size else None


cdef Sections sections_for(Vocab vocab, object prompt, sections, start_in, stop_in):
    """The stage for a new request, or None if it has no sections."""
    key = plain_key(vocab, sections, start_in, stop_in)
    cdef MarkerTable table = None if key is None else TABLE_CACHE.entries.get(key)
    if table is None:
        options = section_options(sections, start_in, stop_in)
        if len(options) == 2:
            return None
        key = key or (vocab.serial,) + options
        table = TABLE_CACHE.entries.get(key)
    if table is None:
        table = MarkerTable(vocab, plan_sections(options, vocab.added_ids(), vocab._text_of))
        TABLE_CACHE.add(key, table, table.bytes_used + 8 * len(key[2] or ()))
    cdef Sections stage = Sections.__new__(Sections)
    stage.tokens = ()
    open_markers(stage, table, vocab.impl, prompt)
    return stage
