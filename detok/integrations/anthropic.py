"""Anthropic's Messages, streamed or whole. It needs no other library."""

from typing import Any, SupportsIndex

from detok._detokenizer import Detokenizer
from detok._wire.calls import call_ids, ends_in_calls, made_id
from detok._wire.messages import MessagesEvents
from detok._wire.writers import (
    Choice,
    JsonWriter,
    Stream,
    check_is_new,
    checked_count,
    checked_text,
    dumps,
    id_or_random,
)

__all__ = ["MessagesStream"]


class MessagesStream(Stream):
    """Takes a request's ids, and gives a message of the Messages API."""

    def __init__(
        self,
        request: Detokenizer,
        id: str | None = None,
        model: str = "",
        *,
        prompt_tokens: SupportsIndex = 0,
        stream: bool = True,
    ) -> None:
        check_is_new(request, "MessagesStream")
        self._prompt_tokens = checked_count(prompt_tokens, "prompt_tokens")
        self._message: dict[str, Any] = {
            "id": id_or_random(id, "msg_"),
            "type": "message",
            "role": "assistant",
            "model": checked_text(model, "model"),
            "content": [],
            "stop_reason": None,
            "stop_sequence": None,
            "usage": {"input_tokens": self._prompt_tokens, "output_tokens": 0},
        }
        seed = dumps(self._message["id"])
        call_id = call_ids("toolu_", seed, request._format)
        signature = made_id("", seed, -1)  # it proves nothing, but clients expect one
        events = MessagesEvents(JsonWriter(), call_id, signature, keeps_history=not stream)
        events.event("message_start", message=self._message)
        super().__init__([Choice(request, events)], stream)

    def _end(self, request: Detokenizer, events: MessagesEvents) -> None:
        events.finish(**self._ending(request))

    def _body(self) -> dict[str, Any]:
        (choice,) = self._choices
        return {**self._message, "content": choice.events.content(), **self._ending(choice.request)}

    def _ending(self, request: Detokenizer) -> dict[str, Any]:
        reason, sequence = "end_turn", None
        if request.finish_reason != "stop":
            reason = "max_tokens"
        elif isinstance(request.stop_reason, str):
            reason, sequence = "stop_sequence", request.stop_reason
        elif ends_in_calls(request):
            reason = "tool_use"
        usage = {
            "input_tokens": self._prompt_tokens,
            "output_tokens": request.num_tokens,
            "output_tokens_details": {
                "thinking_tokens": request.section_tokens.get("reasoning", 0)
            },
        }
        return {"stop_reason": reason, "stop_sequence": sequence, "usage": usage}
