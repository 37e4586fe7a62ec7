# The machine that reads a format: a model's reply as reasoning, content and calls.
#
# It is always in one place (grammar.pyx), whose reader goes through the tape until an edge leads
# to another. What a reader cannot tell yet stays on the tape:
#
#   | sent or dropped | read, but held | not read, or the start of an edge |
#                     start            read                                end
#
# On this tape a token's symbol is the byte TOKEN and then the token's text.
#
# Some questions need a long look ahead, such as whether a call inside reasoning is the last thing
# in the turn. A scout answers them: a copy of the machine that reads on and sends nothing. The
# machine waits where it is, and then reads the same bytes itself.

cdef enum:
    IN_CONTENT, IN_REASONING, IN_CALL  # the sections

cdef enum:
    # Whether the machine sends what it reads, or why not. A plain prompt has had no markup yet.
    ALOUD, SCOUTING, IN_PROMPT, IN_PLAIN_PROMPT

cdef enum:
    AS_IT_IS, CONTROLS_ESCAPED, ALL_ESCAPED  # how text is copied from the tape

cdef enum:
    MOST_STAMPS = 32
    GRAMMAR_BYTES = 40_000  # about what one keeps alive

cdef Py_ssize_t MOST_WAITING = MAX_WAITING_BYTES
cdef str ARGUMENTS_NAME = TOOL_ARGUMENTS
cdef Automaton JSON_STRING_FILTER = Automaton(IN_JSON_STRING)
cdef object NO_TOOLS = Tools(None)

# Why a call is not whole.
cdef str CUT = "the output ends inside it"
cdef str STOPPED = "a stop string cut it"
cdef str MALFORMED = "its arguments are malformed"
cdef str NO_NAME = "it names no tool"
cdef str MISPLACED = "an argument may stand outside the arguments"
cdef str NO_KEY = "a value has lost its key"
cdef str REPEATED = "a key is given twice"
cdef str STRAY_MARKUP = "a value has stray markup in it"


