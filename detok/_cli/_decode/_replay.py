"""Feeds updates to a request, and warns about ids that gave no text by surprise."""

from collections.abc import Iterable

import detok
from detok._cli._console import count_of, report
from detok._cli._decode._output import Output
from detok._cli._decode._updates import Update
from detok._cli._errors import CommandError, shorten


class Replay:
    """`stop_token_ids` are the ids that may end the input with no warning. None means any."""

    def __init__(
        self,
        vocab: detok.Vocab,
        request: detok.Detokenizer,
        output: Output,
        stop_token_ids: Iterable[int] | None,
    ) -> None:
        self._vocab = vocab
        self._request = request
        self._output = output
        self._stop_ids = None if stop_token_ids is None else {*stop_token_ids, *vocab.eos_ids}
        self._first_unknown_line = 0
        self._last_line = 0

    def run(self, updates: Iterable[Update]) -> None:
        try:
            for update in updates:
                self._take(update)
                # After the input's own finish, reading on lets the parser refuse what follows.
                if self._request.finished and update.finish_reason is None:
                    break
        except (CommandError, KeyboardInterrupt, MemoryError):
            self._finish("abort")
            raise
        self._finish("length")

    def _take(self, update: Update) -> None:
        request = self._request
        consumed = request.num_tokens
        parts = request.update_parts(update.token_ids, update.finish_reason)
        self._last_line = update.line
        if request.unknown_ids and not self._first_unknown_line:
            self._first_unknown_line = update.line
        self._output.write(update.token_ids[: request.num_tokens - consumed], parts)

    def _finish(self, reason: str) -> None:
        if not self._request.finished:
            self._take(Update(self._last_line, (), reason))
        self._output.close()
        if unknown := self._request.unknown_ids:
            report(
                f"warning: skipped {count_of(unknown, 'unknown id')}, starting on line "
                f"{self._first_unknown_line}; is this the right tokenizer?"
            )
        if isinstance(id := self._request.stop_reason, int) and self._is_ordinary(id):
            text = shorten(self._vocab.token_texts([id])[0])
            report(
                f"warning: line {self._last_line}: the ordinary token {id} ({text!r}) was taken "
                "for the stop token and left out; --include-stop-str-in-output prints it"
            )

    def _is_ordinary(self, id: int) -> bool:
        if self._stop_ids is None or id in self._stop_ids:
            return False
        return self._vocab.decode([id, id]) != ""  # twice: the start of a text may lose a space
