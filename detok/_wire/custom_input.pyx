# A custom tool's input, read as it comes: the text of the one string in its call's arguments.

from json.decoder import scanstring

cdef enum:
    BEFORE_KEY, IN_KEY, AFTER_KEY, IN_VALUE, AFTER_VALUE  # in `{"key": "value"}`, quote by quote
    NOT_ONE_STRING  # the arguments have turned out to be something else
    NOT_WANTED  # the call has no input, and its arguments have no events


@cython.final
@cython.internal
@cython.no_gc
cdef class CustomInput:
    cdef int place
    cdef str held  # an escape that has not ended

    def __cinit__(self, int place):
        self.place, self.held = place, ""

    cdef inline bint passes(self, str text) except -1:
        """Whether the text is all input, and valid inside a JSON string as it is. Most is."""
        cdef bint is_escaped = False
        cdef Py_UCS4 code
        for code in text:
            if is_escaped:
                if code not in 'n"\\t':
                    return False
            elif code != "\\" and needs_escape(code):
                return False
            is_escaped = code == "\\" and not is_escaped
        return not is_escaped and self.place == IN_VALUE and not self.held

    cdef tuple read(self, str text):
        """Takes more of the arguments. Gives the new input, and what is neither that nor markup."""
        cdef Py_ssize_t at = 0, start = 0, end = 0
        cdef bint in_string
        text, self.held = self.held + text, ""
        while self.place <= AFTER_VALUE and at < len(text):
            in_string = self.place in (IN_KEY, IN_VALUE)
            if in_string and text[at] == "\\":
                if at + escape_length(text, at) > len(text):
                    text, self.held = text[:at], text[at:]
                    break
                at += escape_length(text, at)
            elif text[at] == '"' and self.place < AFTER_VALUE:
                self.place, at = self.place + 1, at + 1
                start = at if self.place == IN_VALUE else start
            elif in_string or text[at] in "{}: \t\r\n":
                at += 1
            else:
                self.place = NOT_ONE_STRING
            end = at if self.place == IN_VALUE else end
        try:
            return scanstring(text[start:end] + '"', 0, False)[0], text[at:]
        except ValueError:  # an escape that JSON does not have
            rest, self.place, self.held = text[start:] + self.held, NOT_ONE_STRING, ""
            return "", rest


cdef inline Py_ssize_t escape_length(str text, Py_ssize_t at) except -1:
    """The two escapes of a surrogate pair count as one, so no delta has half a character."""
    if at + 1 == len(text) or text[at + 1] != "u":
        return 2
    is_first_half = "d8" <= text[at + 2:at + 4].lower() <= "db"
    return 12 if is_first_half and "\\u".startswith(text[at + 6:at + 8]) else 6
