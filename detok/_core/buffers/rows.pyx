# The ids of a whole batch, as rows: all checked and copied before any is decoded.
#
# Relies on ids.pyx.

from collections.abc import Mapping, Set

cdef struct Row:
    Py_ssize_t start
    Py_ssize_t end


cdef object on_the_cpu(object source, str name):
    """`source`, or a tensor's numbers in a form that is quick to read."""
    if type(source) is list or type(source) is int or PyObject_CheckBuffer(source):
        return source
    if not hasattr(source, "device"):
        return source
    if "cpu" not in str(source.device).lower():
        raise TypeError(
            f"{name} is on the device {source.device}: copy it to the CPU first, with .cpu()"
        )
    array = array_of_tensor(source)
    return source.tolist() if array is None else array


cdef object wrong_shape(object source):
    return TypeError(
        "ids must be a list or array with one id or one row of ids in each place, "
        f"not {describe(source)}"
    )


cdef bint only_small_ints(tuple items) noexcept:
    for item in items:
        if small_int(<PyObject*>item) < 0:
            return False
    return True


@cython.final
@cython.no_gc
cdef class Rows:
    cdef IdBatch ids
    cdef Row* rows  # where each row starts and ends in `ids`, without its padding
    cdef Py_ssize_t count
    cdef dict texts  # the rows that came as a str, by index, which only `detok.TEXT` may take

    def __cinit__(self, source, offsets):
        self.ids = IdBatch.__new__(IdBatch)
        source = on_the_cpu(source, "ids")
        if offsets is not None:
            self.ids.add(characters_of(source) if isinstance(source, str) else source)
            try:
                self._split_at(batch_of(on_the_cpu(offsets, "offsets")))
            except TypeError as error:
                raise TypeError(f"offsets must be a 1-D list of integers: {error}") from None
            if isinstance(source, str):
                self.texts = dict.fromkeys(range(self.count), source)
        elif getattr(source, "ndim", 1) not in (1, 2):
            raise wrong_shape(source)
        elif PyObject_CheckBuffer(source) and self.ids.add_buffer(source, PY_SSIZE_T_MAX, 2):
            self._split_evenly(len(source))
        else:
            self._read_each(source)
        self._drop_padding()

    def __dealloc__(self):
        PyMem_Free(self.rows)

    cdef int _allocate(self, Py_ssize_t count) except -1:
        if count <= PY_SSIZE_T_MAX >> 5:
            self.rows = <Row*>PyMem_Malloc(count * sizeof(Row))
        if self.rows == NULL:
            raise MemoryError()
        self.count = count
        return 0

    cdef int _split_evenly(self, Py_ssize_t count) except -1:
        cdef Py_ssize_t index, width = self.ids.count // max(count, 1)
        self._allocate(count)
        for index in range(count):
            self.rows[index] = Row(index * width, (index + 1) * width)
        return 0

    cdef int _split_at(self, IdBatch offsets) except -1:
        cdef Py_ssize_t index, previous = 0
        if offsets.count == 0:
            raise ValueError("offsets must have one more item than there are rows, and is empty")
        self._allocate(offsets.count - 1)
        for index in range(offsets.count):
            if not previous <= offsets.values[index] <= self.ids.count:
                offset = as_int(offsets.values[index], offsets.oversize)
                raise ValueError(
                    f"offsets must not be negative, fall, or pass the {self.ids.count} ids, "
                    f"and offsets[{index}] is {describe(offset)}"
                )
            if index:
                self.rows[index - 1] = Row(previous, offsets.values[index])
            previous = offsets.values[index]
        return 0

    cdef int _read_each(self, object source) except -1:
        cdef Py_ssize_t index
        if type(source) is not list and (
            isinstance(source, (str, Mapping, Set)) or not hasattr(source, "__len__")
        ):
            raise wrong_shape(source)
        items = tuple(source)  # a copy, since an item's `__index__` could change the list
        if only_small_ints(items):
            self.ids.add(items)
            return self._split_evenly(len(items))
        self._allocate(len(items))
        self.texts = {}
        for index in range(self.count):
            self.rows[index].start = self.ids.count
            row = items[index]
            if isinstance(row, str):
                self.texts[index] = row
                self.ids.add(characters_of(row))
            else:
                self.ids.add(on_the_cpu(row, "a row"))
            self.rows[index].end = self.ids.count
        return 0

    cdef int _drop_padding(self) except -1:
        cdef Py_ssize_t index
        cdef Row* row
        for index in range(self.count):
            row = &self.rows[index]
            while row.end > row.start and self.ids.values[row.end - 1] < 0:
                last = self.ids.values[row.end - 1]
                if is_oversize(last) and as_int(last, self.ids.oversize) > 0:
                    break
                row.end -= 1
        return 0
