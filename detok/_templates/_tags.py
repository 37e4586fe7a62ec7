"""Where one tag of unknown markup ends and the next begins."""

import os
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


def tags(text: str) -> list[str]:
    cuts = [at for at in range(len(text) + 1) if cleanness(text, at) == CLEAN]
    return [tag for a, b in pairwise(cuts) if (tag := text[a:b].strip())]


def common(first: str, second: str) -> int:
    """The length of their common start."""
    return len(os.path.commonprefix([first, second]))  # noqa: RUF071


def _opens(character: str) -> bool:
    return character == "<" or category(character) in ("Ps", "Pi")


def _closes(character: str) -> bool:
    return character == ">" or category(character) in ("Pe", "Pf")
