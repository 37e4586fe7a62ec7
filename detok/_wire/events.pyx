# Parts as a protocol's events. Relies on JsonWriter.

cdef str ARGUMENTS = "tool_arguments"


cdef class Events:
    """What the protocols share. One part is open at a time: some text, or a call's arguments.

    Each piece of it is one event: `head`, the text as a JSON string, `tail`, the `sequence` number
    unless that is -1, and `ending`. A protocol is a subclass that sets those when a part opens. It
    keeps no other state that changes, so `_save` has it all.

    `count` is how many parts have closed. `history`, if it is kept, has for each of them its
    section, its call's id and name or None, its text, and whether it is whole.
    """

    def __cinit__(self):
        self.head = self.tail = self.ending = b""
        self.sequence = -1

    def __init__(self, JsonWriter out not None, call_id=None, bint keeps_history=False):
        """`call_id(number)` names a call that the model gave no id."""
        self.out, self.call_id = out, call_id
        self.history = [] if keeps_history else None

    def open_text(self, section, number):
        """A protocol starts some text here."""

    def open_call(self, number, id, name):
        """A protocol starts a call here."""

    def resume_call(self, number):
        """A protocol goes on here with a call that another writer began."""
        raise ValueError("a call's arguments came with no name before them")

    def close_part(self):
        """A protocol ends the open part here. The last item of `history` is that part."""

    def blank(self):
        """A protocol that puts logprobs and the finish in a delta writes an empty one here."""

    def event(self, str type not None, **fields):
        """Writes an event that has a name."""
        fields = {"type": type, **fields}
        if self.sequence >= 0:
            fields["sequence_number"] = self.sequence
            self.sequence += 1
        self.out.raw(b"event: %b\ndata: %b\n\n" % (type.encode(), dumps(fields)))

    def whole_call(self, number, name, arguments):
        self.begin_call(number, name)
        self.text(ARGUMENTS, number, arguments)
        self.close()

    cpdef int part(self, str section, Py_ssize_t number, str text) except -1:
        """Writes a part of a request that has a format."""
        if section == "tool_id":
            self._own_id = text
        elif section == "tool_name":
            self.begin_call(number, text)
        elif section == "tool_end":
            self.close(text == "whole")
        elif section == ARGUMENTS and not self._is_open(section, number):
            self.resume_call(number)
            self.section, self._number = section, number
            self._delta(text)
        else:
            self.text(section, number, text)
        return 0

    cpdef int write(self, list parts) except -1:
        for section, number, text in parts:
            self.part(section, number, text)
        return 0

    cpdef int text(self, str section, Py_ssize_t number, str text) except -1:
        """Writes some text, whatever its section is named."""
        if not self._is_open(section, number):
            self.close()
            self.section, self._number = section, number
            self.open_text(section, number)
        return self._delta(text)

    cpdef int begin_call(self, Py_ssize_t number, str name) except -1:
        self.close()
        self.call = (self._own_id or self.call_id(number), name)
        self.section, self._number, self._own_id = ARGUMENTS, number, None
        self.open_call(number, *self.call)
        return 0

    cpdef int close(self, bint is_whole=True) except -1:
        """Ends the open part, if there is one."""
        if self.section is None:
            return 0
        if self.history is not None:
            self.history.append((self.section, self.call, "".join(self._pieces or ()), is_whole))
        self.close_part()
        self.section, self.call, self._pieces = None, None, None
        self.count += 1
        return 0

    cpdef int reopen(self) except -1:
        """Takes `ending` off the last event, so that more fields can follow."""
        if self.out is None or self.out.length < len(self.ending):
            raise ValueError("there is no event to add to")
        self.out.length -= len(self.ending)
        return 0

    cdef inline bint _is_open(self, str section, Py_ssize_t number) except -1:
        return number == self._number and section == self.section

    cdef inline int _delta(self, str text) except -1:
        """If this raises, only `out` has changed."""
        cdef JsonWriter out = self.out
        if out is None:
            raise RuntimeError("this writer's __init__ has not run")
        out.raw(self.head)
        out.string(text)
        out.raw(self.tail)
        if self.sequence >= 0:
            out.integer(self.sequence)
        out.raw(self.ending)
        if self._pieces is not None:
            self._pieces.append(text)
        elif self.history is not None:
            self._pieces = [text]
        self.sequence += self.sequence >= 0
        return 0

    cdef tuple _save(self):
        return (
            self.head, self.tail, self.sequence, self.section, self._number, self.call,
            self._own_id, self.count, self._pieces, len(self._pieces or ()),
        )

    cdef int _restore(self, tuple saved) except -1:
        (
            self.head, self.tail, self.sequence, self.section, self._number, self.call,
            self._own_id, self.count, self._pieces, pieces,
        ) = saved
        if self._pieces is not None:
            del self._pieces[pieces:]
        if self.history is not None:
            del self.history[self.count:]
        return 0
