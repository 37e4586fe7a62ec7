"""The first tier's hooks: each puts a reply in the place of one of stock's generators."""

import weakref
from typing import Any

from detok.integrations._common._hooks import Arguments, Patches, resolved
from detok.integrations._common._relay import relayed, route
from detok.integrations.vllm import _replies

_OPENAI = "vllm.entrypoints.openai"
_CHAT = f"{_OPENAI}.chat_completion.serving:OpenAIServingChat", "chat_completion_stream_generator"
_TEXT = f"{_OPENAI}.completion.serving:OpenAIServingCompletion", "completion_stream_generator"
_MESSAGES = "vllm.entrypoints.anthropic.serving:AnthropicServingMessages", _CHAT[1]
_RESPONSES = f"{_OPENAI}.responses.serving:OpenAIServingResponses", "responses_stream_generator"
GENERATORS = {"chat": _CHAT, "completions": _TEXT, "messages": _MESSAGES, "responses": _RESPONSES}

CHAT = route(*_CHAT, _replies.ChatReply.choose)
COMPLETIONS = route(*_TEXT, _replies.CompletionReply.choose)
MESSAGES = route(*_MESSAGES, _replies.MessagesReply.choose)
RESPONSES = Patches()

_calls: weakref.WeakKeyDictionary[Any, tuple[Any, Arguments]] = weakref.WeakKeyDictionary()


@RESPONSES.replace(*_RESPONSES, by_name=True)
def _objects(stock: Any, given: Arguments) -> Any:
    """Stock's generator gives objects, so it is replaced only where the router makes text of it."""
    generator = stock(**given)
    _calls[generator] = stock, given
    return generator


@RESPONSES.replace(f"{_OPENAI}.responses.api_router", "_convert_stream_to_sse_events")
def _text(stock: Any, generator: Any) -> Any:
    if (call := _calls.pop(generator, None)) is None:
        return stock(generator)
    objects, given = call
    owner, choose = resolved(_RESPONSES[0]), _replies.ResponsesReply.choose
    return relayed(owner, choose, lambda **each: stock(objects(**each)), given)
