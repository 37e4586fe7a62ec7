"""`Format`: how a model writes reasoning and calls, told by an example of its output."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

from detok._describe import describe
from detok._formats._spelling import FIELDS, ID, KEY, NAME, SKIP, Spelling, spelling_of
from detok._limits import MAX_SPELLING_BYTES, MAX_SPELLINGS

# For each field, its long placeholders, of which a spelling has one, and its short ones.
_PLACEHOLDERS = {
    "reasoning": (("text",), SKIP),
    "content": (("text",), SKIP),
    "calls": (("calls",), SKIP),
    "call": (("json", "keywords", "arguments"), NAME + ID + SKIP),
    "argument": (("value", "string", "json"), KEY + SKIP),
    "item": (("value",), ""),
    "header": ((), SKIP),
    "id": ((), NAME + SKIP),
    "quote": ((), ""),
    "end": ((), ""),
}


@dataclass(frozen=True, kw_only=True, repr=False)
class Format:
    """An example of a model's output, with placeholders where its texts, names and values go.

    Each field is one spelling or several, with the maker's own first. It reads back as a tuple.
    """

    reasoning: Sequence[str] = ()
    content: Sequence[str] = ()
    calls: Sequence[str] = ()
    call: Sequence[str] = ()
    argument: Sequence[str] = ()
    item: Sequence[str] = ()
    """An item of a list, in a format whose lists and objects are nested tags."""
    quote: Sequence[str] = ()
    """What stands on both sides of a string in `$keywords`. Such a string has no escapes."""
    id: Sequence[str] = ()
    """A call's id, if it holds the `$name`, or else an example of the length that it must have."""
    header: Sequence[str] = ()
    """For output that is messages: what begins one, and what else may stand before its text."""
    end: Sequence[str] = ()

    def __post_init__(self) -> None:
        for field in _PLACEHOLDERS:
            object.__setattr__(self, field, _checked(field, getattr(self, field)))
        _check_together({field: spellings(self, field) for field in _PLACEHOLDERS})

    def to_json(self) -> str:
        return json.dumps(self._given(), ensure_ascii=False, indent=2)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        given = json.loads(text)
        if not isinstance(given, dict):
            raise ValueError(f"a format is a JSON object, not {describe(given)}")
        for field in given.keys() - _PLACEHOLDERS.keys():
            raise ValueError(f"{describe(field)} is no field: they are {', '.join(_PLACEHOLDERS)}")
        try:
            return cls(**given)
        except TypeError as error:
            raise ValueError(str(error)) from None

    def __repr__(self) -> str:
        return f"Format({', '.join(f'{key}={value!r}' for key, value in self._given().items())})"

    def _given(self) -> dict[str, str | list[str]]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {key: v[0] if len(v) == 1 else list(v) for key, v in values.items() if v}


Format.__module__ = "detok"  # the name that pickles keep


def spellings(format: Format, field: str) -> list[Spelling]:
    found = []
    for text in getattr(format, field):
        try:
            found.append(spelling_of(text, *_PLACEHOLDERS[field]))
            _check_alone(field, found[-1])
        except ValueError as error:
            raise ValueError(f"{field} {describe(text)} {error}") from None
    return found


def _checked(field: str, given: object) -> tuple[str, ...]:
    given = () if given is None else [given] if isinstance(given, str) else given
    if not isinstance(given, (list, tuple)) or not all(isinstance(text, str) for text in given):
        raise TypeError(f"{field} must be a str or a list of them, not {describe(given)}")
    if len(given) > MAX_SPELLINGS:
        raise ValueError(f"{field} has {len(given)} spellings; the limit is {MAX_SPELLINGS}")
    for text in given:
        if len(text.encode(errors="replace")) > MAX_SPELLING_BYTES:
            raise ValueError(f"{field} passes the limit of {MAX_SPELLING_BYTES} bytes a spelling")
    return tuple(map(str.__str__, given))


def _check_alone(field: str, spelling: Spelling) -> None:
    before, body, after, _ = spelling
    is_bare = not (before + after).strip()
    if is_bare and field not in ("content", "calls") and body != "envelope":
        raise ValueError("has no markup")
    if re.search(f"[{FIELDS}][{FIELDS}\\w]", f"{before} {after}"):
        raise ValueError("needs a sign or white space after each placeholder")
    if field == "call" and body != "envelope" and NAME not in before and ID not in before:
        raise ValueError("needs $name before the arguments")
    if field == "argument" and KEY not in before:
        raise ValueError("needs $key before the value")
    needs_both_sides = field in ("argument", "item") or body == "keywords"
    if needs_both_sides and (not before.strip() or before.rstrip()[-1] in FIELDS):
        raise ValueError(f"needs markup just before ${body}")
    if needs_both_sides and not after.strip(" \n\t\r" + FIELDS):
        raise ValueError(f"needs markup after ${body}, or its end could not be told")


def _check_together(read: dict[str, list[Spelling]]) -> None:
    bodies = {call.body for call in read["call"]}
    needs = {
        "calls": (bodies, "a call"),
        "argument": ("arguments" in bodies, "a call with $arguments"),
        "item": (read["argument"], "an argument"),
        "quote": ("keywords" in bodies, "a call with $keywords"),
    }
    for field, (is_there, what) in needs.items():
        if read[field] and not is_there:
            raise ValueError(f"{field} needs {what}")
    if "arguments" in bodies and not read["argument"]:
        raise ValueError("call has $arguments, so argument must say how one is written")
    names_in_ids = any(NAME in id.before for id in read["id"])
    if not (names_in_ids or all(call.members or NAME in call.before for call in read["call"])):
        raise ValueError("call needs $name, or an id that has it")
    opened: dict[str, str] = {}  # the field of each opener; only a call may begin as `calls` does
    for field in ("reasoning", "content", "calls", "call"):
        for opener in filter(None, ("".join(each.before.split()) for each in read[field])):
            if opened.setdefault(opener, field) not in (field, "calls"):
                raise ValueError(f"{field} begins as {opened[opener]} does")
