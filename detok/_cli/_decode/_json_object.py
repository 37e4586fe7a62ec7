"""One JSON object of the input, on one line or spread over several."""

import io
import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from detok._cli._decode._id_list import MAX_DEPTH, MAX_DIGITS, SPACES, why_not_an_id
from detok._cli._decode._labels import ID_KEYS
from detok._cli._decode._lines import Line, SizeLimit

_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|\[|\{|\]|\}')
_DEPTH_CHANGE = {"[": 1, "{": 1, "]": -1, "}": -1}
# An open object's first lines are parsed as they come, to report a cut JSON Lines record early.
_LINES_CHECKED_EARLY = 3


def read_object(first: Line, rest: Iterator[Line]) -> dict[str, Any]:
    """The object that starts on `first`. Raises `ValueError` if it is not valid."""
    text, limit = io.StringIO(), SizeLimit(first.number, "the JSON object that starts here")
    depth = 0
    for line in itertools.chain([first], rest):
        part = line.text if line is first else "\n" + line.text
        limit.add(part)
        text.write(part)
        for token in _STRING_OR_BRACKET.finditer(line.text):
            depth += _DEPTH_CHANGE.get(token[0], 0)
            if depth > MAX_DEPTH:
                raise ValueError(f"JSON is nested deeper than the limit of {MAX_DEPTH}")
        if depth <= 0:
            return _parse(text.getvalue().rstrip(SPACES + ","), first.number)
        if line.number - first.number < _LINES_CHECKED_EARLY:
            _parse(text.getvalue(), first.number, may_go_on=True)
    _parse(text.getvalue(), first.number, may_go_on=True)
    raise ValueError("'{' is never closed; is the input cut short?")


def _parse(text: str, first_line: int, may_go_on: bool = False) -> dict[str, Any]:
    try:
        return dict(_DECODER.decode(text))
    except json.JSONDecodeError as error:
        if may_go_on and error.pos >= len(text):
            return {}
        line = f" of line {first_line + error.lineno - 1}" if error.lineno > 1 else ""
        cause = error.msg.removesuffix(" at")
        raise ValueError(f"invalid JSON at column {error.colno}{line}: {cause}") from None


def _integer(digits: str) -> int:
    if len(digits.lstrip("-")) > MAX_DIGITS:
        raise ValueError(why_not_an_id(digits))
    return int(digits)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    for key in (*ID_KEYS, "finish_reason") if len(members) < len(pairs) else ():
        if sum(name == key for name, _ in pairs) > 1:
            raise ValueError(f'"{key}" is given twice')
    return members


_DECODER = json.JSONDecoder(parse_int=_integer, object_pairs_hook=_object)
