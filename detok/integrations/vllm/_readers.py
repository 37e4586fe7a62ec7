"""From one choice's steps to its events: with no parser, or with one of vLLM's."""

import json
import os
from collections.abc import Callable, Sequence
from typing import Any

from detok import Format
from detok._parts import CONTENT, REASONING, TOOL_ARGUMENTS, TOOL_ID, TOOL_NAME
from detok._wire.calls import call_ids
from detok._wire.chat import ChatEvents
from detok._wire.writers import Events
from detok.integrations.vllm._decoders import Logprobs


class Reader:
    """With no parser, all text is content.

    Steps pile up in `text` and `ids` until `write`, so a client that is behind gets them merged.
    """

    events: Events
    format: Format | None = None
    prompt_ids: Sequence[int] | None = None
    logprobs: Logprobs | None = None
    chunk: Any = None
    """In chat and completions, the last event that stock wrote for this choice."""
    takes_lane = False
    """Its next event needs nothing from stock's generator."""

    def __init__(self) -> None:
        self.text = ""
        self.ids: list[int] = []
        self.all_ids: list[int] = []  # those that were written

    def call_ids(self) -> Callable[[int], str]:
        return call_ids("chatcmpl-tool-", os.urandom(12), self.format)

    def open(self, events: Events, prompt_ids: Sequence[int] | None) -> None:
        self.events, self.prompt_ids = events, prompt_ids

    def keep(self, completion: Any) -> None:
        self.text += completion.text
        self.ids += completion.token_ids
        if self.logprobs is not None:
            self.logprobs.add_objects(completion.logprobs or ())

    def write(self, finish_reason: str | None) -> None:
        text, ids, self.text, self.ids = self.text, self.ids, "", []
        self.all_ids += ids
        self._write(text, ids, finish_reason)

    def _write(self, text: str, ids: list[int], finish_reason: str | None) -> None:
        if text or self.chunk:  # in chat and completions, a step with no text still gets an event
            self.events.text(CONTENT, 0, text)

    def has_calls_to_run(self, met_stop_string: bool) -> bool:
        """Asked after the last step, if the model or a stop ended the reply."""
        return False

    def reasoning_tokens(self) -> int:
        return 0


class ParserReader(Reader):
    """Through one of vLLM's parsers. `step` takes what `_write` does and the prompt's ids."""

    def __init__(self, parser: Any, step: Callable[..., Any]) -> None:
        super().__init__()
        self._parser, self._step = parser, step
        self._held = ""  # content that came inside a call
        self._open_call: tuple[int, str] | None = None
        self._arguments: list[str] | None = None  # of the last call

    def _write(self, text: str, ids: list[int], finish_reason: str | None) -> None:
        message = self._step(text, ids, finish_reason, self.prompt_ids)
        if message is not None and isinstance(self.events, ChatEvents):
            self.events.delta(message.model_dump(exclude_unset=True))
            if message.tool_calls:
                self._arguments = []
        elif message is not None:
            self._write_blocks(message)
        if finish_reason is not None and self._open_call is not None:
            self._end_call(finish_reason != "length")

    def _write_blocks(self, message: Any) -> None:
        calls = [*message.tool_calls]
        if calls and calls[0].id is None:  # the open call, which reasoning would close
            self._write_call(calls.pop(0))
        if message.reasoning:
            self._end_call()
            self.events.text(REASONING, 0, message.reasoning)
        if self._open_call is not None:
            self._held += message.content or ""
        elif message.content:
            self.events.text(CONTENT, 0, message.content)
        for call in calls:
            self._write_call(call)

    def _write_call(self, call: Any) -> None:
        if (function := call.function) is None:
            return
        if None not in (call.id, function.name) and self._open_call != (call.index, call.id):
            self._end_call()
            self.events.part(TOOL_ID, call.index, call.id)
            self.events.part(TOOL_NAME, call.index, function.name)
            self._open_call, self._arguments = (call.index, call.id), []
        if function.arguments and self._open_call and self._open_call[0] == call.index:
            assert self._arguments is not None
            self._arguments.append(function.arguments)
            self.events.part(TOOL_ARGUMENTS, call.index, function.arguments)

    def _end_call(self, is_whole: bool = True) -> None:
        if self._open_call is not None:
            self.events.close(is_whole)
        if self._held:
            self.events.text(CONTENT, 0, self._held)
            self.events.close()
        self._held, self._open_call = "", None

    def has_calls_to_run(self, met_stop_string: bool) -> bool:
        if self._arguments is None:
            return False
        return not met_stop_string or is_object("".join(self._arguments))

    def reasoning_tokens(self) -> int:
        return int(self._parser.count_reasoning_tokens(tuple(self.all_ids))) if self.all_ids else 0


def is_object(text: str) -> bool:
    """Whether arguments are what a whole call has: one JSON object."""
    try:
        return isinstance(json.loads(text, parse_constant=int), dict)  # `int` refuses NaN
    except (ValueError, RecursionError):
        return False
