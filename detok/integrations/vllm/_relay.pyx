"""Carries outputs in mid-stream from the engine to the bytes of their events, around stock.

A response has one `Relay`, with a `Lane` for each choice. While the relay is open, a lane takes
plain outputs, and merges them until it can send, as stock's queue does. Any other output closes
the relay and goes to stock. What the lanes hold is then older than stock's queue, and goes first.

Events are sent on the event loop's next turn, so that a frontend which is behind merges steps.
They go straight to the socket if it is known and has room, and else through the response's task.
"""

from asyncio import get_running_loop

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.list cimport PyList_CheckExact
from libc.string cimport memcpy

from detok.integrations._common._json cimport JsonWriter, put_literal
from detok.integrations.vllm._logprobs cimport LogprobRows
from detok.integrations.vllm._request cimport RequestDetokenizer

cdef const char* HEX_DIGITS = b"0123456789abcdef"

cpdef enum Slot:
    # The values in an event that vary.
    INDEX
    TEXT
    DELTA
    CHAT_LOGPROBS
    COMPLETION_LOGPROBS
    TOKEN_IDS
    COMPLETION_TOKENS
    TOTAL_TOKENS
    REASONING_TOKENS


@cython.final
cdef class Sorter:
    """Hands each of the engine's outputs to its lane, if it has one that can take it."""

    cdef object _fields_of
    cdef tuple _plain  # an output's fields at their defaults
    cdef Py_ssize_t _ignored

    def __cinit__(self, fields_of, tuple plain not None, Py_ssize_t ignored):
        """`fields_of(output)` is a tuple that starts with its request, ids and logprobs.

        A plain output may have any value in the field whose index is `ignored`.
        """
        self._ignored = ignored
        self._fields_of = fields_of
        self._plain = plain

    def rest(self, processor, outputs, timestamp, stats, weight_version):
        """Returns the outputs that are left for stock."""
        cdef dict states = processor.request_states
        cdef list rest = [], relays = []
        cdef Lane lane
        update_stats = processor._update_stats_from_output
        for output in outputs:
            state = states.get(output.request_id)
            lane = None if state is None else lane_of(state.detokenizer)
            if lane is not None:
                if self._is_plain(output) and lane.take(output, weight_version):
                    update_stats(state, output, timestamp, stats)
                    if lane.relay._waiting and not lane.relay._is_scheduled:
                        lane.relay._is_scheduled = True
                        relays.append(lane.relay)
                    continue
                lane.give_way()
            rest.append(output)
        if relays:
            get_running_loop().call_soon(_send_all, relays)
        return rest

    cdef bint _is_plain(self, output) except -1:
        cdef tuple fields = self._fields_of(output)
        cdef Py_ssize_t index
        for index in range(3, len(fields)):
            if fields[index] is not self._plain[index] and index != self._ignored:
                return False
        return PyList_CheckExact(fields[1]) and len(<list>fields[1]) > 0


def _send_all(list relays):
    for relay in relays:
        (<Relay?>relay).send()


cdef inline Lane lane_of(detokenizer):
    if type(detokenizer) is RequestDetokenizer:
        return <Lane>(<RequestDetokenizer>detokenizer).lane
    return None


