cimport cython
from libc.stdint cimport int32_t

from detok._parts._ring cimport Ring

cdef enum:
    NO_ID = -1


@cython.final
@cython.no_gc_clear
cdef class IdLists:
    cdef list single
    cdef list pair
    cdef int32_t last_id
    cdef object last_int  # of `last_id`; None at first

    cdef list of_ring(self, const Ring* ring, int start, int32_t newest)
    cdef inline object _int_of(self, int32_t id)
