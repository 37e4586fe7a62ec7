cdef class Vocab:
    cdef Kernel impl
    cdef bint is_text  # whether this is `detok.TEXT`, whose ids are the characters of a str
    cdef dict added_texts  # the texts of the added tokens that are not special, by id
    cdef Watch added  # the ids of all added tokens, special or not
    cdef readonly frozenset eos_ids
    cdef readonly object _clues  # what its format is found from, or None if that was given
    cdef object finding  # None until then
    cdef object finding_lock
    cdef object serial  # stands for this Vocab in a cache, without keeping it alive
    cdef dict ids_by_text  # what `_added_tokens` returns, made on first use
    cdef bytes digest  # what `fingerprint` returns, made on first use
    cdef object __weakref__

    cpdef dict _added_tokens(self)
    cdef frozenset kept_tokens(self, object keep_special)
    cdef bytes fingerprint(self)
