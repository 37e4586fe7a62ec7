"""Gives each streamed request to one of detok's replies, unless it needs SGLang's own events."""

import copy
from typing import Any

from sglang.srt.entrypoints.openai.chat_encoding_adapters import OPENAI_CHAT_WIRE
from sglang.srt.entrypoints.openai.serving_chat import OpenAIServingChat

from detok.integrations._common._hooks import Arguments
from detok.integrations._common._relay import overrides, route
from detok.integrations.sglang._replies import ChatReply, MessagesReply, ResponsesReply
from detok.integrations.sglang._serving import RESPONSES_HANDLER, start_of


def _chat(stock: Any, given: Arguments) -> Any:
    chat, request = given["self"], given["request"]
    if "is_bare" in vars(chat) or not _can_write_chat(chat, request):
        return None  # a bare handler writes the envelope of a Messages reply
    reply = ChatReply(chat, start_of(request))
    reply.stock = stock(**given | {"self": reply.bare_handler})
    return reply, _steps(chat, given)


def _messages(stock: Any, given: Arguments) -> Any:
    chat, request = given["self"].openai_serving_chat, given["processed_request"]
    if not _can_write_chat(chat, request):
        return None
    reply, handler = MessagesReply(chat, start_of(request)), copy.copy(given["self"])
    handler.openai_serving_chat = reply.bare_handler
    reply.stock = stock(**given | {"self": handler})
    return reply, _steps(chat, given)


def _responses(stock: Any, given: Arguments) -> Any:
    handler, request = given["self"], given["request"]
    if given.get("tool_adapter") or request._tool_state.chat_tools is not None:
        return None  # SGLang renames, loads or runs the tools
    # With no tool parser, SGLang still reads a forced call.
    unread = ("none",) if handler.tool_call_parser else ("none", "auto")
    if not _can_write(handler, request, request.tools and request.tool_choice not in unread):
        return None
    reply = ResponsesReply(handler, start_of(request), request)
    reply.stock = stock(**given | {"self": reply.bare_handler, "result_generator": reply.inbox})
    return reply, given["result_generator"]


_MESSAGES_HANDLER = "sglang.srt.entrypoints.anthropic.serving:AnthropicServing"
CHAT = route(OpenAIServingChat, "_generate_chat_stream", _chat)
MESSAGES = route(_MESSAGES_HANDLER, "_generate_anthropic_stream", _messages)
RESPONSES = route(RESPONSES_HANDLER, "responses_stream_generator_non_harmony", _responses)


def _can_write_chat(chat: Any, request: Any) -> bool:
    if overrides(chat.__class__, OpenAIServingChat) or request._drops_unlisted_tool_calls:
        return False
    if request.logprobs or chat._should_return_output_ids(request):
        return False
    return _can_write(chat, request, chat._tool_call_parsing_active(request))


def _can_write(handler: Any, request: Any, has_calls: bool) -> bool:
    """Not if SGLang has events or a reader for the model, or its parsers read the reply."""
    if handler.chat_wire is not OPENAI_CHAT_WIRE or handler._encoding_output() is not None:
        return False
    if start := start_of(request):
        return start.tools is not None or not has_calls
    has_reasoning = handler.reasoning_parser and getattr(request, "separate_reasoning", True)
    return not (has_reasoning or has_calls)


def _steps(chat: Any, given: Arguments) -> Any:
    return chat.tokenizer_manager.generate_request(given["adapted_request"], given["raw_request"])
