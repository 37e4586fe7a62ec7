"""Reads one output by the model's format, with its reasoning in the shape that was asked for."""

import secrets
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from sglang.srt.runtime_context import get_serving

import detok
from detok._wire.calls import call_ids
from detok._wire.writers import Events, JsonWriter
from detok.integrations._common._stops import spelled
from detok.integrations.sglang._models import Model

_UNKNOWN_TOOLS = [{"name": "?"}]  # with any tool at all, a call with its opener counts


@dataclass(frozen=True)
class Start:
    """What a reader must know of its request."""

    model: Model
    tools: list[dict[str, Any]] | None
    is_json: bool = False  # a grammar forces a plain JSON array of calls
    reasoning: Literal["streamed", "whole", "inline"] = "inline"  # in the content, with its markers
    needs_content: bool = False  # an output that has only reasoning gives it as content too
    prompt_ids: Sequence[int] = ()
    skips_special: bool = False
    keeps_stop: bool = False
    own_stop_ids: frozenset[int] = frozenset()  # the client's, less the model's end tokens
    custom: Collection[str] = ()  # the names of Responses' custom tools
    other_parser: Callable[[], Any] | None = None  # makes a reasoning parser that reads before us


class CallPiece(NamedTuple):
    """A call or a piece of one. It has the fields of SGLang's `ToolCallItem`."""

    tool_index: int
    parameters: str
    id: str | None = None
    name: str | None = None


class Reader:
    """Reads text, unless it is given a vocabulary. `options` are a `Detokenizer`'s."""

    def __init__(self, start: Start, vocab: Any = detok.TEXT, **options: Any) -> None:
        self.start = start
        format = start.model.plain_json if start.is_json else start.model.format
        self.request = detok.Detokenizer(vocab, format=format, tools=start.tools, **options)
        self.request._ignore_end_tokens()  # SGLang says when the output ends
        # It names the calls and keeps each one. Its events are not used.
        self.calls: Any = Events(JsonWriter(), new_call_ids(start), keeps_history=True)
        self._is_in_reasoning = self.request.section == "reasoning"
        self._held: list[Any] = []
        self._lone_reasoning: list[str] | None = [] if start.needs_content else None

    def parts(self, new: Any, ending: str | None = None) -> list[Any]:
        """`ending` is "stop" if the model ended its turn, and "length" if it was cut."""
        parts: list[Any] = self.request._update_marked(new, None if ending == "stop" else ending)
        if ending == "stop":  # apart from the ids, whose last would be taken for an end token
            parts += self.request._update_marked(new[:0], ending)
        if self._lone_reasoning is not None:
            self._lone_reasoning += [part.text for part in parts if part[0] == "reasoning"]
            if any(part[0] != "reasoning" for part in parts):
                self._lone_reasoning = None
            elif ending and self._lone_reasoning:
                parts.append(detok.Part("content", 0, "".join(self._lone_reasoning)))
        if self.start.reasoning == "streamed":
            return parts
        return self._inlined(parts) if self.start.reasoning == "inline" else self._unheld(parts)

    def message(
        self, parts: list[Any], runs_any_call: bool = False
    ) -> tuple[str, str, list[CallPiece]]:
        """A whole output's reasoning, content and calls.

        A call that is not whole becomes content if a client could run it: if it has valid JSON,
        or if with `runs_any_call` SGLang would hide that it has not.
        """
        self.calls.write([part for part in parts if part[0] not in ("reasoning", "content")])
        texts, calls = [text_of(parts, "content")], list[CallPiece]()
        for block in self.calls.history:
            if not block.is_whole and (runs_any_call or block.arguments() is not None):
                texts.append(block.as_text().text())
            else:
                calls.append(CallPiece(len(calls), block.text(), *block.call))
        reasoning = "" if self._lone_reasoning else text_of(parts, "reasoning")
        return reasoning, "\n".join(filter(None, texts)), calls

    def _unheld(self, parts: list[Any]) -> list[Any]:
        """Holds reasoning until it ends, and then gives it in one part."""
        self._held += parts
        if self.request.section == "reasoning" and not self.request.finished:
            return []
        held, self._held = self._held, []
        reasoning, others = text_of(held, "reasoning"), [p for p in held if p[0] != "reasoning"]
        return [detok.Part("reasoning", 0, reasoning), *others] if reasoning else others

    def _inlined(self, parts: list[Any]) -> list[Any]:
        inlined = []
        for part in parts:
            if self._is_in_reasoning != (part[0] == "reasoning"):
                marker = self.start.model.inline_markers[self._is_in_reasoning]
                inlined.append(detok.Part("content", 0, marker))
                self._is_in_reasoning = not self._is_in_reasoning
            inlined.append(detok.Part("content", 0, part.text) if self._is_in_reasoning else part)
        return inlined


