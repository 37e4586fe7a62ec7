"""The buffer of decoded text: inside the stream while it is small, on the heap when it is not.

Growing and shrinking both leave the block half full, so each byte is moved a constant number
of times on average, even while a long tail is held for a stop string.
"""

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.unicode cimport PyUnicode_DATA, PyUnicode_KIND, PyUnicode_READ
from libc.stdint cimport uint8_t
from libc.string cimport memmove

from detok._parts._utf8 cimport write_character

cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object string) noexcept


cdef bint move_to_block(Text* text, Py_ssize_t capacity) noexcept:
    cdef Py_ssize_t length = text_length(text)
    cdef uint8_t* block = text.inline_data
    if capacity > INLINE_TEXT_BYTES:
        block = <uint8_t*>PyMem_Malloc(capacity)
        if block == NULL:
            return False
    memmove(block, text.data + text.start, length)
    if text.data != text.inline_data:
        PyMem_Free(text.data)
    text.data = block
    text.start = 0
    text.end = length
    text.capacity = max(capacity, <Py_ssize_t>INLINE_TEXT_BYTES)
    return True


cdef int text_grow(Text* text, Py_ssize_t extra) except -1:
    cdef Py_ssize_t length = text_length(text)
    if extra > (PY_SSIZE_T_MAX >> 1) - length or not move_to_block(text, 2 * (length + extra)):
        raise MemoryError()
    return 0


cdef void text_shrink(Text* text) noexcept:
    # If the smaller block cannot be had, the one in use still serves.
    if text_length(text) < text.capacity >> 3:
        move_to_block(text, 2 * text_length(text))


cdef int text_append_str(Text* text, str string, Py_ssize_t start) except -1:
    """Appends string[start:]. A lone surrogate from a custom decode passes as any character."""
    cdef Py_ssize_t index, length = len(string)
    cdef int kind = PyUnicode_KIND(string)
    cdef void* data = PyUnicode_DATA(string)
    if PyUnicode_IS_ASCII(string):
        return text_append(text, <const uint8_t*>data + start, length - start)
    cdef uint8_t* out = text_reserve(text, (length - start) * min(kind + 1, 4))
    for index in range(start, length):
        out = write_character(out, PyUnicode_READ(kind, data, index))
    text.end = out - text.data
    return 0