@cython.final
cdef class Relay:
    cdef list _literals  # the event around its slots
    cdef bytes _slots
    cdef Py_ssize_t _prompt_tokens
    cdef bint _sends_empty_deltas
    cdef object _wake
    cdef list _lanes
    cdef list _waiting  # the lanes that have something to send, oldest first
    cdef JsonWriter _out
    cdef object _write_to_socket, _socket_is_closing, _flow
    cdef object _error  # raised while the task was asleep
    cdef bint _is_open, _is_scheduled, _task_is_asleep

    def __cinit__(self, template, wake, cycle):
        """`wake` wakes the response's task. `cycle` is uvicorn's for the response, or None."""
        if cycle is not None:
            self._write_to_socket = cycle.transport.write
            self._socket_is_closing = cycle.transport.is_closing
            self._flow = cycle.flow
        self._literals = list(template.literals)
        self._slots = bytes(template.slots)
        self._prompt_tokens = template.prompt_tokens
        self._sends_empty_deltas = CHAT_LOGPROBS in template.slots or TOKEN_IDS in template.slots
        self._wake = wake
        self._lanes = []
        self._waiting = []
        self._out = JsonWriter()

    def add_lane(self, state, choice, LogprobRows logprobs):
        cdef Lane lane = Lane(self, state, choice, logprobs)
        self._lanes.append(lane)
        lane.detokenizer.lane = lane

    def open(self):
        """Call it only when stock has dealt with every output that it was given."""
        cdef Lane lane
        for lane in self._lanes:
            lane.sent = lane.due = (
                lane.state.sent_tokens_offset if lane.interval > 1 else len(lane.detokenizer.ids)
            )
        self._is_open = True

    def close(self):
        self._is_open = self._task_is_asleep = False

    def task_sleeps(self):
        """The task has sent all that it was given, and waits for `wake`."""
        self._task_is_asleep = True

    def remove_lanes(self):
        """Breaks their cycles, so that an ended response is freed at once."""
        cdef Lane lane
        for lane in self._lanes:
            lane.give_way()
            lane.detokenizer.lane = None
        self._lanes.clear()
        self._waiting.clear()
        self._error = None

    def next_event(self):
        """The next event for the task to send, or None."""
        self._task_is_asleep = False
        if self._error is not None:
            raise self._error
        return self._out.take_str() if self._write_next() else None

    cdef int send(self) except -1:
        self._is_scheduled = False
        if not self._task_is_asleep:
            return 0  # it asks for the next event before it sleeps
        try:
            while self._waiting and self._socket_has_room():
                if self._write_next():
                    self._write_to_socket(as_http_chunk(self._out))
        except Exception as error:
            self._error = error
        if self._waiting or self._error is not None:
            self._task_is_asleep = False
            self._wake()
        return 0

    cdef bint _socket_has_room(self) except -1:
        return not (self._flow is None or self._flow.write_paused or self._socket_is_closing())

    cdef bint _write_next(self) except -1:
        cdef Lane lane
        cdef list ids
        while self._waiting:
            lane = self._waiting.pop(0)
            ids = lane.detokenizer.ids[lane.sent:lane.due]
            delta = lane.choice.advance(lane.text, ids)
            lane.text = ""
            lane.sent = lane.due
            if delta is not None or self._sends_empty_deltas:
                self._write(lane, delta, ids)
                return True
        return False

    cdef int _write(self, Lane lane, delta, list ids) except -1:
        cdef JsonWriter out = self._out
        cdef Py_ssize_t position = 0, start = lane.due - len(ids)
        cdef unsigned char slot
        out.raw(self._literals[0])
        for slot in self._slots:
            if slot == INDEX:
                out.integer(lane.index)
            elif slot == TEXT:
                out.string(delta)
            elif slot == DELTA:
                write_delta(out, delta)
            elif slot == CHAT_LOGPROBS:
                lane.logprobs.write_for_chat(out, lane.detokenizer.ids, start)
            elif slot == COMPLETION_LOGPROBS:
                offsets = lane.choice.text_offsets
                offsets[lane.index] = lane.logprobs.write_for_completion(
                    out, lane.detokenizer.ids, start, offsets[lane.index]
                )
            elif slot == TOKEN_IDS:
                write_ids(out, ids)
            elif slot == COMPLETION_TOKENS:
                out.integer(lane.due)
            elif slot == TOTAL_TOKENS:
                out.integer(self._prompt_tokens + lane.due)
            else:
                out.integer(lane.choice.reasoning_tokens())
            position += 1
            out.raw(self._literals[position])
        return 0


