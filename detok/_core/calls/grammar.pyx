# A format's tags, compiled for one vocabulary, and the matching of them on the tape.
#
# A tag is a tuple of pieces: bytes to find as they are, and fields to capture. White space may
# stand between two pieces. A match looks at most LOOKAHEAD bytes ahead, and keeps no state, so a
# reader that must wait simply tries again when the tape has grown.
#
# Relies on matching/markers.pyx and json.pyx.

from detok._formats._family import Field

cdef enum:
    NO = -1  # in place of where a match ends
    WAIT = -2  # the tape ends before it shows

cdef struct Captured:
    Span name  # or the key
    Span id

cdef object NAME_FIELD = Field.NAME, ID_FIELD = Field.ID, KEY_FIELD = Field.KEY
cdef object ENVELOPE_FIELD = Field.ENVELOPE


@cython.final
@cython.no_gc
cdef class Grammar:
    """The fields of `_formats/_compile.py`'s `GrammarPlan`, where C can reach them."""

    cdef str name
    cdef frozenset end_tokens, tokens_in_turn
    cdef tuple openers, heads, closers, last_closers, next_markers
    cdef bytes may_be_marker
    cdef tuple parameters, kinds, value_closers
    cdef bint pads_values, has_ids
    cdef tuple quotes
    cdef object name_in_id, read_header, prefill
    cdef dict state_of_part
    cdef Py_ssize_t reasoning_state, message_state
    cdef Automaton reasoning_closer, in_raw_string

    def __cinit__(self, plan):
        self.name, self.end_tokens = plan.name, plan.end_tokens
        self.openers, self.heads, self.closers = plan.openers, plan.heads, plan.closers
        self.last_closers = plan.last_closers
        self.next_markers, self.may_be_marker = plan.next_markers, plan.may_be_marker
        self.parameters, self.kinds = plan.parameters, plan.kinds
        self.value_closers, self.quotes = plan.value_closers, plan.quotes
        self.pads_values, self.has_ids = plan.pads_values, plan.has_ids
        self.name_in_id, self.read_header = plan.name_in_id, plan.read_header
        self.reasoning_state, self.message_state = plan.reasoning_state, plan.message_state
        self.prefill, self.state_of_part = plan.prefill, plan.state_of_part
        self.tokens_in_turn = plan.tokens_in_turn
        self.in_raw_string = Automaton(plan.in_raw_string)
        if plan.reasoning_closer:
            self.reasoning_closer = Automaton((plan.reasoning_closer,))


cdef inline bint starts_like(
    const uint8_t* data, Py_ssize_t at, Py_ssize_t end, bytes piece
) noexcept:
    """Whether `piece` is at `at`, as far as the bytes before `end` show."""
    return memcmp(data + at, <char*>piece, min(len(piece), end - at)) == 0


cdef inline bint is_in_name(uint8_t byte) noexcept:
    return c" " < byte != TOKEN and byte not in b'<>{}[]()"`\',\\'


cdef Py_ssize_t match_tag(Markers tape, tuple tag, Py_ssize_t at, Captured* found) noexcept:
    """Where the tag ends if it starts at `at`; else NO or WAIT."""
    cdef const uint8_t* data = tape_bytes(tape)
    cdef Py_ssize_t index, start, end = min(tape.end, at + LOOKAHEAD)
    cdef int too_short = WAIT if end == tape.end else NO
    found.name = found.id = Span(0, 0)
    for index in range(len(tag)):
        piece = tag[index]
        if index and piece is not KEY_FIELD:
            at = skip_space(data, at, end)
        start = at
        if type(piece) is bytes:
            if not starts_like(data, at, end, piece):
                return NO
            at += len(<bytes>piece)
            if at > end:
                return too_short
            continue
        if piece is KEY_FIELD:
            while at < end and data[at] != b"\n" and data[at] != TOKEN:
                if starts_like(data, at, end, tag[index + 1]):
                    break
                at += 1
        elif piece is not ENVELOPE_FIELD:
            while at < end and is_in_name(data[at]):
                at += 1
        if at == end:
            return too_short
        if piece is ENVELOPE_FIELD:
            return at if data[at] == b"{" else NO
        if at == start and piece is not KEY_FIELD:
            return NO
        if piece is ID_FIELD:
            found.id = Span(start, at)
        else:
            found.name = Span(start, at)
    return at


cdef Py_ssize_t match_which(
    Markers tape, tuple tags, Py_ssize_t at, Captured* found, Py_ssize_t* which
) noexcept:
    """`match_tag` for the first of the tags that matches."""
    cdef Py_ssize_t index, after, otherwise = NO
    for index in range(len(tags)):
        after = match_tag(tape, tags[index], at, found)
        if after >= 0:
            which[0] = index
            return after
        otherwise = min(otherwise, after)
    return otherwise


cdef inline Py_ssize_t match_any(Markers tape, tuple tags, Py_ssize_t at) noexcept:
    cdef Captured found
    cdef Py_ssize_t which
    return match_which(tape, tags, at, &found, &which)


cdef Py_ssize_t next_visible(Markers tape, Py_ssize_t at) noexcept:
    """Where the white space at `at` ends; else NO or WAIT."""
    cdef Py_ssize_t end = min(tape.end, at + LOOKAHEAD)
    at = skip_space(tape_bytes(tape), at, end)
    return at if at < end else WAIT if end == tape.end else NO


cdef str text_of_span(Markers tape, Span span):
    """The tape's text there, with its tokens spelled out."""
    data = tape_bytes(tape)[span.start:max(span.end, span.start)].replace(b"\xff", b"")
    return PyUnicode_DecodeUTF8(data, len(data), "surrogatepass")
