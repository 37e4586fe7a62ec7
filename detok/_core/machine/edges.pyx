# Matches an edge on the tape. `_formats/_edges.py` compiles edges, and says what each step means.
#
# A match looks at most LOOKAHEAD bytes ahead and keeps no state. So a reader that must wait simply
# tries again when the tape has grown, and how the text was cut into ids changes nothing.

cdef enum:
    NO = -1  # in place of where a match ends
    WAIT = -2  # the tape ends before it shows
    LONGEST_TAG = 40  # as far as a misspelled one is looked for

cdef enum:
    NAME_STEP = 1
    ID_STEP, KEY_STEP, SKIP_STEP, WORD_STEP, TAG_STEP, SIGN_STEP, QUOTE_STEP
    OPTIONAL_STEP = 14
    REST_STEP, LEAD_STEP, SPACE_STEP

cdef enum:
    EXACT, LOOSE  # how many repairs a match may need: none, or one

cdef struct Match:
    PyObject* edge
    Span name  # or the key
    Span id
    int repairs
    bint has_words  # it has more than brackets, and is not misspelled
    bint ends_in_field  # no markup follows its last field to show that the field is complete


@cython.final
@cython.no_gc
cdef class Edge:
    """The fields of an `EdgePlan`."""

    cdef bytes program, pad_before, pad_after, gap
    cdef tuple closers
    cdef str spelled
    cdef int target, kinds
    cdef bint may_miss, closes_by_key

    def __cinit__(self, plan, tuple closers):
        self.program, self.may_miss, self.kinds = plan.program, plan.may_miss, plan.kinds
        self.target = PLACES.index(plan.target) if plan.target else STAY
        self.pad_before, self.pad_after, self.gap = plan.pads
        self.closers, self.spelled = closers, plan.spelled
        self.closes_by_key = closers and KEY_STEP in (<Edge>closers[0]).program


cdef inline bint is_in_name(uint8_t byte) noexcept:
    return c" " < byte != TOKEN and byte not in b'<>{}[]()"`\',\\'


cdef inline Py_ssize_t match_text(
    const uint8_t* data, Py_ssize_t at, Py_ssize_t end, const uint8_t* text
) noexcept:
    while text[0]:
        if text[0] == b" ":
            at = skip_space(data, at, end)
        elif at == end:
            return WAIT
        elif data[at] != text[0]:
            return NO
        else:
            at += 1
        text += 1
    return at


cdef inline const uint8_t* next_step(const uint8_t* step) noexcept:
    while step[0]:
        step += 1
    return step + 1


cdef inline bint may_be_doubled(const uint8_t* step) noexcept:
    """Any tag but the edge's last: to look for that twice would make each edge wait for an id."""
    cdef const uint8_t* following = next_step(step) if step[0] == TAG_STEP else step
    return following[0] and strcmp(<char*>step, <char*>following)


cdef Py_ssize_t match_known(
    const uint8_t* data, Py_ssize_t at, Py_ssize_t end, list known, bint is_all
) noexcept:
    """Where the longest of these names ends, if one starts at `at`."""
    cdef Py_ssize_t index, length, longest = NO
    cdef PyObject* name
    cdef const char* text
    for index in range(len(known)):
        name = PyList_GET_ITEM(known, index)
        if Py_TYPE(<object>name) == <PyTypeObject*>bytes:
            text, length = PyBytes_AS_STRING(<object>name), PyBytes_GET_SIZE(<object>name)
        else:
            text, length = <char*>PyUnicode_DATA(<object>name), PyUnicode_GET_LENGTH(<object>name)
        if at < end and <uint8_t>text[0] != data[at]:
            continue
        if memcmp(data + at, text, min(length, end - at)) == 0:
            if at + length <= end:
                longest = max(longest, at + length)
            elif not is_all:
                return WAIT
    return longest


cdef Py_ssize_t field_end(
    const uint8_t* data, Py_ssize_t at, Py_ssize_t end, const uint8_t* following, bint is_loose
) noexcept:
    """A field ends at the next step's text. Only a loose one may have spaces and brackets."""
    cdef bint is_quoted = following[0] == QUOTE_STEP
    while following[0] == QUOTE_STEP or following[0] == OPTIONAL_STEP:
        following = next_step(following)
    cdef bint has_stop = WORD_STEP <= following[0] <= SIGN_STEP and not is_letter(following[1])
    while at < end and not (has_stop and match_text(data, at, end, following + 1) != NO):
        if not is_loose and not is_in_name(data[at]):
            break
        if data[at] == TOKEN or data[at] in b"\n<" or (is_quoted and data[at] in b"\"'"):
            break
        at += 1
    return at


