"""The `sections` option, checked and compiled to the marker stage's table: a state for each.

A token's symbol is 0xFF and its id in four continuation bytes. Stored states count in these.
"""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, TypeAlias

from detok._describe import describe
from detok._limits import MAX_MARKER_BYTES, MAX_SECTIONS
from detok._parts import CONTENT, REASONING, TOOL_CALL
from detok._symbols import TOKEN, pattern_of

Pairs: TypeAlias = dict[str, tuple[str | int, str | int | None]]
# What counts in a section: the symbols of tokens, the markers, and the section that each leads to.
Exits: TypeAlias = tuple[dict[int, bytes], list[bytes], list[int]]


def checked_sections(sections: Any) -> Pairs:
    """A copy in plain types."""
    sections = {} if sections is None else sections
    if not isinstance(sections, Mapping):
        raise TypeError(f"sections must map names to (opener, closer), not {describe(sections)}")
    if len(sections) > MAX_SECTIONS:
        raise ValueError(f"there are {len(sections)} sections; the limit is {MAX_SECTIONS}")
    pairs: Pairs = {}
    for name, pair in sections.items():
        if isinstance(pair, (str, bytes)) or not isinstance(pair, Sequence) or len(pair) != 2:
            raise TypeError(f"a section needs (opener, closer), not {describe(pair)}")
        opener, closer = pair
        if name == CONTENT and closer is not None:
            raise ValueError(f'"content" takes None as its closer, not {describe(closer)}')
        closer = None if closer is None else _marker(closer)
        pairs[_name(name, "a section's name")] = _marker(opener), closer
    return pairs


def checked_places(
    start_in: object, stop_in: Any, names: Sequence[object] = (CONTENT, REASONING, TOOL_CALL)
) -> tuple[str | None, tuple[str, ...]]:
    """`start_in` and `stop_in`, each of which must be among the sections' names."""
    if start_in is None and stop_in is CONTENT:
        return None, (CONTENT,)
    if isinstance(stop_in, str):
        stop_in = [stop_in]
    elif not isinstance(stop_in, Iterable):
        raise TypeError(f"stop_in must be a section's name or several, not {describe(stop_in)}")
    # Cut, since an iterator may never end.
    stop_names = {_known(name, names, "stop_in") for name in islice(stop_in, 2**16)}
    start = None if start_in is None else _known(start_in, names, "start_in")
    return start, tuple(sorted(stop_names))


def check_fit_in_message(sections: Iterable[str], reader: str) -> None:
    """For a reader that has a place only for content, reasoning and a format's calls."""
    if others := set(sections) - {CONTENT, REASONING}:
        raise ValueError(
            f"{reader} has no place for the section {min(others)!r}. For tool calls, describe "
            "them in a detok.Format and pass it as format=. Read other sections with update_parts"
        )


def section_states(
    pairs: Pairs, added: Mapping[str, Sequence[int]], text_of: Callable[[int], str | None]
) -> dict[str, Exits]:
    """`added` has the ids of the added tokens, and `text_of` gives None for an unknown id."""
    states: dict[str, Exits] = {}

    def add(section: str, marker: str | int, target: int) -> None:
        def symbol_of(token: str) -> bytes:
            symbols.update(dict.fromkeys(added[token], _symbol(added[token][0])))
            return _symbol(added[token][0])

        symbols, patterns, targets = states.setdefault(section, ({}, [], []))
        if isinstance(marker, str):
            patterns.append(pattern_of(marker, added, symbol_of))
        elif text_of(marker) is not None:
            patterns.append(symbols.setdefault(marker, _symbol(marker)))
        else:
            raise ValueError(f"the marker {describe(marker)} is no id of this vocabulary")
        targets.append(target)

    for name, (opener, closer) in pairs.items():
        number = 0 if name == CONTENT else max(len(states), 1)
        add(CONTENT, opener, number)
        if number:
            add(name, *((opener, number) if closer is None else (closer, 0)))
    return states


def _name(name: object, role: str) -> str:
    if not isinstance(name, str):
        raise TypeError(f"{role} must be a str, not {describe(name)}")
    return str.__str__(name)  # a subclass could bring its own hash into the cache


def _known(name: object, names: Sequence[object], option: str) -> str:
    name = _name(name, option)
    if name not in names:
        raise ValueError(f"{option} names no section: {describe(name)} is not one of {[*names]}")
    return name


def _marker(marker: Any) -> str | int:
    if not isinstance(marker, str):
        if isinstance(marker, bool) or not hasattr(marker, "__index__"):
            raise TypeError(f"a marker must be a str or an id, not {describe(marker)}")
        return int(operator.index(marker))
    marker = str.__str__(marker)
    if not marker:
        raise ValueError("a marker must not be empty, and '' is")
    try:
        fits = len(marker) <= MAX_MARKER_BYTES and len(marker.encode()) <= MAX_MARKER_BYTES
    except UnicodeEncodeError:
        raise ValueError(f"the marker {describe(marker)} has a lone surrogate") from None
    if not fits:
        raise ValueError(
            f"the marker {describe(marker)} passes the limit of {MAX_MARKER_BYTES} bytes (1 KiB)"
        )
    return str(marker)


def _symbol(id: int) -> bytes:
    return TOKEN + bytes(0x80 | id >> shift & 0x3F for shift in (18, 12, 6, 0))
