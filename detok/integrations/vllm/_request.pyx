"""One request's detokenizer, in the shape that vLLM's output processor calls.

vLLM looks for a stop string only where the text so far does not end in U+FFFD. To stop on the
same id, a request with stop strings hands the core its ids in groups that end at such places.
"""

cimport cython
from cpython.list cimport PyList_CheckExact
from cpython.long cimport PyLong_CheckExact
from cpython.number cimport PyNumber_Index

from detok._detokenizer cimport Detokenizer, has_finished, lift_min_tokens, tokens_consumed
from detok._parts._utf8 cimport ends_with_mark


cdef extern from "Python.h":
    void PyObject_GC_UnTrack(void *container)


cdef enum:
    LONGEST_GROUP = 32  # keeps a run of invalid bytes linear
    UNKNOWN_ID = -1


cdef list untracked_list():
    """A list that the garbage collector does not walk, like vLLM's own. It holds no container."""
    cdef list items = []
    PyObject_GC_UnTrack(<void *>items)
    return items


cdef list only_integers(list ids):
    """The ids, with an unknown id for whatever is no integer: raising would end every request."""
    for id in ids:
        if not PyLong_CheckExact(id):
            return [integer_or_unknown(item) for item in ids]
    return ids


cdef object integer_or_unknown(id):
    try:
        return PyNumber_Index(id)
    except TypeError:
        return UNKNOWN_ID


@cython.final
cdef class RequestDetokenizer:
    cdef Detokenizer _core
    cdef object _vocab
    cdef list _ids
    cdef list _group  # the last ids, which the core has not seen yet
    cdef str _unsent  # text that no output has carried
    cdef list _chunks  # all the text, in pieces that are joined on demand
    cdef Py_ssize_t _min_tokens
    cdef bint _has_stops, _skips_special, _shows_stop, _resumable, _copies_ids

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
        self._ids = untracked_list()
        self._group = []
        self._unsent = ""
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
        return self._ids[:] if self._copies_ids else self._ids

    def num_output_tokens(self):
        return len(self._ids)

    def update(self, new_token_ids, bint stop_terminated):
        """Take an engine update. Returns the stop string that fired, or None."""
        cdef list ids = new_token_ids if PyList_CheckExact(new_token_ids) else list(new_token_ids)
        # With include_stop_str_in_output, vLLM takes the stop token for text like any other.
        cdef bint hides_last = stop_terminated and not self._shows_stop and len(ids) > 0
        cdef list shown = only_integers(ids[:-1] if hides_last else ids)
        cdef Py_ssize_t kept
        if not self._has_stops:
            self._add_text(self._core.update(shown))
            self._ids.extend(ids)
            return None
        kept = self._scan(shown)
        if not has_finished(self._core):
            self._ids.extend(ids)
            return None
        self._ids.extend(ids[:kept])
        return self._core.stop_reason

    def get_next_output_text(self, bint finished, bint delta):
        cdef str text
        # With streaming input, `finished` ends a chunk, and the next may complete a character.
        if finished and not self._resumable:
            self._add_text(self._core.update(self._group, "length"))
        if delta:
            text, self._unsent = self._unsent, ""
            return text
        self._unsent = ""
        text = "".join(self._chunks)
        self._chunks[:] = (text,)
        return text

    cdef int _add_text(self, str text) except -1:
        if text:
            self._chunks.append(text)
            self._unsent += text
        return 0

    cdef Py_ssize_t _scan(self, list ids) except -1:
        """Decode ids until a stop string fires. Returns how many that took."""
        cdef Py_ssize_t taken, before = tokens_consumed(self._core)
        if not self._group and self._each_ends_whole(ids):
            self._add_text(self._core.update(ids))
            return tokens_consumed(self._core) - before
        for taken, id in enumerate(ids, 1):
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
