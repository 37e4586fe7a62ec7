"""Ends a reply's ids before a stop string.

An engine looks for stop strings in the text that the model wrote, markup included. A format's
request sees other text, such as the JSON that it makes of tagged values, so it is given no stop
strings, but ids that spell the model's text up to the stop.
"""

import functools
from collections.abc import Sequence
from typing import Any

from detok import Detokenizer, Vocab


class IdsBeforeStop:
    """`options` are a `Detokenizer`'s, with the stop strings."""

    def __init__(self, vocab: Vocab, prompt_ids: Sequence[int] | None, **options: Any) -> None:
        self._vocab, self._finder = vocab, Detokenizer(vocab, prompt_ids, **options)
        self._held: list[int] = []
        self._text = ""  # the part of the held ids' text that is before any stop

    @property
    def has_stopped(self) -> bool:
        return self._finder.finished

    def release(self, ids: Sequence[int], is_last: bool) -> list[int]:
        """Takes the next ids, and returns those that no stop string can reach any more."""
        released: list[int] = []
        for id in ids:
            self._text += self._finder.update((id,))
            self._held.append(id)
            if self._finder.finished:
                held, text, self._held, self._text = self._held, self._text, [], ""
                return released + spelled(self._vocab, text.encode(), held)
            if not self._finder.holds_text:
                released += self._held
                self._held, self._text = [], ""
        return released + self._held if is_last else released


def spelled(vocab: Vocab, text: bytes, ids: list[int]) -> list[int]:
    """The first of `ids` that fit in `text`, and then an id for each byte that is left."""
    kept, at = [], 0
    for id in ids:
        if not text.startswith(piece := vocab.token_bytes(id), at):
            break
        kept.append(id)
        at += len(piece)
    if at < len(text):
        byte_ids = _byte_ids(vocab)
        kept += [byte_ids[byte] for byte in text[at:] if byte in byte_ids]
    return kept


@functools.lru_cache(maxsize=4)
def _byte_ids(vocab: Vocab) -> dict[int, int]:
    pieces = enumerate(map(vocab.token_bytes, range(len(vocab))))
    return {piece[0]: id for id, piece in pieces if len(piece) == 1}