class IdReader(Reader):
    """Reads a served output's ids. If `is_plain`, it adds nothing to its `request` in mid-reply."""

    def __init__(self, start: Start) -> None:
        options: Any = {"prompt_ids": start.prompt_ids, "skip_special_tokens": start.skips_special}
        self.is_plain = start.reasoning == "streamed" and not start.needs_content
        self._other, self._count = start.other_parser and start.other_parser(), 0
        if self._other:
            super().__init__(start)
            self._decoder = detok.Detokenizer(start.model.vocab, **options)
        else:
            super().__init__(start, start.model.vocab, **options)

    def read(self, ids: list[int], finish_reason: dict[str, Any] | None) -> list[Any]:
        ids, ending = self._without_stop(ids, finish_reason) if finish_reason else (ids, None)
        if not self._other:
            return self.parts(ids, ending)
        is_whole = ending and not self._decoder.num_tokens
        parse = self._other.parse_non_stream if is_whole else self._other.parse_stream_chunk
        pairs = [parse(self._decoder.update(ids, ending and "length"))]
        if ending and not is_whole:
            pairs.append(self._other.parse_stream_end())
        reasoning = [detok.Part("reasoning", 0, text) for text, _ in pairs if text]
        return reasoning + self.parts("".join(rest or "" for _, rest in pairs), ending)

    def read_step(self, step: dict[str, Any]) -> list[Any]:
        ids = new_ids(step, self._count)
        self._count += len(ids)
        return self.read(ids, step["meta_info"]["finish_reason"])

    def _without_stop(self, ids: list[int], reason: dict[str, Any]) -> tuple[list[int], str]:
        """The last ids, trimmed as SGLang trims its text, and the ending.

        A stop of the client's own may come in the middle of a call, so it counts as a cut.
        """
        matched, vocab, keeps = reason.get("matched"), self.start.model.vocab, self.start.keeps_stop
        if isinstance(matched, str):
            text, stop, _ = b"".join(map(vocab.token_bytes, ids)).partition(matched.encode())
            return spelled(vocab, text + stop if keeps else text, ids), "length"
        is_own = matched in self.start.own_stop_ids
        if ids and ids[-1] == matched and not (is_own and keeps):
            ids = ids[:-1]
        return ids, "stop" if reason["type"] == "stop" and not is_own else "length"


def new_ids(step: dict[str, Any], count: int) -> list[int]:
    """A step's ids after the first `count` of its choice. Its list may go on past the step."""
    ids: list[int] = step["output_ids"]
    total = step["meta_info"]["completion_tokens"]
    has_only_new_ids = get_serving().incremental_streaming_output
    return ids[: total - count] if has_only_new_ids else ids[count:total]


def new_call_ids(start: Start | None) -> Callable[[int], str]:
    """Names the calls of one output. A template may take back only ids of a certain shape."""
    return call_ids("call_", secrets.token_bytes(), start and start.model.format)


def as_dicts(tools: list[Any]) -> list[dict[str, Any]]:
    """From SGLang's chat tools. `model_dump` would copy each schema."""
    functions = [tool.function for tool in tools if tool.function.name]
    return [{"name": f.name, "parameters": f.parameters} for f in functions] or _UNKNOWN_TOOLS


def text_of(parts: list[Any], section: str) -> str:
    return "".join([part.text for part in parts if part[0] == section])
