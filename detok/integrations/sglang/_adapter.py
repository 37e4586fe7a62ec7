"""Reads the replies that SGLang writes itself: whole ones, and the streams that are left to it."""

import collections
import functools
from collections.abc import Iterator
from typing import Any, Self

from sglang.srt.entrypoints.openai.chat_encoding_adapters import token_output_sse_chunks
from sglang.srt.entrypoints.openai.protocol import FunctionResponse, ToolCall

from detok._parts import CallEnd
from detok.integrations.sglang._reader import CallPiece, IdReader, Start


class Adapter:
    """One request's `ChatEncodingOutputAdapter`. SGLang gives it ids, and then runs no parser."""

    def __init__(self, start: Start, wire: Any) -> None:
        self._start, self._wire = start, wire
        self._readers: dict[int, IdReader] = collections.defaultdict(lambda: IdReader(start))

    def parse_chat_response(self, request: Any, output_ids: list[int], finish_reason: Any) -> Any:
        reader = IdReader(self._start)
        parts = reader.read(output_ids, finish_reason)
        reasoning, content, calls = reader.message(parts, request._is_anthropic_messages)
        if finish_reason["type"] == "stop" and reader.request._has_calls_to_run:
            finish_reason = {**finish_reason, "type": "tool_calls", "matched": None}
        return reasoning, content, [*map(_chat_call, calls)] or None, finish_reason

    def parse_responses_output(self, output_ids: list[int], finish_reason: Any, **_: Any) -> Any:
        reader = IdReader(self._start)
        return reader.message(reader.read(output_ids, finish_reason), bool(self._start.custom))

    def stream_chat_chunks(self, content: Any, index: int, **given: Any) -> list[str]:
        reader, logprobs = self._readers[index], given["choice_logprobs"]
        chunks: list[str] = []
        write = functools.partial(
            token_output_sse_chunks,
            chunk_id=self._wire.response_id(content["meta_info"]["id"]),
            created=given["created"],
            model=given["request"].model,
            index=index,
            usage=given["usage"],
        )
        blank: dict[str, Any] = {"reasoning": "", "content": "", "tool_calls": []}
        for kind, piece in _segments(reader, content):
            delta = {"tool_calls": [_chat_call(piece)]} if kind == "tool_call" else {kind: piece}
            chunks += write(**blank | delta, logprobs=None if chunks else logprobs)
        given["has_tool_calls"][index] = reader.request._has_calls_to_run
        return chunks or write(**blank, logprobs=logprobs)

    def new_responses_stream(self, **_: Any) -> Self:
        return self

    def step_segments(self, step: Any, finish_reason: Any) -> list[tuple[str, Any]]:
        return [*_segments(self._readers[0], step, is_for_responses=True)]


def _segments(reader: IdReader, step: Any, is_for_responses: bool = False) -> Iterator[Any]:
    """A step's parts as SGLang streams them.

    Its Responses complete any call that has valid JSON, and any call to a custom tool. So one that
    is not whole has its JSON spoiled, and a custom tool's is held until it is known whole.
    """
    calls, custom = reader.calls, reader.start.custom
    for part in reader.read_step(step):
        calls.write([part])
        match part:
            case "reasoning" | "content" as section, _, text:
                yield section, text
            case "tool_name", number, name if name not in custom:
                yield "tool_call", CallPiece(number, "", *calls.call)
            case "tool_arguments", number, text if calls.call[1] not in custom:
                yield "tool_call", CallPiece(number, text)
            case CallEnd(number) if is_for_responses:
                if (block := calls.history[-1]).call[1] in custom:
                    call = "tool_call", CallPiece(number, block.text(), *block.call)
                    yield call if block.is_whole else ("content", block.as_text().text())
                elif not block.is_whole and block.arguments() is not None:
                    yield "tool_call", CallPiece(number, "{")


def _chat_call(call: CallPiece) -> Any:
    function = FunctionResponse(name=call.name, arguments=call.parameters)
    return ToolCall(id=call.id, index=call.tool_index, function=function)
