"""Gives each streamed request to one of detok's replies, unless it needs SGLang's own events."""

import copy
import functools
import inspect
from collections.abc import Callable
from typing import Any

from sglang.srt.entrypoints.anthropic.serving import AnthropicServing
from sglang.srt.entrypoints.openai.chat_encoding_adapters import OPENAI_CHAT_WIRE
from sglang.srt.entrypoints.openai.serving_chat import OpenAIServingChat

from detok.integrations._common._hooks import Patch
from detok.integrations._common._relay import overrides
from detok.integrations._common._socket import lanes
from detok.integrations.sglang._models import NAME
from detok.integrations.sglang._parsers import start_of
from detok.integrations.sglang._reader import as_dicts
from detok.integrations.sglang._replies import ChatReply, MessagesReply, Reply, ResponsesReply
from detok.integrations.sglang._serving import parsers_of, tools_of

Arguments = dict[str, Any]
"""Those of stock's generator by name, with the handler as "self"."""

Route = Callable[[Arguments], tuple[Reply, Any] | None]
"""Returns the reply and the engine's steps, and points the arguments at the reply's inbox."""


def chat_patches() -> list[Patch]:
    def route(given: Arguments) -> tuple[Reply, Any] | None:
        chat, request = given["self"], given["request"]
        if "is_bare" in vars(chat):  # it writes the envelope of a Messages reply
            return None
        if not (reply := _is_plain(chat, request) and _reply(ChatReply, chat, request)):
            return None
        given["self"] = reply.bare_handler
        return reply, _steps(chat, given)

    return [_patch(OpenAIServingChat, "_generate_chat_stream", route)]


def messages_patches() -> list[Patch]:
    def route(given: Arguments) -> tuple[Reply, Any] | None:
        chat, request = given["self"].openai_serving_chat, given["processed_request"]
        if not (reply := _is_plain(chat, request) and _reply(MessagesReply, chat, request)):
            return None
        given["self"] = copy.copy(given["self"])
        given["self"].openai_serving_chat = reply.bare_handler
        return reply, _steps(chat, given)

    return [_patch(AnthropicServing, "_generate_anthropic_stream", route)]


def responses_patches() -> list[Patch]:
    from sglang.srt.entrypoints.openai.serving_responses import OpenAIServingResponses

    def route(given: Arguments) -> tuple[Reply, Any] | None:
        handler, request, steps = given["self"], given["request"], given["result_generator"]
        if given.get("tool_adapter") or request._tool_state.chat_tools is not None:
            return None  # SGLang renames, loads or runs the tools
        if not handler.tool_call_parser and request.tool_choice not in ("auto", "none"):
            return None  # SGLang reads a forced call by itself
        if not (reply := _reply(ResponsesReply, handler, request)):
            return None
        given.update(self=reply.bare_handler, result_generator=reply.inbox)
        return reply, steps

    return [_patch(OpenAIServingResponses, "responses_stream_generator_non_harmony", route)]


def _patch(owner: type, name: str, route: Route) -> Patch:
    stock = getattr(owner, name)
    names = [*inspect.signature(stock).parameters]

    @functools.wraps(stock)
    def stream(*args: Any, **kwargs: Any) -> Any:
        given = dict(zip(names, args, strict=False), **kwargs)
        subclass: Any = type(args[0])
        if overrides(subclass, owner) or (routed := route(given)) is None:
            return stock(*args, **kwargs)
        reply, steps = routed
        reply.stock = stock(**given)
        events = reply.events(steps)
        lanes[events] = reply
        return events

    return owner, name, stream


def _is_plain(chat: Any, request: Any) -> bool:
    subclass: Any = type(chat)
    if overrides(subclass, OpenAIServingChat) or request._drops_unlisted_tool_calls:
        return False
    return not (request.logprobs or chat._should_return_output_ids(request))


def _reply(kind: type[Reply], handler: Any, request: Any) -> Reply | None:
    """None if other parsers read the reply, or SGLang has events or a reader for the model."""
    if handler.chat_wire is not OPENAI_CHAT_WIRE or handler._encoding_output() is not None:
        return None
    tools, start = tools_of(handler, request), start_of(request)
    if not (parsers := parsers_of(handler, request, tools)):
        return kind(handler, request, None, None)
    if parsers != {NAME} or start is None:
        return None
    return kind(handler, request, start, None if tools is None else as_dicts(tools))


def _steps(chat: Any, given: Arguments) -> Any:
    return chat.tokenizer_manager.generate_request(given["adapted_request"], given["raw_request"])
