"""The forms in which `detok decode` prints an update."""

import json
from collections.abc import Sequence

from detok import DecodeStream, Detokenizer, Part, Vocab
from detok._cli._console import is_terminal, pad, write

# JSON allows these in a string, but Python's `splitlines` would cut the record at them.
_ESCAPED_LINE_ENDS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}
_ID_WIDTH = 7
_TEXT_WIDTH = 20


class Output:
    """Prints the content as plain text."""

    _line_is_open = False

    def write(self, request: Detokenizer, ids: Sequence[int], parts: list[Part]) -> None:
        self._print(_content(parts))

    def close(self) -> None:
        if self._line_is_open and is_terminal():
            write()

    def _print(self, text: str) -> None:
        if text:
            write(text, end="")
            self._line_is_open = not text.endswith("\n")


class LabelledParts(Output):
    """Starts a line with its name for each new part, and prints its text as it arrives."""

    _open_part: tuple[str, int] | None = None

    def write(self, request: Detokenizer, ids: Sequence[int], parts: list[Part]) -> None:
        for section, number, text in parts:
            if (section, number) != self._open_part:
                self.close()
                self._print(f"{section}: ")
                self._open_part = section, number
            self._print(text)

    def close(self) -> None:
        if self._line_is_open:
            self._print("\n")


class JsonLines(Output):
    def __init__(self, with_parts: bool) -> None:
        self._with_parts = with_parts

    def write(self, request: Detokenizer, ids: Sequence[int], parts: list[Part]) -> None:
        delta: dict[str, object] = {
            "text": _content(parts),
            "token_ids": list(ids),
            "finish_reason": request.finish_reason,
            "stop_reason": request.stop_reason,
        }
        if self._with_parts:
            delta["parts"] = [part._asdict() for part in parts]
        write(json.dumps(delta, ensure_ascii=False).translate(_ESCAPED_LINE_ENDS))


class TokenTable(Output):
    """Its columns have fixed widths, because a row goes out before the next is known."""

    def __init__(self, vocab: Vocab) -> None:
        self._vocab = vocab
        write(_row("id", "text", "bytes"))

    def write(self, request: Detokenizer, ids: Sequence[int], parts: list[Part]) -> None:
        for id, text in zip(ids, self._vocab.token_texts(ids), strict=True):
            stream = DecodeStream(self._vocab)
            stream.step(id)
            if stream.unknown_ids:
                write(_row(str(id), "(unknown id)", ""))
            else:
                write(_row(str(id), repr(text), self._vocab.token_bytes(id).hex(" ")))


def _content(parts: list[Part]) -> str:
    return "".join(part.text for part in parts if part.section == "content")


def _row(id: str, text: str, raw: str) -> str:
    return f"{id:>{_ID_WIDTH}}  {pad(text, _TEXT_WIDTH)}  {raw}".rstrip()
