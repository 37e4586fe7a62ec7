"""One row of a batch: its text, its padding and its end."""

import copy
from collections.abc import Iterable

import detok
from detok.integrations.transformers._echo import PromptEcho
from detok.integrations.transformers._settings import Settings


class RowText(str):
    """A piece of text, with the row of the batch and the section that it belongs to.

    A row's last piece, which may be empty, has a `finish_reason`.
    """

    row: int = 0
    section: str = "content"
    number: int = 0
    """Counts the occurrences of a section in its row, or its tool calls, from 0."""

    finish_reason: str | None = None
    """"stop" after a stop or an end token, "abort" after `cancel`, else "length"."""

    stop_reason: str | int | None = None
    """The streamer's stop string, or the id of its format's end token, that ended the row."""


class Row:
    def __init__(
        self,
        index: int,
        request: detok.Detokenizer,
        echo: PromptEcho | None,
        settings: Settings,
        is_alone: bool,
    ) -> None:
        self.finished = False  # it takes no more ids
        self._is_out = False  # its last piece has been sent
        self._index = index
        self._request = request
        self._echo = echo  # None once all of the prompt is out, or if it is skipped
        self._end_ids = settings.end_ids
        self._is_guess = settings.is_guess
        # With known end ids, the row stops at the first. With guessed ones it cannot be sure, so in
        # a batch it holds back ids that look like padding, and shows them if other ids follow.
        self._may_be_padded = settings.is_guess and not is_alone
        pads = {settings.pad_id} if settings.is_guess else set()
        self._signs_of_end = self._end_ids | pads if settings.pad_is_special else self._end_ids
        self._padding = self._end_ids | pads if self._may_be_padded else self._signs_of_end
        self._looks_ended = self._is_closed = False
        self._held: list[int] = []

    def start(self) -> list[RowText]:
        return self._pieces(self._echo.start if self._echo else "", ())

    def take(self, ids: list[int]) -> list[RowText]:
        """The text that the row's next ids add."""
        if self.finished:
            return []
        if self._looks_ended or not self._signs_of_end.isdisjoint(ids):
            ids = self._without_padding(ids)
        parts = self._request.update_parts(ids)
        prompt = ""
        if self._echo is not None:
            prompt = self._echo.rest(ids)
            if self._echo.complete:
                self._echo = None
        if self._request.finished or (self._looks_ended and not self._is_guess):
            return self.finish("stop", prompt, parts)
        return self._pieces(prompt, parts)

    def would_stop(self, ids: list[int]) -> bool:
        """Whether a stop string would have ended the row after these ids. Changes nothing."""
        if self.finished or (self._held and self._padding.issuperset(ids)):
            return self.finished
        twin = copy.copy(self._request)
        twin.update(self._held + ids)
        return twin.finished

    def close(self) -> None:
        """Another criterion has ended the row, so the ids that follow are padding."""
        self.finished = self._is_closed = True

    def finish(
        self, reason: str, prompt: str = "", parts: Iterable[detok.Part] = ()
    ) -> list[RowText]:
        """The row's last pieces, unless they are out already."""
        if self._is_out:
            return []
        self.finished = self._is_out = True
        request = self._request
        if self._echo is not None:
            prompt += self._echo.flush()
        # Another criterion may end a row inside a tool call, which must then stay open.
        rest = request.update_parts((), "stop" if self._looks_ended else reason)
        pieces = self._pieces(prompt, [*parts, *rest]) or [self._piece("", request.section)]
        pieces[-1].finish_reason = "stop" if self._is_closed else request.finish_reason
        pieces[-1].stop_reason = request.stop_reason
        return pieces

    def _pieces(self, prompt: str, parts: Iterable[detok.Part]) -> list[RowText]:
        pieces = [self._piece(prompt)] if prompt else []
        for section, number, text in parts:
            pieces.append(self._piece(text, section, number))
        return pieces

    def _piece(self, text: str, section: str = "content", number: int = 0) -> RowText:
        piece = RowText(text)
        if self._index or section != "content":  # else the class's defaults save a __dict__
            piece.row, piece.section, piece.number = self._index, section, number
        return piece

    def _without_padding(self, ids: list[int]) -> list[int]:
        shown: list[int] = []
        for id in ids:
            is_first_end = id in self._end_ids and not self._looks_ended
            self._looks_ended = id in (self._padding if self._looks_ended else self._signs_of_end)
            if self._looks_ended and self._may_be_padded and not is_first_end:
                self._held.append(id)
                continue
            shown += [*self._held, id]
            self._held.clear()
            if self._looks_ended and not self._is_guess:
                break
        return shown
