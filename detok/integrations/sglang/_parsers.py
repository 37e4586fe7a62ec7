"""The two parsers named "detok".

SGLang sends text through its reasoning parser, and the rest through its tool parser. But where
reasoning ends can depend on the calls, and a call on what came before it. So ours hands on all of
the output, both read it, and each sends its own parts.
"""

import copy
import dataclasses
import functools
from typing import Any

from sglang.srt.entrypoints.openai.protocol import ToolChoice
from sglang.srt.function_call.base_format_detector import BaseFormatDetector
from sglang.srt.function_call.core_types import StreamingParseResult, ToolCallItem
from sglang.srt.function_call.function_call_parser import FunctionCallParser
from sglang.srt.function_call.utils import get_json_schema_constraint
from sglang.srt.parser import reasoning_parser

from detok._parts import CallEnd
from detok._wire.blocks import Block
from detok._wire.writers import dumps
from detok.integrations._common._hooks import Patch
from detok.integrations.sglang._models import NAME, model_for
from detok.integrations.sglang._reader import (
    ModelText,
    Reader,
    Start,
    as_dicts,
    as_model_text,
    text_with,
)


class ReasoningDetector(reasoning_parser.BaseReasoningFormatDetector):  # type: ignore[misc]
    def __init__(
        self, tokenizer: Any = None, tool_call_parser_active: bool = False, **options: Any
    ) -> None:
        self._model = model_for(tokenizer)
        self._stock = self._model.stock_reasoning_detector(**options)
        self.__dict__.update(vars(self._stock))  # the markers and modes that SGLang looks up
        self.thinks_internally = True  # or SGLang may add "<think>" to a prompt
        self._tools = as_dicts(None) if tool_call_parser_active else None
        self._reader: Reader | None = None
        self._start = Start(  # where no prompt is known, SGLang's guess stands
            in_reasoning=bool(self.in_reasoning and self._model.reasoning_markers),
            reasoning="streamed" if self.stream_reasoning else "whole",
            needs_content=self._force_nonempty_content,
        )

    def use_request(self, request: Any) -> None:
        self._start = start_of(request) or self._start
        if self._tools:
            self._tools = as_dicts(getattr(request, "tools", None))

    def get_think_end_token_ids(self, tokenizer: Any) -> Any:
        return self._stock.get_think_end_token_ids(tokenizer)

    def get_optional_think_start_token_id(self, tokenizer: Any) -> Any:
        return self._stock.get_optional_think_start_token_id(tokenizer)

    def detect_and_parse(self, text: str) -> Any:
        output = as_model_text(text)
        reader = self._new_reader(output)
        parts = reader.read_output(output) + reader.finish()
        reasoning, content = _joined(parts, "reasoning"), _joined(parts, "content")
        if self._start.needs_content and reasoning == content:
            reasoning = ""
        if self._tools:  # SGLang may show this text as it is, unless it has a call
            content = self._handed_on(output if reader.request._calls else content, output)
        return _result(reasoning, content)

    def parse_streaming_increment(self, new_text: str) -> Any:
        output = as_model_text(new_text)
        self._reader = self._reader or self._new_reader(output)
        parts = self._reader.read_output(output)
        content = self._handed_on(output, output) if self._tools else _joined(parts, "content")
        return _result(_joined(parts, "reasoning"), content)

    def finish(self) -> Any:
        parts = self._reader.finish() if self._reader else []
        content = "" if self._tools else _joined(parts, "content")
        return _result(_joined(parts, "reasoning"), content)

    def _new_reader(self, output: ModelText) -> Reader:
        return Reader(self._model, self._tools, self._start, output.ids is not None)

    def _handed_on(self, shown: str, raw: ModelText) -> ModelText:
        return text_with(shown, start=self._start, raw=raw, is_step=raw.is_step)


class _Call(ToolCallItem):  # type: ignore[misc]
    """A call for which the model wrote an id."""

    id: str


