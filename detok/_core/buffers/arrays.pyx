# Arrays of integers, of any width and byte order: buffers, numpy's arrays and CPU tensors.

cdef enum:
    OVERSIZE = 1 << 30  # an id this far from 0 is kept as a Python int

cdef struct ItemFormat:
    int size
    bint is_signed
    bint little_endian

# Asking numpy for a buffer takes longer than a whole update, so a short row is read straight from
# the array's struct. `learn_numpy` sets these once it has seen that the struct is as expected.
cdef object numpy_type, int32_dtype, int64_dtype


cdef object integer_view(object ids, int most_dimensions, ItemFormat* format):
    """A memoryview of the array, and the format of its items. None if `ids` is no such array."""
    if not PyObject_CheckBuffer(ids) and getattr(ids, "is_cpu", False) is True:
        with suppress(AttributeError, RuntimeError, TypeError):  # numpy is missing, or its dtype
            ids = ids.numpy()
    if not PyObject_CheckBuffer(ids):
        return None
    try:
        view = PyMemoryView_FromObject(ids)
    except (BufferError, ValueError) as error:
        raise wrong_form(ids) from error
    cdef const Py_buffer* buffer = PyMemoryView_GET_BUFFER(view)
    cdef char order = buffer.format[0], code = buffer.format[order in b"@=<>!"]
    if buffer.ndim == 0 or code == b"O":
        return None
    is_integer = code in b"bhilqnBHILQN" and 0 < buffer.itemsize <= 8
    if not is_integer or buffer.ndim > most_dimensions or buffer.suboffsets != NULL:
        raise wrong_form(ids)
    if numpy_type is None:
        learn_numpy(ids, buffer.buf)
    little_endian = order == b"<" or (order not in b">!" and PY_LITTLE_ENDIAN)
    format[0] = ItemFormat(buffer.itemsize, code in b"bhilqn", little_endian)
    return view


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


cdef bint copy_items(
    int32_t* values, const char* items, Py_ssize_t count, Py_ssize_t stride, ItemFormat format
) noexcept:
    """False if one of them is oversize."""
    cdef uint64_t below_zero = OVERSIZE - 1 if format.is_signed else 0
    cdef Py_ssize_t index
    for index in range(count):
        value = read_item(items + index * stride, format)
        if <uint64_t>value + below_zero >= OVERSIZE + below_zero:
            return False
        values[index] = <int32_t>value
    return True


cdef int learn_numpy(object ids, const void* data) except -1:
    global numpy_type, int32_dtype, int64_dtype
    cdef NumpyArray* array = <NumpyArray*><PyObject*>ids
    if strcmp(Py_TYPE(ids).tp_name, "numpy.ndarray") == 0:
        import numpy  # it is loaded already

        dtype = ids.dtype
        is_big_enough = type(ids).__basicsize__ >= sizeof(NumpyArray)
        if is_big_enough and array.data == data and array.dtype == <PyObject*>dtype:
            int32_dtype, int64_dtype = numpy.dtype("int32"), numpy.dtype("int64")
            numpy_type = type(ids)
    return 0


cdef Py_ssize_t read_numpy_row(object ids, int32_t* values, Py_ssize_t most) noexcept:
    """Reads a short 1-D numpy array of int32 or int64. Returns its length, or -1 for any other."""
    cdef NumpyArray* array = <NumpyArray*><PyObject*>ids
    if type(ids) is not numpy_type or array.dimensions != 1 or array.shape[0] > most:
        return -1
    cdef bint wide = array.dtype == <PyObject*>int64_dtype
    if not wide and array.dtype != <PyObject*>int32_dtype:
        return -1
    cdef ItemFormat format = ItemFormat(8 if wide else 4, True, PY_LITTLE_ENDIAN)
    is_copied = copy_items(values, array.data, array.shape[0], array.strides[0], format)
    return array.shape[0] if is_copied else -1
