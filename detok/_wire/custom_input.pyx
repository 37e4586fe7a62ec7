# A custom tool's input, read as it comes: the text of the one string in its call's arguments.

cdef enum:
    BEFORE_KEY, IN_KEY, AFTER_KEY, IN_VALUE, AFTER_VALUE  # in `{"key": "value"}`, quote by quote
    NOT_ONE_STRING  # the arguments have turned out to be something else
    NOT_WANTED  # the call has no input, and its arguments have no events
    NOT_CUSTOM  # the open block is text, or arguments that are sent as they are


cdef inline bint is_plain_input(str text) except -1:
    """Whether a piece of the string is valid inside an event's JSON string as it is. Most are."""
    cdef bint is_escaped = False
    cdef Py_UCS4 code
    for code in text:
        if is_escaped:
            if code not in 'n"\\t':
                return False
        elif code != "\\" and needs_escape(code):
            return False
        is_escaped = code == "\\" and not is_escaped
    return not is_escaped


cdef tuple read_input(int place, str text):
    """Gives the next place, the new input, an escape that has not ended, and what is no markup."""
    cdef Py_ssize_t at = 0, start = 0, end = 0
    cdef bint in_string
    held = ""
    while place <= AFTER_VALUE and at < len(text):
        in_string = place in (IN_KEY, IN_VALUE)
        if in_string and text[at] == "\\":
            if at + escape_length(text, at) > len(text):
                text, held = text[:at], text[at:]
                break
            at += escape_length(text, at)
        elif text[at] == '"' and place < AFTER_VALUE:
            place, at = place + 1, at + 1
            start = at if place == IN_VALUE else start
        elif in_string or text[at] in "{}: \t\r\n":
            at += 1
        else:
            place = NOT_ONE_STRING
        end = at if place == IN_VALUE else end
    try:
        return place, scanstring(text[start:end] + '"', 0, False)[0], held, text[at:]
    except ValueError:  # an escape that JSON does not have
        return NOT_ONE_STRING, "", "", text[start:] + held


cdef inline Py_ssize_t escape_length(str text, Py_ssize_t at) except -1:
    """The two escapes of a surrogate pair count as one, so no delta has half a character."""
    if at + 1 == len(text) or text[at + 1] != "u":
        return 2
    is_first_half = "d8" <= text[at + 2:at + 4].lower() <= "db"
    return 12 if is_first_half and "\\u".startswith(text[at + 6:at + 8]) else 6
