# The compiled half of `text_deltas`: one update in, one `TextDelta` out.
#
# The events are ordinary dataclasses with slots. Their `__init__` costs several updates, so the
# slots are filled in from here. A delta is whole before its request moves on.

cdef enum:
    DELTA_FIELDS = 7


cdef object first_items(object items, Py_ssize_t count):
    try:
        return items[:count]
    except TypeError:  # a sequence that cannot be sliced, such as a deque
        return list(islice(items, count))


cdef inline list ids_as_list(const Ids* ids):
    found = [None] * ids.count
    for index in range(ids.count):
        found[index] = as_int(ids.values[index], <list>ids.oversize)
    return found


@cython.final
cdef class Deltas:
    """Makes one request's deltas."""

    cdef Request request
    cdef bint with_offsets
    cdef type update_class
    cdef type delta_class
    cdef Py_ssize_t slots[DELTA_FIELDS]

    def __cinit__(self, detokenizer, bint offsets, type update_class, type delta_class):
        if not isinstance(detokenizer, Request):
            raise TypeError(f"detokenizer must be a Detokenizer, not {describe(detokenizer)}")
        self.request, self.with_offsets = detokenizer, offsets
        self.update_class, self.delta_class = update_class, delta_class
        for field in range(DELTA_FIELDS):
            descriptor = getattr(delta_class, delta_class.__slots__[field])
            self.slots[field] = slot_offset(<PyObject*>descriptor)

    def make(self, update, /):
        cdef Request request = self.request
        cdef Ids ids
        cdef Undo undo
        cdef bint done = False
        source, reason, logprobs = update, None, None
        if type(source) is not list and isinstance(update, self.update_class):
            source, reason, logprobs = update.token_ids, update.finish_reason, update.logprobs
        with cython.critical_section(request):
            begin(request, &undo)
            try:
                read_few(source, &ids)
                if ids.count < 0:
                    source = read_many(ids_for(request._vocab, source), &ids)
                token_ids = (<list>source)[:] if type(source) is list else ids_as_list(&ids)
                delta = self._feed(request, &undo, &ids, token_ids, logprobs, reason)
                done = True
            finally:
                end(request, &undo, done)
        return delta

    cdef inline object _feed(
        self, Request request, Undo* undo, const Ids* ids, list token_ids, logprobs, reason
    ):
        if logprobs is not None and len(logprobs) != ids.count:
            raise ValueError(f"an update has {ids.count} ids but {len(logprobs)} logprobs")
        offsets = [] if self.with_offsets else None
        chunk = feed(request, undo, ids, reason, offsets)
        cdef Py_ssize_t consumed = request._at.num_tokens - undo.at.num_tokens
        if consumed < ids.count:
            token_ids = token_ids[:consumed]
            logprobs = None if logprobs is None else first_items(logprobs, consumed)
        text, stop = content_in(request, chunk), stop_reason_of(request)
        parts = None if request._markers is None else parts_in(request, chunk)
        delta = allocate(<PyObject*>self.delta_class, 0)
        self._fill(delta, 0, text)
        self._fill(delta, 1, token_ids)
        self._fill(delta, 2, logprobs)
        self._fill(delta, 3, FINISH_REASONS[request._at.finish] if request._at.finish else None)
        self._fill(delta, 4, stop)
        self._fill(delta, 5, offsets)
        self._fill(delta, 6, parts)
        if undo.stages != NULL:
            PyErr_CheckSignals()
        return delta

    cdef inline void _fill(self, delta, int field, value) noexcept:
        Py_INCREF(value)
        (<PyObject**>(<char*><PyObject*>delta + self.slots[field]))[0] = <PyObject*>value
