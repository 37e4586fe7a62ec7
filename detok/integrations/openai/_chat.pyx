"""`ChatStream`: one request's updates as the server-sent events of a chat completion.

An update checks and writes its logprobs, moves the request, and then writes an event for each part.
What the request gave stays in the fields until the events are handed out, so an interruption after
the request has moved loses nothing.
"""

from os import urandom
from time import time

from detok._parts._errors import describe
from detok.integrations.openai._tables import entries_for, items_of
from detok.integrations.openai._tool_calls import TOOL_CALL, ToolCalls

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_GET_SIZE

from detok._detokenizer cimport Detokenizer, has_finished, tokens_consumed, vocab_of
from detok._parts._ids cimport FewIds, batch_of, checked_count, read_few
from detok.integrations._common._json cimport JsonWriter, LogprobEntries, put, put_literal
from detok.integrations.openai._logprobs cimport keep_rows, write_buffers, write_row

cdef frozenset FIELDS_THAT_ARE_NO_TEXT = frozenset(["role", "tool_calls", "function_call", "audio"])


cdef str checked_text(object value, str name):
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a str, not {describe(value)}")
    return str.__str__(value)


cdef tuple items(object table):
    return tuple(table) if type(table) is list else items_of(table)


@cython.final
@cython.no_gc_clear
cdef class ChatStream:
    """ChatStream(request, id=None, model="", created=None, index=0, parse_tool_call=None)
--

Takes a request's ids in the place of its own `update`, and gives OpenAI's chat chunks."""

    cdef Detokenizer _request
    cdef bytes _head  # an event up to its delta's first field
    cdef Py_ssize_t _shared_length  # how much of that the usage event has too
    cdef JsonWriter _out
    cdef LogprobEntries _entries  # None until there are logprobs
    cdef object _calls  # None with no section for them
    cdef bint _is_busy, _has_sections, _has_started, _has_ended

    # What the request has given, and no event has carried yet.
    cdef str _text  # with no sections
    cdef list _fields  # with sections
    cdef JsonWriter _logprobs

    def __cinit__(
        self, request, id=None, model="", created=None, index=0, parse_tool_call=None
    ):
        if type(request) is not Detokenizer or vocab_of(request) is None:
            raise TypeError(f"request must be a detok.Detokenizer, not {describe(request)}")
        if parse_tool_call is not None and not callable(parse_tool_call):
            raise TypeError(f"parse_tool_call must be a function, not {describe(parse_tool_call)}")
        cdef dict sections = request.section_tokens
        for name in sections:
            if name in FIELDS_THAT_ARE_NO_TEXT:
                raise ValueError(f"a section cannot be named {name!r}: that field holds no text")
        self._request, self._has_sections = request, len(sections) > 1
        self._out, self._logprobs = JsonWriter.__new__(JsonWriter), JsonWriter.__new__(JsonWriter)
        self._text, self._fields = "", []
        self._write_head(id, model, created, index)
        if TOOL_CALL in sections:
            self._calls = ToolCalls(parse_tool_call, self._head)

    def update(self, ids, finish_reason=None, logprobs=None):
        """Takes one engine update and returns its events, which may be none."""
        with cython.critical_section(self):
            if self._is_busy:
                raise RuntimeError("this ChatStream is in the middle of another call")
            if self._has_ended:
                return b""
            self._is_busy = True
            try:
                if logprobs is None or has_finished(self._request):
                    self._advance(ids, finish_reason)
                else:
                    self._advance_with(logprobs, ids, finish_reason)
                return self._events()
            finally:
                self._is_busy = False

    def usage(self, prompt_tokens):
        """The event that counts the tokens so far."""
        cdef object prompt = checked_count(prompt_tokens, "prompt_tokens")
        counts = self._request.section_tokens
        output = sum(counts.values())
        return self._head[:self._shared_length] + (
            f'],"usage":{{"prompt_tokens":{prompt},"completion_tokens":{output},'
            f'"total_tokens":{prompt + output},"completion_tokens_details":'
            f'{{"reasoning_tokens":{counts.get("reasoning", 0)}}}}}}}\n\n'
        ).encode()

    cdef int _write_head(self, id, model, created, index) except -1:
        cdef JsonWriter out = self._out
        put_literal(out, b'data: {"id":')
        out.string("chatcmpl-" + urandom(12).hex() if id is None else checked_text(id, "id"))
        put_literal(out, b',"object":"chat.completion.chunk","created":')
        out.integer(checked_count(int(time()) if created is None else created, "created"))
        put_literal(out, b',"model":')
        out.string(checked_text(model, "model"))
        put_literal(out, b',"choices":[')
        self._shared_length = out.length
        put_literal(out, b'{"index":')
        out.integer(checked_count(index, "index"))
        put_literal(out, b',"delta":{')
        self._head = out.take()
        return 0

    # Moving the request.

    cdef inline int _advance(self, ids, finish_reason) except -1:
        if not self._has_sections:
            text = self._request.update(ids, finish_reason)
            self._text = self._text + text if self._text else text
            return 0
        parts = self._request.update_parts(ids, finish_reason)
        if self._calls is not None:
            self._calls.waiting.extend(parts)
        elif self._fields:
            self._fields += parts
        else:
            self._fields = parts
        return 0

    cdef int _advance_with(self, logprobs, ids, finish_reason) except -1:
        cdef Py_ssize_t start = self._logprobs.length, before = tokens_consumed(self._request)
        cdef FewIds few
        read_few(ids, &few)
        try:
            self._write_logprobs(logprobs, few.count or batch_of(ids).count)
        except BaseException:
            self._logprobs.length = start
            raise
        try:
            self._advance(ids, finish_reason)
        finally:
            keep_rows(self._logprobs, start, tokens_consumed(self._request) - before)
        return 0

    cdef int _write_logprobs(self, logprobs, Py_ssize_t rows) except -1:
        cdef Py_ssize_t row
        if not isinstance(logprobs, (tuple, list)) or len(logprobs) != 2:
            raise TypeError(f"logprobs must be a pair (ids, values), not {describe(logprobs)}")
        ids, values = logprobs[0], logprobs[1]
        if self._entries is None:
            self._entries = entries_for(vocab_of(self._request))
        if write_buffers(self._logprobs, self._entries, ids, values, rows):
            return 0
        cdef tuple id_rows = items(ids), value_rows = items(values)
        if not rows == len(id_rows) == len(value_rows):
            raise ValueError(
                f"logprobs must have a row for each of the update's {rows} ids, "
                f"but have {len(id_rows)} rows of ids and {len(value_rows)} of values"
            )
        for row in range(rows):
            write_row(self._logprobs, self._entries, items(id_rows[row]), items(value_rows[row]))
        return 0

    # Writing the events. The last one of an update has its logprobs and its finish reason.

    cdef bytes _events(self):
        cdef JsonWriter out = self._out
        cdef bint ends = has_finished(self._request)
        if self._calls is not None:
            self._route_calls(ends)
        out.length = 0
        if not self._has_started:
            self._open()
            put_literal(out, b'"role":"assistant","content":""')
            self._close()
        if self._text:
            self._open()
            put_literal(out, b'"content":')
            out.string(self._text)
        elif self._fields:
            self._write_fields()
        elif ends or self._logprobs.length:
            self._open()
        else:
            return self._hand_out(False)
        if ends or self._logprobs.length:
            self._close_last(ends)
        else:
            self._close()
        return self._hand_out(ends)

    cdef inline bytes _hand_out(self, bint ends):
        events = self._out.take()
        if self._fields:
            del self._fields[:]
        self._logprobs.clear()
        self._text, self._has_started, self._has_ended = "", True, ends
        return events

    cdef int _route_calls(self, bint ends) except -1:
        is_inside = self._request.section == TOOL_CALL
        is_cut = is_inside and ends and self._request.finish_reason != "stop"
        self._calls.route(self._fields, is_inside and not ends, is_cut)
        return 0

    cdef int _write_fields(self) except -1:
        """An event for each, so that their order shows. The last is left open."""
        cdef Py_ssize_t index
        for index in range(len(self._fields)):
            if index:
                self._close()
            self._open()
            field = <tuple>self._fields[index]
            self._out.string(field[0])
            put_literal(self._out, b":")
            if type(field[2]) is bytes:
                self._out.raw(field[2])
            else:
                self._out.string(field[2])
        return 0

    cdef inline int _open(self) except -1:
        return put(self._out, PyBytes_AS_STRING(self._head), PyBytes_GET_SIZE(self._head))

    cdef inline int _close(self) except -1:
        return put_literal(self._out, b'},"finish_reason":null}]}\n\n')

    cdef int _close_last(self, bint ends) except -1:
        cdef JsonWriter out = self._out
        if self._logprobs.length:
            put_literal(out, b'},"logprobs":{"content":[')
            put(out, self._logprobs.data, self._logprobs.length - 1)
            put_literal(out, b"]")
        if not ends:
            return self._close()
        put_literal(out, b'},"finish_reason":')
        if self._request.finish_reason != "stop":
            out.string("length")  # the protocol has no "abort", and this too says "cut short"
        else:
            out.string("tool_calls" if self._calls is not None and self._calls.count else "stop")
        return put_literal(out, b"}]}\n\n")
