"""OpenAI's Chat Completions and Responses, streamed or whole. It needs no other library."""

import time
from collections.abc import Sequence
from typing import Any, SupportsIndex

from detok._detokenizer import Detokenizer
from detok._parts import TOOL_CALL
from detok._sections import check_fit_in_message
from detok._wire.calls import call_ids, ends_in_calls, made_id
from detok._wire.chat import USUAL_ENDING, ChatEvents, ending_with
from detok._wire.responses import ResponsesEvents
from detok._wire.writers import (
    Choice,
    JsonWriter,
    Stream,
    StreamOfChoices,
    check_is_new,
    checked_count,
    checked_text,
    dumps,
    id_or_random,
    own_sections,
)

__all__ = ["ChatStream", "ResponsesStream"]

_FIELDS_THAT_HOLD_NO_TEXT = frozenset(["role", "tool_calls", "function_call", "audio"])
_ROLE = b'{"role":"assistant","content":""}' + USUAL_ENDING
_CHUNK = b'data: {"id":%b,"object":"chat.completion.chunk","created":%d,"model":%b,"choices":['


class ChatStream(StreamOfChoices):
    """Takes the ids of a request, or of one for each choice, and gives a chat completion."""

    def __init__(
        self,
        request: Detokenizer | Sequence[Detokenizer],
        id: str | None = None,
        model: str = "",
        created: SupportsIndex | None = None,
        index: SupportsIndex = 0,
        *,
        prompt_tokens: SupportsIndex = 0,
        stream: bool = True,
    ) -> None:
        requests: list[Any] = list(request) if isinstance(request, (list, tuple)) else [request]
        self._id = id_or_random(id, "chatcmpl-")
        self._model = checked_text(model, "model")
        self._created = int(time.time()) if created is None else checked_count(created, "created")
        self._index = checked_count(index, "index")
        self._prompt_tokens = checked_count(prompt_tokens, "prompt_tokens")
        self._chunk = _CHUNK % (dumps(self._id), self._created, dumps(self._model))
        out, choices, has_moved = JsonWriter(), [], False
        for number, each in enumerate(requests, self._index):
            _check_request(each, stream)
            start = b'%b{"index":%d,"delta":' % (self._chunk, number)
            call_id = call_ids("call_", start + b"{", each._format)
            events = ChatEvents(out, start, USUAL_ENDING, call_id, not stream)
            out.raw(start + _ROLE)
            has_moved |= each.num_tokens > 0
            choices.append(Choice(each, events))
        if has_moved:
            out.take()  # all roles went out with the first ids
        if not requests or len(set(requests)) < len(requests):
            raise ValueError("a ChatStream needs a request of its own for each choice")
        super().__init__(choices, stream)

    def usage(self, prompt_tokens: SupportsIndex | None = None) -> bytes:
        """The event that counts the tokens so far, of all choices."""
        prompt = self._prompt_tokens if prompt_tokens is None else prompt_tokens
        usage = self._usage(checked_count(prompt, "prompt_tokens"))
        return b'%b],"usage":%b}\n\n' % (self._chunk, dumps(usage))

    def _usage(self, prompt: int) -> dict[str, Any]:
        requests = [choice.request for choice in self._choices]
        output = sum(request.num_tokens for request in requests)
        reasoning = sum(request.section_tokens.get("reasoning", 0) for request in requests)
        return {
            "prompt_tokens": prompt,
            "completion_tokens": output,
            "total_tokens": prompt + output,
            "completion_tokens_details": {"reasoning_tokens": reasoning},
        }

    def _end(self, request: Detokenizer, events: ChatEvents) -> None:
        events.reopen()
        events.out.raw(ending_with(_finish_reason(request)))

    def _body(self) -> dict[str, Any]:
        choices = [
            {
                "index": index,
                "message": choice.events.message(),
                "logprobs": choice.logprobs(),
                "finish_reason": _finish_reason(choice.request),
            }
            for index, choice in enumerate(self._choices, self._index)
        ]
        return {
            "id": self._id,
            "object": "chat.completion",
            "created": self._created,
            "model": self._model,
            "choices": choices,
            "usage": self._usage(self._prompt_tokens),
        }


def _check_request(request: Any, stream: bool) -> None:
    sections = own_sections(request)
    if taken := sections & _FIELDS_THAT_HOLD_NO_TEXT:
        raise ValueError(f"a section cannot be named {min(taken)!r}: that field holds no text")
    if request.num_tokens and not stream:
        raise ValueError("with stream=False, a request must not have consumed ids")
    check_fit_in_message(sections & {TOOL_CALL}, "ChatStream")


def _finish_reason(request: Detokenizer) -> str:
    if request.finish_reason != "stop":
        return "length"  # the protocol has no "abort", and this too says "cut short"
    return "tool_calls" if ends_in_calls(request) else "stop"


class ResponsesStream(Stream):
    """Takes a request's ids, and gives a response of the Responses API."""

    def __init__(
        self,
        request: Detokenizer,
        id: str | None = None,
        model: str = "",
        *,
        prompt_tokens: SupportsIndex = 0,
        stream: bool = True,
    ) -> None:
        check_is_new(request, "ResponsesStream")
        self._prompt_tokens = checked_count(prompt_tokens, "prompt_tokens")
        self._response = {
            "id": id_or_random(id, "resp_"),
            "object": "response",
            "created_at": int(time.time()),
            "model": checked_text(model, "model"),
            "status": "in_progress",
            "error": None,
            "incomplete_details": None,
            "output": [],
            "usage": None,
            # The protocol requires these echoes of the client's request, so they have its defaults.
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
        }
        seed = dumps(self._response["id"])
        call_id = call_ids("call_", seed, request._format)
        events = ResponsesEvents(JsonWriter(), call_id, made_id("", seed, -1))
        response = dumps(self._response)
        events.event("response.created", response=response)
        events.event("response.in_progress", response=response)
        super().__init__([Choice(request, events)], stream)

    def _end(self, request: Detokenizer, events: ResponsesEvents) -> None:
        response = self._body()
        events.event(f"response.{response['status']}", response=response)

    def _body(self) -> dict[str, Any]:
        (choice,) = self._choices
        request = choice.request
        is_cut = request.finish_reason != "stop"
        usage = {
            "input_tokens": self._prompt_tokens,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": request.num_tokens,
            "output_tokens_details": {
                "reasoning_tokens": request.section_tokens.get("reasoning", 0)
            },
            "total_tokens": self._prompt_tokens + request.num_tokens,
        }
        return {
            **self._response,
            "status": "incomplete" if is_cut else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if is_cut else None,
            "output": choice.events.output(),
            "usage": usage,
        }
