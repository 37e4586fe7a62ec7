# JSON for server-sent events, in pieces that the caller puts in order. Relies on the numbers.
#
# Text stays text. Beside what JSON must escape, so are the characters that some readers take for
# the end of a line (U+0085, U+2028, U+2029) and lone surrogates, which UTF-8 cannot hold.

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.unicode cimport (
    PyUnicode_DATA,
    PyUnicode_DecodeUTF8,
    PyUnicode_GET_LENGTH,
    PyUnicode_KIND,
    PyUnicode_READ,
)
from libc.math cimport fabs, isfinite, signbit
from libc.stdint cimport uint32_t
from libc.string cimport strlen

cdef enum:
    LONGEST_ESCAPE = 6
    LONGEST_UNMEASURED = 1024  # a longer text is measured, so as not to reserve six times its size
    LARGEST_KEPT_BUFFER = 16384

cdef const char* HEX_DIGITS = b"0123456789abcdef"
cdef const char* SHORT_ESCAPES = b"btn\0fr"  # from U+0008 on


def dumps(value):
    """What `JsonWriter.value` writes."""
    cdef JsonWriter out = JsonWriter.__new__(JsonWriter)
    out.value(value)
    return out.take()


@cython.final
@cython.no_gc
cdef class JsonWriter:
    """A growing buffer of UTF-8. One thread uses it at a time."""

    def __dealloc__(self):
        PyMem_Free(self.data)

    cpdef int raw(self, bytes json) except -1:
        """Writes bytes that are JSON already."""
        cdef Py_ssize_t length = len(json)
        return put(self, PyBytes_AS_STRING(json), length)

    cpdef int string(self, str text) except -1:
        """Writes the text in quotes."""
        self.length = write_string(reserve(self, room_for(text)), text) - self.data
        return 0

    cpdef int integer(self, int64_t value) except -1:
        cdef uint8_t* out = reserve(self, NUMBER_ROOM)
        out[0] = c"-"
        out = write_digits(out + (value < 0), 0 - <uint64_t>value if value < 0 else <uint64_t>value)
        self.length = out - self.data
        return 0

    cpdef int number(self, double value) except -1:
        """Writes the fewest digits that read back as the same float."""
        cdef uint8_t* out
        if is_moderate(fabs(value)):
            out = reserve(self, NUMBER_ROOM)
            out[0] = c"-"
            self.length = write_moderate(out + (value < 0), fabs(value)) - self.data
            return 0
        if value == 0:
            return put_literal(self, b"-0.0") if signbit(value) else put_literal(self, b"0.0")
        if not isfinite(value):
            raise ValueError(f"JSON has no number for {value}")
        return self.raw(repr(value).encode())

    cpdef int value(self, object value) except -1:
        """Writes what `json.dumps` would, but bytes are JSON already. It is for shallow values."""
        if isinstance(value, str):
            return self.string(value if type(value) is str else str.__str__(value))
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
            return self.integer(value) if -1 < value < 1 << 30 else self.raw(b"%d" % value)
        return self.number(value) if isinstance(value, float) else self.raw(value)

    cpdef bytes take(self):
        """Returns all that was written, and starts afresh."""
        taken = PyBytes_FromStringAndSize(<char*>self.data, self.length)
        self.clear()
        return taken

    cpdef str take_str(self):
        taken = PyUnicode_DecodeUTF8(<char*>self.data, self.length, NULL)
        self.clear()
        return taken

    cdef int _members(self, dict members) except -1:
        """Writes each key and its value, with a comma after it."""
        for key, item in members.items():
            self.string(key)
            put_literal(self, b":")
            self.value(item)
            put_literal(self, b",")
        return 0

    cdef int _end_list(self, char bracket) except -1:
        """Closes an array or an object, each of whose items was written with a comma after it."""
        self.length -= self.data[self.length - 1] == c","
        return put(self, &bracket, 1)

    cdef int _grow(self, Py_ssize_t extra) except -1:
        if extra > (PY_SSIZE_T_MAX >> 2) - self.length:
            raise MemoryError()
        cdef Py_ssize_t capacity = max(256, 2 * (self.length + extra))
        cdef void* block = PyMem_Realloc(self.data, capacity)
        if block == NULL:
            raise MemoryError()
        self.data = <uint8_t*>block
        self._capacity = capacity
        return 0

    cdef void clear(self) noexcept:
        self.length = 0
        if self._capacity > LARGEST_KEPT_BUFFER:
            PyMem_Free(self.data)
            self.data = NULL
            self._capacity = 0


