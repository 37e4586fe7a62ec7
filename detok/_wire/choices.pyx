# Drives requests, and hands out their events. Relies on Logprobs, Events and Body.
#
# An update writes its logprobs, moves the request, and writes an event for each part. What the
# request gave stays in its Choice until it is written, and the events stay in the buffer until they
# are handed out. So a refused update changes nothing, and an interrupted one loses nothing.

from contextlib import suppress


@cython.final
@cython.no_gc_clear
cdef class Choice:
    """One request on its way to events."""

    cdef readonly Request request
    cdef readonly Events events
    cdef bint _has_ended
    cdef object _taken  # what the request gave and is not yet written, or None
    cdef tuple _saved  # the state of `events` before a failed attempt to write `_taken`, or None
    cdef Logprobs _rows  # None until there are logprobs
    cdef JsonWriter _entries  # their JSON, until an event has carried it

    def __cinit__(self, Request request not None, Events events not None):
        self.request, self.events = request, events
        # A request that ended before it moved here has had its last events.
        self._has_ended = has_finished(request) and request._at.num_tokens > 0

    def logprobs(self):
        """The JSON of all the logprobs that no event has carried, or None if none were given."""
        if self._rows is None:
            return None
        entries = self._entries.text.data[:max(self._entries.text.end - 1, 0)]
        return b'{"content":[%b],"refusal":null}' % entries

    cdef int _take_with(self, logprobs, ids, finish_reason) except -1:
        if not isinstance(logprobs, (tuple, list)) or len(logprobs) != 2:
            raise TypeError(f"logprobs must be a pair (ids, values), not {describe(logprobs)}")
        if self._rows is None:
            self._entries = JsonWriter.__new__(JsonWriter)
            self._rows = Logprobs(entries_of(self.request._vocab))
        cdef Py_ssize_t start = self._entries.text.end, before = self.request._at.num_tokens
        cdef Py_ssize_t count = count_ids(ids)
        try:
            self._rows.add(logprobs[0], logprobs[1])
            if self._rows._count != count:
                raise ValueError(
                    f"logprobs must have a row for each of the update's {count} ids, "
                    f"but have {self._rows._count} rows of ids and values"
                )
            self._rows._write_entries(self._entries, c"\n")
            self._taken = self.request.take(ids, finish_reason)
        finally:
            self._rows._drop_rows()
            keep_lines(self._entries, start, self.request._at.num_tokens - before)
        return 0

    cdef inline int _write(self, Writer writer) except -1:
        """Writes all that was taken, or nothing."""
        cdef bint logprobs = self._rows is not None and writer._streams and self._entries.text.end
        cdef bint is_usual = not (logprobs or self.request._at.finish or self._saved is not None)
        if not (is_usual and self.events._continue(self.request, self._taken)):
            self._write_or_undo(writer, logprobs)
        self._taken = None
        return 0

    cdef int _write_or_undo(self, Writer writer, bint has_logprobs) except -1:
        cdef Events events = self.events
        cdef Py_ssize_t start = events.out.text.end
        cdef bint ends = has_finished(self.request)
        if self._saved is not None:
            events._restore(self._saved)
        try:
            # More text for the open block needs no saved state: only a streamed chat can fail
            # after that step, and there it changes nothing but the buffer.
            if ends or not events._continue(self.request, self._taken):
                self._saved = events._save()
                events._write_chunk(self.request, self._taken)
            if (ends or has_logprobs) and events.out.text.end == start:
                events.blank()
            if has_logprobs:
                events.reopen()
                put_literal(events.out, b',"logprobs":{"content":[')
                put(events.out, self._entries.text.data, self._entries.text.end - 1)
                put_literal(events.out, b'],"refusal":null}')
                events.out.raw(events.ending)
            if ends:
                events.end(self.request.finish_reason)
                writer._end(self.request, events)
        except BaseException:
            events.out.text.end = start
            raise
        if has_logprobs:
            self._entries.clear()
        self._saved, self._has_ended = None, ends
        return 0


