# Ids in every form that callers bring, checked and copied into a C array.
#
# The copy is made before any id is decoded, so a wrong type refuses the whole update, and
# nothing that the caller's objects do later can change it.

from collections.abc import Mapping
from itertools import islice

cdef extern from "cpython.h":
    const bint PY_LITTLE_ENDIAN
    int small_ints "detok_small_ints"(PyObject* items, int32_t* values, int most) noexcept
    Py_ssize_t clipped "PyNumber_AsSsize_t"(object value, PyObject* error) except? -1

    ctypedef struct Array "detok_array":
        char* data
        int dimensions
        Py_ssize_t* shape
        Py_ssize_t* strides
        PyObject* dtype

cdef enum:
    INLINE_IDS = 32
    LAST_IDS = 8
    IDS_BETWEEN_SIGNALS = 1 << 16  # a long loop looks for Ctrl-C this often; a power of two

cdef struct FewIds:
    int count  # -1 if the ids are too many, or are not all small ints
    int32_t values[INLINE_IDS]

cdef struct ItemFormat:
    int size
    bint is_signed
    bint little_endian

# Asking numpy for a buffer takes longer than a whole update, so a short row is read straight from
# the array's struct. `learn_array` sets these once it has seen that the struct is as expected.
cdef object array_type, int32_dtype, int64_dtype


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class Characters:
    """Wraps a str that was given to `detok.TEXT`, since any other vocabulary must refuse one."""

    cdef str text


cdef inline Characters characters_of(object text):
    cdef Characters characters = Characters.__new__(Characters)
    characters.text = <str>text
    return characters


cdef void copy_code_points(int32_t* values, str text, Py_ssize_t count) noexcept:
    """Copies the last `count` characters."""
    cdef int kind = PyUnicode_KIND(text)
    cdef char* data = <char*>PyUnicode_DATA(text) + (PyUnicode_GET_LENGTH(text) - count) * kind
    cdef Py_ssize_t index
    for index in range(count):
        values[index] = PyUnicode_READ(kind, data, index)


cdef IdBatch batch_of(object ids):
    cdef IdBatch batch = IdBatch.__new__(IdBatch)
    batch.add(ids)
    return batch


cdef Py_ssize_t count_ids(object ids) except -1:
    return len(ids) if isinstance(ids, (list, str)) else batch_of(ids).count


cdef inline bint reach_back(IdBatch batch, object prompt, Py_ssize_t depth) except -1:
    """Makes `batch` hold at least the last `depth` ids of `prompt`, if it has that many."""
    if depth > batch.count and (batch.partial or batch.count == 0):
        batch.count = 0
        batch.add_last(prompt, 8 * depth)
    return depth <= batch.count


cdef inline int read_few(object ids, FewIds* few) except -1:
    """Reads one id, or a short list, tuple, text or numpy row. Runs none of the caller's code."""
    if type(ids) is list or type(ids) is tuple:
        few.count = small_ints(<PyObject*>ids, few.values, INLINE_IDS)
    elif type(ids) is int:
        few.values[0] = <int32_t>small_int(<PyObject*>ids)
        few.count = -1 if few.values[0] < 0 else 1
    elif type(ids) is Characters and len((<Characters>ids).text) <= INLINE_IDS:
        few.count = <int>len((<Characters>ids).text)
        copy_code_points(few.values, (<Characters>ids).text, few.count)
    elif type(ids) is not array_type and strncmp(Py_TYPE(ids).tp_name, "numpy.int", 9) == 0:
        few.count = read_scalar(ids, few.values)
    else:
        few.count = read_small_array(ids, few.values)
    return 0


cdef int read_scalar(object id, int32_t* value) except -2:
    """Reads one of numpy's integers. Returns 1, or -1 if it is negative or too big."""
    number = checked_id(id)
    value[0] = <int32_t>small_int(<PyObject*>number)
    return -1 if value[0] < 0 else 1


