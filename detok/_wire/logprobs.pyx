# Logprobs, from an engine's arrays or lists to OpenAI's JSON. Relies on JsonWriter.

import weakref
from collections.abc import Sequence

cdef extern from "Python.h":
    int try_buffer "PyObject_GetBuffer"(PyObject* source, Py_buffer* view, int flags) noexcept

cdef enum:
    FRAGMENT_SLOTS = 32768  # 4 MiB, of which only the pages in use take memory
    FRAGMENT_BYTES = 118

cdef struct Fragment:
    # One id's token as a JSON string, then its bytes as a JSON array.
    int64_t id
    uint8_t token_length  # 0 in an empty slot
    uint8_t array_length
    uint8_t data[FRAGMENT_BYTES]

cdef struct Score:
    int64_t id
    double logprob

cdef struct Row:
    Py_ssize_t width  # how many Scores follow it in the buffer

cdef double NO_PROBABILITY = -9999.0  # OpenAI's stand-in for what JSON cannot say


@cython.final
cdef class LogprobEntries:
    """A cache, of fixed size, of the JSON that names each id. Threads may share it.

    `token_of(id)` always gives the same text and bytes, or None if they depend on earlier ids.
    """

    cdef object _token_of
    cdef Fragment* _fragments

    def __cinit__(self, token_of):
        self._token_of = token_of
        self._fragments = <Fragment*>PyMem_Calloc(FRAGMENT_SLOTS, sizeof(Fragment))
        if self._fragments == NULL:
            raise MemoryError()

    def __dealloc__(self):
        PyMem_Free(self._fragments)

    cdef bint _open(self, JsonWriter out, const Score* score) except -1:
        """Writes an entry up to its closing brace. False if the id has no text of its own."""
        cdef Fragment fragment
        with cython.critical_section(self):
            fragment = slot_of(self, score.id)[0]
        if fragment.id != score.id or not fragment.token_length:
            return self._open_and_keep(out, score)
        put_literal(out, b'{"token":')
        put(out, fragment.data, fragment.token_length)
        write_logprob_field(out, score.logprob)
        put(out, fragment.data + fragment.token_length, fragment.array_length)
        return True

    cdef bint _open_and_keep(self, JsonWriter out, const Score* score) except -1:
        described = self._token_of(score.id)
        if described is None:
            return False
        token, token_bytes = described
        put_literal(out, b'{"token":')
        cdef Py_ssize_t token_start = out.text.end
        put_string(out, token)
        cdef Py_ssize_t token_length = out.text.end - token_start
        write_logprob_field(out, score.logprob)
        cdef Py_ssize_t array_start = out.text.end
        write_byte_array(out, token_bytes)
        cdef Py_ssize_t array_length = out.text.end - array_start
        cdef Fragment* slot = slot_of(self, score.id)
        if token_length + array_length <= FRAGMENT_BYTES:
            with cython.critical_section(self):
                slot.id = score.id
                slot.token_length = <uint8_t>token_length
                slot.array_length = <uint8_t>array_length
                memcpy(slot.data, out.text.data + token_start, token_length)
                memcpy(slot.data + token_length, out.text.data + array_start, array_length)
        return True


cdef object ENTRIES = weakref.WeakKeyDictionary()


cdef LogprobEntries entries_of(vocab):
    """The one cache of a `Vocab`, which goes when that does."""
    found = ENTRIES.get(vocab)
    if found is None:
        weak = weakref.proxy(vocab)
        made = LogprobEntries(lambda id: (weak.token_texts([id])[0], weak.token_bytes(id)))
        found = ENTRIES.setdefault(vocab, made)
    return found


