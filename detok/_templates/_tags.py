"""Where one tag of unknown markup ends and the next begins."""

import re
from collections.abc import Iterable
from itertools import pairwise
from unicodedata import category

CLEAN = 2
_ANGLES = str.maketrans("<>", "()")
_OPENS, _CLOSES = ("Ps", "Pi"), ("Pe", "Pf")  # Unicode's categories of brackets


def cleanness(text: str, at: int) -> int:
    """How surely a tag ends here: CLEAN beside white space and in `><`, and 0 inside a tag."""
    before, after = text[:at][-1:], text[at : at + 1]
    if not before.strip() or not after.strip():  # a tag such as [END OF TURN] has spaces
        return 0 if re.search(r"[<\[]\|?/?\w[\w ]*\Z", text[max(at - 32, 0) : at]) else CLEAN
    before, after = (category(it.translate(_ANGLES)) for it in (before, after))
    return 0 if before in _OPENS or after in _CLOSES else (before in _CLOSES) + (after in _OPENS)


def tags(text: str, least: int = CLEAN) -> list[str]:
    """With a `least` of 1, a word beside a tag is a piece of its own."""
    cuts = [at for at in range(len(text) + 1) if cleanness(text, at) >= least]
    return [tag for a, b in pairwise(cuts) if (tag := text[a:b].strip())]


def without(markup: Iterable[str], text: str) -> str:
    """The text, less those pieces of the markup that it starts with, in their order."""
    for piece in markup:
        text = text.lstrip().removeprefix(piece.strip())
    return text.lstrip()
