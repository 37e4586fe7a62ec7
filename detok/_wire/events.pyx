# Parts as a protocol's events. Relies on JsonWriter and CustomInput.

from detok import _parts
from detok._parts import CallEnd
from detok._wire.blocks import Block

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
    cdef readonly object call_id
    cdef readonly str section
    cdef readonly tuple call
    cdef readonly Py_ssize_t count
    cdef readonly list history
    cdef Py_ssize_t _number
    cdef JsonWriter _kept  # with a history, the open block's text as JSON, without its quotes
    cdef CustomInput _input
    cdef str _own_id
    cdef dict _own_ids  # the hash of each id that the model wrote, and the call that has it

    def __cinit__(self):
        self.out = JsonWriter.__new__(JsonWriter)
        self.head = self.tail = self.ending = b""
        self.sequence, self.most_calls, self._own_ids = -1, PY_SSIZE_T_MAX, {}

    def __init__(self, JsonWriter out not None, call_id=None, bint keeps_history=False):
        """`call_id(number)` names a call that the model gave no id."""
        self.out, self.call_id = out, call_id
        if keeps_history:
            self.history, self._kept = [], JsonWriter.__new__(JsonWriter)

    def open_text(self, section, number):
        """A protocol starts some text here."""

    def open_call(self, number, id, name):
        """A protocol starts a call here."""

    def resume_call(self, number):
        """A protocol goes on here with a call that another writer began."""
        raise ValueError("a call's arguments came with no name before them")

    def close_block(self):
        """A protocol ends the open block here. It is the last of `history` by then."""

    def blank(self):
        """A protocol that puts logprobs and the finish in a delta writes an empty one here."""

    def event(self, str type not None, **fields):
        """Writes an event that has a name."""
        cdef JsonWriter out = self.out
        if self.sequence >= 0:
            fields["sequence_number"] = self.sequence
            self.sequence += 1
        cdef bytes name = type.encode()
        put_literal(out, b"event: ")
        out.raw(name)
        put_literal(out, b'\ndata: {"type":"')
        out.raw(name)
        put_literal(out, b'",')
        out._members(fields)
        out._end_list(c"}")
        put_literal(out, b"\n\n")

    def send_input(self, bint has_any):
        """Makes the open call's events carry its one string argument, or stops them."""
        self._input = CustomInput(BEFORE_KEY if has_any else NOT_WANTED)

    def ends_in_calls(self, request):
        """Whether a finished request's client should run its calls."""
        if request.finish_reason != "stop" or isinstance(request.stop_reason, str):
            return False
        return bool(self.most_calls and request._calls and request._calls_are_whole)

    def feed(self, Request request not None, ids, finish_reason=None):
        """Gives the request an update, and writes its parts. It is not undone if it raises."""
        chunk = request.take(ids, finish_reason)
        if not self._continue(request, chunk):
            self._write_chunk(request, chunk)
        if has_finished(request):
            self.end(request.finish_reason)

    cpdef int write(self, list parts) except -1:
        """Writes the parts of a request that has a format, and its `CallEnd`s."""
        for part in parts:
            if type(part) is not CallEnd:
                section, number, text = part
                self.part(section, number, text)
            elif self.section == ARGUMENTS:
                self._close(part.problem is None, False)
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
            self.open_text(section, number)
        return self._delta(text)

    cpdef int close(self, bint is_whole=True) except -1:
        """Ends the open block, if there is one."""
        return self._close(is_whole, False)

    cpdef int end(self, str finish_reason) except -1:
        """Ends the last block. A call that is still open has had no `CallEnd`, and is not whole."""
        self.is_cut = finish_reason != "stop"
        return self._close(self.call is None and not self.is_cut, False)

    cpdef int reopen(self) except -1:
        """Takes `ending` off the last event, so that more fields can follow."""
        if self.out.text.end < len(self.ending):
            raise ValueError("there is no event to add to")
        self.out.text.end -= len(self.ending)
        return 0

    cdef int _begin_call(self, Py_ssize_t number, str name) except -1:
        self._close(True, True)
        id, own = self._own_id, self._own_ids
        if not id or len(own) >= MOST_OWN_IDS or own.setdefault(hash(id), number) != number:
            id = self.call_id(number)
        self.section, self._number, self.call, self._own_id = ARGUMENTS, number, (id, name), None
        self.open_call(number, id, name)
        return 0

    cdef int _close(self, bint is_whole, bint precedes_call) except -1:
        if self.section is None:
            return 0
        if self._input is not None:
            is_whole &= self._input.place in (BEFORE_KEY, AFTER_VALUE, NOT_WANTED)
        if self.history is not None:
            json = b'"%b"' % self._kept.text.data[:self._kept.text.end]
            self.history.append(Block(self.section, self.call, json, is_whole, precedes_call))
            self._kept = JsonWriter.__new__(JsonWriter)  # `_restore` may need the old one
        self.close_block()
        self.section, self.call, self._input = None, None, None
        self.count += 1
        return 0

    cdef inline bint _is_open(self, str section, Py_ssize_t number) except -1:
        return number == self._number and section == self.section

    cdef inline bint _continue(self, Request request, chunk) except -1:
        """Writes a chunk that is more of the open block, as most are. False for any other."""
        if type(chunk) is not str:
            return False
        if not <str>chunk:
            return True
        if request._markers is None:
            if self.section is None:
                return False
        elif not self._is_open(request.open_part(), request.open_number()):
            return False
        self._delta(<str>chunk)
        return True

    cdef int _write_chunk(self, Request request, chunk) except -1:
        if type(chunk) is str:
            chunk = [(request.open_part(), request.open_number(), chunk)] if chunk else []
        if request._markers is not None and request._format is not None:
            return self.write(chunk)
        for section, number, text in chunk:
            self.text(section, number, text)
        return 0

    cdef inline int _delta(self, str text) except -1:
        """If this raises, nothing has changed."""
        if self._input is None or self._input.passes(text):
            return self._write_piece(text, self._input is not None)
        return self._input_delta(text)

    cdef int _input_delta(self, str text) except -1:
        """What is not input has no event, and goes only into the history."""
        cdef CustomInput input = self._input
        cdef JsonWriter kept = self._kept
        cdef Py_UCS4 code
        cdef str rest
        before = input.place, input.held
        try:
            piece, rest = input.read(text)
            reserve(kept, room_for(piece) + room_for(rest))  # so that no later step can fail
            if piece:
                self._write_piece(piece, False)
        except BaseException:
            input.place, input.held = before
            raise
        for code in rest:
            kept.text.end = write_in_string(kept.text.data + kept.text.end, code) - kept.text.data
        return 0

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
            self._input, None if self._input is None else (self._input.place, self._input.held),
        )

    cdef int _restore(self, tuple saved) except -1:
        (
            self.head, self.tail, self.sequence, self.section, self._number, self.call,
            self._own_id, self.count, self._kept, kept_length, self._input, input_state,
        ) = saved
        if self._input is not None:
            self._input.place, self._input.held = input_state
        if self.history is not None:
            self._kept.text.end = kept_length
            del self.history[self.count:]
        return 0


cdef inline bint has_finished(Request request) noexcept:
    return request._at.finish != 0
