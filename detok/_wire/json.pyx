# JSON for server-sent events, in pieces that the caller puts in order. The buffer is the core's
# `Text`, and Python's own functions escape strings and print floats.
#
# Text stays text. Beside what JSON must escape, so are the characters that some readers take for
# the end of a line (U+0085, U+2028, U+2029) and lone surrogates, which UTF-8 cannot hold.

from json.encoder import encode_basestring, encode_basestring_ascii

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.conversion cimport Py_DTSF_ADD_DOT_0, PyOS_double_to_string
from cpython.mem cimport PyMem_Free
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.math cimport isfinite
from libc.stdint cimport uint8_t
from libc.string cimport memcpy, strlen

from detok._core cimport text_append_str, text_clear, text_grow, text_init

cdef enum:
    LARGEST_KEPT_BUFFER = 16384
    MOST_DIGITS = 20

cdef object ESCAPE = encode_basestring, ESCAPE_TO_ASCII = encode_basestring_ascii


def dumps(value):
    """What `JsonWriter.value` writes."""
    cdef JsonWriter out = JsonWriter.__new__(JsonWriter)
    out.value(value)
    return out.take()


@cython.final
@cython.no_gc
cdef class JsonWriter:
    """One thread uses it at a time."""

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
            self._members(<dict>value)
            return self._end_list(c"}")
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
        if isinstance(value, int):
            return put_count(self, value) if -1 < value < 1 << 30 else self.raw(b"%d" % value)
        return put_float(self, value) if isinstance(value, float) else self.raw(value)

    cpdef bytes take(self):
        """Returns all that was written, and starts afresh."""
        taken = PyBytes_FromStringAndSize(<char*>self.text.data, self.text.end)
        self.clear()
        return taken

    cpdef str take_str(self):
        taken = PyUnicode_DecodeUTF8(<char*>self.text.data, self.text.end, NULL)
        self.clear()
        return taken

    cdef int _members(self, dict members) except -1:
        """Writes each key and its value, with a comma after it."""
        for key, item in members.items():
            put_string(self, key)
            put_literal(self, b":")
            self.value(item)
            put_literal(self, b",")
        return 0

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
    cdef bint needs_escapes = False
    cdef Py_UCS4 code
    for code in text:
        if code < 0x20 or code in '"\\':
            needs_escapes = True
        elif code >= 0x85 and (code in "\x85\u2028\u2029" or 0xD800 <= code < 0xE000):
            return text_append_str(&out.text, ESCAPE_TO_ASCII(text), 0)
    if needs_escapes:
        return text_append_str(&out.text, ESCAPE(text), 0)
    put_literal(out, b'"')
    text_append_str(&out.text, text, 0)
    return put_literal(out, b'"')


cdef inline int put_count(JsonWriter out, size_t count) except -1:
    cdef char digits[MOST_DIGITS]
    cdef int start = MOST_DIGITS
    while count or start == MOST_DIGITS:
        start -= 1
        digits[start], count = c"0" + count % 10, count // 10
    return put(out, digits + start, MOST_DIGITS - start)


cdef int put_float(JsonWriter out, double value) except -1:
    if not isfinite(value):
        raise ValueError(f"JSON has no number for {value}")
    cdef char* digits = PyOS_double_to_string(value, c"r", 0, Py_DTSF_ADD_DOT_0, NULL)
    try:
        return put_literal(out, digits)
    finally:
        PyMem_Free(digits)