cdef Py_ssize_t match_field(
    Reply reply, const uint8_t* step, Py_ssize_t at, Py_ssize_t end, list known, Match* found
) noexcept:
    cdef const uint8_t* data = tape_bytes(reply)
    cdef bint has_name = found.name.start < found.name.end
    cdef bint is_all = end < reply.end or reply.ending == STOP
    cdef Py_ssize_t after, digit
    if known is not None and (step[0] == NAME_STEP or step[0] == KEY_STEP):
        after = match_known(data, at, end, known, is_all)
    else:
        # An id that holds a declared name may have any of that name's characters.
        holds_name = step[0] == ID_STEP and known is not None and not has_name
        after = field_end(data, at, end, next_step(step), holds_name or step[0] == KEY_STEP)
        if after == end and (end < reply.end or reply.ending != STOP):
            return WAIT if end == reply.end else NO
    if step[0] == SKIP_STEP or after < 0:
        return after
    if after == at or (step[0] == KEY_STEP and known is None and data[at] == b"/"):
        return NO
    if step[0] != ID_STEP:
        found.name = Span(at, after)
        return after
    found.id = Span(at, after)
    if not has_name or at > found.name.end:
        return after
    for digit in range(at, after):  # with no tag between them, only its shape tells it from a name
        if is_digit(data[digit]) and after - at == reply.grammar.id_length:
            return after
    return NO


cdef Py_ssize_t match_misspelling(
    const uint8_t* data, Py_ssize_t start, Py_ssize_t end, const uint8_t* step
) noexcept:
    """Where a misspelled tag reaches its `>`, or for a LEAD_STEP the sign before its field."""
    cdef Py_ssize_t at = start, limit = min(end, start + LONGEST_TAG)
    while at < limit and data[at] not in b"<>\n" and data[at] != TOKEN:
        at += 1
        if step[0] == LEAD_STEP and data[at - 1] in b"=:":
            return at
    if at == end or step[0] == LEAD_STEP:
        return WAIT if at == end else NO
    if data[at] == b">":
        return at
    # With no `>`, it must not take words: only letters, the true tag's signs, and one last sign.
    limit, at = at, start
    while at < limit and (is_letter(data[at]) or (data[at] and strchr(<char*>step + 1, data[at]))):
        at += 1
    if at >= limit - 1 and limit < start + LONGEST_TAG:
        return limit
    return at if data[at] == b" " else NO


cdef Py_ssize_t match_edge(
    Reply reply, Edge edge, Py_ssize_t at, list known, int repairs, Match* found
) noexcept:
    """Where the edge ends, with at most that many repairs. `known` limits the names or keys."""
    cdef const uint8_t* data = tape_bytes(reply)
    cdef const uint8_t* step = edge.program
    cdef Py_ssize_t start, after, first = at, end = min(reply.end, at + LOOKAHEAD)
    cdef bint is_all = end < reply.end or reply.ending == STOP  # no more can come before `end`
    cdef bint is_misspelled = False
    found[0] = Match(<PyObject*>edge, Span(0, 0), Span(0, 0), 0, False, False)
    if not repairs and (step[0] == ID_STEP or step[0] == SKIP_STEP):
        return NO  # with no opener before it, any word would match
    while step[0]:
        start = at if at == first else skip_space(data, at, end)
        if step[0] <= SKIP_STEP:
            after = match_field(reply, step, start, end, known, found)
        elif step[0] <= SIGN_STEP:
            after = match_text(data, start, end, step + 1)
        elif step[0] == REST_STEP or step[0] == LEAD_STEP:
            found.repairs += 1
            if found.repairs > repairs or (step[0] == LEAD_STEP and known is None):
                return NO
            after, is_misspelled = match_misspelling(data, at, end, step), True
        elif start == end and not is_all:
            after = WAIT
        elif step[0] == SPACE_STEP:
            after = start
        elif start < end and (data[start] == step[1] if step[1] else data[start] in b"\"'"):
            after = start + 1
        else:
            after = at
        if after == WAIT and not is_all:
            return WAIT
        if after < 0:
            found.repairs += 1
            if step[0] not in (TAG_STEP, SIGN_STEP) or found.repairs > repairs or not edge.may_miss:
                return NO
            if at < start and data[at] == b"\n":  # the missing tag's newline is still markup
                at += 1
        else:
            at = after
            found.has_words |= step[0] == WORD_STEP or step[0] == TAG_STEP
            if step[0] <= SIGN_STEP:
                found.ends_in_field = step[0] <= SKIP_STEP
            if may_be_doubled(step):
                after = match_text(data, skip_space(data, at, end), end, step + 1)
                if after == WAIT and not is_all:
                    return WAIT
                at = max(at, after)
        step = next_step(step)
    found.has_words &= not is_misspelled
    return at if at > first else NO


