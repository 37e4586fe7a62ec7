"""Reads the metadata at the start of a GGUF file, and never the weights.

After a header come typed values, each under a key. A string and an array open with their length.
"""

import struct
from collections.abc import Container
from typing import Any

from detok._limits import MAX_FILE_BYTES, MAX_TOKEN_BYTES, MAX_TOKEN_ID
from detok._loaders._content import TokenizerFile, check_size
from detok._loaders._errors import LoadError

VERSIONS = (2, 3)
# The value types, as `struct` writes them.
NUMBERS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
STRING, ARRAY = 8, 9
# The fewest bytes that a string, an array, a key with its value, and a tensor's entry take.
STRING_BYTES, ARRAY_BYTES, ENTRY_BYTES, TENSOR_BYTES = 8, 12, 13, 24
MOST_ENTRIES, MOST_ITEMS, DEEPEST_ARRAY = 2**16, MAX_TOKEN_ID + 1, 8


class Reader:
    """Checks each length against the file's size and the limit before it reads or allocates."""

    def __init__(self, file: TokenizerFile) -> None:
        if not file.stream.seekable():
            raise LoadError("a GGUF file cannot be read from a pipe: give its path")
        self._stream = file.stream
        self._left = self._stream.seek(0, 2)
        self._bytes_read = self._stream.seek(0)
        self._order = "<" if file.head[4] else ">"

    def metadata(self, keys: Container[str]) -> dict[str, Any]:
        """The values that the file has for these keys."""
        _, version = self._numbers("I", 2)
        if version not in VERSIONS:
            raise LoadError(f"this GGUF file has version {version}; only 2 and 3 are supported")
        tensors, entries = self._numbers("Q", 2)
        self._check_count(entries, ENTRY_BYTES, MOST_ENTRIES)
        values = {}
        for _ in range(entries):
            key = self._strings(1, keep=True)[0].decode(errors="replace")
            items = self._items(self._numbers("I", 1)[0], 1, key in keys, depth=0)
            if key in keys:
                values[key] = items[0]
        self._check_left(tensors * TENSOR_BYTES)
        return values

    def _items(self, kind: int, count: int, keep: bool, depth: int) -> list[Any]:
        """`count` values of one type. Without `keep` they are only passed over."""
        if kind == STRING:
            return self._strings(count, keep)
        if kind == ARRAY and depth < DEEPEST_ARRAY:
            self._check_count(count, ARRAY_BYTES, MOST_ENTRIES)
            return [
                self._items(self._numbers("I", 1)[0], self._numbers("Q", 1)[0], keep, depth + 1)
                for _ in range(count)
            ]
        if kind not in NUMBERS:
            cause = "arrays nested too deeply" if kind == ARRAY else f"a value of type {kind}"
            raise LoadError(f"this GGUF file is damaged: it has {cause}")
        if keep:
            return self._numbers(NUMBERS[kind], count)
        size = count * struct.calcsize(NUMBERS[kind])
        self._check_left(size)
        self._left -= size
        self._stream.seek(size, 1)
        return []

    def _numbers(self, code: str, count: int) -> list[Any]:
        width = struct.calcsize(code)
        self._check_count(count, width, MOST_ITEMS)
        self._spend(count * width)
        return list(struct.unpack(f"{self._order}{count}{code}", self._stream.read(count * width)))

    def _strings(self, count: int, keep: bool) -> list[bytes]:
        self._check_count(count, STRING_BYTES, MOST_ITEMS)
        self._spend(count * STRING_BYTES)
        read = self._stream.read
        unpack = struct.Struct(self._order + "Q").unpack
        strings, total, room = [], 0, min(self._left, MAX_FILE_BYTES - self._bytes_read)
        for _ in range(count):
            (length,) = unpack(read(STRING_BYTES))
            total += length
            if total > room:
                break  # the file is too short, which `_spend` reports below
            if keep:
                strings.append(read(length))
            elif length <= MAX_TOKEN_BYTES:
                read(length)  # quicker than a seek
            else:
                self._stream.seek(length, 1)
        self._spend(total)
        return strings

    def _spend(self, size: int) -> None:
        self._check_left(size)
        self._left -= size
        self._bytes_read += size
        check_size(self._bytes_read)

    def _check_count(self, count: int, item_bytes: int, most: int) -> None:
        self._check_left(count * item_bytes)
        if count > most:
            raise LoadError(f"this GGUF file has a list of {count} items, past the limit of {most}")

    def _check_left(self, size: int) -> None:
        if size > self._left:
            raise LoadError(
                f"this GGUF file is cut short or damaged: it needs {size} more bytes "
                f"where {self._left} are left"
            )
