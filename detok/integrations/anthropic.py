"""Anthropic's Messages, streamed or whole. It needs no other library."""

from collections.abc import Mapping
from typing import Any, SupportsIndex

from detok._detokenizer import Detokenizer
from detok._wire.calls import call_ids, made_id
from detok._wire.messages import MessagesEvents
from detok._wire.writers import (
    Body,
    Choice,
    JsonWriter,
    Writer,
    check_is_new,
    checked_prompt,
    dumps,
    id_or_random,
)

__all__ = ["MessagesStream"]


class MessagesStream(Writer):
    """Takes a request's ids, and gives a message of the Messages API."""

    def __init__(
        self,
        request: Detokenizer,
        id: str | None = None,
        model: str = "",
        *,
        prompt_tokens: SupportsIndex = 0,
        stream: bool = True,
        cached_tokens: SupportsIndex = 0,
        body: Mapping[str, Any] | None = None,
    ) -> None:
        check_is_new(request, "MessagesStream")
        asked, (prompt, cached) = Body(body), checked_prompt(prompt_tokens, cached_tokens)
        self._input = {"input_tokens": max(prompt - cached, 0)}  # cached tokens count apart
        if cached:
            self._input["cache_read_input_tokens"] = cached
        self._message: dict[str, Any] = {
            "id": id_or_random(id, "msg_"),
            "type": "message",
            "role": "assistant",
            "model": asked.model(model),
            "content": [],
            "stop_reason": None,
            "stop_sequence": None,
            "usage": {**self._input, "output_tokens": 0},
        }
        seed = dumps(self._message["id"])
        call_id = call_ids("toolu_", seed, request._format)
        signature = made_id("", seed, -1)  # it proves nothing, but clients expect one
        events = MessagesEvents(JsonWriter(), call_id, signature, keeps_history=not stream)
        events.event("message_start", message=self._message)
        super().__init__([Choice(request, events)], stream, asked)

    def _end(self, request: Detokenizer, events: MessagesEvents) -> None:
        events.event("message_delta", delta=_stop(request, events), usage=self._usage(request))
        events.event("message_stop")

    def _write_error(self, events: MessagesEvents, message: str) -> None:
        events.event("error", error=self._error(message)["error"])

    def _error(self, message: str) -> dict[str, Any]:
        return {"type": "error", "error": {"type": "api_error", "message": message}}

    def _body(self) -> dict[str, Any]:
        request, events = self._choices[0].request, self._choices[0].events
        ending = {**_stop(request, events), "usage": self._usage(request)}
        return {**self._message, "content": events.content(), **ending}

    def _usage(self, request: Detokenizer) -> dict[str, Any]:
        details = {"thinking_tokens": request.section_tokens.get("reasoning", 0)}
        return {
            **self._input,
            "output_tokens": request.num_tokens,
            "output_tokens_details": details,
        }


def _stop(request: Detokenizer, events: MessagesEvents) -> dict[str, Any]:
    reason, sequence = events.stop(request)
    return {"stop_reason": reason, "stop_sequence": sequence}
