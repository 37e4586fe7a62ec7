# The marker stage: one request's way through a table of states.
#
# Decoded text is moved from the stream's buffer to a tape. A token that a marker names goes there
# as a symbol, which no text can spell, so `</think>` matches only as that token. The state's
# automaton reads the tape, and what is no marker goes back to the stream's buffer, for the stops.
#
# `Sections` (sections.pyx) and `Reply` (machine/reply.pyx) say what a step does with what it finds.
#
# A call works on a `fork`, which shares the tape and only appends to it. So the object that it
# was forked from is all that a rollback needs.

cdef str CONTENT_NAME = CONTENT
cdef Cache TABLE_CACHE = Cache()


@cython.final
@cython.no_gc
cdef class MarkerState:
    def __cinit__(self, Vocab vocab not None, dict symbols not None, tags, targets):
        self.symbols, self.tags, self.targets = symbols, tuple(tags), tuple(targets)
        if targets:
            self.markers, self.is_led_by_tokens = Automaton(self.tags), min(tags)[0] == TOKEN
        for id in symbols:
            watch_id(&self.watch, id)
        if vocab.impl.special_texts is None and not vocab.added_texts:  # only `decode` is known
            watch_all(&self.watch)


@cython.no_gc
cdef class MarkerTable:
    """Requests with the same options and vocabulary share one. A format's is its `Grammar`."""

    def __init__(self, tuple sections, tuple states, dict options):
        self.sections, self.states, self.options = sections, states, options
        self.has_stops = bytes(map(options["stop_in"].__contains__, sections))
        self.no_tallies = ((0, 0),) * len(sections)


cdef inline const uint8_t* tape_bytes(Markers markers) noexcept:
    return text_bytes(&markers.tape.text)


cdef inline int open_stage(Markers markers, MarkerTable table, Py_ssize_t section) except -1:
    markers.table, markers.state, markers.tallies = table, table.states[section], table.no_tallies
    markers.section = markers.part_section = section
    markers.part_name, markers.part_number = table.sections[section], 0
    return 0


cdef inline bint stops_count(Markers markers) noexcept:
    """Whether stop strings count in the open part. `markers` may be None."""
    return markers is None or (<char*>markers.table.has_stops)[markers.part_section]


