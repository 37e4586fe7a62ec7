"""A row of numbers and byte strings, packed small, for data that may come from a stranger.

A number is written in base 128, low digits first, with the top bit set on all but the last.
Bytes are their length and then themselves. Text is its UTF-8, and a list its length and then
its items. The reader knows what comes next, so no type is stored.
"""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

Field: TypeAlias = "int | bytes | str | Sequence[Field]"
MOST = 2**62  # leaves room to go on counting in 64 bits


def pack(fields: Iterable[Field]) -> bytes:
    out = bytearray()
    for field in fields:
        if isinstance(field, int):
            while field >= 0x80:
                out.append(0x80 | field & 0x7F)
                field >>= 7
            out.append(field)
        elif isinstance(field, str):
            out += pack([field.encode("utf-8", "surrogatepass")])
        else:
            out += pack([len(field)]) + (field if isinstance(field, bytes) else pack(field))
    return bytes(out)


class Reader:
    """Reads the fields back in order. Anything out of range is a ValueError."""

    def __init__(self, data: bytes, format: int) -> None:
        self._data, self._at, self.format = data, 0, format

    def number(self, most: int = MOST) -> int:
        value = 0
        for place, byte in enumerate(self._data[self._at : self._at + 9]):
            value |= (byte & 0x7F) << 7 * place
            if byte < 0x80:
                self._at += place + 1
                self.expect(value <= most, "a number is out of range")
                return value
        raise ValueError("a number has no end")

    def numbers(self, most_items: int, most: int = MOST) -> list[int]:
        return [self.number(most) for _ in range(self.number(most_items))]

    def data(self) -> bytes:
        length = self.number()
        self._at += length
        self.expect(self._at <= len(self._data), "it is cut short")
        return self._data[self._at - length : self._at]

    def text(self) -> str:
        return self.data().decode("utf-8", "surrogatepass")

    def close(self) -> None:
        self.expect(self._at == len(self._data), "it goes on after its last field")

    def expect(self, holds: bool, complaint: str) -> None:
        if not holds:
            raise ValueError(complaint)
