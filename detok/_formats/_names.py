"""What the machine asks of Python, once for a call: names, and arguments that it had to hold."""

import functools
import html
import json
import re
from collections.abc import Container

from detok._formats._format import Format, spellings
from detok._formats._spelling import NAME, SKIP

# A model may put all its arguments under one of these, as it would in an envelope.
WRAPPING_KEYS = ("arguments", "input")


def name_in_id(id: str, format: Format, tools: Container[str]) -> str:
    """The tool that an id such as `functions.tide:0` names, or "" if it is only a counter."""
    found = [pattern.fullmatch(id) for pattern in _id_patterns(format)]
    names = [match[1] for match in found if match]
    name = next(filter(tools.__contains__, [id, *names]), names[0] if names else id)
    return "" if name.isdigit() and name not in tools else name


@functools.lru_cache(16)
def _id_patterns(format: Format) -> list[re.Pattern[str]]:
    """Each id as it is spelled, and with other signs: a client may have cleaned the earlier ids."""
    patterns = []
    for before, has_name, after in (it.before.partition(NAME) for it in spellings(format, "id")):
        for sign in (r"\\\g<0>", r"[\\W_]") if has_name else ():
            start, end = (re.sub(f"[^\\w{SKIP}]", sign, text) for text in (before, after))
            patterns.append(f"(?s)(?:{start})?(.+?)(?:{end})?".replace(SKIP, r"\d+"))
    return list(map(re.compile, patterns))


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
