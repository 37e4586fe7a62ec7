"""Logprob strings from a table."""

cimport cython
from cpython.object cimport PyObject

from detok._parts._ids cimport small_int
from detok._parts._utf8 cimport ends_with_mark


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
        return [self._string(id) for id in ids]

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
            return self._tokenizer.decode([id for id in ids if self._is_known(id)])
        except Exception:  # a hole in the vocabulary; raising would end every request
            return ""

    cdef inline bint _is_known(self, id) except -1:
        return 0 <= small_int(<PyObject*>id) < len(self._strings)

    cdef inline str _string(self, id):
        return self._strings[small_int(<PyObject*>id)] if self._is_known(id) else ""
