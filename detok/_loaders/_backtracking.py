"""How long the regular expressions of a decoder or a normalizer can take. Nothing can stop one.

The count is a high bound, read from a pattern's punctuation alone. Real patterns are far below it.
"""

import re
from collections.abc import Sequence

from detok._loaders._errors import LoadError
from detok._loaders._growth import growth, steps_in

MOST_STEPS = 2**28
# A repeated group, a repeated repeat, or recursion. A comment could stand before the repeat.
NESTED = re.compile(r"[)*+?}]\s*[*+{#]|\\g")


def check_backtracking(settings: object, name: str, lengths: Sequence[int]) -> None:
    """`lengths` are those of the texts that loading gives to the steps in `settings`."""
    steps, factor = 0, growth(settings)
    for step in steps_in(settings):
        match step.get("pattern"):  # as tokenizers 0.x writes it, and as 1.0 does
            case {"Regex": str(pattern) | {"pattern": str(pattern)}}:
                by_others = factor // growth(step)
                steps += sum(_most_steps(pattern, length * by_others) for length in lengths)
    if steps > MOST_STEPS:
        raise LoadError(
            f"a regular expression in its {name} can backtrack past the limit of {MOST_STEPS} "
            "steps on its added tokens"
        )


def _most_steps(pattern: str, length: int) -> int:
    """From each start, a repeat can end anywhere, and each other choice can go two ways."""
    repeats, others = sum(map(pattern.count, "*+{")), sum(map(pattern.count, "?|"))
    if NESTED.search(pattern):
        return length << min((repeats + others) * length, 64)
    return int(length * min(length + 1, MOST_STEPS) ** min(repeats, 64)) << min(others, 64)
