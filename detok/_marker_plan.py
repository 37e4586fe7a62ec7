"""The table of states that the marker stage runs, as plain data. `sections=` and formats make one.

A pattern is a marker's UTF-8, with a symbol in the place of each token that it names. A symbol
starts with the byte 0xFF, which no text has.
"""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

TOKEN = b"\xff"

# The last UTF-8 byte of each character for which str.isspace holds.
_ENDS_OF_WHITE_SPACE = {*range(9, 14), *range(28, 33), *range(0x80, 0x8B), *b"\x9f\xa0\xa8\xa9\xaf"}


@dataclass
class StatePlan:
    section: int
    """The section that its ids count for. Content is 0."""

    symbols: dict[int, bytes | None] = field(default_factory=dict)
    """The tokens that the patterns name. A token with None is only watched for."""

    tags: Collection[bytes] = ()
    """For a format: every pattern of it, since a reader may need a token that no marker names."""

    patterns: list[bytes] = field(default_factory=list)
    targets: list[int] = field(default_factory=list)

    def add(self, pattern: bytes, target: int) -> None:
        self.patterns.append(pattern)
        self.targets.append(target)

    def needs_care(self) -> tuple[bytes, ...]:
        """What a token's text must not have, or begin, for it to pass unread."""
        return tuple(pattern for pattern in self.patterns if not pattern.startswith(TOKEN))


@dataclass
class TablePlan:
    states: list[StatePlan]
    sections: list[str]
    stop_in: tuple[str, ...]

    start: int | None
    """The first state, or None for the prompt to tell."""

    options: dict[str, Any]
    """What a stored state is checked against."""


def pattern_of(marker: str, added: Iterable[str], symbol_of: Callable[[str], bytes]) -> bytes:
    """As a tokenizer does, takes the leftmost added token, and the longest one there."""
    inside = sorted((text for text in added if text and text in marker), key=len, reverse=True)
    pieces = re.split(f"({'|'.join(map(re.escape, inside))})", marker) if inside else [marker]
    return b"".join(symbol_of(text) if at % 2 else text.encode() for at, text in enumerate(pieces))


def endings_of(patterns: Iterable[bytes]) -> bytes:
    """For each byte, whether a prompt that ends in it, and then spaces and newlines, may match."""
    stripped = [pattern.rstrip(b" \n") for pattern in patterns]
    endings = _ENDS_OF_WHITE_SPACE | {pattern[-1] for pattern in stripped if pattern}
    return bytes(byte in endings or not all(stripped) for byte in range(256))