@cython.final
cdef class Logprobs:
    """One choice's rows that wait for their event. A row is the sampled id, then its rivals.

    With `top` at 0 or more, rows follow vLLM's rule: `top + 1` columns are read, an id counts once,
    the alternatives are the first `top` ids, the sampled one included, and NaN is written as null.
    `in_context(id, position)` gives the text of an id that has none of its own.
    """

    cdef LogprobEntries _entries
    cdef object _in_context
    cdef Py_ssize_t _top, _count
    cdef public Py_ssize_t position  # how many rows have been written
    cdef JsonWriter _rows  # used as a plain buffer of Rows

    def __cinit__(self, LogprobEntries entries not None, Py_ssize_t top=-1, in_context=None):
        self._entries, self._top, self._in_context = entries, top, in_context
        self._rows = JsonWriter.__new__(JsonWriter)

    cpdef int add(self, ids, values) except -1:
        """Adds the rows of two tables. If it raises, it adds none."""
        cdef Py_ssize_t count = self._count, end = self._rows.text.end
        try:
            if not self._add_arrays(ids, values):
                self._add_lists(items_of(ids), items_of(values))
        except BaseException:
            self._count, self._rows.text.end = count, end
            raise
        return 0

    def write(self, JsonWriter out not None):
        """Writes a chat choice's `logprobs` field, with a comma before it, and forgets the rows."""
        put_literal(out, b',"logprobs":{"content":[')
        self._write_entries(out, c",")
        out._end_list(c"]")
        put_literal(out, b"}")

    def write_for_completion(self, JsonWriter out not None, Py_ssize_t offset):
        """The same for a completion. It takes the first token's text offset, and gives the next."""
        cdef Py_ssize_t at, column
        cdef Row* row = <Row*>self._rows.text.data
        cdef Score* scores
        cdef list offsets = [], logprobs = [], tokens = [], rivals = []
        cdef dict best
        for at in range(self._count):
            scores, best = scores_of(row), {}  # ids with the same text share a key
            for column in range(row.width):
                token = self._token(scores[column].id, at)
                if best.get(token) is None or scores[column].logprob > best[token]:
                    best[token] = finite_or_none(scores[column].logprob)
            token = next(iter(best))
            offsets.append(offset)
            logprobs.append(finite_or_none(scores.logprob))
            tokens.append(token)
            rivals.append(best)
            offset, row = offset + len(token), next_row(row)
        put_literal(out, b',"logprobs":')
        out.value(
            dict(text_offset=offsets, token_logprobs=logprobs, tokens=tokens, top_logprobs=rivals)
        )
        self.position += self._count
        self._drop_rows()
        return offset

    # Reading.

    cdef bint _add_arrays(self, ids, values) except -1:
        """False, with nothing added, unless both are arrays of usual types and one shape."""
        cdef Py_buffer id_view, value_view
        cdef Py_ssize_t at, column, width, end
        cdef Row* row
        if not borrow(ids, &id_view, b"ilq"):
            return False
        if not borrow(values, &value_view, b"fd"):
            PyBuffer_Release(&id_view)
            return False
        try:
            end, width = id_view.shape[0], id_view.shape[1]
            if end != value_view.shape[0] or width != value_view.shape[1]:
                return False
            for at in range(end):
                row = self._new_row(&width)
                for column in range(width):
                    self._add_score(
                        row, id_at(&id_view, at, column), value_at(&value_view, at, column)
                    )
                self._end_row(row)
            return True
        finally:
            PyBuffer_Release(&id_view)
            PyBuffer_Release(&value_view)

    cdef int _add_lists(self, tuple id_rows, tuple value_rows) except -1:
        cdef Py_ssize_t at, column, width
        cdef Row* row
        cdef tuple ids, values
        if len(id_rows) != len(value_rows):
            raise ValueError(
                f"logprobs have {len(id_rows)} rows of ids and {len(value_rows)} of values"
            )
        for at in range(len(id_rows)):
            ids, values = items_of(id_rows[at]), items_of(value_rows[at])
            width = len(ids)
            if not 0 < width == len(values):
                raise ValueError(
                    "a row of logprobs needs as many values as ids, and at least one, "
                    f"but has {width} ids and {len(values)} values"
                )
            row = self._new_row(&width)
            for column in range(width):
                self._add_score(row, read_id(ids[column]), PyFloat_AsDouble(values[column]))
            self._end_row(row)
        return 0

    cdef inline Row* _new_row(self, Py_ssize_t* width) except NULL:
        """Also lowers `width` to the number of columns that count."""
        if self._top >= 0:
            width[0] = min(width[0], self._top + 1)
        cdef Row* row = <Row*>reserve(self._rows, sizeof(Row) + width[0] * sizeof(Score))
        row.width = 0
        return row

    cdef inline void _add_score(self, Row* row, int64_t id, double logprob) noexcept:
        cdef Score* scores = scores_of(row)
        cdef Py_ssize_t place = row.width if self._top < 0 else 0
        while place < row.width and scores[place].id != id:
            place += 1
        if (not isfinite(logprob)) if self._top < 0 else logprob < NO_PROBABILITY:
            logprob = NO_PROBABILITY
        scores[place] = Score(id, logprob)
        row.width += place == row.width

    cdef inline void _end_row(self, Row* row) noexcept:
        self._rows.text.end = <uint8_t*>next_row(row) - self._rows.text.data
        self._count += 1

    # Writing.

    cdef int _write_entries(self, JsonWriter out, char separator) except -1:
        """Writes an entry and the separator for each row, and forgets the rows."""
        cdef Py_ssize_t at, column
        cdef Row* row = <Row*>self._rows.text.data
        for at in range(self._count):
            self._open_entry(out, scores_of(row), at)
            put_literal(out, b',"top_logprobs":[')
            # OpenAI's rivals leave out the sampled id. vLLM's have it, and are at most `top`.
            for column in range(self._top < 0, row.width - (row.width == self._top + 1)):
                self._open_entry(out, scores_of(row) + column, at)
                put_literal(out, b"},")
            out._end_list(c"]")
            put_literal(out, b"}")
            put(out, &separator, 1)
            row = next_row(row)
        self.position += self._count
        return self._drop_rows()

    cdef int _drop_rows(self) except -1:
        self._count = 0
        self._rows.clear()
        return 0

    cdef inline int _open_entry(self, JsonWriter out, const Score* score, Py_ssize_t row) except -1:
        if self._entries._open(out, score):
            return 0
        token = self._token(score.id, row)
        put_literal(out, b'{"token":')
        put_string(out, token)
        write_logprob_field(out, score.logprob)
        return write_byte_array(out, token.encode("utf-8", "replace"))

    cdef str _token(self, int64_t id, Py_ssize_t row):
        described = self._entries._token_of(id)
        return self._in_context(id, self.position + row) if described is None else described[0]


