"""One JSON object of the input, on one line or spread over several."""

import json
import re
from collections.abc import Iterable
from typing import Any

from detok._cli._decode._id_list import MAX_DEPTH, MAX_DIGITS, SPACES, why_not_an_id
from detok._cli._decode._labels import ID_KEYS
from detok._cli._decode._lines import Line, check_size

_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|\[|\{|\]|\}')
_DEPTH_CHANGE = {"[": 1, "{": 1, "]": -1, "}": -1}
# An open object's first lines are parsed as they come, to report a cut JSON Lines record early.
_LINES_CHECKED_EARLY = 3


def read_object(lines: Iterable[Line], first: int) -> dict[str, Any]:
    """The object that starts on line number `first`. Raises `ValueError` if it is not valid."""
    data, depth = bytearray(), 0
    for number, line in lines:
        data += line.encode(errors="surrogateescape")
        check_size(len(data) - line.endswith("\n"), first, "the JSON object that starts here")
        for token in _STRING_OR_BRACKET.finditer(line):
            depth += _DEPTH_CHANGE.get(token[0], 0)
            if depth > MAX_DEPTH:
                raise ValueError(f"JSON is nested deeper than the limit of {MAX_DEPTH}")
        if depth <= 0 or number - first < _LINES_CHECKED_EARLY:
            text = data.decode(errors="surrogateescape").rstrip(SPACES + ",")
            try:
                return dict(_DECODER.decode(text))
            except json.JSONDecodeError as error:
                if depth <= 0 or error.pos < len(text):
                    place = f"column {error.colno} of line {first + error.lineno - 1}"
                    cause = error.msg.removesuffix(" at")
                    raise ValueError(f"invalid JSON at {place}: {cause}") from None
    raise ValueError("'{' is never closed; is the input cut short?")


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
