"""The two parsers named "detok", for text: that of `/parse_function_call` and other direct users.

The server's handlers take only markers and modes from them, and read ids through `_adapter`.
"""

import copy
import functools
from typing import Any

from sglang.srt.function_call.base_format_detector import BaseFormatDetector
from sglang.srt.function_call.core_types import StreamingParseResult, ToolCallItem
from sglang.srt.function_call.function_call_parser import FunctionCallParser
from sglang.srt.parser.reasoning_parser import BaseReasoningFormatDetector, ReasoningParser
from sglang.srt.parser.reasoning_parser import StreamingParseResult as ReasoningResult

from detok.integrations.sglang._models import NAME, model_for
from detok.integrations.sglang._reader import Reader, Start, as_dicts, text_of


class _HandedOn(str):
    """Where reasoning ends can depend on the calls, so both parsers read all of an output."""

    start_in: str | None


class ReasoningDetector(BaseReasoningFormatDetector):  # type: ignore[misc]
    def __init__(
        self, tokenizer: Any = None, tool_call_parser_active: bool = False, **options: Any
    ) -> None:
        model = model_for(tokenizer)
        stock = model.stock_reasoning_detector(**options)
        self.__dict__.update(vars(stock))  # the markers and modes that SGLang looks up
        self.get_think_end_token_ids = stock.get_think_end_token_ids
        self.get_optional_think_start_token_id = stock.get_optional_think_start_token_id
        self.thinks_internally = True  # or SGLang may add "<think>" to a prompt
        self._start_in = "reasoning" if self.in_reasoning and model.reasoning_markers else None
        self._start = Start(
            model,
            as_dicts([]) if tool_call_parser_active else None,
            reasoning="streamed" if self.stream_reasoning else "whole",
            needs_content=self._force_nonempty_content,
        )

    @functools.cached_property
    def _reader(self) -> Reader:
        return Reader(self._start, start_in=self._start_in)

    def detect_and_parse(self, text: str) -> Any:
        reader = Reader(self._start, start_in=self._start_in)
        reasoning, content, calls = reader.message(reader.parts(text) + _last_parts(reader))
        return ReasoningResult(self._handed_on(text) if calls else content, reasoning)

    def parse_streaming_increment(self, new_text: str) -> Any:
        parts = self._reader.parts(new_text)
        rest = self._handed_on(new_text) if self._start.tools else text_of(parts, "content")
        return ReasoningResult(rest, text_of(parts, "reasoning"))

    def finish(self) -> Any:
        parts = _last_parts(self._reader)
        rest = "" if self._start.tools else text_of(parts, "content")
        return ReasoningResult(rest, text_of(parts, "reasoning"))

    def _handed_on(self, text: str) -> str:
        output = _HandedOn(text)
        output.start_in = self._start_in
        return output


class ToolDetector(BaseFormatDetector):  # type: ignore[misc]
    def __init__(self, tokenizer: Any = None) -> None:
        super().__init__()
        self._model = model_for(tokenizer)
        self._reader: Reader | None = None

    def supports_structural_tag(self) -> Any:
        return self._model.stock_tool_detector.supports_structural_tag()

    def structure_info(self) -> Any:
        return self._model.stock_tool_detector.structure_info()

    def get_structural_tag(self, *args: Any, **kwargs: Any) -> Any:
        return self._model.stock_tool_detector.get_structural_tag(*args, **kwargs)

    def has_tool_call(self, text: str) -> bool:
        """Only the tools could tell, and any text may have other markup to take out."""
        return True

    def detect_and_parse(self, text: str, tools: list[Any]) -> Any:
        reader = self._new_reader(text, tools)
        _, content, calls = reader.message(reader.parts(text) + _last_parts(reader))
        return StreamingParseResult(normal_text=content, calls=[call._asdict() for call in calls])

    def parse_streaming_segments(self, new_text: str, tools: list[Any]) -> list[Any]:
        return [_tool_result([part]) for part in self._parts(new_text, tools)]

    def parse_streaming_increment(self, new_text: str, tools: list[Any]) -> Any:
        return _tool_result(self._parts(new_text, tools))

    def finish(self, tools: list[Any]) -> Any:
        return _tool_result(_last_parts(self._reader) if self._reader else [])

    def _parts(self, text: str, tools: list[Any]) -> list[Any]:
        if self._reader is None and text:  # an empty piece cannot say whether it was handed on
            self._reader = self._new_reader(text, tools)
        return self._reader.parts(text) if self._reader else []

    def _new_reader(self, text: str, tools: list[Any]) -> Reader:
        if isinstance(text, _HandedOn):
            start = Start(self._model, as_dicts(tools), reasoning="streamed")
            return Reader(start, start_in=text.start_in)
        return Reader(Start(self._model, as_dicts(tools)))


def register() -> None:
    ReasoningParser.DetectorMap[NAME] = ReasoningDetector
    FunctionCallParser.ToolCallParserEnum[NAME] = ToolDetector


def _tool_result(parts: list[Any]) -> Any:
    content, calls = "", []
    for part in parts:
        if part[0] == "tool_arguments":
            calls.append(ToolCallItem(tool_index=part.number, parameters=part.text))
        elif part[0] == "tool_name":
            calls.append(ToolCallItem(tool_index=part.number, name=part.text, parameters=""))
        elif part[0] == "content":
            content += part.text
    return StreamingParseResult(normal_text=content, calls=calls)


def _last_parts(reader: Reader) -> list[Any]:
    """Text does not say how it ended. It counts as cut, unless it ends right after a whole call."""
    held = copy.copy(reader.request).update_parts("", "length")
    draft = Reader(reader.start)
    draft.parts(text_of(held, "reasoning"), "length")
    return reader.parts("", "stop" if draft.request._has_calls_to_run else "length")
