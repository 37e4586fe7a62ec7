"""The first tier's hooks: each puts a reply in the place of one of stock's generators."""

import weakref
from typing import Any

from detok.integrations._common._hooks import Arguments, Patch, wrapped
from detok.integrations._common._relay import overrides, relayed, route
from detok.integrations.vllm._replies import (
    ChatReply,
    CompletionReply,
    MessagesReply,
    ResponsesReply,
)

_CHAT = "chat_completion_stream_generator"


def chat_patches() -> list[Patch]:
    from vllm.entrypoints.openai.chat_completion.serving import OpenAIServingChat

    return [route(OpenAIServingChat, _CHAT, ChatReply.choose)]


def completion_patches() -> list[Patch]:
    from vllm.entrypoints.openai.completion.serving import OpenAIServingCompletion

    return [route(OpenAIServingCompletion, "completion_stream_generator", CompletionReply.choose)]


def messages_patches() -> list[Patch]:
    from vllm.entrypoints.anthropic.serving import AnthropicServingMessages
    from vllm.entrypoints.openai.chat_completion.serving import OpenAIServingChat

    namer = getattr(OpenAIServingChat, _CHAT)
    return [route(AnthropicServingMessages, _CHAT, MessagesReply.choose, namer)]


def responses_patches() -> list[Patch]:
    """Stock's generator gives objects, so it is replaced only where the router makes text of it."""
    from vllm.entrypoints.openai.responses import api_router
    from vllm.entrypoints.openai.responses.serving import OpenAIServingResponses as owner

    stock, stock_text = owner.responses_stream_generator, api_router._convert_stream_to_sse_events
    given_to: weakref.WeakKeyDictionary[Any, Arguments] = weakref.WeakKeyDictionary()

    def objects(stock: Any, given: Arguments) -> Any:
        generator = stock(**given)
        if not overrides(given["self"].__class__, owner):
            given_to[generator] = given
        return generator

    def text(generator: Any) -> Any:
        given = given_to.pop(generator, None)
        chosen = given and ResponsesReply.choose(lambda **each: stock_text(stock(**each)), given)
        return relayed(*chosen) if chosen else stock_text(generator)

    return [wrapped(owner, stock.__name__, objects), (api_router, stock_text.__name__, text)]
