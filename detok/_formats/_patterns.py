"""Matches a stranger's regular expression in bounded time, which `re` alone cannot promise.

It follows all ways through the pattern at once, as a set of places in the text. `re` only ever
sees one character's worth of the pattern. Look-around and back-references are not understood.
"""

import re

UNREADABLE = (AttributeError, LookupError, RecursionError, TypeError, ValueError, re.error, Warning)
# A group's bracket, a class or a character, and then how often it repeats.
_PIECE = re.compile(
    r"(\(\?:|\[(?:\\.|[^\]\\])++\]|\\u\w{4}|\\x\w\w|\\.|.)(?:([*+?])\??|\{(\d+)(,?)(\d*)\}\??)?",
    re.S,
)


class Steps:
    """The work that one question may take. A cycle ends here too."""

    _left = 2000

    def take(self, count: int, depth: int = 0) -> None:
        self._left -= count
        if self._left < 0 or depth > 64:
            raise RecursionError


def is_found(pattern: str, text: str, steps: Steps) -> bool:
    """Raises any of `UNREADABLE` once the steps are used up."""
    steps.take(1 + len(pattern) + len(text))
    try:
        pieces = _PIECE.findall(f"({pattern})")
        last, ends = _after(pieces, 0, set(range(len(text) + 1)), text, steps)
        return bool(ends) and last == len(pieces) - 1
    except UNREADABLE:
        return False


def _after(
    pieces: list[tuple[str, ...]], at: int, starts: set[int], text: str, steps: Steps
) -> tuple[int, set[int]]:
    """The last piece of the atom or group at `at`, and the places where one match of it can end."""
    steps.take(1 + len(starts))
    if pieces[at][0] not in ("(", "(?:"):
        match = re.compile(pieces[at][0]).match
        return at, {found.end() for start in starts if (found := match(text, start))}
    if pieces[at][1]:
        raise ValueError("a special group")
    ends, here = set[int](), starts
    while pieces[at := at + 1][0] != ")":
        if pieces[at][0] == "|":
            ends, here = ends | here, starts
            continue
        last, moved = _after(pieces, at, here, text, steps)
        _, sign, least, comma, most = pieces[last]
        fewest = int(least or sign not in ("*", "?"))
        limit = int(most or (len(text) + fewest if comma or sign in ("*", "+") else least or 1))
        reached = set() if fewest else set(here)
        for count in range(1, limit + 1):
            if count >= fewest:
                moved -= reached
                reached |= moved
            if not moved or count == limit:
                break
            moved = _after(pieces, at, moved, text, steps)[1]
        at, here = last, reached
    return at, ends | here
