"""The forms in which `detok decode` prints an update."""

import json
from collections.abc import Sequence

from detok import DecodeStream, Detokenizer, Part, Vocab
from detok._cli._console import is_terminal, pad, write
from detok._parts import CONTENT, CallEnd, joined

Chunk = Sequence[Part | CallEnd]
_to_json = json.JSONEncoder(ensure_ascii=False).encode

# JSON allows these in a string, but Python's `splitlines` would cut the record at them.
_ESCAPED_LINE_ENDS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}
_ID_WIDTH = 7
_TEXT_WIDTH = 20


class View:
    """Prints the content as plain text."""

    _line_is_open = False

    def write(self, request: Detokenizer, ids: Sequence[int], chunk: Chunk) -> None:
        self._print(_content(chunk))

    def begin_next_reply(self) -> None:
        self._end_line()

    def close(self) -> None:
        if is_terminal():
            self._end_line()

    def _end_line(self) -> None:
        if self._line_is_open:
            self._print("\n")

    def _print(self, text: str) -> None:
        if text:
            write(text, end="", flush=False)
            self._line_is_open = not text.endswith("\n")


class LabelledParts(View):
    """Starts a line with its name for each new part, and prints its text as it arrives."""

    _open_part: tuple[str, int] | None = None

    def write(self, request: Detokenizer, ids: Sequence[int], chunk: Chunk) -> None:
        for item in chunk:
            if isinstance(item, Part):
                self._print_part(*item)
            elif item.problem:
                self._print_part("not whole", item.number, item.problem)

    def begin_next_reply(self) -> None:
        self._end_line()
        self._print("\n")
        self._open_part = None

    def close(self) -> None:
        self._end_line()

    def _print_part(self, label: str, number: int, text: str) -> None:
        if (label, number) != self._open_part:
            self._end_line()
            self._print(f"{label}: ")
            self._open_part = label, number
        self._print(text)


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
        self._print(_row("id", "text", "bytes"))

    def write(self, request: Detokenizer, ids: Sequence[int], chunk: Chunk) -> None:
        for id, text in zip(ids, self._vocab.token_texts(ids), strict=True):
            stream = DecodeStream(self._vocab)
            stream.step(id)
            if stream.unknown_ids:
                self._print(_row(str(id), "(unknown id)", ""))
            else:
                self._print(_row(str(id), repr(text), self._vocab.token_bytes(id).hex(" ")))


def _content(chunk: Chunk) -> str:
    return "".join([item.text for item in chunk if isinstance(item, Part) and item[0] == CONTENT])


def _row(id: str, text: str, raw: str) -> str:
    return f"{id:>{_ID_WIDTH}}  {pad(text, _TEXT_WIDTH)}  {raw}".rstrip() + "\n"
