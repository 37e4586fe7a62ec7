"""Spells a marker as the marker stage sees it. `sections=` and formats both do.

A pattern is a marker's UTF-8, with a symbol in the place of each token that it names. A symbol
starts with the byte 0xFF, which no text has.
"""

import re
from collections.abc import Callable, Iterable

TOKEN = b"\xff"


def pattern_of(marker: str, added: Iterable[str], symbol_of: Callable[[str], bytes]) -> bytes:
    """As a tokenizer does, takes the leftmost added token, and the longest one there."""
    inside = sorted((text for text in added if text and text in marker), key=len, reverse=True)
    pieces = re.split(f"({'|'.join(map(re.escape, inside))})", marker) if inside else [marker]
    return b"".join(symbol_of(text) if at % 2 else text.encode() for at, text in enumerate(pieces))