class ToolDetector(BaseFormatDetector):  # type: ignore[misc]
    def __init__(self, tokenizer: Any = None) -> None:
        super().__init__()
        self._model = model_for(tokenizer)
        self._stock = self._model.stock_tool_detector
        self.tools: list[Any] = []
        self.start = Start()
        self.incomplete_tool_call_indices: set[int] = set()
        self._reader: Reader | None = None
        self._last: tuple[str, list[Any], Any] | None = None
        self._expects_json = False
        self._id: str | None = None

    def supports_structural_tag(self) -> Any:
        return self._stock.supports_structural_tag()

    def structure_info(self) -> Any:
        return self._stock.structure_info()

    def get_structural_tag(self, *args: Any, **kwargs: Any) -> Any:
        return self._stock.get_structural_tag(*args, **kwargs)

    def get_required_tool_parser(self, tool_choice: Any) -> Any:
        """Where SGLang has no grammar for the family, it forces a JSON array."""
        is_forced = tool_choice == "required" or isinstance(tool_choice, ToolChoice)
        if not is_forced or self.supports_structural_tag():
            return None
        detector = copy.copy(self)
        detector._expects_json = True
        return detector

    get_json_schema_constraint = staticmethod(get_json_schema_constraint)

    def has_tool_call(self, text: str) -> bool:
        """Also true if the text has other markup to take out."""
        result = self.detect_and_parse(text, self.tools)
        return bool(result.calls) or result.normal_text != text

    def detect_and_parse(self, text: str, tools: list[Any]) -> Any:
        """SGLang asks three times for each reply."""
        if self._last is None or self._last[0] is not text or self._last[1] is not tools:
            self._last = text, tools, self._parse_whole(text, tools)
        return self._last[2]

    def _parse_whole(self, text: str, tools: list[Any]) -> Any:
        self.incomplete_tool_call_indices.clear()
        fresh = copy.copy(self)  # it shares the set of incomplete calls
        fresh._reader = None
        result = _merged([*fresh.parse_streaming_segments(text, tools), fresh.finish(tools)])
        calls = [call for call in result.calls if call.name is not None]
        for call in result.calls:
            if call.name is None:
                calls[call.tool_index].parameters += call.parameters
        texts = [result.normal_text] if result.normal_text else []
        for number in sorted(self.incomplete_tool_call_indices, reverse=True):
            call, as_model_text(text).has_broken_call = calls[number], True
            block = Block("tool_arguments", ("", call.name), dumps(call.parameters))
            if self.start.runs_any_call or block.arguments() is not None:  # a client could run it
                texts.insert(bool(result.normal_text), block.as_text().text())
                del calls[number]
        return StreamingParseResult(normal_text="\n".join(texts), calls=calls)

    def parse_streaming_segments(self, new_text: str, tools: list[Any]) -> list[Any]:
        given = as_model_text(new_text)
        output = given if given.raw is None else given.raw
        if self._reader is None:
            start = given.start or self.start
            if start.is_json is None:
                start = dataclasses.replace(start, is_json=self._expects_json)
            self._reader = Reader(self._model, as_dicts(tools), start, output.ids is not None)
        return self._segments(self._reader.read_output(output))

    def parse_streaming_increment(self, new_text: str, tools: list[Any]) -> Any:
        return _merged(self.parse_streaming_segments(new_text, tools))

    def finish(self, tools: list[Any]) -> Any:
        return _merged(self._segments(self._reader.finish()) if self._reader else [])

    def _segments(self, parts: list[Any]) -> list[Any]:
        segments = []
        for part in parts:
            if isinstance(part, CallEnd):
                if part.problem is not None:
                    self.incomplete_tool_call_indices.add(part.number)
                continue
            section, number, text = part
            if section == "content":
                segments.append(StreamingParseResult(normal_text=text, calls=[]))
            elif section == "tool_id":
                self._id = text
            elif section == "tool_name":
                fields = {"tool_index": number, "name": text, "parameters": ""}
                call = _Call(**fields, id=self._id) if self._id else ToolCallItem(**fields)
                segments.append(StreamingParseResult(calls=[call]))
                self._id = None
            elif section == "tool_arguments":
                call = ToolCallItem(tool_index=number, parameters=text)
                segments.append(StreamingParseResult(calls=[call]))
        return segments


def start_of(request: Any) -> Start | None:
    """`_serving` puts it on the one field of a request that SGLang shows to both parsers."""
    return as_model_text(getattr(request, "_response_parser_prefix", "")).start


def register() -> list[Patch]:
    """Registers both, and returns the patches that give each one its request's tools and start."""
    new_reasoning = reasoning_parser.ReasoningParser.__init__
    new_tools = FunctionCallParser.__init__
    reasoning_parser.ReasoningParser.DetectorMap[NAME] = ReasoningDetector
    FunctionCallParser.ToolCallParserEnum[NAME] = ToolDetector

    @functools.wraps(new_reasoning)
    def with_request(parser: Any, *args: Any, **kwargs: Any) -> None:
        new_reasoning(parser, *args, **kwargs)
        if isinstance(parser.detector, ReasoningDetector):
            parser.detector.use_request(args[3] if len(args) > 3 else kwargs.get("request"))

    @functools.wraps(new_tools)
    def with_tools(parser: Any, *args: Any, **kwargs: Any) -> None:
        new_tools(parser, *args, **kwargs)
        if isinstance(detector := parser.detector, ToolDetector):
            detector.tools = parser.tools
            detector.start = as_model_text(kwargs.get("prefix", "")).start or detector.start

    return [
        (reasoning_parser.ReasoningParser, "__init__", with_request),
        (FunctionCallParser, "__init__", with_tools),
    ]


def _joined(parts: list[Any], section: str) -> str:
    return "".join([part.text for part in parts if part[0] == section])


def _result(reasoning: str, content: str) -> Any:
    result = reasoning_parser.StreamingParseResult(reasoning_text=reasoning)
    result.normal_text = content  # the constructor would drop an empty `ModelText`
    return result


def _merged(segments: list[Any]) -> Any:
    text = "".join(segment.normal_text for segment in segments)
    calls = [call for segment in segments for call in segment.calls]
    return StreamingParseResult(normal_text=text, calls=calls)