@cython.no_gc_clear
cdef class Writer:
    """What the public writers share. The events of all choices go to one buffer.

    A subclass writes a choice's last events in `_end(request, events)`, and a failure's in
    `_write_error(events, message)`. The bodies that are not streamed are `_body()` and
    `_error(message)`.
    """

    cdef readonly tuple _choices
    cdef readonly bint failed
    cdef bint _streams, _is_busy, _has_sent_body

    def __init__(self, choices, bint streams, Body body not None):
        cdef tuple checked = tuple(choices)
        for choice in checked:
            body.impose((<Choice?>choice).request, (<Choice>choice).events)
        with cython.critical_section(self):
            if self._choices is not None:
                raise RuntimeError("this writer has a request already")
            self._choices, self._streams = checked, streams

    def update(self, ids, finish_reason=None):
        """Takes one engine update and returns its events, which may be none."""
        return run_update(self, 0, ids, finish_reason, None)

    def fail(self, message):
        """Ends the reply with the protocol's error: its last events, or its error body."""
        checked_text(message, "message")
        with cython.critical_section(self):
            claim(self)
            try:
                return self._fail(message)
            finally:
                self._is_busy = False

    cdef bytes _fail(self, message):
        cdef Choice choice = self._choices[0]
        if self._all_have_ended() if self._streams else self._has_sent_body:
            return choice.events.out.take()
        if self._streams:
            if choice._saved is not None:
                choice.events._restore(choice._saved)
            self._write_error(choice.events, message)
        else:
            choice.events.out.clear()
            choice.events.out.value(self._error(message))
        self.failed = self._has_sent_body = True
        for choice in self._choices:
            choice._taken, choice._has_ended = None, True
            with suppress(Exception):  # the failure may be that of the tokenizer's own `decode`
                choice.request.take((), "abort")
        return choice.events.out.take()

    cdef bint _all_have_ended(self) noexcept:
        for choice in self._choices:
            if not (<Choice>choice)._has_ended:
                return False
        return True

    cdef bytes _body_if_due(self):
        if self._has_sent_body or not self._all_have_ended():
            return b""
        body = dumps(self._body())
        self._has_sent_body = True
        return body


cdef class ChoicesWriter(Writer):
    def update(self, ids, finish_reason=None, logprobs=None, choice=0):
        """Takes one engine update of one choice and returns its events, which may be none."""
        cdef Py_ssize_t index = small_int(<PyObject*>choice)
        if index < 0:
            index = PyNumber_AsSsize_t(choice, IndexError)
        return run_update(self, index, ids, finish_reason, logprobs)


cdef inline int claim(Writer writer) except -1:
    """The caller holds the writer's critical section, and clears `_is_busy` when it is done."""
    if writer._choices is None:
        raise RuntimeError("this writer's __init__ has not run")
    if writer._is_busy:
        raise RuntimeError("this writer is in the middle of another call")
    writer._is_busy = True
    return 0


@cython.boundscheck(False)
@cython.wraparound(False)
cdef inline bytes run_update(Writer writer, Py_ssize_t index, ids, finish_reason, logprobs):
    cdef Choice choice
    with cython.critical_section(writer):
        claim(writer)
        try:
            if not 0 <= index < len(writer._choices):
                count = len(writer._choices)
                raise IndexError(f"choice is {index}, but there are {count} requests")
            choice = <Choice>writer._choices[index]
            if choice._taken is not None:
                choice._write(writer)
            if not choice._has_ended:
                if logprobs is None or has_finished(choice.request):
                    choice._taken = choice.request.take(ids, finish_reason)
                else:
                    choice._take_with(logprobs, ids, finish_reason)
                choice._write(writer)
            if writer._streams:
                return choice.events.out.take()
            choice.events.out.clear()
            return writer._body_if_due()
        finally:
            writer._is_busy = False


cdef void keep_lines(JsonWriter out, Py_ssize_t start, Py_ssize_t count) noexcept:
    """Drops all but `count` of the lines after `start`, and ends each with a comma instead."""
    cdef uint8_t* newline
    while count > 0 and start < out.text.end:
        newline = <uint8_t*>memchr(out.text.data + start, c"\n", out.text.end - start)
        if newline == NULL:  # an entry was left half written
            break
        newline[0] = c","
        start, count = newline + 1 - out.text.data, count - 1
    out.text.end = start
