cdef enum:
    STOP = 1  # finish reasons; 0 is none
    LENGTH
    ABORT

cdef struct Progress:
    # How far a request has come. The fields that every update touches are first.
    Py_ssize_t num_tokens
    Py_ssize_t characters  # that have been decoded, whether sent, held or dropped
    StopState stops
    Py_ssize_t sent  # 0 between calls
    int32_t passed  # one more than the last id that the shortcut took, until the markers know
    int32_t fired  # one more than the index of the stop string that cut the text, or 0
    uint8_t finish
    uint8_t may_fire  # whether `min_tokens` have passed

cdef struct Output:
    # Where a stage sends its text during one call. All borrowed from the request.
    Text* text
    Progress* at
    PyObject* stops
