"""One choice of a streamed response: what it has not sent yet, and its protocol's writer."""

import json
import uuid
from collections.abc import Sequence
from typing import Any

from detok._wire.chat import ChatEvents
from detok._wire.completions import CompletionEvents
from detok._wire.messages import MessagesEvents
from detok._wire.writers import Events, JsonWriter, LogprobEntries, Logprobs, dumps
from detok.integrations.vllm._deltas import Delta, Deltas, as_fields, deltas_for, is_object
from detok.integrations.vllm._options import top_logprobs

_CUT = b"\0"  # the writer takes bytes for JSON, and no JSON has this one
_NO_ENTRIES = LogprobEntries(lambda id: None)  # each string is then asked for


class Choice:
    """Steps pile up in `text` and `ids` until `write`, so a client that is behind gets them merged.

    A form is the event that stock would write in this place, with a mark for its text.
    """

    def __init__(self, out: JsonWriter, given: dict[str, Any]) -> None:
        self.text = ""
        self.ids: list[int] = []
        self.is_due = False
        self.has_form = False
        self.logprobs: Logprobs | None = None
        self._out = out
        self._sent = 0
        self._plain: Events | None = None  # the writer, if an event has nothing but the text
        self._deltas: Deltas = deltas_for(given)
        self._rows: dict[int, dict[int, Any]] = {}  # vLLM's objects for those that wait, by place
        if (top := top_logprobs(given["request"])) is not None:
            rows = self._rows
            self.logprobs = Logprobs(_NO_ENTRIES, top, lambda id, at: rows[at][id].decoded_token)

    def add(self, completion: Any, prompt_ids: list[int] | None) -> None:
        if (rows := completion.logprobs) and self.logprobs is not None:
            self._rows.clear()
            self._rows.update(enumerate(rows, len(self.ids)))
            values = [[each.logprob for each in row.values()] for row in rows]
            self.logprobs.add([[*row] for row in rows], values)
        self.text += completion.text
        self.ids += completion.token_ids
        self._deltas.prompt_ids = prompt_ids
        # A step of the prefill has no event.
        self.is_due = bool(self.ids or self.text or completion.finish_reason)

    def write(self, finish_reason: str | None = None) -> None:
        if self._plain is not None and finish_reason is None and self.is_due:
            self._plain.text("content", 0, self.text)
            self.text, self._sent, self.is_due = "", len(self.ids), False
        elif self.is_due:
            ids = self.ids[self._sent :]
            delta = self._deltas.step(self.text, ids, finish_reason)
            self.text, self._sent, self.is_due = "", len(self.ids), False
            self._write(delta, ids, finish_reason)

    def use_form(self, form: str) -> None:
        """It serves for the next event, and if `has_form` is set for all up to the last."""
        raise NotImplementedError

    def _write(self, delta: Delta, ids: list[int], finish_reason: str | None) -> None:
        raise NotImplementedError

    @staticmethod
    def amend(event: str, choices: Sequence[Any]) -> bytes:
        """An event of stock's that has no text, as it would be had stock seen every output."""
        if '"choices":[]' not in event or '"usage":{' not in event:
            return event.encode()
        chunk = json.loads(event.removeprefix("data: "))
        Choice.counted(chunk["usage"], choices)
        return b"data: %b\n\n" % dumps(chunk)

    @staticmethod
    def counted(usage: dict[str, Any], choices: Sequence["Choice"]) -> dict[str, Any]:
        usage["completion_tokens"] = count = sum(len(choice.ids) for choice in choices)
        usage["total_tokens"] = usage["prompt_tokens"] + count
        if details := usage.get("completion_tokens_details"):
            details["reasoning_tokens"] = sum(
                choice._deltas.reasoning_tokens(choice.ids) for choice in choices
            )
        return usage


class _OpenAIChoice(Choice):
    _FIELD: str
    _events: Events

    def use_form(self, form: str) -> None:
        self._chunk = json.loads(form.removeprefix("data: "))
        [self._fields] = self._chunk["choices"]
        self._fields[self._FIELD] = _CUT
        if self.logprobs is not None:
            del self._fields["logprobs"]
        self._has_ids = self._fields.get("token_ids") is not None
        self._varies = self._has_ids or bool(self._chunk.get("usage"))
        self.has_form = self._fields.get("prompt_token_ids") is None  # only the first has them
        self._open(*self._start_and_ending())
        is_plain = type(self._deltas) is Deltas and self.logprobs is None and not self._varies
        self._plain = self._events if is_plain else None

    def _start_and_ending(self) -> list[bytes]:
        return (b"data: %b\n\n" % dumps(self._chunk)).split(_CUT)

    def _write(self, delta: Delta, ids: list[int], finish_reason: str | None) -> None:
        events = self._events
        if self._varies or finish_reason is not None:
            if self._has_ids:
                self._fields["token_ids"] = ids
            if usage := self._chunk.get("usage"):
                self.counted(usage, [self])
            if finish_reason is not None:
                self._fields["finish_reason"] = self._deltas.finish_reason
            events.ending = self._start_and_ending()[1]
        if type(delta) is tuple:
            events.part(*delta)
        elif delta is not None or finish_reason or self._has_ids or self.logprobs is not None:
            assert isinstance(events, ChatEvents)
            events.delta(as_fields(delta))
        if self.logprobs is not None:
            events.reopen()
            self._write_logprobs(self.logprobs)
            self._out.raw(events.ending)

    def _open(self, start: bytes, ending: bytes) -> None:
        raise NotImplementedError

    def _write_logprobs(self, logprobs: Logprobs) -> None:
        raise NotImplementedError


