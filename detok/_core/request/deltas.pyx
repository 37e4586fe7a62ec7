# The compiled half of `text_deltas`: one update in, one `TextDelta` out.
#
# The events are ordinary dataclasses with slots. Their `__init__` costs several updates, so the
# slots are filled in from here. A delta is whole before its request moves on.
#
# Relies on transaction.pyx.

from itertools import islice

cdef extern from "cpython.h":
    Py_ssize_t slot_offset "DETOK_SLOT_OFFSET"(PyObject* descriptor)

cdef enum:
    TEXT, TOKEN_IDS, LOGPROBS, FINISH_REASON, STOP_REASON, TEXT_OFFSETS, PARTS, FIELDS

cdef object NO_UPDATE = object()


cdef object first_items(object items, Py_ssize_t count):
    try:
        return items[:count]
    except TypeError:  # a sequence that cannot be sliced, such as a deque
        return list(islice(items, count))


cdef inline list ids_as_list(object ids, const FewIds* few):
    cdef int index
    if type(ids) is list:
        return (<list>ids)[:]
    found = []
    for index in range(few.count):
        found.append(few.values[index])
    return found


@cython.final
cdef class Deltas:
    """Makes one request's deltas. As an iterator, it gives those of a source but for the last."""

    cdef Request request
    cdef bint with_offsets
    cdef type update_class
    cdef type delta_class
    cdef Py_ssize_t slots[FIELDS]
    cdef object source
    cdef readonly object last  # the delta that finished the request, or None

    def __cinit__(self, detokenizer, bint offsets, type update_class, type delta_class):
        cdef int field
        if not isinstance(detokenizer, Request):
            raise TypeError(f"detokenizer must be a Detokenizer, not {describe(detokenizer)}")
        self.request, self.with_offsets = detokenizer, offsets
        self.update_class, self.delta_class = update_class, delta_class
        names = delta_class.__slots__
        for field in range(FIELDS):
            descriptor = getattr(delta_class, names[field])
            self.slots[field] = slot_offset(<PyObject*>descriptor)

    def until_last(self, source):
        self.source = source
        return self

    def __iter__(self):
        return self

    def __next__(self):
        update = next(self.source, NO_UPDATE)
        if update is not NO_UPDATE:
            try:
                delta = self.make(update)
            except StopIteration as error:  # it must not pass for the source's end
                raise RuntimeError("an update raised StopIteration") from error
            if self.last is None:
                return delta
        raise StopIteration

    cpdef make(self, update):
        cdef FewIds few
        cdef IdBatch batch  # owns the ids until the call ends
        cdef Update fed
        ids, reason, logprobs = update, None, None
        if type(ids) is not list and type(ids) is not int and isinstance(ids, self.update_class):
            ids, reason, logprobs = update.token_ids, update.finish_reason, update.logprobs
        if isinstance(ids, str) and takes_text(self.request):
            ids = characters_of(ids)
        read_few(ids, &few)
        if few.count < 0:
            batch = batch_of(ids)
            fed, token_ids = update_of_batch(batch, reason), batch.as_list()
        else:
            fed = update_of(few.values, few.count, reason)
            token_ids = [ids] if type(ids) is int else ids_as_list(ids, &few)
        if logprobs is not None and len(logprobs) != fed.count:
            raise ValueError(f"an update has {fed.count} ids but {len(logprobs)} logprobs")
        with cython.critical_section(self.request):
            return self._transact(&fed, token_ids, logprobs)

    cdef inline object _transact(self, Update* update, list token_ids, logprobs):
        cdef Request request = self.request
        cdef Py_ssize_t consumed, before = request._at.num_tokens
        cdef Call call
        cdef bint done = False
        offsets = [] if self.with_offsets else None
        update.offsets = <PyObject*>offsets
        begin(request, &call)
        try:
            chunk = feed(request, &call, update)
            consumed = tokens_fed(request, &call) - before
            if consumed < update.count:
                token_ids = token_ids[:consumed]
                logprobs = None if logprobs is None else first_items(logprobs, consumed)
            text = content_in(request, &call, chunk)
            parts = None if request._markers is None else parts_in(request, chunk)
            reason = stop = None
            if request._at.finish:
                reason, stop = FINISH_REASONS[request._at.finish], stop_reason_of(request)
            delta = self._delta(text, token_ids, logprobs, reason, stop, offsets, parts)
            if call.saved != NULL:
                PyErr_CheckSignals()
            done = True
        finally:
            end(request, &call, done)
        if reason is not None:
            self.last = delta
        return delta

    cdef inline object _delta(self, text, ids, logprobs, reason, stop, offsets, parts):
        delta = allocate(<PyObject*>self.delta_class, 0)
        self._fill(delta, TEXT, text)
        self._fill(delta, TOKEN_IDS, ids)
        self._fill(delta, LOGPROBS, logprobs)
        self._fill(delta, FINISH_REASON, reason)
        self._fill(delta, STOP_REASON, stop)
        self._fill(delta, TEXT_OFFSETS, offsets)
        self._fill(delta, PARTS, parts)
        return delta

    cdef inline void _fill(self, delta, int field, value) noexcept:
        Py_INCREF(value)
        (<PyObject**>(<char*><PyObject*>delta + self.slots[field]))[0] = <PyObject*>value
