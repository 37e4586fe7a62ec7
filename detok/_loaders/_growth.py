"""Refuses a decoder or a normalizer of `tokenizers` that could lengthen a text without bound.

Their steps multiply, so a few of them can fill any memory.
"""

import base64
import math
from collections.abc import Iterator, Sequence
from typing import Any

from detok._loaders._errors import LoadError

FREE_GROWTH, LONGEST_GROWN = 16, 4096
MOST_NORMALIZED, NORMALIZED_FOR_EACH_CHARACTER = 2**20, 16
# The most characters that a step of each type makes of one.
GROWTH = {"NFKD": 18, "NFKC": 18, "NFD": 4, "NFC": 3, "Lowercase": 2, "ByteLevel": 4}


def check_decoder(decoder: object, tokens: Sequence[Any]) -> None:
    factor = _growth(decoder)
    if factor > FREE_GROWTH and factor * max(len(token or " ") for token in tokens) > LONGEST_GROWN:
        raise LoadError(
            f"its decoder can lengthen a token past the limit of {LONGEST_GROWN} characters"
        )


def check_normalizer(normalizer: object, added: list[dict[str, Any]], file_length: int) -> None:
    """The library normalizes added tokens while it parses, and aborts if memory runs out."""
    length = sum(len(entry["content"]) for entry in added if entry.get("normalized", True))
    most = MOST_NORMALIZED + NORMALIZED_FOR_EACH_CHARACTER * file_length
    if normalizer and length * _growth(normalizer) > most:
        raise LoadError(
            f"its normalizer can lengthen its added tokens past the limit of {most} characters"
        )


def _growth(settings: object) -> int:
    """Any object inside counts as a step, under any key, so that no way of nesting hides one."""
    if isinstance(settings, dict):
        return max(_bounds(settings)) * _growth(list(settings.values()))
    return math.prod(map(_growth, settings)) if isinstance(settings, list) else 1


def _bounds(step: dict[str, Any]) -> Iterator[int]:
    """A bound for each kind of step whose fields it has."""
    yield GROWTH.get(str(step.get("type")), 1)
    match step:
        case {"pattern": {"String": str(old)}, "content": str(new)} if old:
            yield math.ceil(len(new) / len(old))
        case {"pattern": _, "content": str(new)}:  # a regex can match at every position
            yield len(new) + 1
    if isinstance(text := step.get("prepend"), str):
        yield len(text) + 1
    if isinstance(rules := step.get("precompiled_charsmap"), str):
        yield _longest_rule(rules)
    if "handle_chinese_chars" in step:
        yield GROWTH["NFD"]
    if "" in (step.get("suffix"), step.get("word_delimiter_token")):
        yield 2


def _longest_rule(encoded: str) -> int:
    """The rules are a trie's size, the trie, then the replacements, each ended by NUL."""
    try:
        rules = base64.b64decode(encoded + "==")
    except ValueError:
        return 1  # not base64, so the library does not run this step as Precompiled
    return max(map(len, rules[4 + int.from_bytes(rules[:4], "little") :].split(b"\0")))
