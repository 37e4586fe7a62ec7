"""The `sections` option, checked and turned into patterns for the marker stage.

A pattern is a marker's UTF-8, with a symbol in the place of each token that it names: the byte
0xFF, which no text has, and the id in four continuation bytes. Stored states count in these.
"""

import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice
from typing import Any, NamedTuple

from detok._describe import describe
from detok._limits import MAX_MARKER_BYTES, MAX_SECTIONS

CONTENT = "content"
# The last UTF-8 byte of each character for which str.isspace holds.
_ENDS_OF_WHITE_SPACE = {*range(9, 14), *range(28, 33), *range(0x80, 0x8B), *b"\x9f\xa0\xa8\xa9\xaf"}


class Part(NamedTuple):
    """Some text of one section. `number` counts that section's occurrences from 0."""

    section: str
    number: int
    text: str


Part.__module__ = "detok"  # the name that pickles keep


def joined(parts: list[Part]) -> list[Part]:
    """The parts, with neighbours from one occurrence made one."""
    runs = groupby(parts, operator.itemgetter(0, 1))
    return [Part(name, n, "".join([part.text for part in run])) for (name, n), run in runs]


@dataclass
class SectionPlan:
    name: str
    has_stops: bool
    patterns: list[bytes] = field(default_factory=list)
    targets: list[int] = field(default_factory=list)
    """The section that each pattern leads to. Content is 0."""
    symbols: dict[int, bytes] = field(default_factory=dict)
    """The tokens that the patterns name."""


def section_options(sections: Any, start_in: object, stop_in: Any) -> tuple[object, ...]:
    """The three options in plain types: (start_in, stop_in, name, opener, closer, name, ...)."""
    sections = {} if sections is None else sections
    if not isinstance(sections, Mapping):
        raise TypeError(f"sections must map names to (opener, closer), not {describe(sections)}")
    if len(sections) > MAX_SECTIONS:
        raise ValueError(f"there are {len(sections)} sections; the limit is {MAX_SECTIONS}")
    flat: list[object] = []
    for name, pair in sections.items():
        if isinstance(pair, (str, bytes)) or not isinstance(pair, Sequence) or len(pair) != 2:
            raise TypeError(f"a section needs (opener, closer), not {describe(pair)}")
        opener, closer = pair
        if name == CONTENT and closer is not None:
            raise ValueError(f'"content" takes None as its closer, not {describe(closer)}')
        closer = None if closer is None else _marker(closer)
        flat += [_name(name, "a section's name"), _marker(opener), closer]
    names = [CONTENT, *flat[::3]]
    if isinstance(stop_in, str):
        stop_in = [stop_in]
    elif not isinstance(stop_in, Iterable):
        raise TypeError(f"stop_in must be a section's name or several, not {describe(stop_in)}")
    # Cut, since an iterator may never end.
    stop_names = {_known(name, names, "stop_in") for name in islice(stop_in, 2**16)}
    start = None if start_in is None else _known(start_in, names, "start_in")
    return start, tuple(sorted(stop_names)), *flat


def plan_sections(
    options: tuple[Any, ...], added: Mapping[str, Sequence[int]], knows: Callable[[int], bool]
) -> list[SectionPlan]:
    """A plan for content, and then one for each section. `added` has the ids of added tokens."""
    _, stop_in, *flat = options
    plans = [SectionPlan(CONTENT, CONTENT in stop_in)]

    def add(plan: SectionPlan, marker: str | int, target: int) -> None:
        plan.patterns.append(_pattern(marker, added, knows, plan.symbols))
        plan.targets.append(target)

    for name, opener, closer in zip(flat[::3], flat[1::3], flat[2::3], strict=True):
        number = 0 if name == CONTENT else len(plans)
        add(plans[0], opener, number)
        if number:
            plans.append(SectionPlan(name, name in stop_in))
            add(plans[number], *((opener, number) if closer is None else (closer, 0)))
    return plans


def endings_of(openers: list[bytes]) -> bytes:
    """For each byte, whether a prompt that ends in it, and then spaces and newlines, may open."""
    stripped = [opener.rstrip(b" \n") for opener in openers]
    endings = _ENDS_OF_WHITE_SPACE | {opener[-1] for opener in stripped if opener}
    return bytes(byte in endings or not all(stripped) for byte in range(256))


def _name(name: object, role: str) -> str:
    if not isinstance(name, str):
        raise TypeError(f"{role} must be a str, not {describe(name)}")
    return str.__str__(name)  # a subclass could bring its own hash into the cache


def _known(name: object, names: list[object], option: str) -> str:
    name = _name(name, option)
    if name not in names:
        raise ValueError(f"{option} names no section: {describe(name)} is not one of {names}")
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
    return bytes([0xFF, *(0x80 | id >> shift & 0x3F for shift in (18, 12, 6, 0))])


def _pattern(
    marker: str | int,
    added: Mapping[str, Sequence[int]],
    knows: Callable[[int], bool],
    symbols: dict[int, bytes],
) -> bytes:
    """Also notes in `symbols` each token that the marker names."""
    if isinstance(marker, int):
        if not knows(marker):
            raise ValueError(f"the marker {describe(marker)} is no id of this vocabulary")
        return symbols.setdefault(marker, _symbol(marker))
    # As a tokenizer does, take the leftmost added token, and the longest one there.
    inside = sorted((text for text in added if text and text in marker), key=len, reverse=True)
    pieces = re.split(f"({'|'.join(map(re.escape, inside))})", marker) if inside else [marker]
    pattern = b""
    for index, piece in enumerate(pieces):
        if index % 2:
            symbol = _symbol(added[piece][0])
            symbols.update(dict.fromkeys(added[piece], symbol))
        pattern += symbol if index % 2 else piece.encode()
    return pattern
