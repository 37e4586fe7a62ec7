# cython: boundscheck=False, wraparound=False
"""The lists of ids that the window kernel hands to `decode`.

A plain step needs a pair and a single. Making them anew costs a third of what a fast `decode`
does, so each is filled again unless `decode` kept it or changed its length.
"""

cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport int32_t

from detok._parts._ring cimport ring_get

cdef extern from "_cpython.h":
    bint is_spare_list "detok_is_spare_list"(PyObject* items, Py_ssize_t length) noexcept


@cython.final
@cython.no_gc_clear
cdef class IdLists:
    cdef list of_ring(self, const Ring* ring, int start, int32_t newest):
        """The ring's ids from `start` on, and then `newest` unless that is NO_ID."""
        cdef int offset
        if ring.size - start != 1:
            ids = [ring_get(ring, offset) for offset in range(start, ring.size)]
            if newest != NO_ID:
                ids.append(newest)
            return ids
        first = self._int_of(ring_get(ring, start))
        if newest == NO_ID:
            if not is_spare_list(<PyObject*>self.single, 1):
                self.single = [None]
            self.single[0] = first
            return self.single
        if not is_spare_list(<PyObject*>self.pair, 2):
            self.pair = [None, None]
        self.pair[0] = first
        self.pair[1] = self._int_of(newest)
        return self.pair

    cdef inline object _int_of(self, int32_t id):
        if id != self.last_id or self.last_int is None:
            self.last_int = id
            self.last_id = id
        return self.last_int
