"""Reads a file within the size limit, and names the kinds of file that are not tokenizers."""

import codecs
import json
import os
import re
from pathlib import Path
from typing import Any

from detok._loaders._errors import LoadError
from detok._parts._limits import MAX_FILE_BYTES

HEAD_BYTES = 4096
CHUNK_BYTES = 2**20
UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
UNKNOWN_FORMAT = (
    "this is not a tokenizer.json, a tekken.json, a sentencepiece model or a tiktoken rank file"
)
WRONG_FILES = {
    rb"GGUF[\0-\x08]": "this is a GGUF file, which is not supported: give the original model's "
    "tokenizer.json or hub name",
    rb"\s*version https://git-lfs": "this is a Git LFS pointer, not the file itself: "
    "run git lfs pull",
    rb"(?i)\s*<(!doctype|html|head|body|\?xml|!--)": "this is an HTML page, probably an error "
    "page from a failed download: download the raw file again",
    rb"\x1f\x8b|PK\x03\x04|\xfd7zXZ|\x28\xb5\x2f\xfd": "this is a compressed file or an archive: "
    "unpack it first",
    rb'(?s).{4}\0{4}\{"': "this is a safetensors file of weights, not a tokenizer",
    rb"\0": UNKNOWN_FORMAT,
}


def read(path: Path) -> bytes:
    """The content, with a byte-order mark taken off and UTF-16 turned into UTF-8."""
    try:
        with path.open("rb") as file:
            chunks = [file.read(HEAD_BYTES)]
            _refuse_wrong_file(_as_utf8(chunks[0], "ignore"))
            _check_size(os.fstat(file.fileno()).st_size)
            size = len(chunks[0])
            while chunk := file.read(CHUNK_BYTES):  # a pipe does not tell its size
                chunks.append(chunk)
                _check_size(size := size + len(chunk))
    except OSError as error:
        raise LoadError(f"the file cannot be read: {error.strerror}") from error
    try:
        content = _as_utf8(b"".join(chunks), "strict")
    except UnicodeDecodeError as error:
        raise LoadError(f"the file is cut short or is not UTF-16: {error.reason}") from error
    if not content or content.isspace():
        raise LoadError("the file is empty")
    return content


def _as_utf8(content: bytes, errors: str) -> bytes:
    if content.startswith(UTF16_MARKS):
        content = content.decode("utf-16", errors).encode()
    return content.removeprefix(codecs.BOM_UTF8)


def _refuse_wrong_file(head: bytes) -> None:
    for pattern, message in WRONG_FILES.items():
        if re.match(pattern, head):
            raise LoadError(message)


def _check_size(size: int) -> None:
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
