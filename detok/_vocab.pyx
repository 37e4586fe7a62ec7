"""`Vocab`: a compiled vocabulary, which any number of streams and threads share."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from pickle import UnpicklingError

from detok._parts._errors import describe
from detok._parts._limits import MAX_TOKEN_ID
from detok._kernels._snapshot import DAMAGE, spec_from, stored_form
from detok._kernels._spec import TableSpec, WindowSpec

cimport cython

from detok._parts._ids cimport IdBatch, checked_flag, checked_id
from detok._kernels._kernel cimport State, state_init
from detok._kernels._table cimport Table
from detok._parts._text cimport text_clear, text_take
from detok._kernels._window cimport Window


cdef object spec_of_pieces(object pieces, object special_ids):
    if isinstance(pieces, Mapping) or isinstance(pieces, (set, frozenset, str, bytes)):
        raise TypeError(f"pieces must list the bytes of each id in order, not {describe(pieces)}")
    # One more than the limit is enough to be refused, however long the iterable.
    pieces = tuple(islice(pieces, MAX_TOKEN_ID + 2))
    special_texts = {}
    for id in special_ids:
        id = checked_id(id)
        piece = pieces[id] if 0 <= id < len(pieces) else None
        special_texts[id] = piece.decode("utf-8", "replace") if isinstance(piece, bytes) else ""
    return TableSpec(pieces, special_texts)


@cython.final
@cython.no_gc_clear
cdef class Vocab:
    """A vocabulary compiled for streaming. Build it once, with `detok.load`, and share it.

    `Vocab(pieces, special_ids=())` makes one from your own table: the bytes of each id, or None
    where an id has no token.
    """

    def __cinit__(self, pieces, special_ids=()):
        spec = pieces
        if not isinstance(spec, (TableSpec, WindowSpec)):
            spec = spec_of_pieces(pieces, special_ids)
        self.prototype = Window(spec) if isinstance(spec, WindowSpec) else Table(spec)
        self.added_texts = {checked_id(id): str(text) for id, text in spec.added_texts.items()}
        self.eos_ids = frozenset([checked_id(id) for id in spec.eos_ids])

    @property
    def kernel(self):
        """Either "table", or "window" if every step calls the tokenizer's own decode."""
        return "table" if type(self.prototype) is Table else "window"

    def decode(self, ids, skip_special_tokens=True):
        """The text of `ids`: the same that a stream gives."""
        cdef IdBatch batch = IdBatch.__new__(IdBatch)
        cdef Kernel kernel = self.prototype.fork()
        cdef State state
        state_init(&state, checked_flag(skip_special_tokens, "skip_special_tokens"))
        batch.load(ids)
        try:
            kernel.push_all(&state, batch.values, batch.count)
            kernel.flush(&state)
            return text_take(&state.text, 0)
        finally:
            text_clear(&state.text)

    def token_bytes(self, id):
        """A token's raw bytes, as in the middle of a text. Empty for an unknown id."""
        id = checked_id(id)
        return self.prototype.token_bytes(id) if 0 <= id <= MAX_TOKEN_ID else b""

    def token_texts(self, ids):
        """The text of each id alone, with its leading space. Empty for an unknown id."""
        cdef IdBatch batch = IdBatch.__new__(IdBatch)
        cdef Py_ssize_t index
        batch.load(ids)
        return [self.prototype.token_text(batch.values[index]) for index in range(batch.count)]

    def __len__(self):
        return self.prototype.size

    def __bool__(self):
        return True  # a source that does not tell its size is still a vocabulary

    def __repr__(self):
        return f"<detok.Vocab of {len(self)} ids, {self.kernel} kernel>"

    def __sizeof__(self):
        table_bytes = (<Table>self.prototype).bytes_used() if self.kernel == "table" else 0
        return object.__sizeof__(self) + table_bytes

    def __copy__(self):
        return self

    def __deepcopy__(self, memo):
        return self

    def __reduce__(self):
        if self.kernel == "table":
            spec = (<Table>self.prototype).spec()
            spec = replace(spec, added_texts=self.added_texts, eos_ids=self.eos_ids)
            return _unpickle, stored_form(spec)
        return _unpickle, stored_form((<Window>self.prototype).spec)


def _unpickle(*stored):
    # Stored pickles name this function, so it keeps its name and its module.
    try:
        return Vocab(spec_from(stored))
    except DAMAGE as error:
        raise UnpicklingError(f"this pickled Vocab is damaged: {error}") from error


cdef Vocab checked_vocab(object vocab):
    if type(vocab) is not Vocab:
        raise TypeError(
            f"vocab must be a detok.Vocab, not {type(vocab).__name__}: "
            "make one with detok.load(tokenizer), once, and share it"
        )
    return <Vocab>vocab
