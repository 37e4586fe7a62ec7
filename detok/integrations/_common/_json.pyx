"""Writes JSON for server-sent events, in pieces that the caller puts in order.

Text stays text. Beside what JSON must escape, so are the characters that some readers take for
the end of a line (U+0085, U+2028, U+2029) and lone surrogates, which UTF-8 cannot hold.
"""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Realloc
from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.unicode cimport PyUnicode_DATA, PyUnicode_DecodeUTF8, PyUnicode_KIND, PyUnicode_READ
from libc.math cimport fabs, isfinite, signbit
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from detok._parts._utf8 cimport write_character
from detok.integrations._common._decimal cimport (
    LONGEST_NUMBER,
    is_moderate,
    write_digits,
    write_moderate,
)

cdef enum:
    LONGEST_ESCAPE = 6
    CHARACTERS_AT_ONCE = 1024  # so that a long text does not reserve six times its size
    LARGEST_KEPT_BUFFER = 16384

cdef double NO_PROBABILITY = -9999.0  # OpenAI's stand-in for what JSON cannot say
cdef const char* HEX_DIGITS = b"0123456789abcdef"
cdef const char* SHORT_ESCAPES = b"btn\0fr"  # from U+0008 on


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
        cdef Py_ssize_t index, start = 0, end, length = len(text)
        cdef int kind = PyUnicode_KIND(text)
        cdef void* characters = PyUnicode_DATA(text)
        cdef uint8_t* out
        put_literal(self, b'"')
        while start < length:
            end = min(length, start + CHARACTERS_AT_ONCE)
            out = reserve(self, LONGEST_ESCAPE * (end - start))
            for index in range(start, end):
                out = write_in_string(out, PyUnicode_READ(kind, characters, index))
            self.length = out - self.data
            start = end
        return put_literal(self, b'"')

    cpdef int integer(self, int64_t value) except -1:
        cdef uint8_t* out = reserve(self, LONGEST_NUMBER)
        out[0] = c"-"
        out = write_digits(out + (value < 0), 0 - <uint64_t>value if value < 0 else <uint64_t>value)
        self.length = out - self.data
        return 0

    cpdef int number(self, double value) except -1:
        """Writes the fewest digits that read back as the same float."""
        cdef uint8_t* out
        if is_moderate(fabs(value)):
            out = reserve(self, LONGEST_NUMBER)
            out[0] = c"-"
            self.length = write_moderate(out + (value < 0), fabs(value)) - self.data
            return 0
        if value == 0:
            return put_literal(self, b"-0.0") if signbit(value) else put_literal(self, b"0.0")
        if not isfinite(value):
            raise ValueError(f"JSON has no number for {value}")
        return self.raw(repr(value).encode())

    cpdef int open_logprob(self, str token, bytes token_bytes, double logprob) except -1:
        """Writes an OpenAI logprob entry, all but its closing brace."""
        put_literal(self, b'{"token":')
        self.string(token)
        put_logprob_field(self, logprob)
        return put_byte_array(self, token_bytes)

    cpdef bytes take(self):
        """Returns all that was written, and starts afresh."""
        taken = PyBytes_FromStringAndSize(<char*>self.data, self.length)
        self.clear()
        return taken

    cpdef str take_str(self):
        taken = PyUnicode_DecodeUTF8(<char*>self.data, self.length, NULL)
        self.clear()
        return taken

    cdef int grow(self, Py_ssize_t extra) except -1:
        if extra > (PY_SSIZE_T_MAX >> 2) - self.length:
            raise MemoryError()
        cdef Py_ssize_t capacity = max(256, 2 * (self.length + extra))
        cdef void* block = PyMem_Realloc(self.data, capacity)
        if block == NULL:
            raise MemoryError()
        self.data = <uint8_t*>block
        self.capacity = capacity
        return 0

    cdef void clear(self) noexcept:
        self.length = 0
        if self.capacity > LARGEST_KEPT_BUFFER:
            PyMem_Free(self.data)
            self.data = NULL
            self.capacity = 0


@cython.final
cdef class LogprobEntries:
    """Writes logprob entries by id, from a cache of fixed size. Threads may share it.

    `describe(id)` returns a token's text and bytes, and must always give the same for one id.
    """

    def __cinit__(self, describe):
        self._describe = describe
        self._fragments = <Fragment*>PyMem_Calloc(FRAGMENT_SLOTS, sizeof(Fragment))
        if self._fragments == NULL:
            raise MemoryError()

    def __dealloc__(self):
        PyMem_Free(self._fragments)

    cpdef int open(self, JsonWriter writer, int64_t id, double logprob) except -1:
        """Writes what `JsonWriter.open_logprob` would for this id."""
        cdef Fragment fragment
        if writer is None:
            raise TypeError("writer must be a JsonWriter, not None")
        with cython.critical_section(self):
            fragment = self._fragments[<uint64_t>id % FRAGMENT_SLOTS]
        if fragment.id != id or not fragment.token_length:
            return self._open_and_keep(writer, id, logprob)
        put_literal(writer, b'{"token":')
        put(writer, fragment.data, fragment.token_length)
        put_logprob_field(writer, logprob)
        return put(writer, fragment.data + fragment.token_length, fragment.array_length)

    cdef int _open_and_keep(self, JsonWriter writer, int64_t id, double logprob) except -1:
        token, token_bytes = self._describe(id)
        put_literal(writer, b'{"token":')
        cdef Py_ssize_t token_start = writer.length
        writer.string(token)
        cdef Py_ssize_t token_length = writer.length - token_start
        put_logprob_field(writer, logprob)
        cdef Py_ssize_t array_start = writer.length
        put_byte_array(writer, token_bytes)
        cdef Py_ssize_t array_length = writer.length - array_start
        cdef Fragment* slot = &self._fragments[<uint64_t>id % FRAGMENT_SLOTS]
        if token_length + array_length <= FRAGMENT_BYTES:
            with cython.critical_section(self):
                slot.id = id
                slot.token_length = <uint8_t>token_length
                slot.array_length = <uint8_t>array_length
                memcpy(slot.data, writer.data + token_start, token_length)
                memcpy(slot.data + token_length, writer.data + array_start, array_length)
        return 0


cdef inline int put_logprob_field(JsonWriter writer, double logprob) except -1:
    put_literal(writer, b',"logprob":')
    writer.number(logprob if isfinite(logprob) else NO_PROBABILITY)
    return put_literal(writer, b',"bytes":')


cdef int put_byte_array(JsonWriter writer, bytes values) except -1:
    cdef Py_ssize_t index, count = len(values)
    cdef const uint8_t* data = <const uint8_t*>PyBytes_AS_STRING(values)
    put_literal(writer, b"[")
    for index in range(count):
        if index:
            put_literal(writer, b",")
        writer.integer(data[index])
    return put_literal(writer, b"]")


cdef inline uint8_t* write_in_string(uint8_t* out, uint32_t code) noexcept:
    if 0x20 <= code < 0x80 and code != c'"' and code != c"\\":
        out[0] = <uint8_t>code
        return out + 1
    if code >= 0x80 and code != 0x85 and code | 1 != 0x2029 and not 0xD800 <= code < 0xE000:
        return write_character(out, code)
    return write_escape(out, code)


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
