"""Where one tag of unknown markup ends and the next begins."""

from collections.abc import Iterable
from itertools import pairwise
from unicodedata import category

CLEAN = 2


def cleanness(text: str, at: int) -> int:
    """How surely a tag ends here: CLEAN beside white space and in `><`, and 0 inside a tag."""
    before, after = text[:at][-1:], text[at : at + 1]
    if not before.strip() or not after.strip():
        return CLEAN
    if _opens(before) or _closes(after):
        return 0
    return _closes(before) + _opens(after)


def tags(text: str, least: int = CLEAN) -> list[str]:
    """With a `least` of 1, a word beside a tag is a piece of its own."""
    cuts = [at for at in range(len(text) + 1) if cleanness(text, at) >= least]
    return [tag for a, b in pairwise(cuts) if (tag := text[a:b].strip())]


def without(markup: Iterable[str], text: str) -> str:
    """The text, less those pieces of the markup that it starts with, in their order."""
    for piece in markup:
        text = text.lstrip().removeprefix(piece.strip())
    return text.lstrip()


def _opens(character: str) -> bool:
    return character == "<" or category(character) in ("Ps", "Pi")


def _closes(character: str) -> bool:
    return character == ">" or category(character) in ("Pe", "Pf")