@cython.final
cdef class Reply(Markers):
    # `fork` copies the fields from `clear` up to `ending` as one block, so none may be an object.
    # `_stored/reply.py` says what each public one is.
    cdef public Py_ssize_t clear, value, doubt, closed, searched, settled, quiet, muted
    cdef public int place, envelope, kinds, form, quote, previous, closer, seen, open_tags, own_call
    cdef public int ticks
    cdef public bint has_text, has_content, ends_in_space, in_fence, is_wrapped, is_open
    cdef public bint has_arguments, has_markup, has_extra, is_stray, has_two_ends, has_space
    cdef public bint was_unwrapped, has_broken_call, ignores_end_tokens, ends_after_call
    cdef Json json
    cdef int voice  # ALOUD, or why nothing is sent
    cdef Py_ssize_t last_stamp  # the latest position in `stamps`, or -1
    cdef int ending  # the finish reason, once no more will come

    cdef Grammar grammar
    cdef object tools
    cdef list names  # the tools', spelled out when first needed
    cdef Edge thought  # what opened the reasoning, or None
    cdef bytes blank  # wrapped content that is all white space: the answer, if nothing else comes
    cdef Reply scout  # or None
    cdef Reply spare  # or None: an earlier fork, which is quicker to fill in than a new one
    cdef tuple stamps  # positions, `dropped` included, and the id at which each was reached
    cdef Py_ssize_t hidden  # how many of the tape's last bytes are a stop token, which never shows
    cdef bytes withheld  # on `detok.TEXT`: what may be the start of an end token
    cdef Py_ssize_t call_start  # in a prompt: where the last call began,
    cdef int call_place  # and in which place

    # The call that is being read, or the last one.
    cdef public str call_name, call_id
    cdef str problem  # why it is not whole, or None
    cdef object schema
    cdef list keys  # the schema's, spelled out when first needed
    cdef object given  # a bit for each declared key that has come
    cdef public str others  # the latest undeclared keys, each between newlines
    cdef public str key  # of the latest value
    cdef Edge opener  # of the value
    cdef tuple path  # (key, edge, is a list) for each nested value that is open
    cdef public str words  # that stood in the call; they become content after it

    cdef Markers fork(self):
        cdef Reply twin = <Reply>Reply.__new__(Reply) if self.spare is None else self.spare
        self.spare, twin.ending, twin.hidden = None, 0, 0
        memcpy(&twin.clear, &self.clear, <char*>&self.ending - <char*>&self.clear)
        twin.grammar, twin.tools, twin.names = self.grammar, self.tools, self.names
        twin.thought, twin.blank, twin.stamps = self.thought, self.blank, self.stamps
        twin.withheld, twin.call_name, twin.call_id = self.withheld, self.call_name, self.call_id
        twin.problem, twin.schema, twin.keys = self.problem, self.schema, self.keys
        twin.given, twin.others, twin.key = self.given, self.others, self.key
        twin.opener, twin.path, twin.words = self.opener, self.path, self.words
        twin.scout = None if self.scout is None else <Reply>self.scout.fork()
        return self.copy_into(twin)

    cdef bint step(self, int finish) except -1:
        if self.out.at.fired:
            return self.is_open and close_call(self, STOPPED)
        self.ending = finish
        cdef bint goes_on = read_on(self)
        self.let_out()
        return goes_on or self.out.at.fired

    cdef int take_text(self, Py_ssize_t start) except -1:
        if self.grammar.spelled_ends is None:
            return Markers.take_text(self, start)
        return take_spelled(self, start)

    cdef int finish(self, int reason) except -1:
        self.append(<char*>self.withheld, len(self.withheld))
        self.withheld = b""
        return Markers.finish(self, reason)

    cdef bint take_token(self, bytes symbol, Py_ssize_t start, bint is_hidden) except -1:
        shown = text_bytes(self.out.text)[start:text_length(self.out.text)]
        before, found, after = shown.partition(symbol.lstrip(b"\xff"))
        if found:  # a decoder may put a space beside a token
            symbol = before + symbol + after
        text_cut(self.out.text, start)
        self.append(<char*>symbol, len(symbol))
        self.hidden = len(symbol) if is_hidden else 0
        self.take_text(start)
        return True

    cdef void note_passed(self, uint8_t last) noexcept:
        """The shortcut has sent text that ended in this byte."""
        if self.place < AT_MEMBER and self.place != IN_THOUGHT:
            self.ends_in_space = is_space(last)
        elif self.place == IN_VALUE:
            self.previous = last

    cdef bint lets_text_pass(self, const Graph** needs_care) noexcept:
        if self.start < self.end or self.drops_newlines or PyBytes_GET_SIZE(self.withheld):
            return False
        needs_care[0] = &(<Automaton>self.grammar.filters[self.place]).graph
        if self.place < AT_MEMBER:
            return self.has_text and not self.ticks
        if self.place == IN_JSON:
            needs_care[0] = &JSON_STRING_FILTER.graph
            return self.json.in_string
        if self.place == IN_VALUE:
            return self.form == AS_STRING and not self.closer
        return self.place == IN_KEYWORDS and self.quote and self.previous not in b"\0,:"

    cdef void drop_used(self) noexcept:
        self.read = max(self.read, self.start)  # only a forged state has it otherwise
        if self.start:
            rebase(self, self.start)
            if self.scout is not None:
                rebase(self.scout, self.start)
                self.scout.start = max(self.scout.start - self.start, 0)
                self.scout.read -= self.start
        Markers.drop_used(self)


cdef Reply reply_for(Vocab vocab, prompt, format, tools, start_in, stop_in):
    cdef Reply reply = Reply.__new__(Reply)
    format = chosen(format, vocab)
    reply.tools = NO_TOOLS if tools is None else Tools(tools)
    start_in, stop_in = checked_places(start_in, stop_in)
    key = (vocab.serial, format, bool(reply.tools), start_in, stop_in)
    reply.grammar = TABLE_CACHE.entries.get(key)
    if reply.grammar is None:
        reply.grammar = Grammar(vocab, resolved(format, vocab), *key[2:])
        TABLE_CACHE.add(key, reply.grammar, GRAMMAR_BYTES)
    reply.withheld, reply.blank, reply.stamps, reply.last_stamp = b"", b"", (), -1
    new_call(reply, "", "")
    open_stage(reply, reply.grammar, IN_CONTENT)
    start_reply(reply, vocab, prompt, start_in)
    return reply


cdef int new_call(Reply reply, str name, str id) except -1:
    reply.call_name, reply.call_id, reply.problem = name, id, None
    reply.schema, reply.keys = reply.tools.parameters(name) if name else UNDECLARED, None
    reply.given, reply.others, reply.key, reply.path, reply.words = 0, "", "", (), ""
    return 0


cdef list keys_of(Reply reply):
    if reply.keys is None:
        reply.keys = spelled_out(reply.schema.keys)
    return reply.keys


cdef inline void note_problem(Reply reply, str problem) noexcept:
    """The first one counts."""
    reply.problem = problem if reply.problem is None else reply.problem


ctypedef bint (*Reader)(Reply) except -1

cdef Reader READERS[DONE]  # one for each place, in their order
READERS[:] = [
    read_prose, read_prose, read_prose, read_prose, read_prose,
    read_member, skip_member,
    start_json_arguments, read_json_arguments, read_json_arguments,
    read_keywords,
    read_argument, start_value, read_value,
]


