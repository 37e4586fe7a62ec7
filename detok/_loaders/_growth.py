"""How much a decoder or a normalizer of `tokenizers` can lengthen a text. Its steps multiply."""

import base64
import math
from collections.abc import Iterator
from typing import Any

# The most characters that a step of each type makes of one.
GROWTH = {"NFKD": 18, "NFKC": 18, "NFD": 4, "NFC": 3, "Lowercase": 2, "ByteLevel": 4}


def growth(settings: object) -> int:
    return math.prod(max(_bounds(step)) for step in steps_in(settings))


def steps_in(settings: object) -> Iterator[dict[str, Any]]:
    """Every object inside, under any key, so that no way of nesting hides a step."""
    pending = [settings]
    while pending:
        item = pending.pop()
        if isinstance(item, dict):
            yield item
            pending += item.values()
        elif isinstance(item, list):
            pending += item


def _bounds(step: dict[str, Any]) -> Iterator[int]:
    """One for each kind of step that it may be taken for."""
    yield GROWTH.get(str(step.get("type")), 1)
    match step:
        case {"pattern": {"String": str(old)}, "content": str(new)} if old:
            yield math.ceil(len(new) / len(old))
        case {"pattern": _, "content": str(new)}:  # it may match between any two characters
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
        return 1  # a stray field: the library refuses such rules
    return max(map(len, rules[4 + int.from_bytes(rules[:4], "little") :].split(b"\0")))