cdef int read_last(object prompt, FewIds* last) except -1:
    """The last few ids of a prompt, which may be None."""
    cdef IdBatch batch
    cdef Py_ssize_t index, first
    last.count = 0
    if type(prompt) is list:
        with cython.critical_section(prompt):
            first = max(len(<list>prompt) - LAST_IDS, 0)
            for index in range(first, len(<list>prompt)):
                last.values[index - first] = <int32_t>small_int(PyList_GET_ITEM(prompt, index))
                if last.values[index - first] < 0:
                    break
            else:
                last.count = <int>(len(<list>prompt) - first)
                return 0
    if prompt is not None:
        batch = IdBatch.__new__(IdBatch)
        batch.add_last(prompt, LAST_IDS)
        last.count = <int>min(batch.count, LAST_IDS)
        memcpy(last.values, batch.values + batch.count - last.count, last.count * sizeof(int32_t))
    return 0


cdef inline bint is_oversize(int32_t value) noexcept:
    return value < -(1 << 30)


cdef inline object as_int(int32_t value, list oversize):
    """The id that was given, from its value in an `IdBatch`."""
    return oversize[value - INT32_MIN] if is_oversize(value) else <object>value


cdef object checked_id(object id):
    if not PyIndex_Check(id):
        raise TypeError(f"a token id must be an integer, not {describe(id)}")
    return PyNumber_Index(id)


cdef Py_ssize_t checked_count(object value, str name) except -1:
    """An option that counts ids. A value past Py_ssize_t is clipped, as no request gets there."""
    if not PyIndex_Check(value):
        raise TypeError(f"{name} must be an integer, not {describe(value)}")
    cdef Py_ssize_t count = clipped(value, NULL)
    if count < 0:
        raise ValueError(f"{name} must not be negative, and is {describe(value)}")
    return count


cdef bint checked_flag(object value, str name) except -1:
    if value is True or value is False or PyNumber_Check(value):
        return value
    raise TypeError(f"{name} must be True or False, not {describe(value)}")


cdef object wrong_form(object ids):
    hint = ": only detok.TEXT takes text" if isinstance(ids, str) else ""
    return TypeError(
        f"ids must be an integer, or a sequence or 1-D array of integers, not {describe(ids)}{hint}"
    )


cdef object array_of_tensor(object tensor):
    """A view of a CPU tensor that lends its buffer, or None if it has none."""
    if getattr(tensor, "is_cpu", False) is not True:
        return None
    try:
        return tensor.numpy()
    except (AttributeError, RuntimeError, TypeError):  # numpy is missing, or lacks this dtype
        return None


cdef inline int64_t read_item(const char* item, ItemFormat format) noexcept:
    cdef uint64_t value = 0, sign_bit = <uint64_t>format.is_signed << (8 * format.size - 1)
    cdef int32_t narrow
    cdef int index
    if format.little_endian == PY_LITTLE_ENDIAN and format.size == 8:
        memcpy(&value, item, 8)
        return <int64_t>value
    if format.little_endian == PY_LITTLE_ENDIAN and format.size == 4 and format.is_signed:
        memcpy(&narrow, item, 4)
        return narrow
    for index in range(format.size):
        value <<= 8
        value |= <uint8_t>item[format.size - 1 - index if format.little_endian else index]
    return <int64_t>((value ^ sign_bit) - sign_bit)


cdef Py_ssize_t copy_small(
    int32_t* values, const char* items, Py_ssize_t count, Py_ssize_t stride, ItemFormat format
) noexcept:
    """Copies items up to the first that is negative or too big. Returns how many."""
    cdef Py_ssize_t index
    cdef int64_t value
    for index in range(count):
        value = read_item(items + index * stride, format)
        if <uint64_t>value > INT32_MAX:
            return index
        values[index] = <int32_t>value
    return count


cdef int learn_array(object ids, const Py_buffer* view) except -1:
    """Notes numpy's array type and this dtype, if the struct agrees with the array's buffer."""
    global array_type, int32_dtype, int64_dtype
    cdef Array* array = <Array*><PyObject*>ids
    if (int64_dtype if view.itemsize == 8 else int32_dtype) is not None:
        return 0
    if strcmp(Py_TYPE(ids).tp_name, "numpy.ndarray") or type(ids).__basicsize__ < sizeof(Array):
        return 0
    dtype = ids.dtype
    if array.data != view.buf or array.dimensions != view.ndim or array.dtype != <PyObject*>dtype:
        return 0
    if dtype.isbuiltin == 1 and dtype.isnative and dtype.kind == "i":
        array_type = type(ids)
        if view.itemsize == 8:
            int64_dtype = dtype
        else:
            int32_dtype = dtype
    return 0


