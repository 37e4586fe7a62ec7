"""Bytes to numbered lines. A line comes out as soon as its last byte is in. No I/O here."""

import codecs
import io
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from detok._cli._errors import InputError
from detok._limits import MAX_LINE_BYTES

_LINE_END = re.compile(r"\r\n?|\n")
_BYTE_ORDER_MARK = "\ufeff"

# Ids start with an ASCII character, so with no mark its zero bytes give the encoding away.
_WIDE_ENCODINGS = {
    "utf-32-le": re.compile(rb"(?:\xff\xfe|[^\0]\0)\0\0"),
    "utf-32-be": re.compile(rb"\0\0"),
    "utf-16-le": re.compile(rb"\xff\xfe|[^\0]\0"),
    "utf-16-be": re.compile(rb"\xfe\xff|\0"),
}
_SURELY_UTF8 = re.compile(rb"[\x01-\x7f]{2}")


class Line(NamedTuple):
    number: int
    text: str


class SizeLimit:
    """Counts text that must be held whole, as UTF-8, and refuses it past the line limit."""

    def __init__(self, line: int, what: str) -> None:
        self._line = line
        self._what = what
        self._size = 0

    def add(self, text: str) -> None:
        self._size += len(text) if text.isascii() else len(text.encode(errors="replace"))
        if self._size > MAX_LINE_BYTES:
            cause = f"{self._what} is longer than the limit of {MAX_LINE_BYTES >> 20} MiB"
            raise InputError(self._line, cause)


def split_lines(chunks: Iterable[bytes]) -> Iterator[Line]:
    """The lines of UTF-8, UTF-16 or UTF-32 input, ended by LF, CRLF or CR."""
    number = 1
    start, limit = io.StringIO(), SizeLimit(number, "the line")
    after_cr = False
    for text in filter(None, _decode(chunks)):
        # A CR ends its line at once: waiting to see whether LF follows would stall a pipe.
        *ended, rest = _LINE_END.split(text.removeprefix("\n") if after_cr else text)
        after_cr = text.endswith("\r")
        for end in ended:
            limit.add(end)
            start.write(end)
            line = _line(number, start)
            number += 1
            start, limit = io.StringIO(), SizeLimit(number, "the line")
            yield line
        limit.add(rest)
        start.write(rest)
    if start.tell():
        yield _line(number, start)


def _line(number: int, text: io.StringIO) -> Line:
    # Files that were joined with `cat` have a mark each.
    return Line(number, text.getvalue().lstrip(_BYTE_ORDER_MARK))


def _decode(chunks: Iterable[bytes]) -> Iterator[str]:
    chunks = iter(chunks)
    head = b""
    for chunk in chunks:
        head += chunk
        # This never delays text: a line with an id has 2 bytes in UTF-8 and 4 or more otherwise.
        if len(head) >= 4 or _SURELY_UTF8.match(head):
            break
    encoding = next((name for name, sign in _WIDE_ENCODINGS.items() if sign.match(head)), "utf-8")
    # A bad byte becomes U+FFFD, which the parser refuses with its line's number.
    decoder = codecs.getincrementaldecoder(encoding)(errors="replace")
    yield from map(decoder.decode, itertools.chain([head], chunks))
    yield decoder.decode(b"", final=True)
