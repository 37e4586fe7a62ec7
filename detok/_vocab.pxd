cimport cython

from detok._kernels._kernel cimport Kernel


@cython.final
@cython.no_gc_clear
cdef class Vocab:
    cdef Kernel prototype  # each stream works on a fork of it
    cdef dict added_texts
    cdef readonly frozenset eos_ids
    cdef object __weakref__


cdef Vocab checked_vocab(object vocab)
