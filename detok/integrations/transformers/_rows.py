"""One row of a batch: its text, its padding and its end."""

import copy
from collections.abc import Iterable

import detok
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
    """With known end ids, it stops at the first. With guessed ones it cannot be sure, so in a
    batch it holds back ids that look like padding, and shows them if other ids follow.
    """

    def __init__(
        self, index: int, request: detok.Detokenizer, settings: Settings, is_alone: bool
    ) -> None:
        self.finished = False  # it takes no more ids
        self._is_out = False  # its last piece has been sent
        self._index = index
        self._request = request
        self._settings = settings
        self._may_be_padded = settings.is_guess and not is_alone
        with_pad = settings.end_ids | {settings.pad_id} if settings.is_guess else settings.end_ids
        self._signs_of_end = with_pad if settings.pad_is_special else settings.end_ids
        self._padding = with_pad if self._may_be_padded else self._signs_of_end
        self._looks_ended = False
        self._held: list[int] = []
        self._prompt_streams: list[detok.DecodeStream] = []

    def show_prompt(self, vocab: detok.Vocab, prompt: list[int], skip: bool) -> list[RowText]:
        """The prompt's text. Its end may depend on the output: a cut character, or a space.

        So the first output ids go to two streams, one that shows the prompt and one that does not.
        What only the first gives is the rest of the prompt.
        """
        self._prompt_streams = [detok.DecodeStream(vocab, ids, skip) for ids in (None, prompt)]
        text = self._prompt_streams[0].step(prompt)
        return [self._piece("content", 0, text)] if text else []

    def take(self, ids: list[int]) -> list[RowText]:
        """The text that the row's next ids add."""
        if self.finished:
            return []
        if self._looks_ended or not self._signs_of_end.isdisjoint(ids):
            ids = self._without_padding(ids)
        pieces = self._rest_of_prompt(ids) if self._prompt_streams else []
        for part in self._request.update_parts(ids):
            pieces.append(self._piece(*part))
        if self._request.finished or (self._looks_ended and not self._settings.is_guess):
            return self.finish("stop", pieces)
        return pieces

    def would_stop(self, ids: list[int]) -> bool:
        """Whether a stop string would have ended the row after these ids. Changes nothing."""
        if self.finished or (self._held and self._padding.issuperset(ids)):
            return self.finished
        twin = copy.copy(self._request)
        twin.update(self._held + ids)
        return twin.finished

    def finish(self, reason: str, pieces: Iterable[RowText] = ()) -> list[RowText]:
        """`pieces` and the row's last ones, unless those are out already."""
        if self._is_out:
            return []
        request = self._request
        pieces = [*pieces, *(self._rest_of_prompt(None) if self._prompt_streams else ())]
        # Another criterion may have ended the row inside a tool call, which must then stay open.
        rest = request.update_parts((), "stop" if self._looks_ended else reason)
        pieces += [self._piece(*part) for part in rest]
        pieces = pieces or [self._piece(request.section, 0, "")]
        pieces[-1].finish_reason = "stop" if self.finished else request.finish_reason
        pieces[-1].stop_reason = request.stop_reason
        self.finished = self._is_out = True
        return pieces

    def _rest_of_prompt(self, ids: list[int] | None) -> list[RowText]:
        """`ids` is None at the end of the row."""
        streams = self._prompt_streams
        whole, output = [(one.flush() if ids is None else one.step(ids)) or "" for one in streams]
        if output:
            streams.clear()
        text = whole[: max(len(whole) - len(output), 0)]
        return [self._piece("content", 0, text)] if text else []

    def _piece(self, section: str, number: int, text: str) -> RowText:
        piece = RowText(text)
        if self._index or section != "content":  # else the class's defaults save a __dict__
            piece.row, piece.section, piece.number = self._index, section, number
        return piece

    def _without_padding(self, ids: list[int]) -> list[int]:
        shown: list[int] = []
        for id in ids:
            is_first_end = id in self._settings.end_ids and not self._looks_ended
            self._looks_ended = id in (self._padding if self._looks_ended else self._signs_of_end)
            self._held.append(id)
            if is_first_end or not (self._looks_ended and self._may_be_padded):
                shown += self._held
                self._held.clear()
            if self._looks_ended and not self._settings.is_guess:
                break
        return shown
