# One cell of a 2-D buffer of ids or logprobs, whose items have 4 or 8 bytes.
# A cell may be unaligned: vLLM leaves arrays where they lie in the engine's message.

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy


cdef inline const char* cell(const Py_buffer* view, Py_ssize_t row, Py_ssize_t column) noexcept:
    return <const char*>view.buf + row * view.strides[0] + column * view.strides[1]


cdef inline int64_t id_at(const Py_buffer* ids, Py_ssize_t row, Py_ssize_t column) noexcept:
    cdef int64_t wide
    cdef int32_t narrow
    if ids.itemsize == 8:
        memcpy(&wide, cell(ids, row, column), 8)
        return wide
    memcpy(&narrow, cell(ids, row, column), 4)
    return narrow


cdef inline double value_at(const Py_buffer* values, Py_ssize_t row, Py_ssize_t column) noexcept:
    cdef double wide
    cdef float narrow
    if values.itemsize == 8:
        memcpy(&wide, cell(values, row, column), 8)
        return wide
    memcpy(&narrow, cell(values, row, column), 4)
    return narrow
