# The marker stage for a format: a model's reply as reasoning, content and calls.
#
# The table leads through reasoning and content (prose.pyx). At a marker that may open a call it
# hands the tape to the readers, from heads.pyx on. Nothing is sent until they have found a name. If
# they find none, they `reject`, and the same bytes are read again as text.
#
# A call inside reasoning is a draft: it is read in the same way, but sends nothing and stays on the
# tape. Text after it rejects it. If the turn ends instead, it is read once more, as a call.
#
#   | white space that may be markup | a possible marker, or what a reader is waiting on |
#   start                            clear                                               end
#
# On this tape a token's symbol is the byte TOKEN and then the token's text.
#
# Relies on matching/markers.pyx, grammar.pyx and the readers.

from detok._formats import format_named
from detok._formats._compile import IN_JSON_STRING, plan_format
from detok._formats._tools import Tools
from detok._limits import MAX_WAITING_BYTES
from detok._parts import TOOL_ARGUMENTS, TOOL_ID, TOOL_NAME, CallEnd
from detok._sections import checked_places

cdef enum:
    IN_CONTENT, IN_REASONING, IN_CALL  # the sections

cdef enum:
    # The phases: which function reads next. Stored states have their numbers.
    IN_TEXT, AT_HEAD, AT_MEMBER, IN_OTHER_MEMBER, AT_ARGUMENTS, IN_JSON, IN_QUOTED, AT_TAG, IN_VALUE

cdef enum:
    AS_IT_IS, CONTROLS_ESCAPED, ALL_ESCAPED  # how text is copied from the tape

cdef struct Reading:
    # Positions on the tape.
    Py_ssize_t clear
    Py_ssize_t mark  # where the possible call begins
    Py_ssize_t body  # where its envelope begins
    Py_ssize_t value  # where the value begins, or its part that is not sent yet
    Py_ssize_t quiet  # no call opens before here, since that was tried
    Py_ssize_t draft  # where the draft begins
    Py_ssize_t searched  # how far the draft was searched for the end of reasoning

    Py_ssize_t opened_at  # one more than `num_tokens` when the possible call opened, or 0
    int phase
    int kinds  # the types that the tagged value may have
    bint has_text  # more than white space has followed the last marker
    bint is_draft
    bint has_opener  # the call had its opener, so its name need not be one of the tools
    bint is_wrapped  # and that opener also serves the calls that follow
    bint has_name
    bint in_envelope
    bint wants_arguments  # the call is open
    bint has_arguments  # some were sent
    bint in_raw_string  # the value is a string with no escapes, and streams
    bint spells_opener  # the tagged value has a call's opener in its text
    bint spells_key  # and a key's tag, with no closer after it yet
    bint is_stray  # the member is not of the call
    Json json

cdef Py_ssize_t MOST_WAITING = MAX_WAITING_BYTES
cdef str ARGUMENTS_NAME = TOOL_ARGUMENTS
cdef Automaton JSON_STRING_FILTER = Automaton(IN_JSON_STRING)
cdef object NO_TOOLS = Tools(None)


