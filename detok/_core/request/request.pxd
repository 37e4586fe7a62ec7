cdef struct Gate:
    # What the shortcut must know. Worked out after each other update, and all borrowed.
    Py_ssize_t until  # the token count at which the shortcut stops; 0 if it is closed
    PyObject* table
    uint8_t is_content
    uint8_t is_guarded  # whether the fields below have anything to look for
    uint8_t holds_back
    Starts starts  # of the two automata together
    Watch watch  # ids that may stop, or be of a marker
    const Graph* stops  # or NULL
    const Graph* needs_care  # or NULL


@cython.no_gc_clear
cdef class Request:
    # The usual update touches only the first three of these, which lie together.
    cdef void* _undo  # of the transaction that has claimed it, or NULL
    cdef Progress _at
    cdef Gate _gate
    cdef Py_ssize_t _min_tokens
    cdef Py_ssize_t _max_tokens
    cdef Vocab _vocab  # None until `__init__` has run
    cdef Stops _stops
    cdef Markers _markers  # None with no sections and no format
    cdef frozenset _kept
    cdef object _stop_reason  # once the request has finished, unless a stop string cut it
    cdef list _oversize  # during a call: see `IdBatch`
    cdef object __weakref__
    cdef Stream _stream

    # One whole transaction each. `take` is for the writers: see its docstring.
    cdef object _content_of(self, object ids, object finish_reason)
    cdef object _parts_of(self, object ids, object finish_reason)
    cdef object take(self, object ids, object finish_reason)
    cdef str open_part(self)
    cdef object open_number(self)

    # The loop of `Detokenizer`, and the steps that it is made of.
    cdef object _advance(self, const int32_t* ids, Py_ssize_t count, str reason, list offsets)
    cdef Py_ssize_t _decode_unwatched(
        self, const int32_t* ids, Py_ssize_t start, Py_ssize_t end
    ) except -1
    cdef int _count_id(self) except -1
    cdef bint _is_stop_token(self, int32_t id, bint engine_stopped) except -1
    cdef int _stop_at_token(self, int32_t id) except -1
    cdef int _decode_and_search(self, int32_t id) except -1
    cdef int _end(self, str reason, object stop_reason) except -1
    cdef object _take_chunk(self)
