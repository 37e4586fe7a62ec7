"""Logprobs from a table of strings: for vLLM's own objects, or straight to JSON."""

cimport cython
from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from cpython.object cimport PyObject
from libc.math cimport INFINITY
from libc.stdint cimport int64_t
from libc.string cimport strchr

from detok._parts._ids cimport small_int
from detok._parts._utf8 cimport ends_with_mark
from detok.integrations._common._cells cimport id_at, value_at
from detok.integrations._common._json cimport JsonWriter, put_literal, reserve

cdef enum:
    CONTEXT_IDS = 4  # how far back vLLM looks to mend a string that ends in U+FFFD
    NO_ID = -1  # fills the end of a row that named an id twice

cdef double LOWEST_LOGPROB = -9999.0


@cython.final
cdef class LogprobDecoder:
    """Takes the tokenizer's place in one request's `LogprobsProcessor`.

    vLLM still corrects the strings that end in U+FFFD by its own rule, through `decode`.
    """

    cdef list _strings
    cdef object _vocab  # None if only the tokenizer knows how it decodes
    cdef object _tokenizer

    def __cinit__(self, list strings not None, vocab, tokenizer):
        self._strings = strings
        self._vocab = vocab
        self._tokenizer = tokenizer

    def strings(self, list ids not None):
        """Each id's string. An unknown id's is empty."""
        return [self._string(id) for id in ids]

    def final_strings(self, list rows not None):
        """The `strings` of all rows in one list, or None if vLLM has to correct any."""
        cdef list strings = []
        for row in rows:
            for id in <list?>row:
                string = self._string(id)
                if ends_with_mark(string):
                    return None
                strings.append(string)
        return strings

    def decode(self, list ids not None):
        """What the tokenizer's `decode` gives, passing over unknown ids."""
        if self._vocab is not None:
            return self._vocab.decode(ids, False)
        try:
            return self._tokenizer.decode([id for id in ids if self._is_known(id)])
        except Exception:  # a hole in the vocabulary; raising would end every request
            return ""

    cdef inline bint _is_known(self, id) except -1:
        return 0 <= small_int(<PyObject*>id) < len(self._strings)

    cdef inline str _string(self, id):
        return self._strings[small_int(<PyObject*>id)] if self._is_known(id) else ""


