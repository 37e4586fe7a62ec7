# A custom tool's input, read as it comes: the text of the one string in its call's arguments.

from json.decoder import scanstring

cdef enum:  # places in `{"key": "value"}`. A quote leads from each to the next
    BEFORE_KEY, IN_KEY, AFTER_KEY, IN_VALUE, PAST_VALUE

cdef object UNESCAPE = scanstring


def custom_input(str arguments not None):
    """All the input that these arguments give, even if they are cut."""
    return CustomInput().read(arguments)


@cython.final
@cython.no_gc
cdef class CustomInput:
    def __cinit__(self):
        self.held = ""

    cdef str read(self, str text):
        """Takes more of the arguments, and gives the input that is new."""
        cdef Py_ssize_t start = 0, end = 0
        if self.place == PAST_VALUE:
            return ""
        if self.held:
            text, self.held = self.held + text, ""
        elif self.place == IN_VALUE and is_plain(text):
            return text
        while self.place < PAST_VALUE and end < len(text):
            if text[end] == "\\" and self.place in (IN_KEY, IN_VALUE):
                if end + escape_length(text, end) > len(text):
                    self.held = text[end:]
                    break
                end += escape_length(text, end)
                continue
            if text[end] == '"':
                self.place += 1
                if self.place == PAST_VALUE:
                    break
                start = end + 1
            elif self.place == AFTER_KEY and text[end] not in ": \t\r\n":  # no string follows
                self.place, start = PAST_VALUE, end + 1
            end += 1
        try:
            return UNESCAPE(text[start:end] + '"', 0, False)[0] if self.place >= IN_VALUE else ""
        except ValueError:  # an escape that JSON does not have, so the call is not whole
            self.place = PAST_VALUE
            return ""


cdef inline bint is_plain(str text) except -1:
    cdef Py_UCS4 code
    for code in text:
        if code in '"\\':
            return False
    return True


cdef inline Py_ssize_t escape_length(str text, Py_ssize_t at) except -1:
    """The two escapes of a surrogate pair count as one, so no delta has half a character."""
    if at + 1 == len(text) or text[at + 1] != "u":
        return 2
    is_first_half = "d8" <= text[at + 2:at + 4].lower() <= "db"
    return 12 if is_first_half and "\\u".startswith(text[at + 6:at + 8]) else 6
