"""What a step adds to a message, with no parser, with one of vLLM's, or with detok's."""

import json
import os
from collections.abc import Sequence
from typing import Any, TypeAlias

from detok import Detokenizer, Part, Vocab
from detok._wire.calls import call_ids

Delta: TypeAlias = tuple[str, int, str] | dict[str, Any] | None
"""One piece of text or arguments, which is the usual case; or the fields of a chat delta."""


def deltas_for(given: dict[str, Any]) -> "Deltas":
    """`given` has the arguments of stock's generator."""
    serving, request = given["self"], given["request"]
    if getattr(serving, "parser_cls", None) is None:
        return Deltas()
    parser = serving._make_parser(request, given["tokenizer"], given.get("chat_template_kwargs"))
    own = parser.new_deltas(request) if hasattr(parser, "new_deltas") else None
    return own or ParsedDeltas(serving, request, parser)


def as_fields(delta: Delta) -> dict[str, Any]:
    if not isinstance(delta, tuple):
        return delta or {}
    section, number, text = delta
    if section == "tool_arguments":
        return {"tool_calls": [{"index": number, "function": {"arguments": text}}]}
    return {section: text}


def is_object(text: str) -> bool:
    """Whether arguments are what a whole call has: one JSON object."""
    try:
        return isinstance(json.loads(text, parse_constant=int), dict)  # `int` refuses NaN
    except (ValueError, RecursionError):
        return False


class Deltas:
    """With no parser, all text is content."""

    is_detok = False
    prompt_ids: Sequence[int] | None = None
    finish_reason: str | None = None
    """What the client is told, after the last step."""

    def step(self, text: str, ids: list[int], finish_reason: str | None) -> Delta:
        if finish_reason is not None:
            self.finish_reason = finish_reason
        return "content", 0, text

    def reasoning_tokens(self, ids: list[int]) -> int:
        return 0


class ParsedDeltas(Deltas):
    """Through one of vLLM's parsers, and its rules for `tool_choice`."""

    def __init__(self, serving: Any, request: Any, parser: Any) -> None:
        from vllm.entrypoints.openai.chat_completion.stream_processor import ChatStreamProcessor

        self._parser = parser
        self._step = ChatStreamProcessor(
            request, parser, enable_auto_tools=serving.enable_auto_tools, parser_cls=type(parser)
        ).step

    def step(self, text: str, ids: list[int], finish_reason: str | None) -> Delta:
        step = self._step(text, ids, finish_reason, self.prompt_ids)
        message, self.finish_reason = step.delta, step.finish_reason
        if message is None:
            return None
        if message.model_fields_set == {"tool_calls"} and len(message.tool_calls) == 1:
            [call] = message.tool_calls
            if _has_only_arguments(call):
                return "tool_arguments", call.index, call.function.arguments
        fields = {name: getattr(message, name) for name in message.model_fields_set}
        if not fields.get("tool_calls"):
            fields.pop("tool_calls", None)
        if len(fields) == 1:
            [(name, value)] = fields.items()
            if type(value) is str:
                return name, 0, value
        return dict(message.model_dump(exclude_unset=True))

    def reasoning_tokens(self, ids: list[int]) -> int:
        return int(self._parser.count_reasoning_tokens(tuple(ids))) if ids else 0


def _has_only_arguments(call: Any) -> bool:
    if call.model_fields_set != {"index", "function"} or call.function is None:
        return False
    return bool(call.function.model_fields_set == {"arguments"} and call.function.arguments)


class FormatDeltas(Deltas):
    """Through detok's own formats. It reads the ids, and passes over the text."""

    is_detok = True

    def __init__(
        self, vocab: Vocab, request: Any, options: dict[str, Any], most_calls: float
    ) -> None:
        """`options` are the `Detokenizer`'s. Calls past `most_calls` are dropped."""
        self._vocab, self._options, self._most_calls = vocab, options, most_calls
        self._api_request = request
        self._request: Detokenizer | None = None
        self._call_id = call_ids("chatcmpl-tool-", os.urandom(12), options["format"])
        self._own_id: str | None = None
        self._calls = 0
        self._shown = {"content", "reasoning"} if request.include_reasoning else {"content"}

    def step(self, text: str, ids: list[int], finish_reason: str | None) -> Delta:
        if self._request is None:
            self._request = Detokenizer(self._vocab, self.prompt_ids, **self._options)
            self._request._ignore_end_tokens()  # only the engine ends a request
        if finish_reason is None:
            return self._delta_of(self._request.update_parts(ids))
        from vllm.entrypoints.serve.utils.tool_calls_utils import resolve_finish_reason

        delta = self._delta_of(self._request.update_parts(ids, self._reason_of(ids)))
        has_calls = bool(self._calls and self._most_calls)
        self.finish_reason = resolve_finish_reason(finish_reason, self._api_request, has_calls)
        return delta

    def reasoning_tokens(self, ids: Sequence[int]) -> int:
        return self._request.section_tokens.get("reasoning", 0) if self._request else 0

    def _reason_of(self, ids: list[int]) -> str:
        """vLLM does not tell a parser whether the model ended its turn, but the last id does."""
        probe = Detokenizer(self._vocab, format=self._options["format"])
        probe.update(ids[-1:])
        return "stop" if probe.finished else "length"

    def _delta_of(self, parts: list[Part]) -> Delta:
        if len(parts) == 1:
            section, _, text = parts[0]
            if section in self._shown:
                return section, 0, text
            if section == "tool_arguments" and self._calls <= self._most_calls:
                return section, self._calls - 1, text
        fields: dict[str, Any] = {}
        calls: dict[int, dict[str, Any]] = {}
        for section, _, text in parts:
            if section in self._shown:
                fields[section] = fields.get(section, "") + text
            elif section == "tool_id":
                self._own_id = text
            elif section == "tool_name":
                id, self._own_id = self._own_id or self._call_id(self._calls), None
                function = {"name": text, "arguments": ""}
                calls[self._calls] = {"id": id, "type": "function", "function": function}
                self._calls += 1
            elif section == "tool_arguments":
                call = calls.setdefault(self._calls - 1, {"function": {"arguments": ""}})
                call["function"]["arguments"] += text
        if kept := [{"index": at, **call} for at, call in calls.items() if at < self._most_calls]:
            fields["tool_calls"] = kept
        return fields or None
