# Ids in every form that callers bring, checked and copied into a C array.
#
# The copy is made before any id is decoded, so a wrong type refuses the whole update, and
# nothing that the caller's objects do later can change it. A str is read as its code points:
# `ids_for` (vocab.pyx) first refuses it for any vocabulary but `detok.TEXT`.

cdef enum:
    FEW_IDS = 32
    IDS_BETWEEN_SIGNALS = 1 << 16  # a long loop looks for Ctrl-C this often; a power of two

cdef struct Ids:
    # One update's ids, on the stack if they are few.
    const int32_t* values
    Py_ssize_t count
    PyObject* oversize  # a list or None: see `IdBatch`
    int32_t few[FEW_IDS]


cdef inline bint is_list_or_tuple(object value) noexcept:
    """Not a subclass, so reading it runs none of the caller's code."""
    return type(value) is list or type(value) is tuple


cdef inline void read_few(object source, Ids* ids) noexcept:
    """Reads one id, or a short list, tuple or numpy row. Runs none of the caller's code.

    For anything else the count is -1, and `read_many` must follow.
    """
    ids.values, ids.oversize = ids.few, <PyObject*>None
    if is_list_or_tuple(source):
        count = small_ints(<PyObject*>source, ids.few, FEW_IDS)
        ids.count = count if count <= FEW_IDS else -1
    elif type(source) is int:
        ids.few[0] = <int32_t>small_int(<PyObject*>source)
        ids.count = -1 if ids.few[0] < 0 else 1
    else:
        ids.count = read_numpy_row(source, ids.few, FEW_IDS)


cdef IdBatch read_many(object source, Ids* ids):
    """`ids` is valid while the caller keeps the result."""
    cdef IdBatch batch = <IdBatch>source if type(source) is IdBatch else batch_of(source)
    ids.values, ids.count, ids.oversize = batch.values, batch.count, <PyObject*>batch.oversize
    return batch


cdef IdBatch batch_of(object ids):
    cdef IdBatch batch = IdBatch.__new__(IdBatch)
    batch.add(ids, PY_SSIZE_T_MAX)
    return batch


cdef Py_ssize_t count_ids(object ids) except -1:
    return len(ids) if isinstance(ids, list) else batch_of(ids).count


cdef inline bint reach_back(IdBatch batch, object prompt, Py_ssize_t depth) except -1:
    """Makes `batch` hold at least the last `depth` ids of `prompt`, if it has that many."""
    if depth > batch.count and not batch.has_all:
        batch.count = 0
        batch.add(prompt, 8 * depth)
        batch.has_all = batch.count < 8 * depth
    return depth <= batch.count


cdef inline object as_int(int32_t value, list oversize):
    """The id that was given, from its value in an `IdBatch`."""
    return <object>value if -OVERSIZE < value < OVERSIZE else oversize[abs(value) - OVERSIZE]


cdef object checked_id(object id):
    if not PyIndex_Check(id):
        raise TypeError(f"a token id must be an integer, not {describe(id)}")
    return PyNumber_Index(id)


cpdef object checked_count(object value, str name):
    if not PyIndex_Check(value):
        raise TypeError(f"{name} must be an integer, not {describe(value)}")
    count = PyNumber_Index(value)
    if count < 0:
        raise ValueError(f"{name} must not be negative, and is {describe(value)}")
    return count


cdef bint checked_flag(object value, str name) except -1:
    if not PyNumber_Check(value):
        raise TypeError(f"{name} must be True or False, not {describe(value)}")
    return value


cdef int check_on_cpu(object source, str name) except -1:
    if isinstance(source, (list, int)) or PyObject_CheckBuffer(source):
        return 0
    if "cpu" not in str(getattr(source, "device", "cpu")).lower():
        raise TypeError(
            f"{name} is on the device {source.device}: copy it to the CPU first, with .cpu()"
        )
    return 0


cdef object wrong_form(object ids):
    hint = ": only detok.TEXT takes text" if isinstance(ids, str) else ""
    return TypeError(
        f"ids must be an integer, or a sequence or 1-D array of integers, not {describe(ids)}{hint}"
    )


