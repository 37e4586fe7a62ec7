"""Anthropic's Messages, streamed or whole. It needs no other library."""

from collections.abc import Mapping
from typing import Any, SupportsIndex

from detok._detokenizer import Detokenizer
from detok._wire.calls import call_ids, made_id
from detok._wire.messages import MessagesEvents
from detok._wire.writers import JsonWriter, Writer, check_is_new, dumps

__all__ = ["MessagesStream"]

_STOP_REASONS = {
    "cut": "max_tokens",
    "stop_string": "stop_sequence",
    "calls": "tool_use",
    "answer": "end_turn",
}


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
        super().__init__(id, "msg_", model, prompt_tokens, cached_tokens, stream, body)
        usage = {"input_tokens": max(self._prompt_tokens - self._cached_tokens, 0)}
        if self._cached_tokens:
            usage["cache_read_input_tokens"] = self._cached_tokens
        self._message: dict[str, Any] = {
            "id": self._id,
            "type": "message",
            "role": "assistant",
            "model": self._model,
            "content": [],
            "stop_reason": None,
            "stop_sequence": None,
            "usage": {**usage, "output_tokens": 0},
        }
        seed = dumps(self._id)
        call_id = call_ids("toolu_", seed, request._format)
        signature = made_id("", seed, -1)  # it proves nothing, but clients expect one
        events = MessagesEvents(JsonWriter(), call_id, signature, keeps_history=not stream)
        events.event("message_start", message=self._message)
        self._start([(request, events)], body)

    def _end(self, request: Detokenizer, events: MessagesEvents, wants_body: bool) -> object:
        outcome = events.outcome(request)
        sequence = request.stop_reason if outcome == "stop_string" else None
        stop = {"stop_reason": _STOP_REASONS[outcome], "stop_sequence": sequence}
        details = {"thinking_tokens": request.section_tokens.get("reasoning", 0)}
        output = {"output_tokens": request.num_tokens, "output_tokens_details": details}
        usage = self._message["usage"] | output
        events.event("message_delta", delta=stop, usage=usage)
        events.event("message_stop")
        content = events.content() if wants_body else []
        return {**self._message, **stop, "usage": usage, "content": content}

    def _fail(self, events: MessagesEvents, message: str) -> object:
        error = {"type": "api_error", "message": message}
        events.event("error", error=error)
        return {"type": "error", "error": error}
