# JSON for server-sent events, in pieces that the caller puts in order.
#
# Text stays text. Beside what JSON must escape, so are the characters that some readers take for
# the end of a line (U+0085, U+2028, U+2029) and lone surrogates, which UTF-8 cannot hold.

cdef enum:
    LARGEST_KEPT_BUFFER = 16384
    MOST_DIGITS = 32


def dumps(value):
    """What `JsonWriter.value` writes."""
    cdef JsonWriter out = JsonWriter.__new__(JsonWriter)
    out.value(value)
    return out.take()


@cython.final
@cython.no_gc
cdef class JsonWriter:
    """Writes to the core's buffer of UTF-8. One thread uses it at a time."""

    cdef Text text  # its `start` stays 0. Lower its `end` to drop what was written last

    def __cinit__(self):
        text_init(&self.text)

    def __dealloc__(self):
        text_clear(&self.text)

    @property
    def size(self):
        return self.text.end

    cpdef int raw(self, bytes json) except -1:
        """Writes bytes that are JSON already."""
        cdef Py_ssize_t length = len(json)
        return put(self, PyBytes_AS_STRING(json), length)

    cpdef int value(self, object value) except -1:
        """Writes what `json.dumps` would, but bytes are JSON already. It is for shallow values."""
        if isinstance(value, str):
            return put_string(self, value if type(value) is str else str.__str__(value))
        if isinstance(value, dict):
            put_literal(self, b"{")
            return self._end_object(<dict>value)
        if isinstance(value, (list, tuple)):
            put_literal(self, b"[")
            for item in value:
                self.value(item)
                put_literal(self, b",")
            return self._end_list(c"]")
        if value is None:
            return put_literal(self, b"null")
        if isinstance(value, bool):
            return put_literal(self, b"true") if value else put_literal(self, b"false")
        if isinstance(value, int) and -1 < value < 1 << 30:
            self.text.end = write_count(reserve(self, MOST_DIGITS), value) - self.text.data
            return 0
        if isinstance(value, float):
            if not isfinite(value):
                raise ValueError(f"JSON has no number for {value}")
            return self.raw(repr(<double>value).encode())
        return self.raw(b"%d" % value if isinstance(value, int) else value)

    cpdef bytes take(self):
        """Returns all that was written, and starts afresh."""
        taken = self.text.data[:self.text.end]
        self.clear()
        return taken

    cdef int _end_object(self, dict members) except -1:
        for key, item in members.items():
            put_string(self, key)
            put_literal(self, b":")
            self.value(item)
            put_literal(self, b",")
        return self._end_list(c"}")

    cdef int _end_list(self, char bracket) except -1:
        """Closes an array or an object, each of whose items was written with a comma after it."""
        self.text.end -= self.text.data[self.text.end - 1] == c","
        return put(self, &bracket, 1)

    cdef void clear(self) noexcept:
        self.text.end = 0
        if self.text.capacity > LARGEST_KEPT_BUFFER:
            text_clear(&self.text)


# Functions and not methods, so that the C compiler inlines them and knows a literal's length.

cdef inline uint8_t* reserve(JsonWriter out, Py_ssize_t extra) except NULL:
    """Makes room for `extra` bytes, and returns where they go."""
    if extra > out.text.capacity - out.text.end:
        text_grow(&out.text, extra)
    return out.text.data + out.text.end


cdef inline int put(JsonWriter out, const void* json, Py_ssize_t length) except -1:
    memcpy(reserve(out, length), json, length)
    out.text.end += length
    return 0


cdef inline int put_literal(JsonWriter out, const char* json) except -1:
    return put(out, json, strlen(json))


cdef inline int put_string(JsonWriter out, str text) except -1:
    out.text.end = write_string(reserve(out, room_for(text)), text, False) - out.text.data
    return 0


cdef inline Py_ssize_t room_for(str text) except -1:
    """Enough bytes for `write_string`."""
    return 2 + LONGEST_ESCAPE * len(text)


# Each of these writes at `out`, where there must be room, and returns the new end.

cdef inline uint8_t* write_bytes(uint8_t* out, bytes json) noexcept:
    memcpy(out, PyBytes_AS_STRING(json), PyBytes_GET_SIZE(json))
    return out + PyBytes_GET_SIZE(json)


cdef inline uint8_t* write_string(uint8_t* out, str text, bint is_escaped) noexcept:
    cdef Py_ssize_t index
    cdef uint32_t code
    cdef int kind = PyUnicode_KIND(text)
    cdef void* characters = PyUnicode_DATA(text)
    out[0] = c'"'
    out += 1
    if kind == 1 and not is_escaped:
        for index in range(PyUnicode_GET_LENGTH(text)):
            out = write_in_string(out, (<uint8_t*>characters)[index])
    else:
        for index in range(PyUnicode_GET_LENGTH(text)):
            code = PyUnicode_READ(kind, characters, index)
            out = write_character(out, code) if is_escaped else write_in_string(out, code)
    out[0] = c'"'
    return out + 1


cdef inline bint needs_escape(uint32_t code) noexcept:
    if code < 0x80:
        return json_must_escape(code)
    return code == 0x85 or code | 1 == 0x2029 or 0xD800 <= code < 0xE000


cdef inline uint8_t* write_in_string(uint8_t* out, uint32_t code) noexcept:
    return write_escape(out, code) if needs_escape(code) else write_character(out, code)


cdef inline uint8_t* write_count(uint8_t* out, size_t count) noexcept:
    cdef size_t length = 1, power = 10, at
    while count >= power:  # a count is far below 10**19, so this cannot overflow
        length, power = length + 1, power * 10
    for at in range(length):
        out[length - 1 - at], count = c"0" + count % 10, count // 10
    return out + length
