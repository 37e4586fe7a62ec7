"""What the machine asks of Python, once for a call: names, and arguments that it had to hold."""

import html
import json
import re
from collections.abc import Container

from detok._formats._format import Format, spellings
from detok._formats._spelling import NAME

# A model may put all its arguments under one of these, as it would in an envelope.
WRAPPING_KEYS = ("arguments", "input")


def name_in_id(id: str, format: Format, tools: Container[str]) -> str:
    """The tool that an id such as `functions.tide:0` names, or "" if it is only a counter."""
    for spelling in spellings(format, "id"):
        before, has_name, after = spelling.before.partition(NAME)
        if not has_name or id in tools:
            continue
        # A client may have cleaned the ids of earlier turns, which the model then copies.
        for signs in ("\\\\\\g<0>", r"\\W?_?"):
            start, end = (re.sub(r"[^\w\4]", signs, text) for text in (before, after))
            match = re.fullmatch(f"(?:{start})?(.+?)(?:{end})?".replace("\4", r"\d+"), id, re.S)
            if match and match[1] in tools:
                return match[1]
        name = id.removeprefix(before)
        id = re.sub(re.escape(after).replace("\4", r"\d+") + "$", "", name)
        return "" if id.isdigit() else id
    return id


def declared_as(text: str, declared: Container[str]) -> str:
    """A name or key as the tool declares it, if the model put quotes or escapes in it."""
    text = text.strip()
    bare = text.strip("\"'")
    return next(filter(declared.__contains__, (bare, html.unescape(bare))), text)


def string_in(json_string: str) -> str | None:
    try:
        text: str = json.loads(json_string, strict=False)
    except ValueError:
        return None
    return text


def object_in(text: str, declared: Container[str]) -> str | None:
    """The arguments, if they are in a JSON string or under a lone wrapping key. Else None."""
    inside = string_in(text) if text.startswith('"') else text
    if inside is None:
        return None
    if inside.strip() in ("", "null"):
        return "{}"
    wrapped = re.fullmatch(r'\s*{\s*"(\w+)"\s*:\s*({.*})\s*}\s*', inside, re.S)
    is_wrapped = wrapped and wrapped[1] in WRAPPING_KEYS and wrapped[1] not in declared
    if wrapped and is_wrapped and _is_object(wrapped[2]):
        return wrapped[2]
    return inside.strip() if inside is not text and _is_object(inside) else None


def _is_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text, strict=False, parse_int=len), dict)
    except (ValueError, RecursionError):
        return False
