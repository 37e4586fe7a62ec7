"""One request's detokenizer, in the shape that vLLM's output processor calls.

vLLM looks for a stop string only where the text so far does not end in U+FFFD. To stop on the
same id, a request with stop strings hands the core its ids in groups that end at such places.
"""

cimport cython
from cpython.list cimport PyList_CheckExact
from cpython.long cimport PyLong_CheckExact
from cpython.number cimport PyIndex_Check

from detok._detokenizer cimport Detokenizer, has_finished, lift_min_tokens, tokens_consumed
from detok._parts._utf8 cimport ends_with_mark


cdef extern from "Python.h":
    void PyObject_GC_UnTrack(void *container)


cdef enum:
    LONGEST_GROUP = 32  # keeps a run of invalid bytes linear


cdef list untracked_list():
    """A list that the garbage collector does not walk, like vLLM's own. It holds no container."""
    cdef list items = []
    PyObject_GC_UnTrack(<void *>items)
    return items


cdef bint all_are_ints(list ids) noexcept:
    for id in ids:
        if not PyLong_CheckExact(id):
            return False
    return True


@cython.final
cdef class RequestDetokenizer:
    """What is no integer among the ids is passed over: raising would end every request."""

    def __cinit__(
        self,
        vocab,
        prompt_ids,
        *,
        bint skip_special_tokens,
        stop,
        bint include_stop_str_in_output,
        Py_ssize_t min_tokens,
        bint resumable,
        bint copies_ids,
    ):
        self._core = Detokenizer(
            vocab,
            prompt_ids,
            skip_special_tokens=skip_special_tokens,
            stop=stop,
            include_stop_str_in_output=include_stop_str_in_output,
            min_tokens=min_tokens,
        )
        self._vocab = vocab
        self.ids = untracked_list()
        self._group = []
        self._chunks = untracked_list()
        self._min_tokens = min_tokens
        self._has_stops = bool(stop)
        self._skips_special = skip_special_tokens
        self._shows_stop = include_stop_str_in_output
        self._resumable = resumable
        self._copies_ids = copies_ids

    @property
    def output_token_ids(self):
        """As in stock: the live list on vLLM's fast path, a snapshot on its slow one."""
        return self.ids[:] if self._copies_ids else self.ids

    def num_output_tokens(self):
        return len(self.ids)

    def update(self, new_token_ids, bint stop_terminated):
        """Take an engine update. Returns the stop string that fired, or None."""
        cdef list ids = new_token_ids if PyList_CheckExact(new_token_ids) else list(new_token_ids)
        # With include_stop_str_in_output, vLLM takes the stop token for text like any other.
        cdef bint hides_last = stop_terminated and not self._shows_stop and len(ids) > 0
        if not self._stopped_after:
            self._decode(ids[:-1] if hides_last else ids)
        if not self._stopped_after:
            self.ids.extend(ids)
            return None
        self.ids.extend(ids[:self._stopped_after])
        self._stopped_after = 0
        return self._core.stop_reason

    def get_next_output_text(self, bint finished, bint delta):
        cdef str text
        # With streaming input, `finished` ends a chunk, and the next may complete a character.
        if finished and not self._resumable:
            self._add_text(self._core.update(self._group, "length"))
        if delta:
            return self.take_text()
        text = "".join(self._chunks)
        self._chunks[:] = (text,)
        return text

    cdef bint advance(self, list ids) except -1:
        """Takes an update in mid-stream. If a stop string fires, it returns False, and leaves it
        to `update`, called with the same ids, to report that."""
        self._decode(ids)
        if not self._stopped_after:
            self.ids.extend(ids)
        return not self._stopped_after

    cdef str take_text(self):
        """A request that takes deltas never asks for the whole text, so none is kept."""
        cdef str text = "".join(self._chunks)
        self._chunks.clear()
        return text

    cdef int _decode(self, list ids) except -1:
        cdef Py_ssize_t taken
        if self._has_stops:
            taken = self._scan(ids)
            self._stopped_after = taken if has_finished(self._core) else 0
            return 0
        if not all_are_ints(ids):
            ids = [id for id in ids if PyIndex_Check(id)]
        return self._add_text(self._core.update(ids))

    cdef int _add_text(self, str text) except -1:
        if text:
            self._chunks.append(text)
        return 0

    cdef Py_ssize_t _scan(self, list ids) except -1:
        """Decode ids until a stop string fires. Returns how many that took."""
        cdef Py_ssize_t taken, before = tokens_consumed(self._core)
        if not self._group and all_are_ints(ids) and self._each_ends_whole(ids):
            self._add_text(self._core.update(ids))
            return tokens_consumed(self._core) - before
        for taken, id in enumerate(ids, 1):
            if not PyIndex_Check(id):
                continue
            self._group.append(id)
            if len(self._group) == LONGEST_GROUP or not ends_with_mark(
                self._vocab.decode(self._group, self._skips_special)
            ):
                self._hand_over_group()
                if has_finished(self._core):
                    return taken
        return len(ids)

    cdef bint _each_ends_whole(self, list ids) except -1:
        for text in <list?>self._vocab.token_texts(ids):
            if ends_with_mark(text):
                return False
        return True

    cdef int _hand_over_group(self) except -1:
        if tokens_consumed(self._core) + len(self._group) > self._min_tokens:
            # vLLM counts a group's text as its last id's, so none of it is within min_tokens.
            lift_min_tokens(self._core)
        self._add_text(self._core.update(self._group))
        self._group = []
        return 0
