"""Compiles a piece of markup to an edge: a short program that `_core/machine/edges.pyx` runs.

A program is a row of steps, each an operation's byte, a text and a NUL. White space may stand
between two steps, and a space in a text matches any or none.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from detok._formats._spelling import FIELDS, NAME
from detok._symbols import TOKEN, pattern_of

# The operations. The four short placeholders are operations too.
WORD = "\5"  # text that must be there
TAG = "\6"  # may be doubled; leaving it out is a repair
SIGN = "\7"  # a bracket beside a wrapper; leaving it out is a repair
QUOTE = "\x08"  # either kind of quote, or none
OPTIONAL = "\x0e"  # one sign that may be there
REST = "\x0f"  # the rest of a misspelled tag; its text is the true rest
LEAD = "\x10"  # the same, up to the sign before a name or key
SPACE = "\x11"  # all the white space that follows

MARK = "\udcff"  # encodes to TOKEN
A_TAG = f"{MARK}?(?:\\]{MARK}?<[^<>\\s]*>\\[|<[^<>{FIELDS}]+>|\\[/?[A-Z][A-Z_ ]*\\])"
# A tag, or a placeholder with its quotes, or the text up to the next of those.
_A_STEP = re.compile(f"""({A_TAG})|(["']?)([{FIELDS}])(["']?)|(.+?)(?={A_TAG}|["']?[{FIELDS}]|$)""")
# A program that begins with a tag, or with a word that has a sign which prose does not use.
_TAG_LED = re.compile(rb"""\x06|\x05(<|(?=[^\w\0"'])[^\0]*[^\0\s\[\](){}"',:;])""")
_BRACKETS = "[](){},; "
Step = tuple[str, str]
Steps = list[Step]


class EdgePlan(NamedTuple):
    program: bytes
    target: str
    """The place that it leads to, or "" if it is only dropped."""
    may_miss: bool
    """Whether it can still be told with one of its tags left out."""
    closers: tuple[Any, ...] = ()
    """The edges that end the value or the wrapper that it opens."""

    # These are for the opener of a value.
    kinds: int = 0
    """The types that the tag gives the value, or 0 for the schema's."""
    pads: tuple[bytes, ...] = (b"", b"", b"")
    """The white space before the value, after it, and up to the next tag if no closer comes."""
    spelled: str = ""
    """What a stored state knows it by."""

    @property
    def is_misspelling(self) -> bool:
        return any(f"\0{step}".encode() in self.program for step in (REST, LEAD))


class Speller:
    """Marks the added tokens in markup, so that they match only as tokens, and notes them."""

    def __init__(self, added: Mapping[str, Sequence[int]], special: frozenset[int]) -> None:
        # An added token such as "\n" or "name" is text like any other.
        self._added = {
            text: ids
            for text, ids in added.items()
            if re.match(r"""[^\w\s"'`{}(),:]..""", text) or (text.strip() and ids[0] in special)
        }
        self.symbols: dict[int, bytes | None] = {}
        self.patterns: set[bytes] = set()

    def __call__(self, text: str) -> str:
        if any(
            tag.replace(" ", "") in self._added for tag in re.findall(A_TAG, text) if " " in tag
        ):
            text = re.sub(A_TAG, lambda tag: tag[0].replace(" ", ""), text)
        pattern = pattern_of(text, self._added, self._symbol)
        self.patterns.add(pattern)
        return pattern.decode(errors="surrogateescape")

    def _symbol(self, token: str) -> bytes:
        self.symbols.update(dict.fromkeys(self._added[token], TOKEN + token.encode()))
        return TOKEN + token.encode()


def encoded(markup: str) -> bytes:
    return markup.encode(errors="surrogateescape")


def steps_of(markup: str, has_signs: bool = False) -> Steps:
    """With `has_signs`, the brackets at the ends of a word are steps of their own."""
    steps: Steps = []
    for tag, opening, field, closing, word in _A_STEP.findall(re.sub(r"[ \t\r\n]+", " ", markup)):
        # A name may have quotes in any case, and any other field only if its spelling does.
        quote = [(QUOTE, "")] if opening or closing or field == NAME else []
        is_tag = re.fullmatch(r" ?(\[.*\w.*\]|{.*\w.*}) ?", word)
        inner = word.strip(_BRACKETS if has_signs and not is_tag else " ")
        before, _, after = word.partition(inner) if inner else (word, "", "")
        texts = [(TAG, tag), (SIGN, before.strip()), (WORD, inner), (SIGN, after.strip())]
        steps += [*quote, (field, ""), *quote] if field else [step for step in texts if step[1]]
    return steps


def edge(steps: Steps, target: str = "") -> EdgePlan:
    program = b"".join(encoded(operation + text) + b"\0" for operation, text in steps)
    return EdgePlan(program, target, any(operation != TAG for operation, _ in steps))


def in_order(edges: Iterable[EdgePlan]) -> tuple[EdgePlan, ...]:
    """The first edge that matches counts, so the longest come first, and misspellings last."""
    return tuple(sorted(dict.fromkeys(edges), key=lambda it: (it.is_misspelling, -len(it.program))))


def first_bytes(edges: Iterable[EdgePlan]) -> bytes:
    return bytes({each.program[1] for each in edges} - {0})


def is_tag_led(plan: EdgePlan) -> bool:
    """Whether it begins unlike prose, and so may count in the middle of a text."""
    return bool(_TAG_LED.match(plan.program))


def misspellings(steps: Steps) -> list[Steps]:
    """Steps for a tag that begins as this one does: `</param>`, or `<param="a">`."""
    # It keeps its first signs, or the token that it has inside.
    stem = re.match(f"(</?{MARK}(.).*?\\2)|{MARK}?(<[^{MARK}]{{4}})", steps[0][1] if steps else "")
    if stem and len(steps) == 1:
        return [[(WORD, stem[1] or stem[3]), (REST, steps[0][1][stem.end() :]), (OPTIONAL, ">")]]
    if stem and steps[0][0] == WORD and steps[0][1][-1] in "=:":
        field, *rest = (step for step in steps[1:4] if step[0] != QUOTE)
        start = [(WORD, stem[1] or stem[3][:-1]), (LEAD, ""), (QUOTE, ""), field, (QUOTE, "")]
        return [[*start, *rest, *steps[4:]]]
    return []