@cython.final
cdef class Reply(Markers):
    cdef Grammar grammar
    cdef object tools
    cdef Reading now  # how far the readers have come
    cdef str name, call_id  # of the call, or None
    cdef object given  # a bit for each declared parameter that it has had
    cdef str stray  # members of its envelope that are not of the call
    cdef bint is_in_call, has_broken_call, ignores_end_tokens
    cdef Py_ssize_t hidden  # how many of the tape's last bytes are a stop token, which never shows

    cdef Markers fork(self):
        cdef Reply twin = Reply.__new__(Reply)
        twin.grammar, twin.tools, twin.now = self.grammar, self.tools, self.now
        twin.name, twin.call_id = self.name, self.call_id
        twin.given, twin.stray = self.given, self.stray
        twin.is_in_call, twin.has_broken_call = self.is_in_call, self.has_broken_call
        twin.ignores_end_tokens = self.ignores_end_tokens
        return self.copy_into(twin)

    cdef bint step(self, int finish) except -1:
        cdef int phase = self.now.phase
        cdef bint goes_on
        if self.out.at.fired:
            return self.is_in_call and close_call(self, False)
        if self.now.is_draft and draft_has_failed(self, finish):
            return True
        if phase == IN_TEXT:
            goes_on = read_text(self, finish)
        elif phase == IN_JSON or phase == IN_QUOTED:
            goes_on = read_json_arguments(self, finish)
        elif phase == IN_VALUE:
            goes_on = read_value(self, finish)
        elif phase == AT_TAG:
            goes_on = read_tag(self, finish)
        elif phase == AT_HEAD:
            goes_on = read_head(self, finish)
        elif phase == AT_ARGUMENTS:
            goes_on = start_arguments(self, finish)
        elif phase == AT_MEMBER:
            goes_on = read_member(self, finish)
        else:
            goes_on = skip_member(self, finish)
        self.let_out()
        if finish and self.now.is_draft and not goes_on:  # the turn has ended on it
            self.now.is_draft, self.state = False, self.table.states[0]
            return rewind(self, self.now.draft)
        return goes_on or self.out.at.fired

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

    cdef bint ends_turn(self, Kernel kernel, int32_t id) except -1:
        if self.ignores_end_tokens or not watches(&self.state.watch, id):
            return False
        if id in self.grammar.end_tokens:
            return True
        return kernel.special_texts is None and (
            kernel.token_text(id).strip() in self.grammar.end_tokens
        )

    cdef bint is_in_string(self) except -1:
        cdef Grammar grammar = self.grammar
        cdef int phase = self.now.phase
        if phase == AT_TAG:  # a key's tag waits for its value's first byte
            return self.read < self.end and match_any(self, grammar.parameters, self.read) >= 0
        if phase != IN_VALUE and not (phase == IN_JSON and self.now.in_raw_string):
            return phase in (IN_JSON, IN_QUOTED, IN_OTHER_MEMBER) and self.now.json.in_string
        # A closer waits for what follows it.
        cdef Py_ssize_t at = next_visible(self, self.read) if self.read < self.end else NO
        return at < 0 or match_any(self, grammar.value_closers or grammar.quotes, at) < 0

    cdef bint lets_text_pass(self, const Graph** needs_care) noexcept:
        cdef Reading* now = &self.now
        if not Markers.lets_text_pass(self, needs_care) or now.is_draft:
            return False
        if now.phase == IN_TEXT:
            return now.has_text and self.state.after_text < 0
        if now.phase == IN_JSON and now.json.in_string:
            needs_care[0] = &JSON_STRING_FILTER.graph
            return True
        needs_care[0] = &self.grammar.in_raw_string.graph
        return now.in_raw_string and (now.phase == IN_JSON or now.phase == IN_VALUE)

    cdef void drop_used(self) noexcept:
        cdef Py_ssize_t* position = &self.now.clear
        while self.start and position <= &self.now.searched:
            position[0] = max(position[0] - self.start, 0)
            position += 1
        Markers.drop_used(self)

    cdef list write(self):
        return write_reply(self)

    cdef int read_record(self, object record, Py_ssize_t num_tokens) except -1:
        return read_reply(self, record, num_tokens)


cdef Reply reply_for(Vocab vocab, prompt, format, tools, start_in, stop_in):
    cdef Reply reply = Reply.__new__(Reply)
    name = format_named(format, vocab.format)
    reply.tools = NO_TOOLS if tools is None else Tools(tools)
    options = (name, bool(reply.tools)) + checked_places(start_in, stop_in)
    key = (vocab.serial, None) + options
    cdef MarkerTable table = TABLE_CACHE.entries.get(key)
    if table is None:
        plan, grammar = plan_format(*options, vocab.added_ids())
        table = MarkerTable(vocab, plan)
        table.grammar = Grammar(grammar)
        TABLE_CACHE.add(key, table, table.bytes_used + 8192)
    reply.grammar, reply.given, reply.stray = table.grammar, 0, ""
    reply.drops_newlines = open_markers(reply, table, vocab.impl, prompt)
    if reply.section == IN_CALL:  # the prompt has the opener
        reply.now.is_wrapped, reply.part_name, reply.part_section = True, CONTENT_NAME, IN_CONTENT
    elif table.start is None and prompt is not None and reply.grammar.tokens_in_turn:
        follow_prefill(reply, vocab, prompt)
    return reply


# Sending. A draft sends nothing.

cdef int send(Reply reply, bytes text) except -1:
    return 0 if reply.now.is_draft else text_append(reply.out.text, text, len(text))


cdef int send_tape(Reply reply, Py_ssize_t start, Py_ssize_t end, int form) except -1:
    """Sends the tape's text there, with its tokens spelled out."""
    cdef const uint8_t* data = tape_bytes(reply)
    cdef const char* short_escapes = b"\0\0\0\0\0\0\0\0btn\0fr"
    cdef const char* hex_digits = b"0123456789abcdef"
    cdef uint8_t* out
    cdef uint8_t byte
    cdef Py_ssize_t stretch
    end = start if reply.now.is_draft else min(end, reply.end - reply.hidden)
    while start < end:
        stretch = min(end - start, LOOKAHEAD)
        out = text_reserve(reply.out.text, stretch * (1 if form == AS_IT_IS else 6))
        for byte in data[start:start + stretch]:
            if byte < 0x20 and form != AS_IT_IS:
                if byte < 14 and short_escapes[byte]:
                    out[0], out[1] = c"\\", short_escapes[byte]
                    out += 2
                else:
                    memcpy(out, b"\\u00", 4)
                    out[4], out[5] = c"0" + (byte >> 4), hex_digits[byte & 15]
                    out += 6
            elif byte != TOKEN:
                if form == ALL_ESCAPED and byte in b'"\\':
                    out[0] = c"\\"
                    out += 1
                out[0] = byte
                out += 1
        reply.out.text.end = out - reply.out.text.data
        start += stretch
    return 0


