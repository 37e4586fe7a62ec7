# The marker stage for `sections=`: each state is a section, and all but the markers is its text.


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

    cdef int read_record(self, object record, Progress* at) except -1:
        """Unless the request has finished, `take_back` must follow."""
        open_stage(self, self.table, record.number(len(self.table.states) - 1))
        self.drops_newlines = record.number(1)
        begun = self.state.markers.read(record, &self.node)
        self.append(<char*>begun, len(begun))
        self.read = self.end
        numbers = record.numbers(3 * self.end, 2**31)
        record.expect(len(numbers) % 3 == 0, "a held token is cut short")
        for distance, size, length in zip(numbers[::3], numbers[1::3], numbers[2::3]):
            self.tokens += ((self.end - distance, size, length),)
        if at.finish:
            self.tokens, self.node, self.start = (), 0, self.end
        self.read_tallies(record, at.num_tokens)
        self.part_number = self.tallies[self.section][0]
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


cdef tuple sections_key(Vocab vocab, sections, start_in, stop_in):
    """The options in one row, unchecked. None unless they have the usual types."""
    if type(sections) is not dict:
        return None
    key = [vocab.serial, start_in, len(<dict>sections)]
    for name, pair in (<dict>sections).items():
        if not is_list_or_tuple(pair) or len(pair) != 2:
            return None
        key.append(name)
        key.extend(pair)
    key.extend(stop_in if is_list_or_tuple(stop_in) else (stop_in,))
    return plain_key(tuple(key))


cdef MarkerTable new_table(Vocab vocab, tuple key, dict sections, start_in, stop_in):
    cdef Py_ssize_t size = 8 * len(key)
    named = section_states(sections, vocab._added_tokens(), vocab._text_of)
    states, described = [], []
    for name, (symbols, patterns, targets) in named.items():
        state = MarkerState(vocab, symbols, patterns, targets)
        states.append(state)
        described.append((name, list(map(bytes.hex, patterns)), targets))
        size += 1024 + 2 * state.markers.bytes_used + 4 * len(name)
    stored = {"sections": described, "start_in": start_in, "stop_in": stop_in}
    table = MarkerTable(tuple(named), tuple(states), stored)
    TABLE_CACHE.add(key, table, size)
    return table


cdef Sections sections_for(Vocab vocab, object prompt, sections, start_in, stop_in):
    """The stage for a new request, where its prompt's end leads. None if it has no sections."""
    key = sections_key(vocab, sections, start_in, stop_in)
    cdef MarkerTable table = TABLE_CACHE.entries.get(key)
    if table is None:
        sections = checked_sections(sections)
        start_in, stop_in = checked_places(start_in, stop_in, [CONTENT] + list(sections))
        if not sections:
            return None
        key = key or sections_key(vocab, sections, start_in, stop_in)
        table = TABLE_CACHE.entries.get(key) or new_table(vocab, key, sections, start_in, stop_in)
    cdef Sections stage = Sections.__new__(Sections)
    section, stage.drops_newlines = opened_by(vocab.impl, prompt, table.states[0])
    open_stage(stage, table, section if start_in is None else table.sections.index(start_in))
    stage.tokens = ()
    return stage
