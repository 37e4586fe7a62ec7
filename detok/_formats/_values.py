"""Turns a raw value into JSON of the kinds that its schema allows."""

import json
import re
from typing import Any, NoReturn

from detok._formats._schema import Kind, kind_of

_STARTS = {
    Kind.NULL: re.compile(rb"(n(ul?l?)?|N(on?e?)?)\Z"),
    Kind.BOOLEAN: re.compile(rb"([tT](ru?e?)?|[fF](al?s?e?)?)\Z"),
    Kind.INTEGER | Kind.NUMBER: re.compile(rb"[-\d]"),
    Kind.ARRAY: re.compile(rb"[\[(]"),
    Kind.OBJECT: re.compile(rb"{"),
}
# A string, or else an unclosed quote and all the rest, so that no text is scanned twice.
_PYTHON_PIECE = re.compile(
    r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|(['"].*)|True|False|None|[()]|,(?=\s*+[)\]}])""", re.S
)
_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null", "(": "[", ")": "]", ",": ""}
_PYTHON_ESCAPE = re.compile(r'\\(?:x[\da-fA-F]{2}|U[\da-fA-F]{8}|.)|["\x00-\x1f]', re.S)


def may_be_no_string(start: bytes, kinds: int) -> bool:
    """Whether a value must wait, given its first six bytes or as many as there are."""
    if not kinds & Kind.STRING:
        return True
    return kinds != Kind.STRING and (
        not start or any(kinds & kind and begun.match(start) for kind, begun in _STARTS.items())
    )


def json_of_value(text: str, kinds: int) -> bytes | None:
    """The value as JSON, or None if it is a string."""
    if not may_be_no_string(_utf8(text[:6]), kinds) or (
        kinds & Kind.STRING and text != text.strip()
    ):
        return None
    text = text.strip()
    for is_python in (False, True):
        try:
            document = _PYTHON_PIECE.sub(_as_json, text) if is_python else text
            kind = _kind_in(document)
        except (ValueError, RecursionError):
            continue
        fits = kinds & Kind.ANY_JSON or kind & kinds & ~Kind.STRING
        return _utf8(document) if fits else None
    return None


def object_in_string(string: str) -> bytes | None:
    """The JSON object that a JSON string holds, or None."""
    try:
        text = json.loads(string, strict=False).strip()
    except (AttributeError, ValueError):
        return None
    return b"{}" if text in ("", "null") else json_of_value(text, Kind.OBJECT)


def name_in_string(inside: str) -> str | None:
    """The name or id that is written between two quotes, or None if that is none."""
    try:
        name: str = json.loads(f'"{inside}"').strip()
    except ValueError:
        return None
    return name if name and name.isprintable() else None


def _kind_in(document: str) -> int:
    # Digits are not converted: that takes quadratic time, and their text is what goes out.
    value = json.loads(document, parse_int=lambda digits: 0, parse_constant=_refuse)
    return Kind.NUMBER if isinstance(value, float) and not value.is_integer() else kind_of(value)


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


def _as_json(piece: re.Match[str]) -> str:
    if piece[1]:
        raise ValueError("a string is not closed")
    if piece[0] in _PYTHON_WORDS:
        return _PYTHON_WORDS[piece[0]]
    return '"' + _PYTHON_ESCAPE.sub(_json_escape, piece[0][1:-1]) + '"'


def _json_escape(escape: re.Match[Any]) -> str:
    text: str = escape[0]
    if len(text) == 2 and text[1] in '"\\/bfnrtu':
        return text
    if len(text) > 2:
        text = chr(min(int(text[2:], 16), 0x110000))
    return json.dumps("'" if text == "\\'" else text)[1:-1]


def _utf8(text: str) -> bytes:
    return text.encode("utf-8", "backslashreplace")  # a lone surrogate becomes JSON's escape
