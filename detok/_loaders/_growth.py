"""How much a decoder or a normalizer of `tokenizers` can lengthen a text. Its steps multiply."""

import base64
import math
from collections.abc import Iterator
from typing import Any

# The most characters that a step of each type makes of one.
GROWTH = {"NFKD": 18, "NFKC": 18, "NFD": 4, "NFC": 3, "Lowercase": 2, "ByteLevel": 4}


def growth(settings: object) -> int:
    """Any object inside counts as a step, under any key, so that no way of nesting hides one."""
    if isinstance(settings, dict):
        return max(_bounds(settings)) * growth(list(settings.values()))
    return math.prod(map(growth, settings)) if isinstance(settings, list) else 1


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
