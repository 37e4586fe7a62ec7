"""Reads the metadata at the start of a GGUF file, and never the weights.

After a header come typed values, each under a key. A string and an array open with their length.
"""

import struct
from collections.abc import Container
from typing import Any

from detok._limits import MAX_FILE_BYTES
from detok._loaders._content import TokenizerFile, check_size
from detok._loaders._errors import LoadError, check_id

# The value types, as `struct` writes them.
NUMBERS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
STRING, ARRAY = 8, 9
# The fewest bytes that a string, a key with its value, and a tensor's entry take.
STRING_BYTES, ENTRY_BYTES, TENSOR_BYTES = 8, 13, 24
DEEPEST_ARRAY, MOST_VALUES = 8, 2**16  # each key or nested array is a value, and is slow to read


class Reader:
    """Checks each length against the file's size and the limit before it reads or allocates."""

    def __init__(self, file: TokenizerFile) -> None:
        if not file.stream.seekable():
            raise LoadError("a GGUF file cannot be read from a pipe: give its path")
        self._stream = file.stream
        self._left = self._stream.seek(0, 2)
        self._bytes_read = self._stream.seek(0)
        self._order, self._values = "<" if file.head[4] else ">", 0

    def metadata(self, keys: Container[str]) -> dict[str, Any]:
        """The values that the file has for these keys."""
        _, version, tensors, entries = self._unpack("IIQQ")
        if version not in (2, 3):
            raise LoadError(f"this GGUF file has version {version}; only 2 and 3 are supported")
        self._check_left(entries * ENTRY_BYTES)
        values = {}
        for _ in range(entries):
            key = self._strings(1)[0].decode(errors="replace")
            items = self._items(self._unpack("I")[0], 1, keep=key in keys)
            if key in keys:
                values[key] = items[0]
        self._check_left(tensors * TENSOR_BYTES)
        return values

    def _items(self, kind: int, count: int, keep: bool, depth: int = 0) -> list[Any]:
        """`count` values of one type. Without `keep`, numbers are passed over."""
        self._values += 1
        if self._values > MOST_VALUES:
            raise LoadError(f"this GGUF file passes the limit of {MOST_VALUES} keys and arrays")
        if kind == STRING:
            return self._strings(count)
        if kind == ARRAY and depth < DEEPEST_ARRAY:
            headers = (self._unpack("IQ") for _ in range(count))
            return [self._items(inner, length, keep, depth + 1) for inner, length in headers]
        if kind not in NUMBERS:
            cause = "arrays nested too deeply" if kind == ARRAY else f"a value of type {kind}"
            raise LoadError(f"this GGUF file is damaged: it has {cause}")
        self._check_left(size := count * struct.calcsize(NUMBERS[kind]))
        if keep:
            check_id(count - 1)
            return list(self._unpack(f"{count}{NUMBERS[kind]}"))
        self._left -= size
        self._stream.seek(size, 1)
        return []

    def _unpack(self, codes: str) -> tuple[Any, ...]:
        layout = struct.Struct(self._order + codes)
        self._spend(layout.size)
        return layout.unpack(self._stream.read(layout.size))

    def _strings(self, count: int) -> list[bytes]:
        self._spend(count * STRING_BYTES)
        check_id(count - 1)
        read, unpack = self._stream.read, struct.Struct(self._order + "Q").unpack
        strings, total, room = [], 0, min(self._left, MAX_FILE_BYTES - self._bytes_read)
        for _ in range(count):
            (length,) = unpack(read(STRING_BYTES))
            if (total := total + length) > room:
                break  # `_spend` says why
            strings.append(read(length))
        self._spend(total)
        return strings

    def _spend(self, size: int) -> None:
        self._check_left(size)
        self._left -= size
        self._bytes_read += size
        check_size(self._bytes_read)

    def _check_left(self, size: int) -> None:
        if size > self._left:
            raise LoadError(
                f"this GGUF file is cut short or damaged: it needs {size} more bytes "
                f"where {self._left} are left"
            )
