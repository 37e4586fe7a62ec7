"""Reads a file within the size limit, and names the kinds of file that are not tokenizers."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

from detok._limits import MAX_FILE_BYTES
from detok._loaders._errors import LoadError, naming

HEAD_BYTES = 2**17  # enough for a rank file's longest line
CHUNK_BYTES = 2**20
WRONG_FILES = {
    rb"\s*version https://git-lfs": "this is a Git LFS pointer, not the file itself: "
    "run git lfs pull",
    rb"(?i)\s*<((!doctype|html|head|body|\?xml)\b|!--)": "this is an HTML page, probably an error "
    "page from a failed download: download the raw file again",
    rb"\x1f\x8b|PK\x03\x04|\xfd7zXZ|\x28\xb5\x2f\xfd": "this is a compressed file or an archive: "
    "unpack it first",
    rb'(?s).{4}\0{4}\{"': "this is a safetensors file of weights, not a tokenizer",
}


class TokenizerFile:
    """An open file. Only its head is read until a source asks for more."""

    def __init__(self, stream: BinaryIO, path: Path) -> None:
        self.stream = stream
        self.path = path
        self.head = stream.read(HEAD_BYTES)
        self._encoding = json.detect_encoding(self.head)
        self.head_text = self.head.decode(self._encoding, "replace")
        for pattern, message in WRONG_FILES.items():
            if self.starts_with(pattern):
                raise LoadError(message)

    def starts_with(self, pattern: bytes) -> bool:
        """Whether the regex matches its first bytes, as they are or written again in UTF-8."""
        return any(re.match(pattern, head) for head in (self.head, self.head_text.encode()))

    @cached_property
    def content(self) -> bytes:
        check_size(os.fstat(self.stream.fileno()).st_size)
        chunks = [self.head]
        while chunk := self.stream.read(CHUNK_BYTES):  # a pipe does not tell its size
            chunks.append(chunk)
            check_size(sum(map(len, chunks)))
        return b"".join(chunks)

    @cached_property
    def text(self) -> str:
        try:
            return self.content.decode(self._encoding)
        except UnicodeDecodeError as error:
            if error.reason in ("unexpected end of data", "truncated data"):
                raise LoadError("the file is cut short: it ends inside a character") from error
            line = error.object.count(b"\n", 0, error.start) + 1
            raise LoadError(f"line {line} is not {error.encoding.upper()}") from error

    @cached_property
    def json(self) -> Any:
        if not self.text or self.text.isspace():
            raise LoadError("the file is empty")
        try:
            return json.loads(self.text)
        except json.JSONDecodeError as error:
            place = f"line {error.lineno}, column {error.colno}"
            # If the file ends inside a number, keyword or escape, json points at that item's start.
            at_end = re.fullmatch(r"[-+.\w\\]{0,12}", self.text[error.pos :].rstrip())
            if error.msg.startswith("Unterminated") or (at_end and error.msg != "Extra data"):
                raise LoadError(f"the file is cut short: its JSON breaks off at {place}") from error
            raise LoadError(f"the JSON is not valid at {place}: {error.msg}") from error


@contextmanager
def opened(path: Path, name: object) -> Iterator[TokenizerFile]:
    """Any failure inside becomes a `LoadError` that starts with `name`."""
    with naming(name), path.open("rb") as stream:
        yield TokenizerFile(stream, path)


def check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise LoadError("the file is past the limit of 1 GiB for a tokenizer file")