@cython.final
@cython.internal
cdef class Lane:
    cdef Relay relay
    cdef object state  # stock's RequestState
    cdef object choice  # keeps stock's generator up to date
    cdef RequestDetokenizer detokenizer
    cdef LogprobRows logprobs  # None if the request wants none
    cdef object weight_version
    cdef Py_ssize_t index, interval
    cdef Py_ssize_t sent, due  # the next event has the request's ids[sent:due]
    cdef str text  # and this text

    def __cinit__(self, Relay relay not None, state, choice, LogprobRows logprobs):
        self.relay = relay
        self.state = state
        self.choice = choice
        self.detokenizer = <RequestDetokenizer?>state.detokenizer
        self.logprobs = logprobs
        self.index = state.request_index
        self.interval = state.stream_interval
        self.text = ""

    cdef bint take(self, output, weight_version) except -1:
        """Does what stock would with a plain output. Returns False to leave it to stock."""
        cdef list ids = output.new_token_ids
        rows = output.new_logprobs
        # Stock writes a choice's first event, which has the echo and the prompt's ids.
        if not self.relay._is_open or not self.due or (rows is None) != (self.logprobs is None):
            return False
        if rows is not None and not self.logprobs.keep(rows, ids):
            return False
        if weight_version is not None and weight_version != self.weight_version:
            self.state.track_weight_version(weight_version)
            self.weight_version = weight_version
        if not self.detokenizer.advance(ids):
            if rows is not None:
                self.logprobs.drop(len(ids))
            return False
        cdef Py_ssize_t count = len(self.detokenizer.ids)
        if self.interval > 1:
            if count - self.due < self.interval:
                return True
            self.state.sent_tokens_offset = count
        self.text += self.detokenizer.take_text()
        if self.due == self.sent:
            self.relay._waiting.append(self)
        self.due = count
        return True

    cdef int give_way(self) except -1:
        self.relay._is_open = False
        self.weight_version = None  # stock may see another meanwhile
        return 0 if self.logprobs is None else self.logprobs.tell_stock(self.detokenizer.ids)


cdef bytes as_http_chunk(JsonWriter out):
    """Takes what was written, and frames it for chunked transfer encoding."""
    cdef Py_ssize_t place, digits = 1
    while out.length >> 4 * digits:
        digits += 1
    cdef bytes chunk = PyBytes_FromStringAndSize(NULL, digits + out.length + 4)
    cdef char* data = PyBytes_AS_STRING(chunk)
    for place in range(digits):
        data[digits - 1 - place] = HEX_DIGITS[out.length >> 4 * place & 0xF]
    memcpy(data + digits, b"\r\n", 2)
    memcpy(data + digits + 2, out.data, out.length)
    memcpy(data + digits + 2 + out.length, b"\r\n", 2)
    out.clear()
    return chunk


cdef int write_ids(JsonWriter out, list ids) except -1:
    put_literal(out, b"[")
    for id in ids:
        out.integer(id)
        put_literal(out, b",")
    out.length -= 1  # an event has at least one id
    return put_literal(out, b"]")


cdef int write_delta(JsonWriter out, delta) except -1:
    """Writes a parser's `DeltaMessage`. pydantic does so for all but plain text."""
    if delta is None:
        return put_literal(out, b"{}")
    cdef set given = delta.__pydantic_fields_set__
    cdef Py_ssize_t written = 0, start = out.length
    put_literal(out, b"{")
    if type(delta).__name__ == "DeltaMessage":
        for name in ("content", "reasoning"):
            if name in given:
                if written:
                    put_literal(out, b",")
                written += 1
                out.string(name)
                put_literal(out, b":")
                text = getattr(delta, name)
                if text is None:
                    put_literal(out, b"null")
                else:
                    out.string(text)
        if written + ("tool_calls" in given and not delta.tool_calls) == len(given):
            return put_literal(out, b"}")
    out.length = start
    cdef str dumped = delta.model_dump_json(exclude_unset=True)
    # Some clients take these for the end of a line, and pydantic leaves them as they are.
    dumped = dumped.replace("\x85", "\\u0085").replace("\u2028", "\\u2028")
    return out.raw(dumped.replace("\u2029", "\\u2029").encode())
