cdef struct Stream:
    # The inside of a `DecodeStream`. A request has one too, as a part of its own object.
    PyObject* table  # the kernel if it is a table with no clean-up of spaces, else NULL; borrowed
    Text text
    State state