class ChatChoice(_OpenAIChoice):
    _FIELD = "delta"

    def _open(self, start: bytes, ending: bytes) -> None:
        self._events = ChatEvents(self._out, start, ending)

    def _write_logprobs(self, logprobs: Logprobs) -> None:
        logprobs.write(self._out)


class CompletionChoice(_OpenAIChoice):
    _FIELD = "text"
    _text_offset = 0

    def _open(self, start: bytes, ending: bytes) -> None:
        self._events = CompletionEvents(self._out, start, ending)

    def _write_logprobs(self, logprobs: Logprobs) -> None:
        self._text_offset = logprobs.write_for_completion(self._out, self._text_offset)


class MessagesChoice(Choice):
    """detok writes the content blocks, and stock what comes before and after them."""

    def __init__(self, out: JsonWriter, given: dict[str, Any]) -> None:
        super().__init__(out, given)
        thinking = {"type": "thinking", "thinking": ""}
        self._events = MessagesEvents(out, None, uuid.uuid4().hex, thinking)
        self._held = ""  # content that came inside a call
        self._open_call: tuple[int, str] | None = None
        self._arguments: list[list[str]] = []

    def use_form(self, form: str) -> None:
        self.has_form = True

    def _write(self, delta: Delta, ids: list[int], finish_reason: str | None) -> None:
        if type(delta) is tuple:
            self._write_text(*delta)
        elif isinstance(delta, dict):
            calls = [*delta.get("tool_calls", ())]
            if calls and calls[0].get("id") is None:  # the open call, which reasoning would close
                self._write_call(calls[0]["index"], None, calls.pop(0).get("function") or {})
            self._write_text("reasoning", 0, delta.get("reasoning"))
            self._write_text("content", 0, delta.get("content"))
            for call in calls:
                self._write_call(call["index"], call.get("id"), call.get("function") or {})
        if finish_reason is not None:
            self._close_block()

    def _write_call(self, number: int, id: str | None, function: dict[str, Any]) -> None:
        if id is not None and function.get("name") is not None and self._open_call != (number, id):
            self._close_block()
            self._events.write([("tool_id", number, id), ("tool_name", number, function["name"])])
            self._open_call = number, id
            self._arguments.append([])
        self._write_text("tool_arguments", number, function.get("arguments"))

    def _write_text(self, section: str, number: int, text: str | None) -> None:
        if not text:
            return
        if section == "tool_arguments":
            if self._open_call is None or self._open_call[0] != number:
                return
            self._arguments[-1].append(text)
        elif self._open_call is not None:
            if section == "content":
                self._held += text
                return
            self._close_block()
        self._events.text(section, number, text)

    def _close_block(self) -> None:
        if self._held:
            self._events.text("content", 0, self._held)
        self._events.close()
        self._held, self._open_call = "", None

    @staticmethod
    def amend(event: str, choices: Sequence[Any]) -> bytes:
        if event.startswith("event: content_block_") or not choices:
            return b"" if choices else event.encode()
        [choice] = choices
        choice._events.close()  # before an error
        kind, _, data = event.partition("\ndata: ")
        if kind != "event: message_delta":
            return event.encode()
        fields = json.loads(data)
        fields["usage"]["output_tokens"] = len(choice.ids)
        if choice._ends_in_calls(fields["delta"]["stop_reason"]):
            fields["delta"].update(stop_reason="tool_use", stop_sequence=None)
        return b"%b\ndata: %b\n\n" % (kind.encode(), dumps(fields))

    def _ends_in_calls(self, stop_reason: str | None) -> bool:
        if not self._arguments or stop_reason not in ("end_turn", "stop_sequence"):
            return False
        if self._deltas.is_detok:
            return all(is_object("".join(pieces)) for pieces in self._arguments)
        return stop_reason == "end_turn" or is_object("".join(self._arguments[-1]))
