from cpython.object cimport PyObject

cdef struct Stream:
    # The inside of a `DecodeStream`. A request has one too, as a part of its own object.
    PyObject* kernel  # borrowed
    PyObject* table  # the kernel, if a whole token's text can go straight out; else NULL
    Text text
    State state
