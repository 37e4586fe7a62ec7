"""Logprobs in any form that cannot be read as two buffers, and each Vocab's cache of entries."""

import weakref
from collections.abc import Sequence
from typing import Any

from detok._core import Vocab
from detok._describe import describe
from detok.integrations._common._json import LogprobEntries

_ENTRIES: weakref.WeakKeyDictionary[Vocab, LogprobEntries] = weakref.WeakKeyDictionary()


def entries_for(vocab: Vocab) -> LogprobEntries:
    """The one cache of `vocab`, which goes when that does."""
    found = _ENTRIES.get(vocab)
    if found is None:
        weak = weakref.proxy(vocab)
        made = LogprobEntries(lambda id: (weak.token_texts([id])[0], weak.token_bytes(id)))
        found = _ENTRIES.setdefault(vocab, made)
    return found


def items_of(table: Any) -> tuple[Any, ...]:
    """The rows of a table, or the numbers of a row."""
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
