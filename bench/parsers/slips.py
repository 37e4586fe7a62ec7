"""Outputs with one tag of a call left out or doubled, and how a parser's reading is judged."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

Calls = Sequence[tuple[str, Any]]
"""The name and the arguments of each call that a client would run."""

RIGHT, WRONG, NEITHER = "right", "wrong", "neither"
_TAG = re.compile(r"(?:\]<\]minimax\[>\[)?<[^<>\n]+>|\[/?[A-Z_]+\]")


def slips(calls: str, by_line: bool = False) -> Iterator[tuple[str, str]]:
    """Each tag of the calls twice, with the text less that tag and with two of it.

    With `by_line`, the newline after a tag goes with it.
    """
    for tag in _TAG.finditer(calls):
        start, end = tag.start(), tag.end() + (by_line and calls.startswith("\n", tag.end()))
        yield tag[0], calls[:start] + calls[end:]
        yield tag[0], calls[:end] + calls[start:]


def verdict(meant: Calls, read: Calls, text_is_right: bool) -> str:
    """Wrong if a client would run a call that the model did not mean, or run one twice."""
    wanted, given = ([json.dumps(call, sort_keys=True) for call in each] for each in (meant, read))
    remaining = iter(wanted)
    if not all(call in remaining for call in given):
        return WRONG
    return RIGHT if given == wanted and text_is_right else NEITHER
