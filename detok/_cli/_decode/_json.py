"""The update in a JSON object: an engine's own, a server's reply, or a chunk of its stream."""

import json
import re
from collections.abc import Iterable
from typing import Any

from detok._cli._console import shorten
from detok._cli._decode._id_list import BATCH, ID_KEYS, OUTPUT_KEYS, PROMPT_KEY, SPACES
from detok._cli._decode._lines import MAX_DEPTH, MAX_DIGITS, Line, check_size

_FINISH_REASONS = {
    **dict.fromkeys(["stop", "tool_calls", "function_call"], "stop"),
    **dict.fromkeys(["abort", "content_filter"], "abort"),
    "length": "length",
}
_OTHER_OUTPUT_KEY = re.compile(r'"(token|(?:output|completion|response|generated)\w*)_ids": \[')
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|\[|\{|\]|\}')
_DEPTH_CHANGE = {"[": 1, "{": 1, "]": -1, "}": -1}
# An open object's first lines are parsed as they come, to report a cut JSON Lines record early.
_LINES_CHECKED_EARLY = 3

Fields = dict[str, Any]


def read_object(lines: Iterable[Line], first: int) -> Fields:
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
        raise ValueError(f"a number is longer than the limit of {MAX_DIGITS} digits")
    return int(digits)


def _object(pairs: list[tuple[str, Any]]) -> Fields:
    members = dict(pairs)
    for key in (*ID_KEYS, "finish_reason") if len(members) < len(pairs) else ():
        if sum(name == key for name, _ in pairs) > 1:
            raise ValueError(f'"{key}" is given twice')
    return members


_DECODER = json.JSONDecoder(parse_int=_integer, object_pairs_hook=_object)


class JsonUpdates:
    """Reads objects in order. Raises `ValueError` for one that belongs to another sequence."""

    def __init__(self) -> None:
        self._sequence: Fields = {}
        self._count, self._has_finished = 0, False

    def read(self, fields: Fields) -> tuple[list[int], str | None, list[int]]:
        """The new ids, the finish reason, and the prompt's ids."""
        # Only in a server's reply does "id" name the sequence. In other records it may count them.
        is_reply = "choices" in fields or "meta_info" in fields
        # SGLang keeps a reply's id and finish reason there.
        meta = fields["meta_info"] if isinstance(fields.get("meta_info"), dict) else {}
        fields = _with_choice(meta | fields)
        if self._has_finished and fields.get(PROMPT_KEY):  # the next reply
            self._sequence, self._count, self._has_finished = {}, 0, False
        for name in ("request_id", "index", "id") if is_reply else ("request_id", "index"):
            if name in fields and self._sequence.setdefault(name, fields[name]) != fields[name]:
                change = f"from {_show(self._sequence[name])} to {_show(fields[name])}"
                raise ValueError(f'"{name}" changes {change}; decode one sequence at a time')
        key = _key_of_ids(fields)
        ids = _ids(fields, key) if key else []
        if meta.get("completion_tokens") == len(ids):  # SGLang's chunk has all the ids so far
            ids = ids[self._count :]
        self._count += len(ids)
        has_prompt = key in OUTPUT_KEYS and fields.get(PROMPT_KEY) is not None
        reason = _finish_reason(fields.get("finish_reason"))
        self._has_finished |= reason is not None
        return ids, reason, _ids(fields, PROMPT_KEY) if has_prompt else []


def _with_choice(fields: Fields) -> Fields:
    """A reply's fields together with those of its one choice. Any other object stays as it is."""
    choices: Any = fields.get("choices", fields.get("outputs"))
    is_reply = isinstance(choices, list) and all(isinstance(each, dict) for each in choices)
    if not is_reply or fields.keys() & OUTPUT_KEYS:
        return fields
    if len(choices) > 1:
        raise ValueError(BATCH)
    choice = {key: value for each in choices for key, value in each.items() if value is not None}
    if choice.keys() & OUTPUT_KEYS:
        return fields | choice
    delta = choice.get("delta")
    texts = (delta | {"role": None}).values() if isinstance(delta, dict) else [delta]
    if any([*texts, choice.get("text"), choice.get("message")]):
        raise ValueError('the reply has text but no "token_ids": ask with "return_token_ids": true')
    return fields | choice | {"token_ids": []}


def _key_of_ids(fields: Fields) -> str | None:
    key = next((key for key in ID_KEYS if key in fields), None)
    if key is None and fields.get("error"):
        raise ValueError(f"the server sent an error: {json.dumps(fields['error'])[:300]}")
    if key is None and list(fields) != ["finish_reason"]:
        keys = _show(list(fields))
        raise ValueError(f'the object has no "token_ids", "output_ids" or "input_ids", but {keys}')
    if key not in OUTPUT_KEYS and (other := _OTHER_OUTPUT_KEY.search(json.dumps(fields))):
        name = shorten(f"{other[1]}_ids")
        raise ValueError(f'"{key}" looks like the prompt of "{name}": give only the ids to decode')
    return key


def _ids(fields: Fields, key: str) -> list[int]:
    ids = fields[key]
    if not isinstance(ids, list):
        raise ValueError(f'"{key}" must be a list, not {_show(ids)}')
    while ids and isinstance(ids[0], list):
        if len(ids) > 1:
            raise ValueError(BATCH)
        ids = ids[0]
    for id in ids:
        if type(id) is not int:  # not isinstance, which takes true and false
            raise ValueError(f'{_show(id)} in "{key}" is not a token id')
    return ids


def _finish_reason(given: object) -> str | None:
    name = given.get("type", given) if isinstance(given, dict) else given  # as SGLang writes it
    reason = _FINISH_REASONS.get(str(name).lower())
    if given is not None and reason is None:
        allowed = '"stop", "length", "abort" or null'
        raise ValueError(f'"finish_reason" must be {allowed}, not {_show(name)}')
    return reason


def _show(value: object) -> str:
    return shorten(json.dumps(value))