cdef inline void use_up(Reply reply, Py_ssize_t position) noexcept:
    """All before `position` is dealt with."""
    reply.read = reply.now.clear = position
    if not reply.now.is_draft:
        reply.start = position


cdef bint rewind(Reply reply, Py_ssize_t position) noexcept:
    """The table reads on from `position`."""
    reply.read = reply.now.clear = max(position, reply.start)
    reply.node, reply.now.phase = 0, IN_TEXT
    return True


# A call's life: tried, and then rejected or opened; and once opened, closed.

cdef bint try_call(Reply reply, Py_ssize_t position) except -1:
    cdef Reading* now = &reply.now
    if reply.state.section == IN_REASONING:
        now.is_draft, now.draft, now.searched = True, position, position
    now.phase, now.mark = AT_HEAD, position
    now.opened_at = now.opened_at or reply.out.at.num_tokens + 1
    now.has_name = now.in_envelope = False
    reply.name = reply.call_id = None
    reply.read = max(reply.read, position)
    return True


cdef bint reject(Reply reply, Py_ssize_t position) except -1:
    """It was no call. None opens before `position` again, which keeps the time linear."""
    cdef Reading* now = &reply.now
    now.quiet, now.opened_at = max(position, now.mark + 1), 0
    if not now.is_draft:
        return rewind(reply, now.mark)
    now.is_draft, reply.state = False, reply.table.states[reply.grammar.reasoning_state]
    now.wants_arguments, reply.stray = False, ""
    return rewind(reply, now.draft)


cdef bint draft_has_failed(Reply reply, int finish) except -1:
    """Rejects a draft that is cut, too long, or has the end of reasoning anywhere in it."""
    cdef Automaton closer = reply.grammar.reasoning_closer
    cdef Scan found = Scan(0, -1, reply.end)
    if closer is not None:
        found = scan(&closer.graph, 0, tape_bytes(reply), reply.now.searched, reply.end)
        reply.now.searched = found.end - hold_at(&closer.graph, found.node)
    if found.match >= 0 or finish > STOP:
        return reject(reply, found.end)
    return reply.end - reply.start > MOST_WAITING and reject(reply, reply.read)


cdef int open_call(Reply reply, Py_ssize_t position) except -1:
    """The call has its name. Its arguments, or its envelope, are read from `position`."""
    cdef Reading* now = &reply.now
    reply.state = reply.table.states[reply.state.after_call]
    now.is_wrapped = now.has_opener and (now.in_envelope or len(reply.grammar.closers) != 0)
    now.has_name, now.wants_arguments, now.has_arguments, reply.given = True, True, False, 0
    use_up(reply, position)
    if now.is_draft:
        return 0
    if reply.section != IN_CALL:
        reply.enter_section(IN_CALL, now.opened_at - 1)
    reply.begin_part(ARGUMENTS_NAME, reply.calls, IN_CALL)
    if reply.call_id is not None:
        reply.add_part(TOOL_ID, reply.calls, reply.call_id)
    reply.add_part(TOOL_NAME, reply.calls, reply.name)
    reply.calls += 1
    now.opened_at, reply.is_in_call, reply.drops_newlines = 0, True, False
    return 0


cdef bint close_call(Reply reply, bint is_whole) except -1:
    """The arguments end at `read`. None at all are `{}`, or `{` if the call is not whole."""
    cdef Reading* now = &reply.now
    if not now.has_arguments:
        send(reply, b"{}" if is_whole else b"{")
    now.wants_arguments = False
    use_up(reply, reply.read)
    if reply.is_in_call:
        reply.let_out()
        is_whole &= not reply.out.at.fired
        reply.begin_part(CONTENT_NAME, 0, IN_CONTENT)
        reply.parts.append(CallEnd(reply.calls - 1, None if is_whole else "it is cut or malformed"))
        reply.has_broken_call |= not is_whole
        reply.is_in_call, reply.drops_newlines = False, True
    rewind(reply, reply.read)
    if now.in_envelope:
        now.phase = AT_MEMBER
    return True
