# One request on its way to events.
#
# An update makes its logprobs' JSON, moves the request, and writes an event for each part. What the
# request gave stays in its Choice until it is written, and the events stay in the buffer until they
# are handed out. So a refused update changes nothing, and an interrupted one loses nothing.


@cython.final
@cython.no_gc_clear
cdef class Choice:
    cdef readonly Request request
    cdef readonly Events events
    cdef bint _has_ended
    cdef object _taken  # what the request gave and is not yet written, or None
    cdef LogprobEntries _cache  # None until there are logprobs
    cdef JsonWriter _entries  # their JSON, until an event has carried it
    cdef Py_ssize_t _due  # how many bytes of that are for ids that the request has consumed

    def __cinit__(self, Request request not None, Events events not None):
        self.request, self.events = request, events
        # A request that ended before it moved here has had its last events.
        self._has_ended = has_finished(request) and request._at.num_tokens > 0

    cpdef bytes logprobs(self):
        """The JSON of all the logprobs that no event has carried, or None if none were given."""
        if self._entries is None:
            return None
        entries = self._entries.text.data[:max(self._due - 1, 0)]
        return b"".join((b'{"content":[', entries, b'],"refusal":null}'))

    cdef int _take_with(self, logprobs, ids, finish_reason) except -1:
        if self._cache is None:
            self._cache, self._entries = entries_of(self.request._vocab), JsonWriter()
        self._entries.text.end = self._due
        offsets = write_entries(self._cache, self._entries, logprobs, count_ids(ids))
        cdef Py_ssize_t before = self.request._at.num_tokens
        self._taken = self.request.take(ids, finish_reason)
        self._due = offsets[min(self.request._at.num_tokens - before, len(offsets) - 1)]
        return 0

    cdef inline int _write(self, Writer writer) except -1:
        """Writes all that was taken, or nothing."""
        cdef bint has_logprobs = writer._streams and self._due
        cdef bint is_usual = not (has_logprobs or has_finished(self.request))
        if not (is_usual and self.events._continue(self.request, self._taken)):
            self._write_or_undo(writer, has_logprobs)
        self._taken = None
        return 0

    cdef int _write_or_undo(self, Writer writer, bint has_logprobs) except -1:
        cdef Events events = self.events
        cdef Py_ssize_t start = events.out.text.end
        cdef bint ends = has_finished(self.request)
        cdef bint wants_body = ends and writer._running == 1 and not writer._streams
        saved = events._save()
        try:
            events._write_chunk(self.request, self._taken)
            if (ends or has_logprobs) and events.out.text.end == start:
                events.blank()
            if has_logprobs:
                events.amend_last(self.logprobs(), events.ending)
            if ends:
                events.end(self.request.finish_reason)
                body = writer._end(self.request, events, wants_body)
                if wants_body:
                    events.out.text.end = 0
                    events.out.value(body)
        except BaseException:
            events.out.text.end = start
            events._restore(saved)
            raise
        if has_logprobs:
            self._due = 0
            self._entries.clear()
        self._has_ended = ends
        writer._running -= ends
        return 0
