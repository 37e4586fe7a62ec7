"""Bytes to numbered lines. A line comes out as soon as its last byte is in. No I/O here."""

import codecs
import io
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from detok._cli._errors import InputError
from detok._limits import MAX_LINE_BYTES

_LINE_END = re.compile(r"\r\n?|\n")
_BYTE_ORDER_MARK = "\ufeff"  # stripped from every line, for files joined with `cat`
_SHORT_LINE = re.compile(rb"[^\0]+[\r\n]")

# Bytes that are not text become a lone surrogate, which is then refused with its line's number.
BAD_BYTES = "\udcff"
codecs.register_error("detok.mark", lambda error: (BAD_BYTES, error.end))


class Line(NamedTuple):
    number: int
    text: str
    end: str = "\n"  # empty on a last line that has none

    def after(self, column: int) -> "Line":
        return Line(self.number, self.text[column:])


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
    number, after_cr = 1, False
    line, limit = io.StringIO(), SizeLimit(number, "the line")
    for text in filter(None, _decode(chunks)):
        # A CR ends its line at once: waiting to see whether LF follows would stall a pipe.
        *ended, rest = _LINE_END.split(text.removeprefix("\n") if after_cr else text)
        after_cr = text.endswith("\r")
        for end in ended:
            limit.add(end)
            yield Line(number, (line.getvalue() + end).lstrip(_BYTE_ORDER_MARK))
            number += 1
            line, limit = io.StringIO(), SizeLimit(number, "the line")
        limit.add(rest)
        line.write(rest)
    if line.tell():
        yield Line(number, line.getvalue().lstrip(_BYTE_ORDER_MARK), end="")


def _decode(chunks: Iterable[bytes]) -> Iterator[str]:
    chunks = iter(chunks)
    head = b""
    for chunk in chunks:
        head += chunk
        # Detecting the encoding takes four bytes, but a shorter whole line can only be UTF-8.
        if len(head) >= 4 or _SHORT_LINE.match(head):
            break
    decoder = codecs.getincrementaldecoder(json.detect_encoding(head))(errors="detok.mark")
    yield from map(decoder.decode, itertools.chain([head], chunks))
    yield decoder.decode(b"", final=True)
