"""The client's request, as far as the writers obey it or echo it."""

import json
from collections.abc import Mapping
from typing import Any

from detok._describe import describe
from detok._wire.writers import Choice, checked_text

_NUMBER = (int, float)
_WORDS = {str: "a string", bool: "a boolean", int: "an integer", dict: "an object", list: "a list"}

# The fields that a response repeats, with their types.
_ECHOED: dict[str, Any] = {
    **dict.fromkeys(["instructions", "previous_response_id", "truncation", "user"], (str,)),
    **dict.fromkeys(["prompt_cache_key", "prompt_cache_retention", "safety_identifier"], (str,)),
    **dict.fromkeys(["max_output_tokens", "max_tool_calls", "top_logprobs"], (int,)),
    **dict.fromkeys(["temperature", "top_p"], _NUMBER),
    **dict.fromkeys(["reasoning", "text"], (dict,)),
    "parallel_tool_calls": (bool,),
    "tool_choice": (str, dict),
}
# A response must have these in a tool of each type, though clients leave them out.
_TOOL_DEFAULTS: dict[str, Any] = {
    "function": {"parameters": None, "strict": None},
    "namespace": {"description": ""},
}


class Body:
    """A field that is null counts as absent. One of a wrong type is a `ValueError`."""

    def __init__(self, fields: object) -> None:
        if fields is not None and not isinstance(fields, Mapping):
            raise ValueError(f"body must be the client's request as a dict, not {describe(fields)}")
        self._fields = fields

    def get(self, path: str, *types: type) -> Any:
        """`path` is a field's name, or "outer.inner"."""
        if not self._fields:
            return None
        outer, _, name = path.rpartition(".")
        value = ((self.get(outer, dict) or {}) if outer else self._fields).get(name)
        return None if value is None else _checked(value, path, *types)

    def model(self, given: object) -> str:
        asked = self.get("model", str)
        return checked_text(given, "model") or asked or ""

    def metadata(self) -> bytes | None:
        if (metadata := self.get("metadata", dict)) is None:
            return None
        for value in metadata.values():
            _checked(value, "each value of metadata", str)
        return _as_json(metadata, "metadata")

    def echoes(self) -> dict[str, bytes]:
        """The JSON of the fields that a response repeats."""
        if not self._fields:
            return {}
        found = {name: self.get(name, *types) for name, types in _ECHOED.items()}
        found["tools"] = list(map(_completed, self.get("tools", list) or ()))
        echoes = {name: _as_json(each, name) for name, each in found.items() if each is not None}
        return {**echoes, "metadata": self.metadata() or b"{}"}

    def wants_summary(self) -> bool:
        asked = self.get("reasoning.summary", str) or self.get("reasoning.generate_summary", str)
        return asked not in (None, "none")

    def obey(self, choices: list[Choice]) -> None:
        """Each protocol has its own words for these wishes, and all writers take them all."""
        if not self._fields:
            return
        no_reasoning = [
            self.get("reasoning_effort", str) == "none",
            self.get("reasoning.effort", str) == "none",
            self.get("include_reasoning", bool) is False,
            self.get("thinking.type", str) == "disabled",
            self.get("thinking.display", str) == "omitted",
        ]
        kind, one_call = self.get("tool_choice", str, dict), False
        if isinstance(kind, dict):
            kind = self.get("tool_choice.type", str)
            one_call = self.get("tool_choice.disable_parallel_tool_use", bool)
        one_call = self.get("parallel_tool_calls", bool) is False or one_call
        self.get("tools", list)
        for choice in choices:
            choice.events.hides_reasoning = any(no_reasoning)
            if kind == "none":
                choice.events.most_calls = 0
            elif one_call:
                choice.events.most_calls = 1


def _checked(value: Any, name: str, *types: type) -> Any:
    if not isinstance(value, types) or (isinstance(value, bool) and bool not in types):
        wanted = "a number" if types == _NUMBER else " or ".join(_WORDS[each] for each in types)
        raise ValueError(f"in the body, {name} must be {wanted}, not {describe(value)}")
    return value


def _completed(tool: object) -> dict[str, Any]:
    fields = _checked(tool, "each of tools", dict)
    kind = _checked(fields.get("type", "function"), "a tool's type", str)
    return {"type": kind, **_TOOL_DEFAULTS.get(kind, {}), **fields}


def _as_json(value: object, name: str) -> bytes:
    """Not `dumps`, which takes bytes for JSON and has no limit on depth."""
    try:
        return json.dumps(value, separators=(",", ":"), allow_nan=False).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"in the body, {name} is not JSON: {error}") from None
