# The ids of a whole batch, as rows: all checked and copied before any is decoded.

cdef enum:
    MOST_RESERVED = 1 << 22  # ids

cdef struct Span:
    Py_ssize_t start
    Py_ssize_t end


@cython.final
@cython.no_gc
cdef class Rows:
    cdef IdBatch ids
    cdef Py_ssize_t count
    cdef Span* rows  # where each row is in `ids`, without its padding
    cdef bytes block  # the memory of `rows`
    cdef dict texts  # the rows that came as a str, by index, which only `detok.TEXT` may take

    def __cinit__(self, source, offsets):
        cdef Py_ssize_t index, width
        self.ids = IdBatch.__new__(IdBatch)
        check_on_cpu(source, "ids")
        if offsets is not None:
            self._read_flat(source, offsets)
        elif getattr(source, "ndim", 1) in (1, 2) and (
            self.ids.add_small_ints(source, PY_SSIZE_T_MAX)
            or self.ids.add_array(source, PY_SSIZE_T_MAX, 2)
        ):
            self._allocate(len(source))
            width = self.ids.count // max(self.count, 1)
            for index in range(self.count):
                self._set(index, index * width, (index + 1) * width)
        else:
            self._read_each(source)

    cdef int _read_flat(self, object source, object offsets) except -1:
        cdef Py_ssize_t index, start = 0
        self.ids.add(source, PY_SSIZE_T_MAX)
        check_on_cpu(offsets, "offsets")
        try:
            ends = batch_of(list(offsets) if isinstance(offsets, str) else offsets)
        except TypeError as error:
            raise TypeError(f"offsets must be a 1-D list of integers: {error}") from None
        if ends.count == 0:
            raise ValueError("offsets must have one more item than there are rows, and is empty")
        self._allocate(ends.count - 1)
        for index in range(ends.count):
            if not start <= ends.values[index] <= min(self.ids.count, OVERSIZE - 1):
                offset = as_int(ends.values[index], ends.oversize)
                raise ValueError(
                    f"offsets must not be negative, fall, or pass the {self.ids.count} ids, "
                    f"and offsets[{index}] is {describe(offset)}"
                )
            if index:
                self._set(index - 1, start, ends.values[index])
            start = ends.values[index]
        if isinstance(source, str):
            self.texts = dict.fromkeys(range(self.count), source)
        return 0

    cdef int _read_each(self, object source) except -1:
        cdef Py_ssize_t index
        if type(source) is not list and (
            isinstance(source, (str, Mapping, Set))
            or not hasattr(source, "__len__")
            or getattr(source, "ndim", 1) not in (1, 2)
        ):
            raise TypeError(
                "ids must be a list or array with one id or one row of ids in each place, "
                f"not {describe(source)}"
            )
        # A copy, since an item's `__index__` could change the list.
        items = tuple(source.tolist() if hasattr(source, "tolist") else source)
        self._allocate(len(items))
        if items and type(items[0]) is list:  # most rows are alike, so this saves growing
            self.ids.room(min(len(items) * len(items[0]), MOST_RESERVED))
        for index, row in enumerate(items):
            if isinstance(row, str):
                self.texts = self.texts or {}
                self.texts[index] = row
            check_on_cpu(row, "a row")
            start = self.ids.count
            self.ids.add(row, PY_SSIZE_T_MAX)
            self._set(index, start, self.ids.count)
        return 0

    cdef int _allocate(self, Py_ssize_t count) except -1:
        self.block = new_block(count, sizeof(Span))
        self.rows, self.count = <Span*><char*>self.block, count
        return 0

    cdef inline void _set(self, Py_ssize_t index, Py_ssize_t start, Py_ssize_t end) noexcept:
        while end > start and self.ids.values[end - 1] < 0:
            end -= 1
        self.rows[index] = Span(start, end)
