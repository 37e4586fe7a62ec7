"""OpenAI's Chat Completions and Responses, streamed or whole. It needs no other library."""

import time
from collections.abc import Mapping, Sequence
from typing import Any, SupportsIndex

from detok._core import checked_count
from detok._describe import describe
from detok._detokenizer import Detokenizer
from detok._parts import TOOL_CALL
from detok._sections import check_fit_in_message
from detok._wire.body import echoes, metadata, wants_summary
from detok._wire.calls import call_ids, made_id
from detok._wire.chat import USUAL_ENDING, ChatEvents, ending_with
from detok._wire.responses import ResponsesEvents
from detok._wire.writers import ChoicesWriter, JsonWriter, Writer, check_is_new, dumps, own_sections

__all__ = ["ChatStream", "ResponsesStream"]

_FIELDS_THAT_HOLD_NO_TEXT = frozenset(["role", "tool_calls", "function_call", "audio"])
# The protocol has no "abort", and "length" too says that a reply was cut short.
_FINISH_REASONS = {"cut": "length", "stop_string": "stop", "calls": "tool_calls", "answer": "stop"}
_ROLE = b'{"role":"assistant","content":""}' + USUAL_ENDING
_CHUNK = b'data: {"id":%b,"object":"chat.completion.chunk","created":%d,"model":%b,"choices":['
_RESPONSE = b'{"id":%b,"object":"response","created_at":%d,"model":%b,%b,'
_NO_ECHOES = dumps(echoes(None))[1:-1]
_IN_PROGRESS = b'"status":"in_progress","error":null,"incomplete_details":null,"output":[]}'


def _error(message: str) -> dict[str, Any]:
    return {"error": {"type": "server_error", "code": None, "param": None, "message": message}}


class ChatStream(ChoicesWriter):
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
        cached_tokens: SupportsIndex = 0,
        body: Mapping[str, Any] | None = None,
        reasoning_field: str = "reasoning",
    ) -> None:
        if reasoning_field not in ("reasoning", "reasoning_content"):
            raise ValueError(
                'reasoning_field must be "reasoning" or "reasoning_content", '
                f"not {describe(reasoning_field)}"
            )
        requests: list[Any] = list(request) if isinstance(request, (list, tuple)) else [request]
        super().__init__(id, "chatcmpl-", model, prompt_tokens, cached_tokens, stream, body)
        self._metadata = metadata(body)
        self._created = int(time.time()) if created is None else checked_count(created, "created")
        self._index = checked_count(index, "index")
        self._chunk = _CHUNK % (dumps(self._id), self._created, dumps(self._model))
        out, choices, has_moved = JsonWriter(), [], False
        for number, each in enumerate(requests, self._index):
            _check_request(each, stream)
            start = b'%b{"index":%d,"delta":' % (self._chunk, number)
            call_id = call_ids("call_", start + b"{", each._format)
            events = ChatEvents(out, start, USUAL_ENDING, call_id, not stream, reasoning_field)
            out.raw(start + _ROLE)
            has_moved |= each.num_tokens > 0
            choices.append((each, events))
        if has_moved:
            out.take()  # drops the roles, which the requests' first writer has sent
        if not requests or len(set(requests)) < len(requests):
            raise ValueError("a ChatStream needs a request of its own for each choice")
        self._start(choices, body)

    def usage(self, prompt_tokens: SupportsIndex | None = None) -> bytes:
        """The event that counts the tokens so far, of all choices."""
        prompt = self._prompt_tokens if prompt_tokens is None else prompt_tokens
        usage = self._usage(checked_count(prompt, "prompt_tokens"))
        return b'%b],"usage":%b}\n\n' % (self._chunk, dumps(usage))

    def _usage(self, prompt: int) -> dict[str, Any]:
        requests = [choice.request for choice in self._choices]
        output = sum(request.num_tokens for request in requests)
        reasoning = sum(request.section_tokens.get("reasoning", 0) for request in requests)
        usage = {
            "prompt_tokens": prompt,
            "completion_tokens": output,
            "total_tokens": prompt + output,
            "completion_tokens_details": {"reasoning_tokens": reasoning},
        }
        if self._cached_tokens:
            usage["prompt_tokens_details"] = {"cached_tokens": self._cached_tokens}
        return usage

    def _end(self, request: Detokenizer, events: ChatEvents, wants_body: bool) -> object:
        events.amend_last(None, ending_with(_FINISH_REASONS[events.outcome(request)]))
        return self._body() if wants_body else None

    def _fail(self, events: ChatEvents, message: str) -> object:
        events.out.raw(b"data: %b\n\n" % dumps(_error(message)))
        return _error(message)

    def _body(self) -> dict[str, Any]:
        choices = [
            {
                "index": index,
                "message": choice.events.message(),
                "logprobs": choice.logprobs(),
                "finish_reason": _FINISH_REASONS[choice.events.outcome(choice.request)],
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
            **self._metadata,
        }


def _check_request(request: Any, stream: bool) -> None:
    sections = own_sections(request)
    if taken := sections & _FIELDS_THAT_HOLD_NO_TEXT:
        raise ValueError(f"a section cannot be named {min(taken)!r}: that field holds no text")
    if request.num_tokens and not stream:
        raise ValueError("with stream=False, a request must not have consumed ids")
    if TOOL_CALL in sections:
        check_fit_in_message([TOOL_CALL], "ChatStream")


class ResponsesStream(Writer):
    """Takes a request's ids, and gives a response of the Responses API."""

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
        check_is_new(request, "ResponsesStream")
        super().__init__(id, "resp_", model, prompt_tokens, cached_tokens, stream, body)
        # The tools may be long and go out three times, so they are made JSON once.
        seed, echoed = dumps(self._id), dumps(echoes(body))[1:-1] if body else _NO_ECHOES
        self._opening = _RESPONSE % (seed, time.time(), dumps(self._model), echoed)
        call_id, stem = call_ids("call_", seed, request._format), made_id("", seed, -1)
        summary = body is not None and wants_summary(body)
        events = ResponsesEvents(JsonWriter(), call_id, stem, request._tools, summary)
        response = self._opening + _IN_PROGRESS
        events.event("response.created", response=response)
        events.event("response.in_progress", response=response)
        self._start([(request, events)], body)

    def _end(self, request: Detokenizer, events: ResponsesEvents, wants_body: bool) -> object:
        reasoning = request.section_tokens.get("reasoning", 0)
        usage = {
            "input_tokens": self._prompt_tokens,
            "input_tokens_details": {"cached_tokens": self._cached_tokens, "cache_write_tokens": 0},
            "output_tokens": request.num_tokens,
            "output_tokens_details": {"reasoning_tokens": reasoning},
            "total_tokens": self._prompt_tokens + request.num_tokens,
        }
        status = "incomplete" if events.is_cut else "completed"
        details = {"reason": "max_output_tokens"} if events.is_cut else None
        output = events.output(in_body=wants_body)
        response = self._response(output, status=status, incomplete_details=details, usage=usage)
        events.event(f"response.{status}", response=response)
        return response

    def _fail(self, events: ResponsesEvents, message: str) -> object:
        """OpenAI's client raises on the first event's `error`, and Codex reads the second event.

        The open item is left open, since agents run any call that is done.
        """
        error = {"code": "server_error", "message": message}
        events.event("error", **error, param=None, **_error(message))
        response = self._response(events.output(), status="failed", error=error)
        events.event("response.failed", response=response)
        return _error(message)

    def _response(self, output: list[Any], **state: object) -> bytes:
        fields = {"error": None, "incomplete_details": None, "output": output, **state}
        return self._opening + dumps(fields)[1:]
