"""Bytes to numbered lines. A line comes out as soon as its last byte is in. No I/O here."""

import codecs
import itertools
import json
import re
from collections.abc import Iterable, Iterator

from detok._cli._console import CommandError
from detok._limits import MAX_LINE_BYTES

Line = tuple[int, str]
"""A line's number, and its text. That ends in LF, unless it is a last line that had no end."""

MAX_DEPTH = 32  # of brackets
MAX_DIGITS = 640  # int() takes quadratic time, and Python can be set to refuse more digits
_SHORT_LINE = re.compile(rb"[^\0]+[\r\n]")

# Bytes that are not text become a lone surrogate, which is then refused with its line's number.
BAD_BYTES = "\udcff"
codecs.register_error("detok.mark", lambda error: (BAD_BYTES, error.end))


class InputError(CommandError):
    def __init__(self, line: int, cause: object) -> None:
        super().__init__(f"line {line}: {cause}")
        self.cause = cause


def check_size(size: int, line: int, what: str) -> None:
    """Refuses to hold more than so many bytes of UTF-8."""
    if size > MAX_LINE_BYTES:
        raise InputError(line, f"{what} is longer than the limit of {MAX_LINE_BYTES >> 20} MiB")


def split_lines(chunks: Iterable[bytes]) -> Iterator[Line]:
    """The lines of UTF-8, UTF-16 or UTF-32 input, ended by LF, CRLF or CR."""
    number, line, after_cr = 1, bytearray(), False
    for text in _decode(iter(chunks)):
        # A CR ends its line at once: waiting to see whether LF follows would stall a pipe.
        data = (text.removeprefix("\n") if after_cr else text).encode(errors="surrogateescape")
        after_cr = text.endswith("\r")
        for piece in data.splitlines(keepends=True):
            line += piece.rstrip(b"\r\n")
            check_size(len(line), number, "the line")
            if piece.endswith((b"\r", b"\n")):
                yield number, _take_text(line) + "\n"
                number += 1
    if line:
        yield number, _take_text(line)


def _take_text(line: bytearray) -> str:
    text = line.decode(errors="surrogateescape")
    line.clear()
    return text.lstrip("\ufeff")  # any line of files joined with `cat` may have a byte-order mark


def _decode(chunks: Iterator[bytes]) -> Iterator[str]:
    head = b""
    # Detecting the encoding takes four bytes, but a shorter whole line can only be UTF-8.
    while len(head) < 4 and not _SHORT_LINE.match(head) and (chunk := next(chunks, b"")):
        head += chunk
    chunks = itertools.chain([head], chunks)
    return codecs.iterdecode(chunks, json.detect_encoding(head), "detok.mark")
