# Drives requests, and hands out their events. Relies on Logprobs, Events and the options.
#
# An update writes its logprobs, moves the request, and writes an event for each part. What the
# request gave stays in its Choice until it is written, and the events stay in the buffer until they
# are handed out. So a refused update changes nothing, and an interrupted one loses nothing.

from cpython.number cimport PyNumber_AsSsize_t

from detok._core cimport batch_of


@cython.final
@cython.no_gc_clear
cdef class Choice:
    """One request on its way to events."""

    cdef readonly Request request
    cdef readonly Events events
    cdef bint _has_format, _has_ended
    cdef object _taken  # what the request gave and is not yet written, or None
    cdef tuple _saved  # the state of `events` before a try at that, or None
    cdef Logprobs _rows  # None until there are logprobs
    cdef JsonWriter _entries  # their JSON, until an event has carried it

    def __cinit__(self, Request request not None, Events events not None):
        self.request, self.events = request, events
        self._has_format = request._format is not None
        # A request that ended before it moved here has had its last events.
        self._has_ended = has_finished(request) and request._at.num_tokens > 0

    def logprobs(self):
        """The JSON of all the logprobs that no event has carried, or None if none were given."""
        if self._rows is None:
            return None
        return b'{"content":[%b]}' % self._entries.data[:max(self._entries.length - 1, 0)]

    cdef int _take_with(self, logprobs, ids, finish_reason) except -1:
        if not isinstance(logprobs, (tuple, list)) or len(logprobs) != 2:
            raise TypeError(f"logprobs must be a pair (ids, values), not {describe(logprobs)}")
        if self._rows is None:
            self._entries = JsonWriter.__new__(JsonWriter)
            self._rows = Logprobs(entries_of(self.request._vocab))
        cdef Py_ssize_t start = self._entries.length, before = self.request._at.num_tokens
        cdef Py_ssize_t count = len(ids) if isinstance(ids, (list, str)) else batch_of(ids).count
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
            self._rows.keep(0)
            keep_lines(self._entries, start, self.request._at.num_tokens - before)
        return 0

    cdef inline int _write(self, Stream stream) except -1:
        """Writes all that was taken, or nothing."""
        cdef bint has_logprobs = self._rows is not None and stream._streams and self._entries.length
        if has_logprobs or has_finished(self.request) or self._saved is not None:
            self._write_or_undo(stream, has_logprobs)
        elif not self._continues():
            self._write_or_undo(stream, False)
        elif <str>self._taken:
            self.events._delta(<str>self._taken)
        self._taken = None
        return 0

    cdef int _write_or_undo(self, Stream stream, bint has_logprobs) except -1:
        cdef Py_ssize_t start = self.events.out.length
        cdef bint ends = has_finished(self.request)
        try:
            self._write_slowly(stream, ends, has_logprobs)
        except BaseException:
            self.events.out.length = start
            raise
        self._saved, self._has_ended = None, ends
        return 0

    cdef inline bint _continues(self) except -1:
        """Whether all that was taken is more of the open part, as it usually is."""
        if type(self._taken) is not str:
            return False
        if self.request._markers is None and self.events.section is not None:
            return True  # it has only content
        return not <str>self._taken or self.events._is_open(
            self.request.open_part(), self.request.open_number()
        )

    cdef int _write_slowly(self, Stream stream, bint ends, bint has_logprobs) except -1:
        cdef Events events = self.events
        cdef Py_ssize_t start = events.out.length
        if self._saved is not None:
            events._restore(self._saved)
        if ends or not self._continues():
            self._saved = events._save()
            self._write_parts()
        elif <str>self._taken:
            events._delta(<str>self._taken)
        if (ends or has_logprobs) and events.out.length == start:
            events.blank()
        if has_logprobs:
            events.reopen()
            put_literal(events.out, b',"logprobs":{"content":[')
            put(events.out, self._entries.data, self._entries.length - 1)
            put_literal(events.out, b"]}")
            events.out.raw(events.ending)
        if ends:
            events.close(events.call is None and self.request.finish_reason == "stop")
            stream._end(self.request, events)
        if has_logprobs:
            self._entries.clear()
        return 0

    cdef int _write_parts(self) except -1:
        parts = self._taken
        if type(parts) is str:
            parts = [(self.request.open_part(), self.request.open_number(), parts)] if parts else []
        if self._has_format:
            return self.events.write(parts)
        for section, number, text in parts:
            self.events.text(section, number, text)
        return 0


@cython.no_gc_clear
cdef class Stream:
    """What the public writers share. The events of all choices go to one buffer.

    A subclass writes a choice's last events in `_end(request, events)`, and gives the reply that
    is not streamed in `_body()`.
    """

    cdef readonly tuple _choices
    cdef bint _streams, _is_busy, _has_sent_body

    def __init__(self, choices, bint streams):
        cdef tuple checked = tuple(choices)
        for choice in checked:
            <Choice?>choice
        with cython.critical_section(self):
            if self._choices is not None:
                raise RuntimeError("this writer has a request already")
            self._choices, self._streams = checked, streams

    def update(self, ids, finish_reason=None):
        """Takes one engine update and returns its events, which may be none."""
        return run_update(self, 0, ids, finish_reason, None)

    cdef bytes _body_if_due(self):
        for choice in self._choices:
            if not (<Choice>choice)._has_ended:
                return b""
        body = b"" if self._has_sent_body else dumps(self._body())
        self._has_sent_body = True
        return body


cdef class StreamOfChoices(Stream):
    def update(self, ids, finish_reason=None, logprobs=None, choice=0):
        """Takes one engine update of one choice and returns its events, which may be none."""
        cdef Py_ssize_t index = small_int(<PyObject*>choice)
        if index < 0:
            index = PyNumber_AsSsize_t(choice, IndexError)
        return run_update(self, index, ids, finish_reason, logprobs)


@cython.boundscheck(False)
@cython.wraparound(False)
cdef inline bytes run_update(Stream stream, Py_ssize_t index, ids, finish_reason, logprobs):
    cdef Choice choice
    with cython.critical_section(stream):
        if stream._choices is None:
            raise RuntimeError("this writer's __init__ has not run")
        if not 0 <= index < len(stream._choices):
            raise IndexError(f"choice is {index}, but there are {len(stream._choices)} requests")
        if stream._is_busy:
            raise RuntimeError("this writer is in the middle of another call")
        choice, stream._is_busy = <Choice>stream._choices[index], True
        try:
            if choice._taken is not None:
                choice._write(stream)
            if not choice._has_ended:
                if logprobs is None or has_finished(choice.request):
                    choice._taken = choice.request.take(ids, finish_reason)
                else:
                    choice._take_with(logprobs, ids, finish_reason)
                choice._write(stream)
            if stream._streams:
                return choice.events.out.take()
            choice.events.out.clear()
            return stream._body_if_due()
        finally:
            stream._is_busy = False


cdef inline bint has_finished(Request request) noexcept:
    return request._at.finish != 0


cdef void keep_lines(JsonWriter out, Py_ssize_t start, Py_ssize_t count) noexcept:
    """Drops all but `count` of the lines after `start`, and ends each with a comma instead."""
    cdef uint8_t* newline
    while count > 0 and start < out.length:
        newline = <uint8_t*>memchr(out.data + start, c"\n", out.length - start)
        if newline == NULL:  # an entry was left half written
            break
        newline[0] = c","
        start, count = newline + 1 - out.data, count - 1
    out.length = start
