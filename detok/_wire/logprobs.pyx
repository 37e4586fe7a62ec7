# Logprobs, from an engine's arrays or lists to OpenAI's JSON.

cdef extern from "cpython.h":
    int print_double "DETOK_PRINT_DOUBLE"(char* out, size_t size, const char* format, double value)

cdef enum:
    MOST_CACHED_BYTES = 4 << 20
    BYTES_BESIDE_ENTRY = 200  # for the objects and the dict that hold a cached entry

cdef double NO_PROBABILITY = -9999.0  # OpenAI's stand-in for what JSON cannot say


@cython.final
cdef class LogprobEntries:
    """Writes entries, and caches the JSON that names each token. Threads may share it.

    `spelling(token)` gives a token's text and its bytes.
    """

    cdef object _spelling
    cdef dict _openings
    cdef Py_ssize_t _size

    def __cinit__(self, spelling):
        self._spelling, self._openings = spelling, {}

    def json(self, list rows not None):
        """The entries for pairs of tokens and their logprobs. A logprob that is None is null."""
        cdef JsonWriter out = JsonWriter.__new__(JsonWriter)
        cdef Py_ssize_t at
        put_literal(out, b"[")
        for tokens, logprobs in rows:
            for at in range(len(tokens)):
                self._open(out, tokens[at], at)
                if logprobs[at] is None:
                    put_literal(out, b"null")
                else:
                    put_logprob(out, logprobs[at])
            close_entry(out, len(tokens))
        out._end_list(c"]")
        return out.take()

    cdef inline int _open(self, JsonWriter out, token, Py_ssize_t column) except -1:
        """Writes up to a token's logprob. A row's first token has the others inside its entry."""
        if column:
            out.raw(b',"top_logprobs":[' if column == 1 else b"},")
        return out.raw(self._openings.get(token) or self._new_opening(token))

    cdef bytes _new_opening(self, token):
        text, token_bytes = self._spelling(token)
        opening = b'{"token":%b,"bytes":%b,"logprob":' % (dumps(text), dumps([*token_bytes]))
        cdef Py_ssize_t size = len(opening) + BYTES_BESIDE_ENTRY
        with cython.critical_section(self):
            if self._size + size > MOST_CACHED_BYTES:
                self._openings.clear()
                self._size = 0
            if size <= MOST_CACHED_BYTES:
                self._size += size
                self._openings[token] = opening
        return opening


cdef object ENTRIES = weakref.WeakKeyDictionary()


cdef LogprobEntries entries_of(vocab):
    """The one cache of a `Vocab`, which goes when that does."""
    found = ENTRIES.get(vocab)
    if found is None:
        weak = weakref.proxy(vocab)
        made = LogprobEntries(lambda id: (weak.token_texts([id])[0], weak.token_bytes(id)))
        found = ENTRIES.setdefault(vocab, made)
    return found


cdef int put_logprob(JsonWriter out, double value) except -1:
    """17 digits read back as the same double, and C prints them faster than `repr` finds fewer."""
    cdef char* digits = <char*>reserve(out, MOST_DIGITS)
    cdef int length = print_double(digits, MOST_DIGITS, "%.17g", value)
    if memchr(digits, c".", length) == NULL:  # a whole number, no number, or another locale's
        return out.value(value if isfinite(value) else NO_PROBABILITY)
    out.text.end += length
    return 0


cdef inline int close_entry(JsonWriter out, Py_ssize_t width) except -1:
    return out.raw(b"}]}," if width > 1 else b',"top_logprobs":[]},')


cdef list write_entries(LogprobEntries entries, JsonWriter out, logprobs, Py_ssize_t count):
    """Writes an entry for each of an update's `count` ids, and gives the offsets around them."""
    if not isinstance(logprobs, (tuple, list)) or len(logprobs) != 2:
        raise TypeError(f"logprobs must be a pair (ids, values), not {describe(logprobs)}")
    cdef list id_rows = items_of(logprobs[0]), value_rows = items_of(logprobs[1])[:]
    cdef list ids, values, offsets = [out.text.end]
    cdef Py_ssize_t row, column
    for row in range(min(len(id_rows), len(value_rows))):
        ids, values = items_of(id_rows[row]), items_of(value_rows[row])
        if not 0 < len(ids) == len(values):
            raise ValueError(
                "a row of logprobs needs as many values as ids, and at least one, "
                f"but has {len(ids)} ids and {len(values)} values"
            )
        for column in range(len(ids)):
            entries._open(out, known_id(ids[column]), column)
            put_logprob(out, values[column])
        close_entry(out, column + 1)
        offsets.append(out.text.end)
    if not count == len(id_rows) == len(value_rows) == len(offsets) - 1:
        raise ValueError(
            f"logprobs must have a row for each of the update's {count} ids, "
            f"but have {len(id_rows)} rows of ids and {len(value_rows)} of values"
        )
    return offsets


cdef inline object known_id(id):
    """-1 for an integer that no vocabulary has."""
    if small_int(<PyObject*>id) < 0:
        id = checked_id(id)
    return id if small_int(<PyObject*>id) >= 0 else -1


cdef list items_of(table):
    """The rows of a table, or the numbers of a row."""
    if type(table) is list:
        return table
    check_on_cpu(table, "a table of logprobs")
    items = table.tolist() if hasattr(table, "tolist") else table
    if type(items) is list:
        return items
    if isinstance(items, Sequence) and not isinstance(items, (str, bytes)):
        return list(items)
    raise TypeError(
        "logprobs' ids and values must be 2-D, with a row for each id, "
        f"but {describe(table)} stands where a list should"
    )
