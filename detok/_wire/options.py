"""Checks of what the public writers are given."""

import operator
import os
from typing import Any

from detok._describe import describe
from detok._detokenizer import Detokenizer
from detok._wire.sections import TOOL_CALL, SectionCalls, parse_object_call


def checked_text(value: object, name: str) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a str, not {describe(value)}")
    return value


def checked_id(id: object, prefix: str) -> str:
    return prefix + os.urandom(12).hex() if id is None else checked_text(id, "id")


def checked_count(value: Any, name: str) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {describe(value)}")
    count = operator.index(value)
    if count < 0:
        raise ValueError(f"{name} must not be negative, and is {describe(value)}")
    return count


def own_sections(request: Any) -> set[str]:
    """The names that the user gave in `sections`."""
    if not isinstance(request, Detokenizer):
        raise TypeError(f"request must be a detok.Detokenizer, not {describe(request)}")
    return set() if request._format else set(request.section_tokens)


def calls_of_new(request: Any, writer: str) -> SectionCalls | None:
    """Checks the request of a protocol whose events count from the start, and have fixed kinds."""
    sections = own_sections(request)
    if request.num_tokens:
        raise ValueError(f"a {writer} cannot go on from a request that has consumed ids")
    if others := sections - {"content", "reasoning", TOOL_CALL}:
        raise ValueError(
            f"a {writer} has no place for the section {min(others)!r}: "
            'it knows "content", "reasoning" and "tool_call"'
        )
    return SectionCalls(parse_object_call, 0) if TOOL_CALL in sections else None
