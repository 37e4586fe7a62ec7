"""What is done once for a stream: its options, the start that its events share, and its usage."""

import json
import operator
import os
import time
from collections.abc import Iterable
from typing import Any

from detok._describe import describe

_FIELDS_THAT_HOLD_NO_TEXT = frozenset(["role", "tool_calls", "function_call", "audio"])
_CHOICES = b',"choices":['


def check_options(sections: Iterable[str], parse_tool_call: object) -> None:
    if parse_tool_call is not None and not callable(parse_tool_call):
        raise TypeError(f"parse_tool_call must be a function, not {describe(parse_tool_call)}")
    if taken := _FIELDS_THAT_HOLD_NO_TEXT.intersection(sections):
        raise ValueError(f"a section cannot be named {min(taken)!r}: that field holds no text")


def head_of(id: object, model: object, created: object, index: object) -> bytes:
    """An event up to its delta's first field."""
    return b'data: {"id":%b,"object":"chat.completion.chunk","created":%d,"model":%b%b%b' % (
        _string(f"chatcmpl-{os.urandom(12).hex()}" if id is None else id, "id"),
        int(time.time()) if created is None else _count(created, "created"),
        _string(model, "model"),
        _CHOICES,
        b'{"index":%d,"delta":{' % _count(index, "index"),
    )


def usage_event(head: bytes, prompt_tokens: object, section_tokens: dict[str, int]) -> bytes:
    prompt, output = _count(prompt_tokens, "prompt_tokens"), sum(section_tokens.values())
    usage = {
        "prompt_tokens": prompt,
        "completion_tokens": output,
        "total_tokens": prompt + output,
        "completion_tokens_details": {"reasoning_tokens": section_tokens.get("reasoning", 0)},
    }
    start = head[: head.rindex(_CHOICES) + len(_CHOICES)]
    return b'%b],"usage":%b}\n\n' % (start, json.dumps(usage, separators=(",", ":")).encode())


def _string(value: object, name: str) -> bytes:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a str, not {describe(value)}")
    return json.dumps(value).encode()


def _count(value: Any, name: str) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {describe(value)}")
    count = operator.index(value)
    if count < 0:
        raise ValueError(f"{name} must not be negative, and is {describe(value)}")
    return count
