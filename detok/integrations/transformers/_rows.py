"""One row of a batch: its text, its padding and its end."""

from dataclasses import dataclass

import detok
from detok.integrations.transformers._echo import PromptEcho


class RowText(str):
    """A piece of text, and the row of the batch that it belongs to.

    A row's last piece, which may be empty, has a `finish_reason`.
    """

    row: int = 0
    finish_reason: str | None = None
    """"stop" after a stop string or an end token, else "length"."""

    stop_reason: str | int | None = None
    """The stop string that ended the row."""


@dataclass(frozen=True)
class Markers:
    """The ids with which `generate` ends a row and then fills it."""

    ends: frozenset[int]
    pads: frozenset[int]
    certain: bool
    """False if they are a guess from the tokenizer, which `generate` need not follow."""


class Row:
    def __init__(
        self, index: int, detokenizer: detok.Detokenizer, echo: PromptEcho | None, markers: Markers
    ) -> None:
        self._index = index
        self.detokenizer = detokenizer
        self.echo = echo  # None once all of the prompt is out, or if it is skipped
        self._markers = markers
        self._watched = markers.ends | markers.pads
        self._at_end = False  # the last id shown looks like an end token
        self._held: list[int] = []  # padding, unless other ids follow

    def take(self, ids: list[int]) -> RowText | None:
        """The text that the row's next ids add, if any."""
        if self.detokenizer.finished:
            return None
        if self._held or self._at_end or not self._watched.isdisjoint(ids):
            ids = self._without_padding(ids)
        text = self.detokenizer.update(ids)
        if self.echo is not None:
            text = self.echo.rest(ids) + text
            if self.echo.complete:
                self.echo = None
        if self.detokenizer.finished or (self._at_end and self._markers.certain):
            return self._last_piece(text)
        return self.piece(text) if text else None

    def finish(self) -> RowText | None:
        """The row's last piece, unless that is out already."""
        return None if self.detokenizer.finished else self._last_piece("")

    def piece(self, text: str) -> RowText:
        piece = RowText(text)
        if self._index:
            piece.row = self._index
        return piece

    def _last_piece(self, text: str) -> RowText:
        if self.echo is not None:
            text += self.echo.flush()
        piece = self.piece(text + self.detokenizer.finish())
        piece.finish_reason = (
            "stop" if self._at_end or self._held else self.detokenizer.finish_reason
        )
        piece.stop_reason = self.detokenizer.stop_reason
        return piece

    def _without_padding(self, ids: list[int]) -> list[int]:
        shown: list[int] = []
        for id in ids:
            if self._at_end and self._markers.certain:
                break
            ends = id in self._markers.ends
            after_end = (self._held or self._at_end) and not self._markers.certain
            if id in self._watched and (after_end or not ends):
                self._held.append(id)
            else:
                shown += [*self._held, id]
                self._held.clear()
                self._at_end = ends
        return shown
