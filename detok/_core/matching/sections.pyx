# The marker stage for `sections=`: each state is a section, and all but the markers is its text.
#
# Relies on markers.pyx and prompt_end.pyx.

from detok._limits import MAX_SECTIONS
from detok._sections import section_options, section_states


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
        self.enter_section(self.state.targets[found.match], self.out.at.num_tokens)
        self.state = self.table.states[self.section]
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
        cdef tuple tallies = self.tallies
        shown = text_bytes(self.out.text)[start:text_length(self.out.text)]
        text_cut(self.out.text, start)
        self.append(<char*>symbol, len(symbol))
        self.tokens += ((self.dropped + self.end, len(symbol), shown),)
        self.take_text(start)
        return self.node != 0 or self.tallies is not tallies

    cdef bytes waiting(self):
        if self.start == self.end:
            return b""
        spelled = new_scratch(False)
        self._spell(&spelled.text, self.end)
        return spelled.text.data[:spelled.text.end]

    cdef list write(self):
        """The tape is not stored. It is the start of a marker, and its text is in the stream's."""
        held = []
        for after, size, shown in self.tokens:
            held += [self.dropped + self.end - after, size, len(shown)]
        return [self.section, self.drops_newlines] + self.state.markers.write(self.node) + [held]

    cdef int read_record(self, object record, Py_ssize_t num_tokens) except -1:
        """`take_back` must follow, or `give_up_waiting` if the request has finished."""
        open_stage(self, self.table, record.number(len(self.table.states) - 1))
        self.drops_newlines = record.number(1)
        begun = self.state.markers.read(record, &self.node)
        self.append(<char*>begun, len(begun))
        self.read = self.end
        numbers = record.numbers(3 * self.end, 2**31)
        record.expect(len(numbers) % 3 == 0, "a held token is cut short")
        for at in range(0, len(numbers), 3):
            self.tokens += ((self.end - numbers[at], numbers[at + 1], numbers[at + 2]),)
        self.read_tallies(record, num_tokens)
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


cdef tuple plain_options(sections, start_in, stop_in):
    """`section_options`, unchecked, to look in the cache. None unless they have the usual types."""
    if type(sections) is not dict or type(stop_in) not in (str, tuple, list):
        return None
    options = (start_in, (stop_in,) if type(stop_in) is str else tuple(stop_in))
    for name, pair in (<dict>sections).items():
        if type(pair) not in (tuple, list) or len(pair) != 2 or len(options) > 3 * MAX_SECTIONS:
            return None
        options += (name, pair[0], pair[1])
    for value in options[:1] + options[1] + options[2:]:
        if type(value) is not str and type(value) is not int and value is not None:
            return None
    return options


cdef MarkerTable sections_table(Vocab vocab, tuple options, tuple key):
    cdef Py_ssize_t size = 8 * len(key[1][1])
    named = section_states(options[2:], vocab.added_ids(), vocab._text_of)
    states, described = [], []
    for name, (symbols, patterns, targets) in named.items():
        state = MarkerState(vocab, symbols, patterns, targets)
        states.append(state)
        described.append((name, list(map(bytes.hex, patterns)), targets))
        size += 1024 + 2 * state.markers.bytes_used + 4 * len(name)
    stored = {"sections": described, "start_in": options[0], "stop_in": options[1]}
    table = MarkerTable(tuple(named), tuple(states), stored)
    TABLE_CACHE.add(key, table, size)
    return table


cdef Sections sections_for(Vocab vocab, object prompt, sections, start_in, stop_in):
    """The stage for a new request, where its prompt's end leads. None if it has no sections."""
    key = (vocab.serial, plain_options(sections, start_in, stop_in))
    cdef MarkerTable table = TABLE_CACHE.entries.get(key)
    if table is None:
        options = section_options(sections, start_in, stop_in)
        if len(options) == 2:
            return None
        key = (vocab.serial, key[1] or options)
        table = TABLE_CACHE.entries.get(key) or sections_table(vocab, options, key)
    cdef MarkerState outside = table.states[0]
    cdef PromptEnd found = PromptEnd(-1, False)
    if prompt is not None:
        found = find_prompt_end(vocab.impl, prompt, outside)
    cdef Sections stage = Sections.__new__(Sections)
    stage.tokens, stage.drops_newlines = (), found.is_last
    section = 0 if found.match < 0 else outside.targets[found.match]
    start_in = table.options["start_in"]
    open_stage(stage, table, section if start_in is None else table.sections.index(start_in))
    return stage
