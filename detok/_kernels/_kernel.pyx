"""What the table kernel and the window kernel both do.

A call that raises may leave the state half changed; the stream then rolls it back.
"""

from libc.stdint cimport int64_t


cdef class Kernel:
    cdef Kernel fork(self):
        """A kernel for one more stream, in the same state as this one."""
        return self

    cdef int start(self, State* state, object prompt) except -1:
        """Fills a new state's ring from the end of the prompt."""
        raise NotImplementedError

    cdef bint push(self, State* state, int64_t id) except -1:
        """Appends the id's whole text. True if the id may be a special token that was skipped."""
        raise NotImplementedError

    cdef int push_all(self, State* state, const int64_t* ids, Py_ssize_t count) except -1:
        cdef Py_ssize_t index
        for index in range(count):
            self.push(state, ids[index])
        return 0

    cdef int flush(self, State* state) except -1:
        """Appends all that is held back, with U+FFFD for a cut character."""
        raise NotImplementedError

    cdef void save(self) noexcept:
        """Notes what the kernel itself keeps of its stream, for `restore`."""

    cdef void restore(self) noexcept:
        """Goes back to the last `save`."""

    cdef bint knows(self, int64_t id) except -1:
        raise NotImplementedError

    cdef str special_text(self, int64_t id):
        """The text of a special token, or None for any other id."""
        raise NotImplementedError

    cdef bytes token_bytes(self, int64_t id):
        raise NotImplementedError

    cdef str token_text(self, int64_t id):
        raise NotImplementedError
