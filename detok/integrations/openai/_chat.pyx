"""`ChatStream`: one request's updates as the server-sent events of a chat completion.

An update checks and writes its logprobs, moves the request, and then writes an event for each part.
What the request gave stays in the fields until the events are handed out, so an interruption after
the request has moved loses nothing.
"""

from detok._describe import describe
from detok.integrations.openai import _tool_calls
from detok.integrations.openai._envelope import check_options, head_of, usage_event
from detok.integrations.openai._tables import entries_for, items_of

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_GET_SIZE

from detok._detokenizer cimport Detokenizer, has_finished, section_number, tokens_consumed, vocab_of
from detok._parts._ids cimport FewIds, batch_of, read_few
from detok.integrations._common._json cimport JsonWriter, LogprobEntries, put, put_literal
from detok.integrations.openai._logprobs cimport keep_rows, write_buffers, write_row

cdef str TOOL_CALL = _tool_calls.TOOL_CALL


cdef tuple items(object table):
    return tuple(table) if type(table) is list else items_of(table)


cdef inline list extended(list backlog, list more):
    """With no backlog, as usual, this cannot fail."""
    return backlog + more if backlog else more


cdef bint has_call(list parts) except -1:
    for part in parts:
        if <str>(<tuple>part)[0] == TOOL_CALL:
            return True
    return False


@cython.final
@cython.no_gc_clear
cdef class ChatStream:
    """ChatStream(request, id=None, model="", created=None, index=0, parse_tool_call=None)
--

Takes a request's ids in the place of its own `update`, and gives OpenAI's chat chunks."""

    cdef Detokenizer _request
    cdef bytes _head  # an event up to its delta's first field
    cdef JsonWriter _out
    cdef LogprobEntries _entries  # None until there are logprobs
    cdef object _calls  # None with no section for them
    cdef bint _is_busy, _has_sections, _has_started, _has_ended
    cdef bint _is_in_call  # whether parts have to pass `_calls`

    # What the request has given, and no event has carried yet.
    cdef str _text  # with no sections
    cdef list _parts  # with sections; or None
    cdef list _fields  # earlier parts, with their tool calls dealt with; or None
    cdef JsonWriter _logprobs

    def __cinit__(self, request, id=None, model="", created=None, index=0, parse_tool_call=None):
        if type(request) is not Detokenizer or vocab_of(request) is None:
            raise TypeError(f"request must be a detok.Detokenizer, not {describe(request)}")
        cdef dict sections = request.section_tokens
        check_options(sections, parse_tool_call)
        self._request, self._has_sections = request, len(sections) > 1
        self._head = head_of(id, model, created, index)
        self._out, self._logprobs = JsonWriter.__new__(JsonWriter), JsonWriter.__new__(JsonWriter)
        self._text = ""
        if TOOL_CALL in sections:
            self._calls = _tool_calls.ToolCalls(parse_tool_call, self._head)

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
        return usage_event(self._head, prompt_tokens, self._request.section_tokens)

    # Moving the request.

    cdef inline int _advance(self, ids, finish_reason) except -1:
        if not self._has_sections:
            text = self._request.update(ids, finish_reason)
            self._text = self._text + text if self._text else text
        else:
            self._parts = extended(self._parts, self._request.update_parts(ids, finish_reason))
        return 0

    cdef int _advance_with(self, logprobs, ids, finish_reason) except -1:
        cdef Py_ssize_t start = self._logprobs.length, before = tokens_consumed(self._request)
        cdef FewIds few
        read_few(ids, &few)
        try:
            self._write_logprobs(logprobs, few.count if few.count >= 0 else batch_of(ids).count)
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
        if self._parts is not None:
            self._sort_parts(ends)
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
        self._close_last(ends)
        return self._hand_out(ends)

    cdef inline bytes _hand_out(self, bint ends):
        events = self._out.take()
        self._logprobs.clear()
        self._text, self._fields, self._has_started, self._has_ended = "", None, True, ends
        return events

    cdef inline int _sort_parts(self, bint ends) except -1:
        if self._calls is not None and (self._is_in_call or has_call(self._parts)):
            self._route_calls(ends)
        else:
            self._fields = extended(self._fields, self._parts)
        self._parts = None
        return 0

    cdef int _route_calls(self, bint ends) except -1:
        cdef bint is_inside = self._request.section == TOOL_CALL
        unclosed = <object>section_number(self._request) if is_inside else None
        finish_reason = self._request.finish_reason if ends else None
        self._is_in_call, self._fields = True, self._fields or []
        self._calls.route(self._parts, self._fields, unclosed, finish_reason)
        self._is_in_call = is_inside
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

    cdef inline int _close_last(self, bint ends) except -1:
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
