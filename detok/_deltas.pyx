"""The compiled half of `text_deltas`: one update in, one `TextDelta` out.

The events are ordinary dataclasses with slots. Their `__init__` costs several updates, so the
slots are filled in from here. A delta is whole before its request moves on.
"""

from itertools import islice

from detok._describe import describe

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF
from libc.string cimport memset

from detok._detokenizer cimport Detokenizer
from detok._matching._flow cimport stop_reason
from detok._matching._markers cimport make_part
from detok._matching._stops cimport checked_finish, finish_name
from detok._parts._ids cimport FewIds, IdBatch, batch_of, read_few
from detok._parts._text cimport text_bytes, text_length
from detok._parts._utf8 cimport count_characters
from detok._shortcut cimport Saved, Step, accept, look

cdef extern from "_cpython.h":
    object allocate "detok_allocate"(PyObject* type, Py_ssize_t items)
    Py_ssize_t slot_offset "DETOK_SLOT_OFFSET"(PyObject* descriptor)

cdef enum:
    TEXT, TOKEN_IDS, LOGPROBS, FINISH_REASON, STOP_REASON, TEXT_OFFSETS, PARTS, FIELDS

cdef object END = object()


cdef object first(object items, Py_ssize_t count):
    try:
        return items[:count]
    except TypeError:  # a sequence that cannot be sliced, such as a deque
        return list(islice(items, count))


cdef inline int check_logprobs(object logprobs, Py_ssize_t count) except -1:
    if logprobs is not None and len(logprobs) != count:
        raise ValueError(f"an update has {count} ids but {len(logprobs)} logprobs")
    return 0


@cython.final
cdef class Deltas:
    """Makes one request's deltas. As an iterator, it gives those of a source but for the last."""

    cdef Detokenizer request
    cdef bint with_offsets
    cdef Py_ssize_t counted_tokens  # `num_tokens` when `characters` was counted
    cdef Py_ssize_t characters  # that have been decoded, whether sent or held
    cdef type update_class
    cdef type delta_class
    cdef Py_ssize_t slots[FIELDS]
    cdef object source
    cdef readonly object last  # the delta that finished the request, or None

    def __cinit__(self, detokenizer, bint offsets, type update_class, type delta_class):
        cdef int field
        if type(detokenizer) is not Detokenizer:
            raise TypeError(f"detokenizer must be a Detokenizer, not {describe(detokenizer)}")
        self.request, self.with_offsets, self.counted_tokens = detokenizer, offsets, -1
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
        update = next(self.source, END)
        if update is not END:
            try:
                delta = self.make(update)
            except StopIteration as error:  # it must not pass for the source's end
                raise RuntimeError("an update raised StopIteration") from error
            if self.last is None:
                return delta
        raise StopIteration

    cpdef make(self, update):
        ids, reason, logprobs = update, None, None
        if type(ids) is not list and type(ids) is not int and isinstance(ids, self.update_class):
            ids, reason, logprobs = update.token_ids, update.finish_reason, update.logprobs
        with cython.critical_section(self.request):
            if reason is None and not self.with_offsets:
                delta = self._usual(ids, logprobs)
                if delta is not None:
                    return delta
            return self._any(batch_of(ids), reason, logprobs)

    cdef inline object _usual(self, ids, logprobs):
        cdef Detokenizer request = self.request
        cdef Py_ssize_t count = -1 if logprobs is None else len(logprobs)
        cdef FewIds few
        cdef Step step
        cdef int index
        memset(&step, 0, sizeof(step))  # only to spare the compiler a doubt
        read_few(ids, &few)
        if request._caller != NULL or 0 <= count != few.count:
            return None
        text = look(&request._shortcut, &request._at, few.values, few.count, &step)
        if text is None:
            return None
        request._caller = <void*>self  # making an object may run a finalizer
        try:
            if type(ids) is int:
                token_ids = [ids]
            elif type(ids) is list:
                token_ids = (<list>ids)[:]
            else:
                token_ids = [few.values[index] for index in range(few.count)]
            parts = None
            if request._markers is not None:
                parts = [make_part(request._markers, text)] if text else []
                text = text if request._shortcut.is_content else ""
            delta = self._delta(text, token_ids, logprobs, None, None, None, parts)
        finally:
            request._caller = NULL
        accept(&request._shortcut, &request._at, &step)
        return delta

    cdef object _any(self, IdBatch ids, reason, logprobs):
        cdef Detokenizer request = self.request
        cdef Py_ssize_t before, consumed
        cdef int finish
        cdef bint done = False
        cdef Saved saved
        check_logprobs(logprobs, ids.count)
        request._claim(<void*>self)
        try:
            text, before = "", request._at.num_tokens
            offsets = [] if self.with_offsets else None
            parts = None if request._markers is None else []
            if not request._at.finish:
                finish = 0 if reason is None else checked_finish(reason)
                request._save(&saved)
                if self.with_offsets and ids.count:
                    self._advance_counting(ids, finish, offsets)
                else:
                    request._advance(ids.values, ids.count, ids.oversize, finish)
                text = request._extract(parts)
            consumed = request._at.num_tokens - before
            if consumed < ids.count and logprobs is not None:
                logprobs = first(logprobs, consumed)
            reason = finish_name(request._at.finish)
            stop = stop_reason(&request._at, request._stops, request._stop_reason)
            delta = self._delta(text, ids.as_list(consumed), logprobs, reason, stop, offsets, parts)
            PyErr_CheckSignals()
            done = True
        finally:
            self.counted_tokens = request._at.num_tokens if done else -1
            request._release(done)
        if reason is not None:
            self.last = delta
        return delta

    cdef int _advance_counting(self, IdBatch ids, int finish, list offsets) except -1:
        """Goes id by id, and notes how many characters were decoded before each."""
        cdef Detokenizer request = self.request
        cdef Py_ssize_t index, before, start = text_length(request._text)
        if self.counted_tokens != request._at.num_tokens:
            held = count_characters(text_bytes(request._text), start)
            self.characters = request._at.characters + held
        for index in range(ids.count):
            before, start = request._at.num_tokens, text_length(request._text)
            request._advance(ids.values + index, 1, ids.oversize, finish * (index + 1 == ids.count))
            if request._at.num_tokens > before:
                offsets.append(self.characters)
            self.characters += count_characters(
                text_bytes(request._text) + start, text_length(request._text) - start
            )
            if request._at.finish:
                break
        return 0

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