cdef Py_ssize_t match_edges(
    Reply reply, tuple edges, Py_ssize_t at, list known, int repairs, Match* found
) noexcept:
    """`match_edge` for the first edge that needs no repair, or else the first that has one."""
    cdef const uint8_t* program
    cdef Py_ssize_t index, after, repaired = NO
    cdef const uint8_t* data = tape_bytes(reply)
    cdef Py_ssize_t end = min(reply.end, at + LOOKAHEAD)
    cdef PyObject* edge
    cdef Match other
    for index in range(len(edges)):
        edge = PyTuple_GET_ITEM(edges, index)
        program = <const uint8_t*>PyBytes_AS_STRING((<Edge>edge).program)
        if program[1] and (program[0] == WORD_STEP or not (repairs and (<Edge>edge).may_miss)):
            after = match_text(data, at, end, program + 1) if program[1] == data[at] else NO
            if after == NO:  # most edges fail at their first step
                continue
            if after == WAIT and end == reply.end and reply.ending != STOP:
                found[0] = Match(edge, Span(0, 0), Span(0, 0), 0, False, False)
                return WAIT
        after = match_edge(reply, <Edge>edge, at, known, repairs, &other)
        if after == WAIT or (after >= 0 and not other.repairs):
            found[0] = other
            return after
        if after >= 0 and repaired < 0:
            found[0], repaired = other, after
    return repaired


cdef inline Py_ssize_t match_any(Reply reply, tuple edges, Py_ssize_t at, int repairs) noexcept:
    cdef Match found
    return match_edges(reply, edges, at, None, repairs, &found)


cdef Py_ssize_t next_visible(Reply reply, Py_ssize_t at) noexcept:
    """Where the white space at `at` ends; else NO or WAIT. It passes a NO or WAIT on."""
    if at < 0:
        return at
    cdef Py_ssize_t end = min(reply.end, at + LOOKAHEAD)
    at = skip_space(tape_bytes(reply), at, end)
    return at if at < end else WAIT if end == reply.end else NO


cdef inline Py_ssize_t match_next(Reply reply, tuple edges, Py_ssize_t at) noexcept:
    """An exact match after the white space at `at`. It passes a NO or WAIT on."""
    at = next_visible(reply, at)
    return at if at < 0 else match_any(reply, edges, at, EXACT)


cdef inline bint starts_with(Reply reply, Py_ssize_t at, bytes text) noexcept:
    """As far as the tape shows."""
    return memcmp(tape_bytes(reply) + at, <char*>text, min(len(text), reply.end - at)) == 0


cdef Py_ssize_t before_space(Reply reply, Py_ssize_t at, bytes space) noexcept:
    """Steps back from `at` over that white space, or over its start, if that is not sent yet."""
    cdef Py_ssize_t length = min(len(space), at - reply.start)
    while length > 0 and memcmp(tape_bytes(reply) + at - length, <char*>space, length):
        length -= 1
    return at - max(length, 0)


cdef inline Py_ssize_t next_trigger(Reply reply, int place, Py_ssize_t at, Py_ssize_t end) noexcept:
    """The first of that place's triggers from `at` on, or `end`."""
    cdef const uint8_t* data = tape_bytes(reply)
    cdef const uint8_t* table = reply.grammar.triggers[place]
    while at + 4 <= end and not (
        table[data[at]] | table[data[at + 1]] | table[data[at + 2]] | table[data[at + 3]]
    ):
        at += 4
    while at < end and not table[data[at]]:
        at += 1
    return at


cdef str text_between(Reply reply, Py_ssize_t start, Py_ssize_t end):
    """The tape's text there, with its tokens spelled out."""
    if start >= end or not memchr(tape_bytes(reply) + start, TOKEN, end - start):
        return text_slice(&reply.tape.text, start, end)
    return tape_bytes(reply)[start:end].replace(b"\xff", b"").decode("utf-8", "surrogatepass")


cdef list spelled_out(object names):
    """Names for `match_known`: each as its UTF-8, which an ASCII str is already."""
    known = []
    for name in names:
        if isinstance(name, str) and name:
            known.append(name if PyUnicode_IS_ASCII(name) else name.encode("utf-8", "replace"))
    return known
