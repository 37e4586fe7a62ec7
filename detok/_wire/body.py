"""The client's request, as far as the writers obey it or echo it."""

from collections.abc import Mapping
from json import JSONEncoder
from typing import Any

from detok._describe import describe

_WORDS = {
    str: "a string",
    bool: "a boolean",
    int: "an integer",
    dict: "an object",
    list: "a list",
    (int, float): "a number",
    (str, dict): "a string or an object",
}
# The fields that a response repeats, by their types.
_ECHOED = {
    str: "instructions previous_response_id truncation user "
    "prompt_cache_key prompt_cache_retention safety_identifier",
    int: "max_output_tokens max_tool_calls top_logprobs",
    (int, float): "temperature top_p",
    dict: "reasoning text",
    bool: "parallel_tool_calls",
    (str, dict): "tool_choice",
}
# What a response must have, and each of its tools, even if the client left it out.
_DEFAULTS = {"metadata": {}, "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
_DEFAULTS |= dict.fromkeys(["instructions", "temperature", "top_p"])
_TOOL_DEFAULTS: dict[str, dict[str, Any]] = {
    "function": {"parameters": None, "strict": None},
    "namespace": {"description": ""},
}
# Not `dumps`, which takes bytes for JSON and has no limit on depth.
_ENCODE = JSONEncoder(separators=(",", ":"), allow_nan=False).encode


def field(body: object, path: str, kind: Any) -> Any:
    """`path` is a name, or "outer.inner". None if it is absent or null."""
    if body is None:
        return None
    if not isinstance(body, (dict, Mapping)):
        raise ValueError(f"body must be the client's request as a dict, not {describe(body)}")
    outer, _, name = path.rpartition(".")
    value = ((field(body, outer, dict) or {}) if outer else body).get(name)
    return None if value is None else _of_type(value, path, kind)


def impose(body: object, request: Any, events: Any) -> None:
    """Applies the limits on reasoning and calls, in the words of any of the protocols."""
    no_reasoning = [
        field(body, "reasoning_effort", str) == "none",
        field(body, "reasoning.effort", str) == "none",
        field(body, "include_reasoning", bool) is False,
        field(body, "thinking.type", str) == "disabled",
        field(body, "thinking.display", str) == "omitted",
    ]
    one_call = field(body, "parallel_tool_calls", bool) is False
    if isinstance(tool_choice := field(body, "tool_choice", (str, dict)), dict):
        tool_choice = field(body, "tool_choice.type", str)
        one_call = field(body, "tool_choice.disable_parallel_tool_use", bool) or one_call
    _tools(body)
    events.hides_reasoning = any(no_reasoning)
    if tool_choice == "none":
        events.most_calls = 0
    elif one_call:
        request._end_after_call()


def wants_summary(body: object) -> bool:
    asked = field(body, "reasoning.summary", str) or field(body, "reasoning.generate_summary", str)
    return asked not in (None, "none")


def metadata(body: object) -> dict[str, bytes]:
    """That member as JSON, or none."""
    if (found := field(body, "metadata", dict)) is None:
        return {}
    for value in found.values():
        _of_type(value, "each value of metadata", str)
    return {"metadata": _as_json(found, "metadata")}


def echoes(body: object) -> dict[str, Any]:
    """The members that a response repeats. Bytes are JSON already."""
    found = {"tools": [*map(_completed, _tools(body))]}
    for kind, names in _ECHOED.items():
        found |= {name: field(body, name, kind) for name in names.split()}
    given = {name: _as_json(value, name) for name, value in found.items() if value is not None}
    return _DEFAULTS | metadata(body) | given


def _tools(body: object) -> list[dict[str, Any]]:
    return [_of_type(tool, "each of tools", dict) for tool in field(body, "tools", list) or ()]


def _completed(tool: dict[str, Any]) -> dict[str, Any]:
    kind = _of_type(tool.get("type", "function"), "a tool's type", str)
    return {"type": kind, **_TOOL_DEFAULTS.get(kind, {}), **tool}


def _of_type(value: Any, name: str, kind: Any) -> Any:
    if not isinstance(value, kind) or (isinstance(value, bool) and kind is not bool):
        raise ValueError(f"in the body, {name} must be {_WORDS[kind]}, not {describe(value)}")
    return value


def _as_json(value: object, name: str) -> bytes:
    try:
        return _ENCODE(value).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"in the body, {name} is not JSON: {error}") from None
