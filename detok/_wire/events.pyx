# Parts as a protocol's events. Relies on JsonWriter.

from detok._parts import CallEnd

cdef str ARGUMENTS = "tool_arguments"


cdef class Events:
    """What the protocols share. One part is open at a time: some text, or a call's arguments.

    Each piece of it is one event: `head`, the text as a JSON string, `tail`, the `sequence` number
    unless that is -1, and `ending`. A protocol is a subclass that sets those when a part opens. It
    keeps no other state that changes, so `_save` has it all.

    `count` is how many parts have closed. `history`, if it is kept, has for each of them its
    section, its call's id and name or None, its text as JSON, and whether it is whole.
    """

    def __cinit__(self):
        self.out = JsonWriter.__new__(JsonWriter)
        self.head = self.tail = self.ending = b""
        self.sequence = -1

    def __init__(self, JsonWriter out not None, call_id=None, bint keeps_history=False):
        """`call_id(number)` names a call that the model gave no id."""
        self.out, self.call_id = out, call_id
        if keeps_history:
            self.history, self._kept = [], JsonWriter.__new__(JsonWriter)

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
        cdef JsonWriter out = self.out
        if self.sequence >= 0:
            fields["sequence_number"] = self.sequence
            self.sequence += 1
        cdef bytes name = type.encode()
        put_literal(out, b"event: ")
        out.raw(name)
        put_literal(out, b'\ndata: {"type":"')
        out.raw(name)
        put_literal(out, b'",')
        out._members(fields)
        out._end_list(c"}")
        put_literal(out, b"\n\n")

    cpdef int part(self, str section, Py_ssize_t number, str text) except -1:
        """Writes a part of a request that has a format."""
        if section == "tool_id":
            self._own_id = text
        elif section == "tool_name":
            self.begin_call(number, text)
        elif section == ARGUMENTS and not self._is_open(section, number):
            self.resume_call(number)
            self.section, self._number = section, number
            self._delta(text)
        else:
            self.text(section, number, text)
        return 0

    cpdef int write(self, list parts) except -1:
        for part in parts:
            if type(part) is CallEnd:
                self.close(part.problem is None)
            else:
                section, number, text = part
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
            text = b'"%b"' % PyBytes_FromStringAndSize(<char*>self._kept.data, self._kept.length)
            self.history.append((self.section, self.call, text, is_whole))
            self._kept = JsonWriter.__new__(JsonWriter)
        self.close_part()
        self.section, self.call = None, None
        self.count += 1
        return 0

    cpdef int reopen(self) except -1:
        """Takes `ending` off the last event, so that more fields can follow."""
        if self.out.length < len(self.ending):
            raise ValueError("there is no event to add to")
        self.out.length -= len(self.ending)
        return 0

    cdef inline bint _is_open(self, str section, Py_ssize_t number) except -1:
        return number == self._number and section == self.section

    cdef inline int _delta(self, str text) except -1:
        """If this raises, nothing has changed."""
        cdef Py_ssize_t around = len(self.head) + len(self.tail) + len(self.ending) + NUMBER_ROOM
        cdef uint8_t* start = write_bytes(reserve(self.out, around + room_for(text)), self.head)
        cdef uint8_t* end = write_string(start, text)
        if self._kept is not None:
            put(self._kept, start + 1, end - start - 2)
        end = write_bytes(end, self.tail)
        if self.sequence >= 0:
            end = write_digits(end, self.sequence)
        self.out.length = write_bytes(end, self.ending) - self.out.data
        self.sequence += self.sequence >= 0
        return 0

    cdef tuple _save(self):
        return (
            self.head, self.tail, self.sequence, self.section, self._number, self.call,
            self._own_id, self.count, self._kept, 0 if self._kept is None else self._kept.length,
        )

    cdef int _restore(self, tuple saved) except -1:
        (
            self.head, self.tail, self.sequence, self.section, self._number, self.call,
            self._own_id, self.count, self._kept, kept_length,
        ) = saved
        if self.history is not None:
            self._kept.length = kept_length
            del self.history[self.count:]
        return 0
