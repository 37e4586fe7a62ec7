# What the public writers share: their options, and driving their choices.


@cython.no_gc_clear
cdef class Writer:
    """A subclass makes each request's events, which all go to one buffer, and calls `_start`.

    Its `_end(request, events, wants_body)` writes a choice's last events, and its
    `_fail(events, message)` a failure's. Each returns the body for a reply that is not streamed.
    """

    cdef readonly object _id, _model, _prompt_tokens, _cached_tokens
    cdef readonly tuple _choices
    cdef readonly bint failed
    cdef bint _streams, _is_busy
    cdef Py_ssize_t _running  # how many choices have not had their last events

    def __init__(self, id, id_prefix, model, prompt_tokens, cached_tokens, bint streams, body):
        if self._choices is not None:
            raise RuntimeError("this writer has a request already")
        asked = None if body is None else field(body, "model", str)
        self._model, self._streams = checked_text(model, "model") or asked or "", streams
        self._id = id_prefix + os.urandom(12).hex() if id is None else checked_text(id, "id")
        self._prompt_tokens = prompt = checked_count(prompt_tokens, "prompt_tokens")
        self._cached_tokens = cached = checked_count(cached_tokens, "cached_tokens")
        if 0 < prompt < cached:
            raise ValueError(f"cached_tokens are among {prompt} prompt_tokens, but are {cached}")

    def _start(self, pairs, body):
        """Takes each request with its events."""
        choices, running = [], 0
        for request, events in pairs:
            if body is not None:
                impose(body, request, events)
            choices.append(Choice(request, events))
            running += not (<Choice>choices[-1])._has_ended
        with cython.critical_section(self):
            self._choices, self._running = tuple(choices), running

    def update(self, ids, finish_reason=None):
        """Takes one engine update and returns its events, which may be none."""
        return run_update(self, 0, ids, finish_reason, None)

    def fail(self, message):
        """Ends the reply with the protocol's error: its last events, or its error body."""
        checked_text(message, "message")
        with cython.critical_section(self):
            claim(self)
            try:
                return self._abort(message)
            finally:
                self._is_busy = False

    cdef bytes _abort(self, message):
        cdef Choice choice = self._choices[0]
        if not self._running:
            return choice.events.out.take()
        body = self._fail(choice.events, message)
        if not self._streams:
            choice.events.out.clear()
            choice.events.out.value(body)
        self.failed, self._running = True, 0
        for choice in self._choices:
            choice._taken, choice._has_ended = None, True
            with suppress(Exception):  # the failure may be that of the tokenizer's own `decode`
                choice.request.take((), "abort")
        return choice.events.out.take()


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
            if writer._running and not writer._streams:
                choice.events.out.clear()  # only the body is sent
            return choice.events.out.take()
        finally:
            writer._is_busy = False


cdef object checked_text(value, str name):
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a str, not {describe(value)}")
    return value


cpdef set own_sections(request):
    """Checks the request, and gives the names in its `sections`."""
    if not isinstance(request, Request) or (<Request>request)._vocab is None:
        raise TypeError(f"request must be a detok.Detokenizer, not {describe(request)}")
    if (<Request>request)._markers is None or request._format is not None:
        return set()
    return set(request.section_tokens)


def check_is_new(request, writer):
    """Checks the request of a protocol whose events count from the start, and have fixed kinds."""
    if sections := own_sections(request):
        check_fit_in_message(sections, writer)
    if request.num_tokens:
        raise ValueError(f"{writer} cannot go on from a request that has consumed ids")