cdef inline bint read_on(Reply reply) except -1:
    """Reads some of the tape. False once it needs more."""
    return reply.place < DONE and READERS[reply.place](reply)


cdef inline bint ends_turn(Markers markers, Kernel kernel, int32_t id) except -1:
    if type(markers) is not Reply or (<Reply>markers).ignores_end_tokens:
        return False
    cdef Grammar grammar = (<Reply>markers).grammar
    return watches(&markers.state.watch, id) and (
        id in grammar.end_ids
        or (kernel.special_texts is None and kernel.token_text(id).strip() in grammar.format.end)
    )


cdef bint is_in_string(Markers markers) except -1:
    """Whether the next text would be inside a string of a call's arguments."""
    if type(markers) is not Reply:
        return False
    cdef Reply reply = <Reply>markers
    if reply.voice == ALOUD and reply.start < reply.end:  # brings the scout up to date
        Markers.take_text(reply, text_length(reply.out.text))
    cdef bint has_pending = reply.read < reply.end  # markup that waits for its next byte
    if reply.place == AT_ARGUMENT:
        return has_pending and match_so_far(reply, reply.grammar.arguments, reply.read) >= 0
    if reply.place == IN_VALUE:
        return not reply.closer or reply.seen == SAW_TEXT
    if reply.place == IN_KEYWORDS and reply.quote:
        return not has_pending or match_format_quote(reply, reply.read) < 0
    if reply.place == IN_KEYWORDS:
        return has_pending and tape_bytes(reply)[reply.read] in b"\"'"
    if reply.scout is not None:
        return is_in_string(reply.scout)
    return reply.place == AT_VALUE or (reply.place > AT_MEMBER and reply.json.in_string)


cdef inline bint holds_output(Reply reply) except -1:
    return max(reply.start, reply.muted) < reply.end or len(reply.withheld) != 0


cdef inline void rebase(Reply reply, Py_ssize_t dropped) noexcept:
    """Moves the positions from `clear` to `muted`, which are declared in a row."""
    cdef Py_ssize_t* positions = &reply.clear
    for index in range(&reply.muted - positions + 1):
        positions[index] = max(positions[index] - dropped, 0)


cdef inline bint go_to(Reply reply, int place, Py_ssize_t position) noexcept:
    """All before `position` is dealt with. Returns TAKEN, which is True."""
    reply.start = reply.read = reply.clear = reply.searched = position
    reply.place = place
    return True


cdef inline bint must_wait(Reply reply, Py_ssize_t outcome) noexcept:
    return outcome == WAIT and not reply.ending


cdef Py_ssize_t match_so_far(Reply reply, tuple edges, Py_ssize_t at) noexcept:
    """An exact match, as if the turn ended with the tape."""
    cdef int ending = reply.ending
    reply.ending = STOP
    at = match_any(reply, edges, at, EXACT)
    reply.ending = ending
    return at


# Scouts.

cdef Reply scout_from(Reply reply, int place, Py_ssize_t position):
    """The machine's scout. If there is none yet, one starts there."""
    if reply.scout is None:
        reply.scout = <Reply>reply.fork()
        reply.scout.voice, reply.scout.closer = SCOUTING, 0
        go_to(reply.scout, place, position)
    reply.scout.tape, reply.scout.end, reply.scout.ending = reply.tape, reply.end, reply.ending
    return reply.scout


cdef Py_ssize_t give_up_scout(Reply reply, Py_ssize_t position) noexcept:
    """None starts again before `position`, which keeps the time linear. Returns NO."""
    reply.scout, reply.quiet = None, position
    return NO


cdef inline bint has_waited_too_long(Reply reply) noexcept:
    return reply.end - reply.start > MOST_WAITING


# Which id a section begins at. Text may be read long after it came, so its arrival is noted.

cdef int stamp(Reply reply, Py_ssize_t position) except -1:
    position += reply.dropped
    if reply.voice != ALOUD or position <= reply.last_stamp:
        return 0
    while reply.stamps and reply.stamps[0][0] < reply.dropped + reply.start:
        reply.stamps = reply.stamps[1:]
    if len(reply.stamps) < MOST_STAMPS:
        reply.stamps += ((position, reply.out.at.num_tokens),)
        reply.last_stamp = position
    return 0


cdef int enter_section_at(Reply reply, int section, Py_ssize_t position, int earlier) except -1:
    """The section begins after the id that brought `position`, or that many ids earlier."""
    if reply.voice != ALOUD or reply.section == section:
        return 0
    for stamped, num_tokens in reply.stamps:
        if stamped >= reply.dropped + position:
            return reply.enter_section(section, num_tokens - earlier)
    return reply.enter_section(section, reply.out.at.num_tokens - earlier)
