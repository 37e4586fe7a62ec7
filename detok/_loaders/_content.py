"""Reads a file within the size limit, and names the kinds of file that are not tokenizers."""

import codecs
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

from detok._limits import MAX_FILE_BYTES
from detok._loaders._errors import LoadError

HEAD_BYTES = 4096
CHUNK_BYTES = 2**20
UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
JSON_START = re.compile(rb"\s*[{\[](?!\w+\])")
UNKNOWN_FORMAT = (
    "this is not a tokenizer.json, a tekken.json, a sentencepiece model, a tiktoken rank file "
    "or a GGUF file"
)
WRONG_FILES = {
    rb"\s*version https://git-lfs": "this is a Git LFS pointer, not the file itself: "
    "run git lfs pull",
    rb"(?i)\s*<(!doctype|html|head|body|\?xml|!--)": "this is an HTML page, probably an error "
    "page from a failed download: download the raw file again",
    rb"\x1f\x8b|PK\x03\x04|\xfd7zXZ|\x28\xb5\x2f\xfd": "this is a compressed file or an archive: "
    "unpack it first",
    rb'(?s).{4}\0{4}\{"': "this is a safetensors file of weights, not a tokenizer",
    rb"\0": UNKNOWN_FORMAT,
}


class TokenizerFile:
    """An open file. Only its head is read until a source asks for more."""

    def __init__(self, stream: BinaryIO, path: Path) -> None:
        self.stream = stream
        self.path = path
        self._start = stream.read(HEAD_BYTES)
        self.head = _as_utf8(self._start, "ignore")
        _refuse_wrong_file(self.head)

    @classmethod
    @contextmanager
    def open(cls, path: Path) -> Iterator["TokenizerFile"]:
        try:
            with path.open("rb") as stream:
                yield cls(stream, path)
        except OSError as error:
            raise LoadError(f"the file cannot be read: {error.strerror or error}") from error

    @cached_property
    def content(self) -> bytes:
        """All of it, with a byte-order mark taken off and UTF-16 turned into UTF-8."""
        check_size(os.fstat(self.stream.fileno()).st_size)
        chunks, size = [self._start], len(self._start)
        while chunk := self.stream.read(CHUNK_BYTES):  # a pipe does not tell its size
            chunks.append(chunk)
            check_size(size := size + len(chunk))
        try:
            content = _as_utf8(b"".join(chunks), "strict")
        except UnicodeDecodeError as error:
            raise LoadError(f"the file is cut short or is not UTF-16: {error.reason}") from error
        if not content or content.isspace():
            raise LoadError("the file is empty")
        return content

    @cached_property
    def text(self) -> str:
        return as_text(self.content)

    @cached_property
    def json(self) -> Any:
        return parse_json(self.text)


def _as_utf8(content: bytes, errors: str) -> bytes:
    if content.startswith(UTF16_MARKS):
        content = content.decode("utf-16", errors).encode()
    return content.removeprefix(codecs.BOM_UTF8)


def _refuse_wrong_file(head: bytes) -> None:
    for pattern, message in WRONG_FILES.items():
        if re.match(pattern, head):
            raise LoadError(message)


def check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise LoadError("the file is past the limit of 1 GiB for a tokenizer file")


def as_text(content: bytes) -> str:
    try:
        return content.decode()
    except UnicodeDecodeError as error:
        if error.reason == "unexpected end of data":
            raise LoadError("the file is cut short: it ends inside a character") from error
        line = content.count(b"\n", 0, error.start) + 1
        raise LoadError(f"line {line} is not UTF-8 (byte {error.start} of the file)") from error


def parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except RecursionError:
        raise LoadError("the JSON is nested too deeply") from None
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        # A cut inside a number, a keyword or an escape is reported where that item starts.
        at_end = re.fullmatch(r"[-+.\w\\]{0,12}", text[error.pos :].rstrip())
        if error.msg.startswith("Unterminated") or (at_end and error.msg != "Extra data"):
            raise LoadError(f"the file is cut short: its JSON breaks off at {place}") from error
        raise LoadError(f"the JSON is not valid at {place}: {error.msg}") from error
    except ValueError as error:
        raise LoadError("the JSON holds a number that is too long") from error