cdef tuple last_items(object ids, Py_ssize_t most):
    """A copy, since an item's `__index__` could change the sequence. The items are unchecked."""
    dimensions = getattr(ids, "ndim", None)
    if dimensions == 1 and hasattr(ids, "tolist"):  # a tensor, which is slow to index
        items = tuple((ids[-most:] if len(ids) > most else ids).tolist())
        if items and type(items[0]) is bool:
            raise wrong_form(ids)
        return items
    if dimensions not in (None, 1) or not PySequence_Check(ids) or isinstance(ids, Mapping):
        raise wrong_form(ids)
    # A deque is slow to index, but quick to walk from its end.
    return tuple(islice(reversed(ids), most))[::-1] if len(ids) > most else tuple(ids)


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class IdBatch:
    cdef int32_t* values  # in `store`
    cdef Py_ssize_t count
    cdef bint has_all  # whether `reach_back` has come to the prompt's start
    cdef list oversize  # the ids that are too large. Their values are ±(OVERSIZE + their index)
    cdef Text store

    def __cinit__(self):
        text_init(&self.store)
        self.values = <int32_t*>self.store.data

    def __dealloc__(self):
        text_clear(&self.store)

    cdef int add(self, object ids, Py_ssize_t most) except -1:
        """Adds the last `most` of the ids."""
        if type(ids) is int or (PyIndex_Check(ids) and not getattr(ids, "ndim", 0)):
            self._add_one(ids)
        elif isinstance(ids, str):
            self._add_code_points(<str>ids, most)
        elif not (self.add_small_ints(ids, most) or self.add_array(ids, most, 1)):
            for id in last_items(ids, most):
                self._add_one(id)
        return 0

    cdef bint add_small_ints(self, object ids, Py_ssize_t most) except -1:
        """False, with none added, unless `ids` is a list or tuple of them."""
        if not is_list_or_tuple(ids):
            return False
        cdef Py_ssize_t count = min(len(ids), most)
        if small_ints(<PyObject*>ids, self.room(count), count) < count:
            return False
        self.count += count
        return True

    cdef bint add_array(self, object ids, Py_ssize_t most, int most_dimensions) except -1:
        """Adds it row after row. False if `ids` lends no buffer, or one of objects."""
        cdef ItemFormat format
        view = integer_view(ids, most_dimensions, &format)
        if view is None:
            return False
        cdef const Py_buffer* array = PyMemoryView_GET_BUFFER(view)
        cdef Py_ssize_t width = array.shape[array.ndim - 1], stride = array.strides[array.ndim - 1]
        cdef Py_ssize_t row, index, count = min(width, most)
        for row in range(0 if count == 0 else array.shape[0] if array.ndim == 2 else 1):
            items = <const char*>array.buf + row * array.strides[0] + (width - count) * stride
            if copy_items(self.room(count), items, count, stride, format):
                self.count += count
                continue
            for index in range(count):
                value = read_item(items + index * stride, format)
                self._add_one(<object>value if format.is_signed else <object><uint64_t>value)
        return True

    cdef int _add_code_points(self, str text, Py_ssize_t most) except -1:
        cdef Py_ssize_t index, count = min(PyUnicode_GET_LENGTH(text), most)
        cdef int32_t* values = self.room(count)
        for index in range(count):
            values[index] = PyUnicode_READ_CHAR(text, PyUnicode_GET_LENGTH(text) - count + index)
        self.count += count
        return 0

    cdef int _add_one(self, object id) except -1:
        id = checked_id(id)
        cdef Py_ssize_t value = clipped(id, NULL)
        if not -OVERSIZE < value < OVERSIZE:
            self.oversize = self.oversize or []
            if len(self.oversize) == OVERSIZE:
                raise MemoryError()
            value = (OVERSIZE + len(self.oversize)) * (1 if value > 0 else -1)
            self.oversize.append(id)
        self.room(1)[0] = <int32_t>value
        self.count += 1
        return 0

    cdef int32_t* room(self, Py_ssize_t count) except NULL:
        """Where the next `count` ids go."""
        self.store.end = self.count * sizeof(int32_t)
        text_reserve(&self.store, min(count, PY_SSIZE_T_MAX >> 2) * sizeof(int32_t))
        self.values = <int32_t*>self.store.data
        return self.values + self.count