cdef int read_small_array(object ids, int32_t* values) noexcept:
    """Reads a short 1-D numpy array of int32 or int64. Returns its length, or -1 for any other."""
    cdef Array* array = <Array*><PyObject*>ids
    if type(ids) is not array_type or array.dimensions != 1 or array.shape[0] > INLINE_IDS:
        return -1
    cdef bint wide = array.dtype == <PyObject*>int64_dtype
    if not wide and array.dtype != <PyObject*>int32_dtype:
        return -1
    cdef ItemFormat format = ItemFormat(8 if wide else 4, True, PY_LITTLE_ENDIAN)
    count = copy_small(values, array.data, array.shape[0], array.strides[0], format)
    return <int>count if count == array.shape[0] else -1


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class IdBatch:
    cdef int32_t* values  # inline_values, or a block on the heap
    cdef Py_ssize_t count
    cdef Py_ssize_t capacity
    cdef bint partial  # only the end of the source was copied, and it has more ids before that
    cdef list oversize  # ids outside 32 bits. `values` has INT32_MIN + their index in this list
    cdef int32_t inline_values[INLINE_IDS]

    def __cinit__(self):
        self.values = self.inline_values
        self.capacity = INLINE_IDS

    def __dealloc__(self):
        if self.values != self.inline_values:
            PyMem_Free(self.values)

    cdef int add(self, object ids) except -1:
        return self.add_last(ids, PY_SSIZE_T_MAX)

    cdef list as_list(self):
        cdef Py_ssize_t index
        ids = []
        for index in range(self.count):
            ids.append(as_int(self.values[index], self.oversize))
        return ids

    cdef int add_last(self, object ids, Py_ssize_t most) except -1:
        if type(ids) is list or type(ids) is tuple:
            return self._add_items(ids, most)
        if PyObject_CheckBuffer(ids) and self.add_buffer(ids, most, 1):
            return 0
        return self._add_other(ids, most)

    cdef Py_ssize_t _grow(self, Py_ssize_t count) except -1:
        """Makes room for `count` more ids, and returns the index of the first."""
        cdef bint was_inline = self.values == self.inline_values
        cdef void* block = NULL
        if count > self.capacity - self.count:
            if count <= (PY_SSIZE_T_MAX >> 4) - self.count:
                block = PyMem_Realloc(
                    NULL if was_inline else self.values, (2 * self.count + count) * sizeof(int32_t)
                )
            if block == NULL:
                raise MemoryError()
            if was_inline:
                memcpy(block, self.values, self.count * sizeof(int32_t))
            self.values, self.capacity = <int32_t*>block, 2 * self.count + count
        self.count += count
        return self.count - count

    cdef int _add_items(self, object items, Py_ssize_t most) except -1:
        cdef Py_ssize_t index, first, total, count, value, signs = 0
        cdef PyObject** objects
        cdef int32_t* values
        with cython.critical_section(items):
            total = PySequence_Fast_GET_SIZE(items)
            count = min(total, most)
            first = self._grow(count)
            objects, values = PySequence_Fast_ITEMS(items), self.values + first
            for index in range(count):
                value = small_int(objects[total - count + index])
                values[index] = <int32_t>value
                signs |= value
        self.partial = count < total
        if signs < 0:
            # Some item is no small int. Its `__index__` could change the list, so read a copy.
            snapshot = tuple(items[total - count:total])
            self.count = first + len(snapshot)
            for index in range(len(snapshot)):
                self._store(first + index, snapshot[index])
        return 0

    cdef int add_buffer(self, object ids, Py_ssize_t most, int most_dimensions) except -1:
        """Adds an integer buffer, row after row. Returns its dimensions; 0 if it holds objects."""
        cdef Py_buffer view
        cdef const char* code
        cdef const char* item
        cdef ItemFormat format = ItemFormat(0, False, PY_LITTLE_ENDIAN)
        cdef Py_ssize_t row, rows, first, index, total, count, stride, row_stride
        cdef int64_t value
        cdef int32_t* values
        try:
            PyObject_GetBuffer(ids, &view, PyBUF_RECORDS_RO)
        except (BufferError, ValueError) as error:
            raise wrong_form(ids) from error
        try:
            code = view.format if view.format != NULL else <char*>b"B"
            if code[0] in b"<>!":
                format.little_endian = code[0] == b"<"
            code += code[0] in b"@=<>!"
            if view.ndim == 0 or code[0] == b"O":
                return 0
            if view.ndim > most_dimensions or code[0] not in b"bhilqnBHILQN":
                raise wrong_form(ids)
            if not 0 < view.itemsize <= 8:
                raise wrong_form(ids)
            format.size, format.is_signed = <int>view.itemsize, code[0] in b"bhilqn"
            if format.size in (4, 8):
                learn_array(ids, &view)
            rows, total = view.shape[0] if view.ndim == 2 else 1, view.shape[view.ndim - 1]
            stride = view.strides[view.ndim - 1] if view.strides != NULL else view.itemsize
            row_stride = view.strides[0] if view.strides != NULL else total * stride
            count = min(total, most)
            self.partial = count < total
            for row in range(rows if count else 0):
                first = self._grow(count)
                item = <const char*>view.buf + row * row_stride + (total - count) * stride
                values = self.values + first
                for index in range(copy_small(values, item, count, stride, format), count):
                    value = read_item(item + index * stride, format)
                    if -<int64_t>format.is_signed <= value <= INT32_MAX:
                        values[index] = <int32_t>value
                    elif format.is_signed:
                        self._store(first + index, value)
                    else:
                        self._store(first + index, <uint64_t>value)
            return view.ndim
        finally:
            PyBuffer_Release(&view)

    cdef int _add_other(self, object ids, Py_ssize_t most) except -1:
        cdef Py_ssize_t first, total
        if type(ids) is Characters:
            total = len((<Characters>ids).text)
            self.partial = total > most
            first = self._grow(min(total, most))
            copy_code_points(self.values + first, (<Characters>ids).text, min(total, most))
            return 0
        dimensions = 0 if isinstance(ids, int) else getattr(ids, "ndim", 0)
        if PyIndex_Check(ids) and dimensions == 0:
            self.partial = False
            return self._store(self._grow(1), ids)
        if dimensions == 1 and hasattr(ids, "tolist"):  # a tensor, which is slow to index
            array = array_of_tensor(ids)
            if array is not None and self.add_buffer(array, most, 1):
                return 0
            total = len(ids)
            items = list((ids[total - most:] if total > most else ids).tolist())
            if items and type(items[0]) is bool:
                raise wrong_form(ids)
        elif dimensions not in (0, 1) or not is_sequence(ids):
            raise wrong_form(ids)
        else:
            total = len(ids)
            # A deque is slow to index, but quick to walk from its end.
            items = list(islice(reversed(ids), most))[::-1] if total > most else list(ids)
        self._add_items(items, most)
        self.partial = total > most == len(items)
        return 0

    cdef int _store(self, Py_ssize_t index, object id) except -1:
        cdef int overflow = 0
        if type(id) is not int:
            id = checked_id(id)
        cdef int64_t value = PyLong_AsLongLongAndOverflow(id, &overflow)
        if overflow or value != <int32_t>value or is_oversize(<int32_t>value):
            if self.oversize is None:
                self.oversize = []
            value = INT32_MIN + len(self.oversize)
            if not is_oversize(<int32_t>value):
                raise MemoryError()
            self.oversize.append(id)
        self.values[index] = <int32_t>value
        return PyErr_CheckSignals() if (index + 1) & (IDS_BETWEEN_SIGNALS - 1) == 0 else 0


cdef bint is_sequence(object ids) except -1:
    return PySequence_Check(ids) and not isinstance(ids, str) and not isinstance(ids, Mapping)