cdef inline Fragment* slot_of(LogprobEntries entries, int64_t id) noexcept:
    return &entries._fragments[<size_t>id % FRAGMENT_SLOTS]


cdef inline Score* scores_of(Row* row) noexcept:
    return <Score*>(row + 1)


cdef inline Row* next_row(Row* row) noexcept:
    return <Row*>(scores_of(row) + row.width)


cdef inline object finite_or_none(double value):
    return value if isfinite(value) else None


cdef inline int write_logprob_field(JsonWriter out, double logprob) except -1:
    put_literal(out, b',"logprob":')
    if isfinite(logprob):
        put_float(out, logprob)
    else:
        put_literal(out, b"null")
    return put_literal(out, b',"bytes":')


cdef int write_byte_array(JsonWriter out, bytes values) except -1:
    cdef uint8_t value
    put_literal(out, b"[")
    for value in values:
        put_count(out, value)
        put_literal(out, b",")
    return out._end_list(c"]")


cdef tuple items_of(table):
    """The rows of a table, or the numbers of a row, in a tuple that no other code can change."""
    if type(table) is list:
        return tuple(table)
    if "cpu" not in str(getattr(table, "device", "cpu")).lower():
        raise TypeError(
            f"logprobs are on the device {table.device}: copy them to the CPU first, with .cpu()"
        )
    items = table.tolist() if hasattr(table, "tolist") else table
    if not isinstance(items, Sequence) or isinstance(items, (str, bytes)):
        raise TypeError(
            "logprobs' ids and values must be 2-D, with a row for each id, "
            f"but {describe(table)} stands where a list should"
        )
    return tuple(items)


cdef inline int64_t read_id(id) except -2:
    """-1 for an integer that no vocabulary has."""
    if small_int(<PyObject*>id) < 0:
        id = checked_id(id)
    return small_int(<PyObject*>id)


cdef inline bint borrow(table, Py_buffer* view, const char* kinds) noexcept:
    """Whether `table` is a 2-D buffer of native items of one of these kinds, of 4 or 8 bytes."""
    cdef const char* kind
    if not PyObject_CheckBuffer(table):
        return False
    if try_buffer(<PyObject*>table, view, PyBUF_RECORDS_RO) < 0:
        PyErr_Clear()  # reading it as lists works, or says what is wrong
        return False
    if view.ndim == 2 and view.shape[1] and view.strides != NULL and view.format != NULL:
        kind = view.format + (view.format[0] == c"=")  # numpy's mark of an unaligned array
        if view.itemsize in (4, 8) and strlen(kind) == 1 and memchr(kinds, kind[0], strlen(kinds)):
            return True
    PyBuffer_Release(view)
    return False


# A cell may be unaligned: vLLM leaves arrays where they lie in the engine's message.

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
