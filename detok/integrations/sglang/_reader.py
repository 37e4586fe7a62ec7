"""Reads one output by the model's format: from its ids, or from its text where SGLang has none."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from sglang.srt.runtime_context import get_serving

import detok
from detok.integrations._common._stops import spelled
from detok.integrations.sglang._models import Model

_UNKNOWN_TOOLS = [{"name": "?"}]  # with any tool at all, a call with its opener counts


@dataclass(frozen=True)
class Start:
    """What a reader must know of its request. Both parsers read by the same one."""

    prompt_ids: Sequence[int] = ()
    in_reasoning: bool = False
    """Whether the output starts in reasoning. A reader of ids tells by the prompt."""

    reasoning: Literal["streamed", "whole", "inline"] = "inline"
    """With no reasoning parser it stays in the content, between its markers."""

    needs_content: bool = False
    """The request wants its reasoning as content, if it would have none."""

    is_json: bool | None = None
    """Whether a grammar forces a plain JSON array of calls, if that is known."""

    runs_any_call: bool = False
    """SGLang's whole reply would make a call that is not whole look like one that is."""

    skips_special: bool = False
    keeps_stop: bool = False
    own_stop_ids: frozenset[int] = frozenset()
    """The client's stop tokens, less the model's end tokens."""


class ModelText(str):
    """Model text, with what a parser needs to know and SGLang has no argument for."""

    ids: list[int] | None = None
    """All of the output's ids so far."""

    ending: str | None = None
    """On the last piece, if it is known: "stop" if the model ended its turn, else "length"."""

    start: Start | None = None
    raw: "ModelText | None" = None
    """The output as it reached the reasoning parser, which handed this on."""

    has_broken_call = False
    """Set by the tool parser."""

    is_step = False

    def __bool__(self) -> bool:
        """SGLang passes over a step with no text, though it may have ids or the ending."""
        return self.is_step or len(self) > 0

    def __getitem__(self, index: Any) -> "ModelText":
        """SGLang slices off the text that it has had."""
        return text_with(super().__getitem__(index), **vars(self))


def text_with(text: str, **notes: Any) -> ModelText:
    output = ModelText(text)
    vars(output).update(notes)
    return output


def as_model_text(text: str) -> ModelText:
    return text if isinstance(text, ModelText) else ModelText(text)


def new_ids(step: dict[str, Any], count: int) -> list[int]:
    """A step's ids after the first `count` of its choice. Its list may go on past the step."""
    ids: list[int] = step["output_ids"]
    total = step["meta_info"]["completion_tokens"]
    has_only_new_ids = get_serving().incremental_streaming_output
    return ids[: total - count] if has_only_new_ids else ids[count:total]


def without_stop(
    model: Model, start: Start, ids: list[int], reason: dict[str, Any]
) -> tuple[list[int], str]:
    """An output's last ids, trimmed as SGLang trims its text, and its ending.

    A stop of the client's own may come in the middle of a call, so it counts as a cut.
    """
    matched = reason.get("matched")
    if isinstance(matched, str):
        text, stop, _ = b"".join(map(model.vocab.token_bytes, ids)).partition(matched.encode())
        return spelled(model.vocab, text + stop if start.keeps_stop else text, ids), "length"
    is_own = matched in start.own_stop_ids
    if ids and ids[-1] == matched and not (is_own and start.keeps_stop):
        ids = ids[:-1]
    return ids, "stop" if reason["type"] == "stop" and not is_own else "length"


def as_dicts(tools: list[Any] | None) -> list[dict[str, Any]]:
    """From the tools of Chat Completions or Responses. `model_dump` would copy each schema."""
    functions = [getattr(tool, "function", tool) for tool in tools or ()]
    return [
        {"name": each.name, "parameters": getattr(each, "parameters", None)}
        for each in functions
        if getattr(each, "name", None)
    ] or _UNKNOWN_TOOLS


class Reader:
    """The parts of one output, with its reasoning in the shape that the request asked for."""

    def __init__(
        self, model: Model, tools: list[Any] | None, start: Start, reads_ids: bool
    ) -> None:
        format = model.plain_json if start.is_json else model.format
        self._options: dict[str, Any] = {"format": format, "tools": tools}
        if reads_ids:
            self.request = detok.Detokenizer(
                model.vocab,
                start.prompt_ids,
                skip_special_tokens=start.skips_special,
                **self._options,
            )
        else:
            section = "reasoning" if start.in_reasoning else None
            self.request = detok.Detokenizer(detok.TEXT, start_in=section, **self._options)
        self.request._ignore_end_tokens()  # SGLang says when the output ends
        self.changes_parts = start.needs_content or start.reasoning != "streamed"
        self._start, self._model = start, model
        self._is_in_reasoning = self.request.section == "reasoning"
        self._held: list[Any] = []
        self._spare_content: list[str] | None = [] if start.needs_content else None

    def read(self, ids: Any, ending: str | None = None) -> list[Any]:
        parts: list[Any] = self.request._update_marked(ids, None if ending == "stop" else ending)
        if ending == "stop":  # apart from the ids, whose last would be taken for an end token
            parts += self.request._update_marked(ids[:0], ending)
        if self._spare_content is not None:
            self._keep_spare_content(self._spare_content, parts)
        if self._start.reasoning == "streamed":
            return parts
        return self._inlined(parts) if self._start.reasoning == "inline" else self._unheld(parts)

    def read_output(self, output: ModelText) -> list[Any]:
        new = output if output.ids is None else output.ids[self.request.num_tokens :]
        return self.read(new, output.ending)

    def finish(self) -> list[Any]:
        """For an unknown ending. It counts as a cut, unless it comes right after a closed call."""
        if self.request.finished:
            return []
        held = copy.copy(self.request).update_parts((), "length")
        draft = detok.Detokenizer(detok.TEXT, **self._options)
        draft.update("".join(part.text for part in held if part.section == "reasoning"), "length")
        return self.read([], "stop" if draft._calls and draft._calls_are_whole else "length")

    def _keep_spare_content(self, spare: list[str], parts: list[Any]) -> None:
        spare += [part.text for part in parts if part[0] == "reasoning"]
        if any(part[0] != "reasoning" for part in parts):
            self._spare_content = None
        elif self.request.finished and spare:
            parts.append(detok.Part("content", 0, "".join(spare)))

    def _unheld(self, parts: list[Any]) -> list[Any]:
        """Holds reasoning until it ends, and then gives it in one part."""
        self._held += parts
        if self.request.section == "reasoning" and not self.request.finished:
            return []
        held, self._held = self._held, []
        reasoning = "".join(part.text for part in held if part[0] == "reasoning")
        others = [part for part in held if part[0] != "reasoning"]
        return [detok.Part("reasoning", 0, reasoning), *others] if reasoning else others

    def _inlined(self, parts: list[Any]) -> list[Any]:
        inlined = []
        for part in parts:
            if self._is_in_reasoning != (part[0] == "reasoning"):
                marker = self._model.inline_markers[self._is_in_reasoning]
                inlined.append(detok.Part("content", 0, marker))
                self._is_in_reasoning = not self._is_in_reasoning
            inlined.append(detok.Part("content", 0, part.text) if self._is_in_reasoning else part)
        return inlined
