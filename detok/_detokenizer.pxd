cimport cython
from libc.stdint cimport int32_t

from detok._core cimport Request


@cython.no_gc_clear
cdef class Detokenizer(Request):
    @cython.locals(
        start=Py_ssize_t, index=Py_ssize_t, engine_stop=Py_ssize_t, stopped_on_last_id=bint
    )
    cdef object _advance(self, const int32_t* ids, Py_ssize_t count, str reason, list offsets)
