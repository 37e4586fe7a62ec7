"""Logprob strings from a table."""

cimport cython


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
        return [self._strings[id] if self._is_known(id) else "" for id in ids]

    def decode(self, list ids not None):
        """What the tokenizer's `decode` gives, passing over unknown ids."""
        if self._vocab is not None:
            return self._vocab.decode(ids, False)
        try:
            return self._tokenizer.decode([id for id in ids if self._is_known(id)])
        except Exception:  # a hole in the vocabulary; raising would end every request
            return ""

    cdef inline bint _is_known(self, id) except -1:
        return 0 <= id < len(self._strings)
