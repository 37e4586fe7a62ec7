# The client's request, as far as the writers obey it or echo it. Relies on the options and Events.

from collections.abc import Mapping
from json import JSONEncoder

cdef dict WORDS = {
    str: "a string", bool: "a boolean", int: "an integer", dict: "an object", list: "a list",
    (int, float): "a number", (str, dict): "a string or an object",
}
# The fields that a response repeats, with their types.
cdef dict ECHOED = {
    **dict.fromkeys(["instructions", "previous_response_id", "truncation", "user"], str),
    **dict.fromkeys(["prompt_cache_key", "prompt_cache_retention", "safety_identifier"], str),
    **dict.fromkeys(["max_output_tokens", "max_tool_calls", "top_logprobs"], int),
    **dict.fromkeys(["temperature", "top_p"], (int, float)),
    **dict.fromkeys(["reasoning", "text"], dict),
    "parallel_tool_calls": bool,
    "tool_choice": (str, dict),
}
# What a response must have, and each of its tools, even if the client left it out.
cdef dict DEFAULTS = {
    **dict.fromkeys(["instructions", "temperature", "top_p"]),
    "metadata": {}, "parallel_tool_calls": True, "tool_choice": "auto", "tools": [],
}
cdef dict TOOL_DEFAULTS = {
    "function": {"parameters": None, "strict": None}, "namespace": {"description": ""},
}
cdef bytes NO_ECHOES = dumps(DEFAULTS)[1:-1]
# Not `dumps`, which takes bytes for JSON and has no limit on depth.
cdef object ENCODE = JSONEncoder(separators=(",", ":"), allow_nan=False).encode


@cython.final
cdef class Body:
    """A field that is null counts as absent. One of a wrong type is a `ValueError`."""

    cdef object _fields

    def __cinit__(self, fields):
        if fields is not None and not isinstance(fields, Mapping):
            raise ValueError(f"body must be the client's request as a dict, not {describe(fields)}")
        self._fields = fields

    def model(self, given):
        asked = self._get("model", str)
        return checked_text(given, "model") or asked or ""

    def metadata(self):
        metadata = self._get("metadata", dict)
        if metadata is None:
            return None
        for value in metadata.values():
            of_type(value, "each value of metadata", str)
        return as_json(metadata, "metadata")

    def echoes(self):
        """The JSON members that a response repeats."""
        if self._fields is None:
            return NO_ECHOES
        echoes = {**DEFAULTS, "metadata": self.metadata() or {}}
        for name, kind in ECHOED.items():
            if self._get(name, kind) is not None:
                echoes[name] = as_json(self._fields[name], name)
        echoes["tools"] = as_json(list(map(_completed, self._get("tools", list) or ())), "tools")
        return dumps(echoes)[1:-1]

    def wants_summary(self):
        asked = self._get("reasoning.summary", str) or self._get("reasoning.generate_summary", str)
        return asked not in (None, "none")

    cdef int impose(self, Request request, Events events) except -1:
        """Applies the limits on reasoning and calls, in the words of any of the protocols."""
        if self._fields is None:
            return 0
        no_reasoning = [
            self._get("reasoning_effort", str) == "none",
            self._get("reasoning.effort", str) == "none",
            self._get("include_reasoning", bool) is False,
            self._get("thinking.type", str) == "disabled",
            self._get("thinking.display", str) == "omitted",
        ]
        one_call = self._get("parallel_tool_calls", bool) is False
        tool_choice = self._get("tool_choice", (str, dict))
        if isinstance(tool_choice, dict):
            tool_choice = self._get("tool_choice.type", str)
            one_call = self._get("tool_choice.disable_parallel_tool_use", bool) or one_call
        for tool in self._get("tools", list) or ():
            of_type(tool, "each of tools", dict)
        events.hides_reasoning = any(no_reasoning)
        if tool_choice == "none":
            events.most_calls = 0
        elif one_call:
            request._end_after_call()
        return 0

    cdef object _get(self, str path, kind):
        """`path` is a field's name, or "outer.inner"."""
        if self._fields is None:
            return None
        outer, _, name = path.rpartition(".")
        value = ((self._get(outer, dict) or {}) if outer else self._fields).get(name)
        return None if value is None else of_type(value, path, kind)


cdef object of_type(value, str name, kind):
    if not isinstance(value, kind) or (isinstance(value, bool) and kind is not bool):
        raise ValueError(f"in the body, {name} must be {WORDS[kind]}, not {describe(value)}")
    return value


def _completed(tool):
    kind = of_type(tool, "each of tools", dict).get("type", "function")
    return {"type": kind, **TOOL_DEFAULTS.get(of_type(kind, "a tool's type", str), {}), **tool}


cdef bytes as_json(value, str name):
    try:
        return ENCODE(value).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"in the body, {name} is not JSON: {error}") from None
