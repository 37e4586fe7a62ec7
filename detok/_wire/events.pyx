# Parts as a protocol's events.

cdef enum:
    MOST_OWN_IDS = 1024  # later calls get made ids, which need not be remembered

cdef str REASONING = _parts.REASONING
cdef str ID = _parts.TOOL_ID, NAME = _parts.TOOL_NAME, ARGUMENTS = _parts.TOOL_ARGUMENTS


cdef class Events:
    """What the protocols share. One block is open at a time: some text, or a call's arguments.

    Each piece of it is one event: `head`, the text as a JSON string, `tail`, the `sequence` number
    unless that is -1, and `ending`. A protocol is a subclass that sets those when a block opens. It
    keeps no other state that changes, so `_save` has it all. After `send_input`, the events and
    the history have a custom tool's input in the place of the arguments.

    `count` is how many blocks have closed, and `history`, if it is kept, has each as a `Block`.
    Calls past `most_calls` are dropped, and so is reasoning under `hides_reasoning`.
    """

    cdef readonly JsonWriter out
    cdef public bytes head, tail, ending
    cdef public Py_ssize_t sequence, most_calls
    cdef public bint hides_reasoning
    cdef readonly bint is_cut
    cdef readonly str section
    cdef readonly tuple call
    cdef readonly Py_ssize_t count
    cdef readonly list history
    cdef Py_ssize_t _number
    cdef object _call_id
    cdef JsonWriter _kept  # with a history, the open block's text as JSON, without its quotes
    cdef int _place  # in a custom tool's arguments
    cdef str _held  # the start of an escape in them
    cdef str _own_id
    cdef dict _own_ids  # the hash of each id that the model wrote, and the call that has it

    def __cinit__(self):
        self.out = JsonWriter.__new__(JsonWriter)
        self.head = self.tail = self.ending = b""
        self.sequence, self.most_calls, self._own_ids = -1, PY_SSIZE_T_MAX, {}
        self._place, self._held = NOT_CUSTOM, ""

    def __init__(self, JsonWriter out not None, call_id=None, bint keeps_history=False):
        """`call_id(number)` names a call that the model gave no id."""
        self.out, self._call_id = out, call_id
        if keeps_history:
            self.history, self._kept = [], JsonWriter.__new__(JsonWriter)

    def open_block(self, section):
        """A protocol starts a block here. If it is a call's, `call` has the id and the name."""

    def open_call(self, number, id, name):
        """A protocol whose calls are not like its other blocks starts one here."""
        self.open_block(ARGUMENTS)

    def resume_call(self, number):
        """A protocol goes on here with a call that another writer began."""
        raise ValueError("a call's arguments came with no name before them")

    def close_block(self):
        """A protocol ends the open block here. It is the last of `history` by then."""

    def blank(self):
        """A protocol that puts logprobs and the finish in a delta writes an empty one here."""

    def event(self, str type not None, **fields):
        """Writes an event that has a name."""
        if self.sequence >= 0:
            fields["sequence_number"] = self.sequence
            self.sequence += 1
        name = type.encode()
        for piece in (b"event: ", name, b'\ndata: {"type":"', name, b'",'):
            self.out.raw(piece)
        self.out._end_object(fields)
        put_literal(self.out, b"\n\n")

    def send_input(self, bint has_any):
        """Makes the open call's events carry its one string argument, or stops them."""
        self._place = BEFORE_KEY if has_any else NOT_WANTED

    def outcome(self, request):
        """How a request has ended: "cut", "stop_string", "calls" that should run, or "answer"."""
        if request.finish_reason != "stop":
            return "cut"
        if isinstance(request.stop_reason, str):
            return "stop_string"
        return "calls" if self.most_calls and request._has_calls_to_run else "answer"

    def feed(self, Request request not None, ids, finish_reason=None):
        """Gives the request an update, and writes its parts. It is not undone if it raises."""
        self._write_chunk(request, request.take(ids, finish_reason))
        if has_finished(request):
            self.end(request.finish_reason)

    cpdef int write(self, list parts) except -1:
        """Writes the parts of a request that has a format, and its `CallEnd`s."""
        for part in parts:
            if type(part) is not _parts.CallEnd:
                section, number, text = part
                self.part(section, number, text)
            elif self.section == ARGUMENTS:
                self.close(part.problem is None)
        return 0

    cpdef int part(self, str section, Py_ssize_t number, str text) except -1:
        if section not in (ID, NAME, ARGUMENTS):
            return self.text(section, number, text)
        if number >= self.most_calls:
            return 0
        if section == NAME:
            return self._begin_call(number, text)
        if section == ID:
            self._own_id = text
            return 0
        if not self._is_open(section, number):
            self.resume_call(number)
            self.section, self._number = section, number
        return self._delta(text)

    cpdef int text(self, str section, Py_ssize_t number, str text) except -1:
        """Writes some text, whatever its section is named."""
        if not self._is_open(section, number):
            if self.hides_reasoning and section == REASONING:
                return 0
            self.close()
            self.section, self._number = section, number
            self.open_block(section)
        return self._delta(text)

    cpdef int close(self, bint is_whole=True, bint precedes_call=False) except -1:
        """Ends the open block, if there is one."""
        if self.section is None:
            return 0
        is_whole &= self._place in (BEFORE_KEY, AFTER_VALUE, NOT_WANTED, NOT_CUSTOM)
        if self.history is not None:
            json = b'"%b"' % self._kept.text.data[:self._kept.text.end]
            block = Block(self.section, self.call, json, is_whole, precedes_call)
            self.history[self.count:] = [block]
            self._kept = JsonWriter.__new__(JsonWriter)  # `_restore` may need the old one
        self.close_block()
        self.section, self.call, self._place, self._held = None, None, NOT_CUSTOM, ""
        self.count += 1
        return 0

    cpdef int end(self, str finish_reason) except -1:
        """Ends the last block. A call that is still open has had no `CallEnd`, and is not whole."""
        self.is_cut = finish_reason != "stop"
        return self.close(self.call is None and not self.is_cut)

    cpdef int amend_last(self, bytes logprobs, bytes ending) except -1:
        """Gives the last event these logprobs, unless they are None, and this ending."""
        if self.out.text.end < len(self.ending):
            raise ValueError("there is no event to amend")
        self.out.text.end -= len(self.ending)
        if logprobs is not None:
            put_literal(self.out, b',"logprobs":')
            self.out.raw(logprobs)
        return self.out.raw(ending)

    cdef int _begin_call(self, Py_ssize_t number, str name) except -1:
        self.close(is_whole=True, precedes_call=True)
        id, own = self._own_id, self._own_ids
        if not id or len(own) >= MOST_OWN_IDS or own.setdefault(hash(id), number) != number:
            id = self._call_id(number)
        self.section, self._number, self.call, self._own_id = ARGUMENTS, number, (id, name), None
        self.open_call(number, id, name)
        return 0

    cdef inline bint _is_open(self, str section, Py_ssize_t number) except -1:
        return number == self._number and section == self.section

    cdef inline bint _continue(self, Request request, chunk) except -1:
        """Writes a chunk that is plainly more of the open block, as most are. False for any other.

        If it raises, nothing has changed.
        """
        if type(chunk) is not str:
            return False
        if not <str>chunk:
            return True
        if request._markers is None:
            if self.section is None:
                return False
        elif not self._is_open(request.open_part(), request.open_number()):
            return False
        if self._place == NOT_CUSTOM:
            self._write_piece(<str>chunk, False)
        elif self._place == IN_VALUE and not self._held and is_plain_input(<str>chunk):
            self._write_piece(<str>chunk, True)
        else:
            return False
        return True

    cdef int _write_chunk(self, Request request, chunk) except -1:
        if self._continue(request, chunk):
            return 0
        if type(chunk) is str:
            chunk = [(request.open_part(), request.open_number(), chunk)]
        if request._markers is not None and request._format is not None:
            return self.write(chunk)
        for section, number, text in chunk:
            self.text(section, number, text)
        return 0

    cdef int _delta(self, str text) except -1:
        if self._place == NOT_CUSTOM:
            return self._write_piece(text, False)
        self._place, piece, self._held, rest = read_input(self._place, self._held + text)
        if piece:
            self._write_piece(piece, False)
        return self._kept.raw(dumps(rest)[1:-1])  # what is not input goes only into the history

    cdef inline int _write_piece(self, str text, bint is_escaped) except -1:
        cdef JsonWriter out = self.out
        cdef bytes head = self.head, tail = self.tail, ending = self.ending
        cdef Py_ssize_t around = len(head) + len(tail) + len(ending) + MOST_DIGITS
        cdef uint8_t* start = write_bytes(reserve(out, around + room_for(text)), head)
        cdef uint8_t* end = write_string(start, text, is_escaped)
        if self._kept is not None:
            put(self._kept, start + 1, end - start - 2)
        end = write_bytes(end, tail)
        if self.sequence >= 0:
            end = write_count(end, self.sequence)
            self.sequence += 1
        out.text.end = write_bytes(end, ending) - out.text.data
        return 0

    cdef tuple _save(self):
        return (
            self.head, self.tail, self.sequence, self.section, self._number, self.call,
            self._own_id, self.count, self._kept, 0 if self._kept is None else self._kept.text.end,
            self._place, self._held,
        )

    cdef int _restore(self, tuple saved) except -1:
        (
            self.head, self.tail, self.sequence, self.section, self._number, self.call,
            self._own_id, self.count, self._kept, kept_length, self._place, self._held,
        ) = saved
        if self.history is not None:
            self._kept.text.end = kept_length
            del self.history[self.count:]
        return 0


cdef inline bint has_finished(Request request) noexcept:
    return request._at.finish != 0
