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
STRING_BYTES, TENSOR_BYTES = 8, 24  # the fewest bytes that a string and a tensor's entry take
MOST_VALUES = 2**16  # each key or nested array is a value, and is slow to read


class Reader:
    """Checks each length against the file's size and the limit before it reads or allocates."""

    def __init__(self, file: TokenizerFile) -> None:
        self._stream = file.stream
        self._size, self._skipped = self._stream.seek(0, 2), self._stream.seek(0)
        self._order, self._values = "<" if file.head[4] else ">", 0

    def metadata(self, keys: Container[str]) -> dict[str, Any]:
        """The values that the file has for these keys."""
        _, version, tensors, entries = self._unpack("IIQQ")
        if version not in (2, 3):
            raise LoadError(f"this GGUF file has version {version}; only 2 and 3 are supported")
        values = {}
        for _ in range(entries):
            key = self._strings(1)[0].decode(errors="replace")
            items = self._items(key in keys, *self._unpack("I"))
            if key in keys:
                values[key] = items[0]
        self._room(skipped=tensors * TENSOR_BYTES)
        return values

    def _items(self, keep: bool, kind: int, count: int = 1) -> list[Any]:
        """`count` values of one type. Without `keep`, numbers are passed over."""
        self._values += 1
        if self._values > MOST_VALUES:
            raise LoadError(f"this GGUF file passes the limit of {MOST_VALUES} keys and arrays")
        if kind == STRING:
            return self._strings(count)
        if kind == ARRAY:
            return [self._items(keep, *self._unpack("IQ")) for _ in range(count)]
        if kind not in NUMBERS:
            raise LoadError(f"this GGUF file is damaged: it has a value of type {kind}")
        self._room(skipped=(size := count * struct.calcsize(NUMBERS[kind])))
        if keep:
            check_id(count - 1)
            return list(self._unpack(f"{count}{NUMBERS[kind]}"))
        self._skipped += size
        self._stream.seek(size, 1)
        return []

    def _unpack(self, codes: str) -> tuple[Any, ...]:
        layout = struct.Struct(self._order + codes)
        self._room(layout.size)
        return layout.unpack(self._stream.read(layout.size))

    def _strings(self, count: int) -> list[bytes]:
        room = self._room(count * STRING_BYTES)
        check_id(count - 1)
        read, unpack = self._stream.read, struct.Struct(self._order + "Q").unpack
        strings = []
        for later in reversed(range(count)):
            (length,) = unpack(read(STRING_BYTES))
            if (room := room - length) < 0:
                self._room(length + later * STRING_BYTES)  # raises, and says why
            strings.append(read(length))
        return strings

    def _room(self, read: int = 0, skipped: int = 0) -> int:
        """How many more bytes may be read after these. Raises if there is no room for them."""
        end = self._stream.tell() + read
        if (lacking := end + skipped - self._size) > 0:
            raise LoadError(f"this GGUF file is cut short or damaged: it lacks {lacking} bytes")
        check_size(end - self._skipped)
        return min(self._size, self._skipped + MAX_FILE_BYTES) - end