@cython.no_gc
cdef class Markers:
    cdef int take_text(self, Py_ssize_t start) except -1:
        """Takes the stream's text from `start` on, and steps as far as the tape allows."""
        self.append(text_bytes(self.out.text) + start, text_length(self.out.text) - start)
        text_cut(self.out.text, start)
        while self.step(0):
            pass
        return 0

    cdef int finish(self, int reason) except -1:
        """No more will come, so nothing may wait."""
        self.append(b"", 0)
        while self.step(reason):
            pass
        return 0

    cdef bytes symbol_of(self, Kernel kernel, int32_t id):
        """What goes on the tape for this id in place of its text, or None."""
        if not watches(&self.state.watch, id):
            return None
        symbol = self.state.symbols.get(id)
        if symbol is None and kernel.special_texts is None:
            # Only `decode` knows this vocabulary's special tokens, so the tags have their texts.
            spelling = (kernel.special_text(id) or "").encode("utf-8", "surrogatepass")
            for tag in self.state.tags if spelling else ():
                if spelling in tag:
                    return spelling
        return symbol

    cdef int append(self, const void* data, Py_ssize_t length) except -1:
        if self.tape is None:
            self.tape = new_scratch(False)
        text_cut(&self.tape.text, self.end)  # a call that failed may have left more
        text_append(&self.tape.text, <const uint8_t*>data, length)
        self.end += length
        return 0

    cdef int enter_section(self, Py_ssize_t section, Py_ssize_t num_tokens) except -1:
        """The ids after the first `num_tokens` count for a new occurrence of `section`."""
        num_tokens = max(num_tokens, self.entered_at)
        tallies = list(self.tallies)
        ended, tokens = tallies[self.section]
        ended += 1 if self.section else 0  # all content is one occurrence
        tallies[self.section] = (ended, tokens + num_tokens - self.entered_at)
        self.tallies, self.section, self.entered_at = tuple(tallies), section, num_tokens
        if self.section_starts is not None:
            self.section_starts.append((self.table.sections[section], num_tokens))
        return 0

    cdef int begin_part(self, str name, object number, Py_ssize_t section) except -1:
        """Ends the open part. Stop strings count in the new one if they do in `section`."""
        self.part_section = section
        text = end_stretch(&self.out, stops_count(self))
        if text:
            self.add_part(self.part_name, self.part_number, text)
        self.part_name, self.part_number = name, number
        if self.parts is None:
            self.parts = []
        return 0

    cdef int add_part(self, object name, object number, str text) except -1:
        if self.parts is None:
            self.parts = []
        self.parts.append(make_part(name, number, text))
        return 0

    cdef void let_out(self) noexcept:
        """Gives the stops what was put back in the stream."""
        if self.drops_newlines:
            drop_newlines(&self.out)
            self.drops_newlines = self.out.at.stops.searched == text_length(self.out.text)
        search_stops(&self.out)

    cdef dict count_tokens(self, Py_ssize_t num_tokens):
        counts = {name: tally[1] for name, tally in zip(self.table.sections, self.tallies)}
        counts[self.table.sections[self.section]] += num_tokens - self.entered_at
        return counts

    cdef Markers copy_into(self, Markers twin):
        twin.table, twin.state, twin.tape = self.table, self.state, self.tape
        twin.start, twin.read, twin.end = self.start, self.read, self.end
        twin.drops_newlines, twin.calls = self.drops_newlines, self.calls
        twin.dropped = self.dropped
        twin.section, twin.entered_at, twin.tallies = self.section, self.entered_at, self.tallies
        twin.part_name, twin.part_number = self.part_name, self.part_number
        twin.part_section, twin.section_starts = self.part_section, self.section_starts
        return twin

    cdef int read_tallies(self, object record, Py_ssize_t num_tokens) except -1:
        self.tallies, self.entered_at = (), 0
        for _ in self.table.sections:
            ended, tokens = record.number(), record.number(num_tokens - self.entered_at)
            self.tallies += ((ended, tokens),)
            self.entered_at += tokens
        record.expect(self.tallies[0][0] == 0, "its counts do not add up")
        self.calls = record.number() if record.format > 1 else 0
        return 0

    cdef Markers fork(self):
        raise NotImplementedError

    cdef bint step(self, int finish) except -1:
        """Reads some of the tape. False once it needs more, or a stop has fired."""
        raise NotImplementedError

    cdef bint take_token(self, bytes symbol, Py_ssize_t start, bint is_hidden) except -1:
        """`take_text` for a token that has a symbol. True if it is, or may be, of a marker."""
        raise NotImplementedError

    cdef bint lets_text_pass(self, const Graph** needs_care) noexcept:
        """Whether text goes out as it is, if `needs_care` finds nothing in it or is set to NULL."""
        needs_care[0] = NULL if self.state.is_led_by_tokens else &self.state.markers.graph
        return self.start == self.end and not self.drops_newlines

    cdef bytes waiting(self):
        """Text on the tape that the stops may look ahead at."""
        return b""

    cdef void drop_used(self) noexcept:
        """At the end of a call: drops the tape before `start`, and rebases the positions."""
        if self.tape is not None:
            text_cut(&self.tape.text, self.end)
            text_drop(&self.tape.text, self.start)
        self.dropped += self.start
        self.read -= self.start
        self.end -= self.start
        self.start, self.parts = 0, None


cdef Markers copy_markers(Markers markers):
    """A fork with a tape of its own."""
    cdef Markers twin = markers.fork()
    twin.tape, twin.end, twin.section_starts = None, 0, None
    if markers.end:
        twin.append(tape_bytes(markers), markers.end)
    return twin
