"""One engine update as a JSON object, on one line or spread over several."""

import io
import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from detok._cli._decode._id_list import BATCH, MAX_DEPTH, MAX_DIGITS, SPACES, why_not_an_id
from detok._cli._decode._labels import ID_KEYS
from detok._cli._decode._lines import Line, SizeLimit
from detok._cli._errors import InputError, shorten

_FINISH_REASONS = (None, "stop", "length", "abort")
_SEQUENCE_KEYS = ("request_id", "index")
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|\[|\{|\]|\}')
_DEPTH_CHANGE = {"[": 1, "{": 1, "]": -1, "}": -1}
# A JSON Lines record that was cut short shows itself within this many lines.
_LINES_CHECKED_EARLY = 3


def read_json_update(
    first: Line, rest: Iterator[Line], sequence: dict[str, Any]
) -> tuple[list[int], str | None]:
    """The ids and the finish reason of the object that starts on `first`.

    `sequence` keeps, from call to call, the keys that say which sequence an update is part of.
    """
    try:
        fields = _read_object(first, rest)
        for key in _SEQUENCE_KEYS:
            if key in fields and sequence.setdefault(key, fields[key]) != fields[key]:
                change = f'"{key}" changes from {_show(sequence[key])} to {_show(fields[key])}'
                raise ValueError(f"{change}; decode one sequence at a time")
        return _fields(fields)
    except json.JSONDecodeError as error:
        line = first.number + error.lineno - 1
        where = f"column {error.colno}" + (f" of line {line}" if line > first.number else "")
        cause = f"invalid JSON at {where}: {error.msg.removesuffix(' at')}"
        raise InputError(first.number, cause) from None
    except ValueError as error:
        raise InputError(first.number, str(error)) from None


def _read_object(first: Line, rest: Iterator[Line]) -> dict[str, Any]:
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
            return _parse(text.getvalue().rstrip(SPACES + ","))
        if line.number - first.number < _LINES_CHECKED_EARLY:
            _check_start(text.getvalue())
    _check_start(text.getvalue())
    raise ValueError("'{' is never closed; is the input cut short?")


def _check_start(text: str) -> None:
    """Raises if no further text could make this valid JSON."""
    try:
        _parse(text)
    except json.JSONDecodeError as error:
        if error.pos < len(text):
            raise


def _parse(text: str) -> dict[str, Any]:
    fields: dict[str, Any] = _DECODER.decode(text)
    return fields


def _integer(digits: str) -> int:
    if len(digits.lstrip("-")) > MAX_DIGITS:
        raise ValueError(why_not_an_id(digits))
    return int(digits)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        keys = [key for key, _ in pairs]
        for key in (*ID_KEYS, "finish_reason"):
            if keys.count(key) > 1:
                raise ValueError(f'"{key}" is given twice')
    return fields


_DECODER = json.JSONDecoder(parse_int=_integer, object_pairs_hook=_object)


def _fields(fields: dict[str, Any]) -> tuple[list[int], str | None]:
    key = next((key for key in ID_KEYS if key in fields), None)
    if key is None and list(fields) != ["finish_reason"]:
        keys = _show(list(fields))
        raise ValueError(f'the object has no "token_ids", "output_ids" or "input_ids", but {keys}')
    ids = [] if key is None else fields[key]
    if not isinstance(ids, list):
        raise ValueError(f'"{key}" must be a list, not {_show(ids)}')
    while ids and isinstance(ids[0], list):
        if len(ids) > 1:
            raise ValueError(BATCH)
        ids = ids[0]
    for id in ids:
        if type(id) is not int:  # not isinstance, which takes true and false
            raise ValueError(f'{_show(id)} in "{key}" is not a token id')
    return ids, _finish_reason(fields.get("finish_reason"))


def _finish_reason(given: Any) -> str | None:
    reason: str | None = given.lower() if isinstance(given, str) else given
    if reason not in _FINISH_REASONS:
        allowed = '"stop", "length", "abort" or null'
        raise ValueError(f'"finish_reason" must be {allowed}, not {_show(given)}')
    return reason


def _show(value: object) -> str:
    return shorten(json.dumps(value))
