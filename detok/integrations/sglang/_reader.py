"""Reads a format from text, which is all that SGLang gives a parser."""

import copy
from dataclasses import dataclass
from typing import Any

import detok

_BYTES = detok.Vocab([bytes([byte]) for byte in range(256)])  # its ids are UTF-8


@dataclass(frozen=True)
class Start:
    """How an output starts. Both parsers must read it from the same one."""

    prompt: str = ""
    """The end of the prompt, if it is known."""

    in_reasoning: bool = False
    """Whatever the prompt says."""

    needs_content: bool = False
    """The request wants its reasoning as content, if it would have none."""


class Output(str):
    """Model text, with what a parser needs to know and SGLang has no argument for."""

    ending: str | None = None
    """On the last piece, if it is known: "stop" if the model ended its turn, else "length"."""

    start: Start | None = None
    raw = ""
    """These two come from the reasoning parser. `raw` is the text as the model wrote it."""

    has_broken_call = False
    """Set by the tool parser."""

    def __getitem__(self, index: Any) -> "Output":
        """SGLang slices off the text that it has had."""
        piece = Output(super().__getitem__(index))
        piece.ending = self.ending
        return piece


def as_output(text: str) -> Output:
    return text if isinstance(text, Output) else Output(text)


def opens_reasoning(format: str, prompt: str) -> bool:
    return detok.Detokenizer(_BYTES, _ids(prompt), format=format).section == "reasoning"


class Reader:
    """The parts of one output."""

    def __init__(self, format: str, tools: list[Any] | None, start: Start) -> None:
        self._options: dict[str, Any] = {"format": format, "tools": tools}
        prompt, section = _ids(start.prompt), "reasoning" if start.in_reasoning else None
        self.request = detok.Detokenizer(_BYTES, prompt, start_in=section, **self._options)
        self._spare_content: list[str] | None = [] if start.needs_content else None

    def read(self, text: str, ending: str | None) -> list[Any]:
        parts: list[Any] = self.request._update_marked(_ids(text), ending)
        if self._spare_content is not None:
            if any(part[0] != "reasoning" for part in parts):
                self._spare_content = None
            else:
                self._spare_content += [piece for _, _, piece in parts]
                if ending and self._spare_content:
                    parts.append(detok.Part("content", 0, "".join(self._spare_content)))
                    self._spare_content = None
        return parts

    def finish(self) -> list[Any]:
        """For an unknown ending. It counts as a cut, unless it comes right after a closed call."""
        if self.request.finished:
            return []
        held = copy.copy(self.request).update_parts((), "length")
        draft = detok.Detokenizer(_BYTES, **self._options)
        draft.update(_ids("".join(p.text for p in held if p.section == "reasoning")), "length")
        return self.read("", "stop" if draft._calls and draft._calls_are_whole else "length")


class ArrayReader(Reader):
    """For an output whose content SGLang's grammar has forced to be a JSON array of calls."""

    _OPENER = "[TOOL_CALLS]"  # after this, such an array is Mistral's older format

    def __init__(self, format: str, tools: list[Any] | None, start: Start) -> None:
        super().__init__(format, None, start)
        self._calls = Reader("mistral", tools, Start())
        self._calls.read(self._OPENER, None)

    def read(self, text: str, ending: str | None) -> list[Any]:
        parts = super().read(text, ending)
        array = "".join(part.text for part in parts if part[0] == "content")
        parts = [part for part in parts if part[0] != "content"]
        for part in self._calls.read(array, ending):
            if part[0] == "content":  # it was no array, so the opener comes back as text
                part = detok.Part("content", 0, part.text.removeprefix(self._OPENER))
            parts.append(part)
        return parts


def _ids(text: str) -> bytes:
    return text.encode(errors="replace")
