"""Stored pickles of a `Vocab` name this module's `_unpickle`."""

import zlib
from pickle import UnpicklingError

from detok._core import Vocab
from detok._stored.vocab import spec_from

_DAMAGE = (ValueError, TypeError, LookupError, AttributeError, RecursionError, zlib.error)


def _unpickle(*stored: object) -> Vocab:
    try:
        return Vocab(spec_from(stored))
    except _DAMAGE as error:
        raise UnpicklingError(f"this pickled Vocab is damaged: {error}") from error