# Functions and not methods, so that the C compiler inlines them and knows a literal's length.

cdef inline uint8_t* reserve(JsonWriter out, Py_ssize_t extra) except NULL:
    """Makes room for `extra` bytes, and returns where they go."""
    if extra >= out._capacity - out.length:
        out._grow(extra)
    return out.data + out.length


cdef inline int put(JsonWriter out, const void* json, Py_ssize_t length) except -1:
    memcpy(reserve(out, length), json, length)
    out.length += length
    return 0


cdef inline int put_literal(JsonWriter out, const char* json) except -1:
    return put(out, json, strlen(json))


cdef inline Py_ssize_t room_for(str text) except -1:
    """Enough bytes for `write_string`."""
    return 2 + (LONGEST_ESCAPE * len(text) if len(text) <= LONGEST_UNMEASURED else measured(text))


cdef Py_ssize_t measured(str text) noexcept:
    cdef uint8_t scratch[LONGEST_ESCAPE]
    cdef Py_ssize_t size = 0
    cdef Py_UCS4 code
    for code in text:
        size += write_in_string(scratch, code) - scratch
    return size


# Each of these writes at `out`, where there must be room, and returns the new end.

cdef inline uint8_t* write_bytes(uint8_t* out, bytes json) noexcept:
    memcpy(out, PyBytes_AS_STRING(json), PyBytes_GET_SIZE(json))
    return out + PyBytes_GET_SIZE(json)


cdef inline uint8_t* write_string(uint8_t* out, str text) noexcept:
    cdef Py_ssize_t index, length = PyUnicode_GET_LENGTH(text)
    cdef int kind = PyUnicode_KIND(text)
    cdef void* characters = PyUnicode_DATA(text)
    out[0] = c'"'
    out += 1
    if kind == 1:
        for index in range(length):
            out = write_in_string(out, (<uint8_t*>characters)[index])
    else:
        for index in range(length):
            out = write_in_string(out, PyUnicode_READ(kind, characters, index))
    out[0] = c'"'
    return out + 1


cdef inline uint8_t* write_in_string(uint8_t* out, uint32_t code) noexcept:
    if 0x20 <= code < 0x80 and code != c'"' and code != c"\\":
        out[0] = <uint8_t>code
        return out + 1
    if code >= 0x80 and code != 0x85 and code | 1 != 0x2029 and not 0xD800 <= code < 0xE000:
        return write_multibyte(out, code)
    return write_escape(out, code)


cdef inline uint8_t* write_multibyte(uint8_t* out, uint32_t code) noexcept:
    cdef int position, length = 2 + (code >= 0x800) + (code >= 0x10000)
    for position in range(length - 1, 0, -1):
        out[position] = 0x80 | code & 0x3F
        code >>= 6
    out[0] = <uint8_t>(0xFF00 >> length | code)
    return out + length


cdef uint8_t* write_escape(uint8_t* out, uint32_t code) noexcept:
    cdef int position
    out[0] = c"\\"
    if code == c'"' or code == c"\\":
        out[1] = <uint8_t>code
        return out + 2
    if 0x08 <= code <= 0x0D and SHORT_ESCAPES[code - 0x08]:
        out[1] = SHORT_ESCAPES[code - 0x08]
        return out + 2
    out[1] = c"u"
    for position in range(4):
        out[2 + position] = HEX_DIGITS[code >> (12 - 4 * position) & 0xF]
    return out + LONGEST_ESCAPE
