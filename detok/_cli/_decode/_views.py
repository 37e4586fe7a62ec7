"""The forms in which `detok decode` prints an update."""

import json
import sys
from collections.abc import Sequence

from detok import Detokenizer, Part, Vocab
from detok._cli._console import pad
from detok._parts import CONTENT, CallEnd, joined

Chunk = Sequence[Part | CallEnd]
_to_json = json.JSONEncoder(ensure_ascii=False).encode

# JSON allows these in a string, but Python's `splitlines` would cut the record at them.
_ESCAPED_LINE_ENDS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


class View:
    """Prints the content as plain text."""

    _line_is_open = False

    def write(self, request: Detokenizer, ids: Sequence[int], chunk: Chunk) -> None:
        if text := _content(chunk):
            self._print(text)

    def end_reply(self, is_last: bool) -> None:
        if self._line_is_open and (not is_last or sys.stdout.isatty()):
            self._print("\n")

    def _print(self, text: str) -> None:
        sys.stdout.write(text)
        self._line_is_open = not text.endswith("\n")


class LabelledParts(View):
    """Starts a line with its name for each new part, and prints its text as it arrives."""

    _open_part: tuple[str, int] | None = None

    def write(self, request: Detokenizer, ids: Sequence[int], chunk: Chunk) -> None:
        for item in chunk:
            label, number, text = item if isinstance(item, Part) else ("not whole", *item)
            if not text:
                continue
            if (label, number) != self._open_part:
                self._print("\n" * self._line_is_open + f"{label}: ")
                self._open_part = label, number
            self._print(text)

    def end_reply(self, is_last: bool) -> None:
        sys.stdout.write("\n" * self._line_is_open + ("" if is_last else "\n"))
        self._line_is_open, self._open_part = False, None


class JsonLines(View):
    def __init__(self, with_parts: bool) -> None:
        self._with_parts = with_parts

    def write(self, request: Detokenizer, ids: Sequence[int], chunk: Chunk) -> None:
        delta: dict[str, object] = {
            "text": _content(chunk),
            "token_ids": list(ids),
            "finish_reason": request.finish_reason,
            "stop_reason": request.stop_reason,
        }
        if self._with_parts:
            parts = joined([item for item in chunk if isinstance(item, Part)])
            delta["parts"] = [part._asdict() for part in parts]
        if ends := [item for item in chunk if isinstance(item, CallEnd) and item.problem]:
            delta["not_whole"] = [end._asdict() for end in ends]
        line = _to_json(delta)
        self._print((line if line.isascii() else line.translate(_ESCAPED_LINE_ENDS)) + "\n")


class TokenTable(View):
    """Its columns have fixed widths, because a row goes out before the next is known."""

    def __init__(self, vocab: Vocab) -> None:
        self._vocab = vocab
        self._print_row("id", "text", "bytes")

    def write(self, request: Detokenizer, ids: Sequence[int], chunk: Chunk) -> None:
        for id in ids:
            shown = "(unknown id)" if (text := self._vocab._text_of(id)) is None else repr(text)
            self._print_row(str(id), shown, self._vocab.token_bytes(id).hex(" "))

    def _print_row(self, id: str, text: str, data: str) -> None:
        self._print(f"{id:>7}  {pad(text, 20)}  {data}".rstrip() + "\n")


def _content(chunk: Chunk) -> str:
    return "".join([item.text for item in chunk if isinstance(item, Part) and item[0] == CONTENT])
