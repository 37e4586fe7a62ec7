"""The first tier's hooks: each puts a reply in the place of one of stock's generators."""

import functools
import inspect
import weakref
from collections.abc import Callable
from typing import Any

from detok.integrations._common._hooks import Patch
from detok.integrations._common._relay import overrides
from detok.integrations._common._socket import lanes
from detok.integrations.vllm._options import chat_is_known, completion_is_known, responses_is_known
from detok.integrations.vllm._replies import (
    Arguments,
    ChatReply,
    CompletionReply,
    MessagesReply,
    Reply,
    ResponsesReply,
)


def chat_patches() -> list[Patch]:
    from vllm.entrypoints.openai.chat_completion.serving import OpenAIServingChat

    stock = OpenAIServingChat.chat_completion_stream_generator
    return [_patch(OpenAIServingChat, stock, stock, chat_is_known, ChatReply)]


def completion_patches() -> list[Patch]:
    from vllm.entrypoints.openai.completion.serving import OpenAIServingCompletion

    stock = OpenAIServingCompletion.completion_stream_generator
    return [_patch(OpenAIServingCompletion, stock, stock, completion_is_known, CompletionReply)]


def messages_patches() -> list[Patch]:
    from vllm.entrypoints.anthropic.serving import AnthropicServingMessages
    from vllm.entrypoints.openai.chat_completion.serving import OpenAIServingChat

    stock = AnthropicServingMessages.chat_completion_stream_generator
    chat = OpenAIServingChat.chat_completion_stream_generator
    return [_patch(AnthropicServingMessages, stock, chat, chat_is_known, MessagesReply)]


def responses_patches() -> list[Patch]:
    """Stock's generator gives objects, so it is replaced only where the router makes text of it."""
    from vllm.entrypoints.openai.responses import api_router
    from vllm.entrypoints.openai.responses.serving import OpenAIServingResponses as owner

    stock, stock_text = owner.responses_stream_generator, api_router._convert_stream_to_sse_events
    names = [*inspect.signature(stock).parameters]
    given_to: weakref.WeakKeyDictionary[Any, Arguments] = weakref.WeakKeyDictionary()

    @functools.wraps(stock)
    def objects(*args: Any, **kwargs: Any) -> Any:
        generator, given = stock(*args, **kwargs), dict(zip(names, args, strict=False), **kwargs)
        if _may_replace(owner, given, responses_is_known):
            given_to[generator] = given
        return generator

    def text(generator: Any) -> Any:
        if (given := given_to.pop(generator, None)) is None:
            return stock_text(generator)
        return _events(ResponsesReply, lambda **each: stock_text(stock(**each)), given)

    return [(owner, stock.__name__, objects), (api_router, stock_text.__name__, text)]


def _patch(
    owner: type, stock: Any, namer: Any, is_known: Callable[[Arguments], bool], kind: type[Reply]
) -> Patch:
    """`namer` is the function whose signature names the arguments."""
    names = [*inspect.signature(namer).parameters]

    @functools.wraps(stock)
    def stream_generator(*args: Any, **kwargs: Any) -> Any:
        given = dict(zip(names, args, strict=False), **kwargs)
        if _may_replace(owner, given, is_known):
            return _events(kind, stock, given)
        return stock(*args, **kwargs)

    return owner, stock.__name__, stream_generator


def _may_replace(owner: type, given: Arguments, is_known: Callable[[Arguments], bool]) -> bool:
    subclass: Any = type(given["self"])
    can_abort = hasattr(given.get("result_generator"), "aclose")
    return can_abort and not overrides(subclass, owner) and is_known(given)


def _events(kind: type[Reply], stock: Any, given: Arguments) -> Any:
    steps = given.pop("result_generator")
    reply = kind(stock, given)
    events = reply.events(steps)
    lanes[events] = reply
    return events