@cython.final
cdef class LogprobRows:
    """One choice's logprobs, from the engine's arrays to the JSON that stock would write.

    A row is the sampled id and its rivals. Stock puts them in a dict, so each id comes once.
    """

    def __cinit__(self, processor, tables):
        self._processor = processor
        self._strings = tables.logprob_strings
        self._entries = tables.logprob_entries
        self._width = processor.num_logprobs + 1
        self._kept = JsonWriter()
        if self._strings is None or self._entries is None or self._width < 1:
            raise ValueError("these logprobs cannot be written from a table")

    cdef bint keep(self, object lists, list ids) except -1:
        """Copies a row for each id. If anything about them is unusual, it returns False."""
        cdef Py_buffer id_view, value_view
        cdef Py_ssize_t at, count = len(ids), size = count * self._width * sizeof(Score)
        cdef Score* row = <Score*>reserve(self._kept, size)
        PyObject_GetBuffer(lists[0], &id_view, PyBUF_RECORDS_RO)
        try:
            PyObject_GetBuffer(lists[1], &value_view, PyBUF_RECORDS_RO)
            try:
                if not (
                    is_table(&id_view, b"ilq", count, self._width)
                    and is_table(&value_view, b"fd", count, self._width)
                ):
                    return False
                for at in range(count):
                    if not self._read_row(row, &id_view, &value_view, at):
                        return False
                    if row.id != ids[at]:
                        return False
                    row += self._width
            finally:
                PyBuffer_Release(&value_view)
        finally:
            PyBuffer_Release(&id_view)
        self._kept.length += size
        self._unknown_to_stock += count
        return True

    cdef void drop(self, Py_ssize_t count) noexcept:
        """Undoes the last `keep`."""
        self._kept.length -= count * self._width * sizeof(Score)
        self._unknown_to_stock -= count

    cdef int tell_stock(self, list ids) except -1:
        """Gives stock the ids that it would look back at. It reads no more of an earlier row."""
        cdef Py_ssize_t count = min(self._unknown_to_stock, <Py_ssize_t>CONTEXT_IDS)
        self._processor.logprobs.extend([{id: None} for id in ids[len(ids) - count:]])
        self._unknown_to_stock = 0
        return 0

    cdef int write_for_chat(self, JsonWriter out, list ids, Py_ssize_t start) except -1:
        """Writes and forgets the kept rows, of which the first is that of `ids[start]`."""
        cdef Score* row = <Score*>self._kept.data
        cdef Py_ssize_t at, column
        put_literal(out, b'{"content":[')
        for at in range(start, start + self._count()):
            if at > start:
                put_literal(out, b",")
            self._open_entry(out, row, ids, at)
            put_literal(out, b',"top_logprobs":[')
            for column in range(self._width - 1):
                if row[column].id == NO_ID:
                    break
                if column:
                    put_literal(out, b",")
                self._open_entry(out, row + column, ids, at)
                put_literal(out, b"}")
            put_literal(out, b"]}")
            row += self._width
        self._kept.clear()
        return put_literal(out, b"]}")

    cdef Py_ssize_t write_for_completion(
        self, JsonWriter out, list ids, Py_ssize_t start, Py_ssize_t offset
    ) except -1:
        """The same for a completion. It takes the first token's text offset, and gives the next."""
        cdef Score* rows = <Score*>self._kept.data
        cdef Score* score
        cdef Py_ssize_t at, column, count = self._count()
        cdef dict best
        cdef list tokens = [
            self._string(rows[at * self._width].id, ids, start + at) for at in range(count)
        ]
        put_literal(out, b'{"text_offset":[')
        for at in range(count):
            out.integer(offset)
            offset += len(<str>tokens[at])
            end_item(out, at + 1 == count, b'],"token_logprobs":[')
        for at in range(count):
            out.number(rows[at * self._width].logprob)
            end_item(out, at + 1 == count, b'],"tokens":[')
        for at in range(count):
            out.string(tokens[at])
            end_item(out, at + 1 == count, b'],"top_logprobs":[')
        for at in range(count):
            best = {}  # ids with the same string share a key
            for column in range(self._width):
                score = rows + at * self._width + column
                if score.id != NO_ID:
                    token = self._string(score.id, ids, start + at)
                    best[token] = max(score.logprob, <double>best.get(token, LOWEST_LOGPROB))
            put_literal(out, b"{")
            for column, (token, logprob) in enumerate(best.items(), 1):
                out.string(token)
                put_literal(out, b":")
                out.number(logprob)
                end_item(out, column == len(best), b"}")
            end_item(out, at + 1 == count, b"]}")
        self._kept.clear()
        return offset

    @cython.cdivision(True)
    cdef Py_ssize_t _count(self) noexcept:
        return self._kept.length // (self._width * <Py_ssize_t>sizeof(Score))

    cdef bint _read_row(
        self, Score* row, Py_buffer* ids, Py_buffer* values, Py_ssize_t at
    ) noexcept:
        cdef Py_ssize_t column, place, count = 0
        cdef Score score
        for column in range(self._width):
            score = Score(id_at(ids, at, column), value_at(values, at, column))
            if not (0 <= score.id < len(self._strings) and score.logprob < INFINITY):
                return False
            score.logprob = max(score.logprob, LOWEST_LOGPROB)
            place = 0
            while place < count and row[place].id != score.id:
                place += 1
            row[place] = score
            count += place == count
        for place in range(count, self._width):
            row[place].id = NO_ID
        return True

    cdef int _open_entry(self, JsonWriter out, Score* score, list ids, Py_ssize_t at) except -1:
        if not ends_with_mark(self._strings[score.id]):
            return self._entries.open(out, score.id, score.logprob)
        token = self._string(score.id, ids, at)
        return out.open_logprob(token, token.encode("utf-8", "replace"), score.logprob)

    cdef str _string(self, int64_t id, list ids, Py_ssize_t at):
        """The string of an id that was a choice for `ids[at]`."""
        cdef str string = self._strings[id]
        if not ends_with_mark(string):
            return string
        return self._processor._correct_decoded_token(id, ids[max(0, at - CONTEXT_IDS):at])


cdef inline int end_item(JsonWriter out, bint is_last, const char* after_last) except -1:
    return put_literal(out, after_last) if is_last else put_literal(out, b",")


cdef bint is_table(Py_buffer* view, const char* kinds, Py_ssize_t rows, Py_ssize_t width) noexcept:
    return (
        view.ndim == 2
        and view.shape[0] == rows
        and view.shape[1] >= width
        and view.itemsize in (4, 8)
        and strchr(kinds, view.format[view.format[0] == c"="]) != NULL
    )
