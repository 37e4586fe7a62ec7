"""One request's text and logprob strings, in the shapes that vLLM's output processor calls.

vLLM looks for a stop string only where the text so far does not end in U+FFFD. To stop on the
same id, a request with stop strings hands the core its ids in groups that end at such places.
"""

from detok import Detokenizer

cimport cython
from cpython.list cimport PyList_CheckExact
from cpython.long cimport PyLong_CheckExact
from cpython.number cimport PyIndex_Check


cdef extern from "Python.h":
    void PyObject_GC_UnTrack(void *container)


cdef enum:
    LONGEST_GROUP = 32  # keeps a run of invalid bytes linear


cdef list untracked_list():
    """A list that the garbage collector does not walk, like vLLM's own. It holds no container."""
    cdef list items = []
    PyObject_GC_UnTrack(<void *>items)
    return items


cdef inline bint ends_with_mark(str text) except -1:
    return len(text) > 0 and text[len(text) - 1] == "\ufffd"


cdef bint all_are_ints(list ids) noexcept:
    for id in ids:
        if not PyLong_CheckExact(id):
            return False
    return True


@cython.final
cdef class RequestDetokenizer:
    """What is no integer among the ids is passed over: raising would end every request.

    With no `vocab` it only keeps the ids.
    """

    cdef list _ids
    cdef object _core, _update, _vocab
    cdef list _group  # the last ids, which the core has not seen yet
    cdef list _chunks  # the text, in pieces that are joined on demand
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
        if vocab is not None:
            self._core = Detokenizer(
                vocab,
                prompt_ids,
                skip_special_tokens=skip_special_tokens,
                stop=stop,
                include_stop_str_in_output=include_stop_str_in_output,
                min_tokens=min_tokens,
            )
            self._update = self._core.update
        self._vocab = vocab
        self._ids = untracked_list()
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
        return self._ids[:] if self._copies_ids else self._ids

    def num_output_tokens(self):
        return len(self._ids)

    def update(self, new_token_ids, bint stop_terminated):
        """Take an engine update. Returns the stop string that fired, or None."""
        cdef list ids = new_token_ids if PyList_CheckExact(new_token_ids) else list(new_token_ids)
        # With include_stop_str_in_output, vLLM takes the stop token for text like any other.
        cdef list shown = ids[:-1] if stop_terminated and not self._shows_stop else ids
        cdef Py_ssize_t taken
        if self._has_stops:
            taken = self._scan(shown)
            if self._core.finished:
                self._ids.extend(ids[:taken])
                return self._core.stop_reason
        elif self._core is not None:
            self._decode(shown if all_are_ints(shown) else list(filter(_is_integer, shown)))
        self._ids.extend(ids)
        return None

    def get_next_output_text(self, bint finished, bint delta):
        # With streaming input, `finished` ends a chunk, and the next may complete a character.
        if finished and not self._resumable and self._core is not None:
            self._chunks.append(self._update(self._group, "length"))
        cdef str text = "".join(self._chunks)
        del self._chunks[:]
        if not delta:  # a request that takes deltas never asks for the whole text
            self._chunks.append(text)
        return text

    cdef int _decode(self, list ids) except -1:
        text = self._update(ids)
        if text:
            self._chunks.append(text)
        return 0

    cdef Py_ssize_t _scan(self, list ids) except -1:
        """Decode ids until a stop string fires. Returns how many that took."""
        cdef Py_ssize_t taken, before
        if not self._group and all_are_ints(ids) and self._each_ends_whole(ids):
            before = self._core.num_tokens
            self._decode(ids)
            return self._core.num_tokens - before
        for taken, id in enumerate(ids, 1):
            if not PyIndex_Check(id):
                continue
            self._group.append(id)
            if len(self._group) == LONGEST_GROUP or not ends_with_mark(
                self._vocab.decode(self._group, self._skips_special)
            ):
                self._hand_over_group()
                if self._core.finished:
                    return taken
        return len(ids)

    cdef bint _each_ends_whole(self, list ids) except -1:
        for text in <list?>self._vocab.token_texts(ids):
            if ends_with_mark(text):
                return False
        return True

    cdef int _hand_over_group(self) except -1:
        if self._min_tokens and self._core.num_tokens + len(self._group) > self._min_tokens:
            # vLLM counts a group's text as its last id's, so none of it is within min_tokens.
            self._core._lift_min_tokens()
        self._decode(self._group)
        self._group = []
        return 0


def _is_integer(id):
    return PyIndex_Check(id)


@cython.final
cdef class LogprobDecoder:
    """Takes the tokenizer's place in one request's `LogprobsProcessor`.

    vLLM still corrects the strings that end in U+FFFD by its own rule, through `decode`.
    """

    cdef list _strings
    cdef object _vocab  # None if only the tokenizer knows how it decodes
    cdef object _tokenizer

    def __cinit__(self, list strings not None, vocab, tokenizer):
        self._strings = strings
        self._vocab = vocab
        self._tokenizer = tokenizer

    def strings(self, list ids not None):
        """Each id's string. An unknown id's is empty."""
        cdef list strings = []
        for id in ids:
            strings.append(self._string(id))
        return strings

    def final_strings(self, list rows not None):
        """The `strings` of all rows in one list, or None if vLLM has to correct any."""
        cdef list strings = []
        for row in rows:
            for id in <list?>row:
                string = self._string(id)
                if ends_with_mark(string):
                    return None
                strings.append(string)
        return strings

    def decode(self, list ids not None):
        """What the tokenizer's `decode` gives, passing over unknown ids."""
        if self._vocab is not None:
            return self._vocab.decode(ids, False)
        try:
            return self._tokenizer.decode(list(filter(self._is_known, ids)))
        except Exception:  # a hole in the vocabulary; raising would end every request
            return ""

    def _is_known(self, id):
        return 0 <= id < len(self._strings)

    cdef inline str _string(self, id):
        return self._strings[id] if 0 <= id < len(self._strings) else ""
