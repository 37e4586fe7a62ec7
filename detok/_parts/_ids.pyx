"""Ids in every form that callers bring, checked and copied into a C array.

The copy is made before any id is decoded, so a wrong type refuses the whole update, and
nothing that the caller's objects do later can change it.
"""

from collections.abc import Mapping

from detok._parts._errors import describe

cimport cython
from cpython.buffer cimport (
    PyBUF_RECORDS_RO,
    PyBuffer_Release,
    PyObject_CheckBuffer,
    PyObject_GetBuffer,
)
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.number cimport PyIndex_Check, PyNumber_Check, PyNumber_Index
from cpython.object cimport PyObject
from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.sequence cimport PySequence_Check, PySequence_Fast_GET_SIZE, PySequence_Fast_ITEMS
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t, uint8_t, uint64_t

cdef extern from "Python.h":
    const bint PY_LITTLE_ENDIAN


cdef object checked_id(object id):
    if not PyIndex_Check(id):
        raise TypeError(f"a token id must be an integer, not {describe(id)}")
    return PyNumber_Index(id)


cdef bint checked_flag(object value, str name) except -1:
    if value is True or value is False or PyNumber_Check(value):
        return value
    raise TypeError(f"{name} must be True or False, not {describe(value)}")


cdef object wrong_form(object ids):
    return TypeError(
        f"ids must be an integer, or a sequence or 1-D array of integers, not {describe(ids)}"
    )


cdef inline uint64_t read_unsigned(const uint8_t* item, int size, bint little_endian) noexcept:
    cdef uint64_t value = 0
    cdef int index
    for index in range(size):
        value = value << 8 | item[size - 1 - index if little_endian else index]
    return value


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class IdBatch:
    def __cinit__(self):
        self.values = self.inline_values

    def __dealloc__(self):
        if self.values != self.inline_values:
            PyMem_Free(self.values)

    cdef int load(self, object ids) except -1:
        return self._load_last(ids, PY_SSIZE_T_MAX)

    cdef bint reach(self, object prompt, Py_ssize_t depth) except -1:
        """Loads at least the last `depth` ids of `prompt`, if it has that many."""
        if depth > self.count and (self.partial or self.count == 0):
            self._load_last(prompt, 8 * depth)
        return depth <= self.count

    cdef object as_int(self, Py_ssize_t index):
        cdef int64_t value = self.values[index]
        return self.oversize[value - INT64_MIN] if is_oversize(value) else <object>value

    cdef void clear(self) noexcept:
        if self.values != self.inline_values:
            PyMem_Free(self.values)
            self.values = self.inline_values
        if self.oversize is not None:
            self.oversize = None
        self.count = 0

    cdef int _load_last(self, object ids, Py_ssize_t most) except -1:
        if type(ids) is list or type(ids) is tuple:
            return self._load_items(ids, most)
        if PyObject_CheckBuffer(ids) and self._load_buffer(ids, most):
            return 0
        return self._load_other(ids, most)

    cdef Py_ssize_t _allocate(self, Py_ssize_t total, Py_ssize_t most) except -1:
        """Makes room for the last `most` of `total` ids, and returns the index of the first."""
        cdef Py_ssize_t count = min(total, most)
        cdef int64_t* block = NULL
        self.clear()
        if count > INLINE_IDS:
            if count <= PY_SSIZE_T_MAX >> 3:
                block = <int64_t*>PyMem_Malloc(count * sizeof(int64_t))
            if block == NULL:
                raise MemoryError()
            self.values = block
        self.count = count
        self.partial = count < total
        return total - count

    cdef int _load_items(self, object items, Py_ssize_t most) except -1:
        cdef Py_ssize_t index, first, count, value, signs = 0
        cdef PyObject** objects
        cdef int64_t* values
        with cython.critical_section(items):
            first = self._allocate(PySequence_Fast_GET_SIZE(items), most)
            objects = PySequence_Fast_ITEMS(items)
            values, count = self.values, self.count
            for index in range(count):
                value = small_int(objects[first + index])
                values[index] = value
                signs |= value
        if signs < 0:
            # An `__index__` may change the list, so the slow way reads a copy.
            snapshot = tuple(items[first:first + count])
            self.count = len(snapshot)
            for index in range(self.count):
                self._store(index, snapshot[index])
        return 0

    cdef bint _load_buffer(self, object ids, Py_ssize_t most) except -1:
        """Loads a 1-D integer buffer. False for scalars and arrays of objects."""
        cdef Py_buffer view
        cdef const char* code
        cdef bint little_endian = PY_LITTLE_ENDIAN
        cdef Py_ssize_t index, first, stride
        cdef uint64_t value, sign_bit
        try:
            PyObject_GetBuffer(ids, &view, PyBUF_RECORDS_RO)
        except (BufferError, ValueError) as error:
            raise wrong_form(ids) from error
        try:
            code = view.format if view.format != NULL else <char*>b"B"
            if code[0] in b"<>!":
                little_endian = code[0] == b"<"
            code += code[0] in b"@=<>!"
            if view.ndim == 0 or code[0] == b"O":
                return False
            if view.ndim != 1 or code[0] not in b"bhilqnBHILQN" or not 0 < view.itemsize <= 8:
                raise wrong_form(ids)
            stride = view.strides[0] if view.strides != NULL else view.itemsize
            sign_bit = <uint64_t>(code[0] in b"bhilqn") << (8 * view.itemsize - 1)
            first = self._allocate(view.shape[0], most)
            for index in range(self.count):
                value = read_unsigned(
                    <const uint8_t*>view.buf + (first + index) * stride,
                    <int>view.itemsize,
                    little_endian,
                )
                self.values[index] = <int64_t>((value ^ sign_bit) - sign_bit)
                if not sign_bit and value > <uint64_t>INT64_MAX:
                    self._store(index, value)
                elif is_oversize(self.values[index]):
                    self._store(index, self.values[index])
            return True
        finally:
            PyBuffer_Release(&view)

    cdef int _load_other(self, object ids, Py_ssize_t most) except -1:
        cdef Py_ssize_t total
        dimensions = 0 if isinstance(ids, int) else getattr(ids, "ndim", 0)
        if PyIndex_Check(ids) and dimensions == 0:
            self._allocate(1, 1)
            return self._store(0, ids)
        if dimensions == 1 and hasattr(ids, "tolist"):  # a tensor: slow to read item by item
            total = len(ids)
            items = list((ids[total - most:] if total > most else ids).tolist())
            if items and type(items[0]) is bool:
                raise wrong_form(ids)
        elif dimensions not in (0, 1) or not is_sequence(ids):
            raise wrong_form(ids)
        else:
            total = len(ids)
            items = [ids[at] for at in range(total - most, total)] if total > most else list(ids)
        self._load_items(items, most)
        self.partial = total > most
        return 0

    cdef int _store(self, Py_ssize_t index, object id) except -1:
        cdef int overflow = 0
        if type(id) is not int:
            id = checked_id(id)
        cdef int64_t value = PyLong_AsLongLongAndOverflow(id, &overflow)
        if overflow or is_oversize(value):
            if self.oversize is None:
                self.oversize = []
            value = INT64_MIN + len(self.oversize)
            self.oversize.append(id)
        self.values[index] = value
        return 0


cdef bint is_sequence(object ids) except -1:
    return PySequence_Check(ids) and not isinstance(ids, str) and not isinstance(ids, Mapping)


def id_list(ids):
    """The ids, in any accepted form, as a new list of ints."""
    cdef IdBatch batch = IdBatch()
    cdef Py_ssize_t index
    batch.load(ids)
    return [batch.as_int(index) for index in range(batch.count)]
