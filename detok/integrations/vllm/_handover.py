"""Hands detok's reading to vLLM, where vLLM writes the reply: a whole body, or events of its own.

vLLM takes every call for one that can run, so the last hooks here tell it of those that cannot.
"""

import contextvars
import functools
import json
from collections.abc import Sequence
from typing import Any

from vllm.entrypoints.generate.base.protocol import DeltaMessage, FunctionCall

from detok._wire.blocks import is_cut_call
from detok._wire.chat import ChatEvents
from detok._wire.writers import JsonWriter, dumps
from detok.integrations._common._hooks import Patches
from detok.integrations.vllm._format_reader import FormatReader
from detok.integrations.vllm._pairing import joined
from detok.integrations.vllm._readers import is_object

ENDINGS = Patches()

_CHAT, _MESSAGES = "vllm.entrypoints.openai.chat_completion", "vllm.entrypoints.anthropic.serving"

_broken: contextvars.ContextVar[Any] = contextvars.ContextVar("broken", default=None)
"""The request, if the choice that this task has just read has a call that is not whole."""


class _Merged(DeltaMessage):  # type: ignore[misc]
    _in_order: list[Any]


class _WholeCalls(ChatEvents):
    """vLLM's Responses complete every item but the last, so they get a call only once it is whole.

    Any other call is text, but for a function's that the client's limit on tokens has cut.
    """

    cut_tools: Sequence[str] = ()

    def open_call(self, number: int, id: str, name: str) -> None:
        self.send_input(False)

    def close_block(self) -> None:
        if (block := self.history[-1]).call is None:
            return
        id, name = block.call
        is_cut = name in self.cut_tools and is_cut_call(self.history, self.count, True)
        if block.is_whole or is_cut:
            number = sum(each.call is not None for each in self.history[:-1])
            function = {"name": name, "arguments": block.json}
            self.delta({"tool_calls": [{"index": number, "id": id, "function": function}]})
        else:
            self.history[-1] = block.as_text()
            self.delta({"content": self.history[-1].json})


class Handover(FormatReader):
    """One choice. Its events are chat deltas, one on each line."""

    events: ChatEvents

    def __init__(self, parser: Any, request: Any, prompt_ids: Any) -> None:
        super().__init__(parser, request)
        kind = _WholeCalls if hasattr(request, "max_output_tokens") else ChatEvents
        self.open(kind(JsonWriter(), b"", b"\n", self.call_ids(), keeps_history=True), prompt_ids)

    def delta(self, ids: list[int], finish_reason: str | None) -> Any:
        self._read(ids, finish_reason)
        if not (deltas := [*map(json.loads, self.events.out.take().splitlines())]):
            return None
        message = functools.reduce(joined, [_Merged(**delta) for delta in deltas])
        message._in_order = [DeltaMessage(**delta) for delta in deltas] if deltas[1:] else []
        return message

    def whole(self, ids: list[int], finish_reason: str) -> Any:
        self._read(ids, finish_reason)
        message = json.loads(dumps(self.events.message()))
        written = message.get("tool_calls", ())
        calls = [FunctionCall(id=call["id"], **call["function"]) for call in written]
        return message.get("reasoning"), message["content"] or None, calls

    def _read(self, ids: list[int], finish_reason: str | None) -> None:
        request, events = self._request, self.events
        # vLLM completes the last item unless the limit, and no stop, has ended the reply.
        may_be_cut = finish_reason == "length" and not request.stop
        is_at_limit = len(self.all_ids) + len(ids) == getattr(request, "max_output_tokens", None)
        if may_be_cut and is_at_limit and isinstance(events, _WholeCalls):
            events.cut_tools = [tool.name for tool in request.tools if tool.type == "function"]
        self.ids += ids
        self.write(finish_reason)
        if finish_reason is not None:
            has_calls = any(block.call for block in events.history)
            _broken.set(request if has_calls and not self.has_calls_to_run(False) else None)


@ENDINGS.replace(f"{_CHAT}.serving", "resolve_finish_reason")
@ENDINGS.replace(f"{_CHAT}.stream_processor", "resolve_finish_reason")
@ENDINGS.replace("vllm.renderers.online_derenderer", "resolve_finish_reason")
def _chat_reason(stock: Any, reason: Any, request: Any, tool_calls_made: bool) -> Any:
    return stock(reason, request, tool_calls_made and _broken.get() is not request)


@ENDINGS.replace(_MESSAGES, "_to_anthropic_stop_reason")
def _stop_reason(stock: Any, finish: Any, stop: Any, tool_used: bool, tool_complete: bool) -> Any:
    may_run = _broken.get() is None
    return stock(finish, stop, tool_used and may_run, tool_complete and may_run)


@ENDINGS.replace(f"{_MESSAGES}:AnthropicServingMessages", "messages_full_converter")
def _messages_body(stock: Any, serving: Any, response: Any, *args: Any, **kwargs: Any) -> Any:
    """Stock raises if a call's arguments are no JSON, and some clients run any `tool_use`."""
    [choice] = response.choices
    message, calls = choice.message, choice.message.tool_calls
    if not hasattr(serving.parser_cls, "new_reader"):
        _broken.set(None)
    for call in calls[:] if _broken.get() else ():
        if is_object(arguments := call.function.arguments):
            continue
        if choice.finish_reason == "length" and call is calls[-1]:
            call.function.arguments = "{}"  # as Anthropic's own server sends a cut call
            continue
        calls.remove(call)
        text = f"{call.function.name}({arguments})"
        message.content = f"{message.content}\n{text}" if message.content else text
    return stock(serving, response, *args, **kwargs)


@ENDINGS.replace(f"{_MESSAGES}:AnthropicServingMessages", "message_stream_converter")
def _messages_events(stock: Any, serving: Any, chunks: Any) -> Any:
    """Stock loses a call's last arguments if reasoning follows them in one delta."""

    async def in_order() -> Any:
        _broken.set(None)
        async for chunk in chunks:
            choices = getattr(chunk, "choices", None)
            if not (deltas := choices and getattr(choices[0].delta, "_in_order", None)):
                yield chunk
            for delta in deltas or ():
                chunk.choices[0].delta = delta
                yield chunk

    return stock(serving, in_order())


@ENDINGS.replace("vllm.entrypoints.openai.responses.serving", "split_delta")
def _split_delta(stock: Any, delta: Any) -> Any:
    """Stock puts a delta's content before its calls, whichever came first."""
    return getattr(delta, "_in_order", None) or stock(delta)
