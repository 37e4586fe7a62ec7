"""Reads one spelling of a `Format`: the markup before its body, the body, and the markup after.

In the markup, each short placeholder becomes one control character, which no spelling may have.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

NAME, ID, KEY, SKIP = "\1", "\2", "\3", "\4"
FIELDS = NAME + ID + KEY + SKIP
_SHORT = {"name": NAME, "id": ID, "key": KEY, "skip": SKIP, "$": "$"}
_BODY = "\0"
# What a member of an envelope holds. Any other holds an inner "envelope", or is "markup".
_ROLES = {NAME: "name", ID: "id", _BODY: "arguments"}


class Spelling(NamedTuple):
    before: str
    body: str
    """The long placeholder, such as "text" or "json". "" if there is none."""
    after: str
    members: dict[str, str]
    """The role of each key, if the body is a JSON object with the name in it: an envelope."""


def spelling_of(text: str, bodies: tuple[str, ...], fields: str) -> Spelling:
    """`bodies` and `fields` are the placeholders that it may have. Raises a ValueError."""
    found = []

    def replace(placeholder: re.Match[str]) -> str:
        word = placeholder[1]
        if word in bodies:
            found.append(word)
            return _BODY
        if _SHORT.get(word, _BODY) not in fields + "$":
            raise ValueError(f"cannot have ${word} (a dollar sign is $$)")
        return _SHORT[word]

    if re.search("[\0-\x08\ud800-\udfff]", text):
        raise ValueError("has a control character or a lone surrogate")
    before, _, after = re.sub(r"\$(\$|[a-z]+)", replace, text).partition(_BODY)
    if bodies and len(found) != 1:
        raise ValueError(f"needs {' or '.join('$' + body for body in bodies)}, once")
    if NAME in fields and found == ["json"] and (envelope := _with_envelope(before, after)):
        return envelope
    return Spelling(before, "".join(found), after, {})


def _with_envelope(before: str, after: str) -> Spelling | None:
    starts = [brace.start() for brace in re.finditer("{", before)]
    for start in starts:
        rest = re.sub(
            f"(?<=[:\\s])([\0{FIELDS}])(?=[\\s,}}])", r'"\1"', before[start:] + _BODY + after
        )
        try:
            envelope, end = json.JSONDecoder(strict=False).raw_decode(rest)
        except (ValueError, RecursionError):
            continue
        members = dict(_roles(envelope))
        if {"name", "arguments"} <= {*members.values()}:
            return Spelling(before[:start], "envelope", rest[end:], members)
    return None


def _roles(envelope: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for key, value in envelope.items():
        if isinstance(value, dict):
            yield key, "envelope"
            yield from _roles(value)
        else:
            yield key, _ROLES.get(value, "markup") if isinstance(value, str) else "markup"
