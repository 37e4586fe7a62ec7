"""The two parsers named "detok".

SGLang sends text through its reasoning parser, and the rest through its tool parser. But where
reasoning ends can depend on the calls, and a call on what came before it. So ours hands on all of
the text, both read the same output, and each sends its own parts.
"""

import copy
import functools
from typing import Any

from sglang.srt.entrypoints.openai.protocol import ToolChoice
from sglang.srt.function_call.base_format_detector import BaseFormatDetector
from sglang.srt.function_call.core_types import StreamingParseResult, ToolCallItem
from sglang.srt.function_call.function_call_parser import FunctionCallParser
from sglang.srt.function_call.utils import get_json_schema_constraint
from sglang.srt.parser import reasoning_parser

import detok
from detok._parts import CallEnd
from detok.integrations._common._hooks import Patch
from detok.integrations.sglang._models import model_for
from detok.integrations.sglang._reader import ArrayReader, Output, Reader, Start, as_output

NAME = "detok"
_UNKNOWN_TOOLS = [{"name": "?"}]  # with any tool at all, a call with its opener counts


class ReasoningDetector(reasoning_parser.BaseReasoningFormatDetector):  # type: ignore[misc]
    def __init__(
        self, tokenizer: Any = None, tool_call_parser_active: bool = False, **options: Any
    ) -> None:
        self._model = model_for(tokenizer)
        self._stock = self._model.stock_reasoning_detector(**options)
        self.__dict__.update(vars(self._stock))  # the markers and modes that SGLang looks up
        self.thinks_internally = True  # or SGLang may add "<think>" to a prompt
        self._tools: list[Any] | None = _UNKNOWN_TOOLS if tool_call_parser_active else None
        self._reader: Reader | None = None
        self._held: list[str] = []  # reasoning, for a request that wants it in one piece
        self.use_request(None)

    def use_request(self, request: Any) -> None:
        prompt = getattr(request, "_response_parser_prefix", "")
        # SGLang guesses the start from the request's options. The prompt's end says more, unless
        # the output continues a message.
        trusts_guess = not prompt or (self.previous_content and self._model.may_reason)
        in_reasoning = bool(trusts_guess and self.in_reasoning and self._model.reasoning_markers)
        self._start = Start(prompt, in_reasoning, self._force_nonempty_content)
        if self._tools and getattr(request, "tools", None):
            self._tools = _as_dicts(request.tools) or _UNKNOWN_TOOLS

    def get_think_end_token_ids(self, tokenizer: Any) -> Any:
        return self._stock.get_think_end_token_ids(tokenizer)

    def get_optional_think_start_token_id(self, tokenizer: Any) -> Any:
        return self._stock.get_optional_think_start_token_id(tokenizer)

    def detect_and_parse(self, text: str) -> Any:
        reader = Reader(self._model.format, self._tools, self._start)
        parts = reader.read(text, getattr(text, "ending", None)) + reader.finish()
        reasoning, content = _joined(parts, "reasoning"), _joined(parts, "content")
        if self._start.needs_content and reasoning == content:
            reasoning = ""
        if self._tools:  # SGLang may show this text as it is, unless it has a call
            content = self._handed_on(text if reader.request._calls else content, text)
        return _result(reasoning, content)

    def parse_streaming_increment(self, new_text: str) -> Any:
        reader = self._reader = self._reader or Reader(self._model.format, self._tools, self._start)
        parts = reader.read(new_text, getattr(new_text, "ending", None))
        content = self._handed_on(new_text, new_text) if self._tools else _joined(parts, "content")
        return _result(self._due_reasoning(parts, reader.request), content)

    def finish(self) -> Any:
        if self._reader is None:
            return _result("", "")
        parts = self._reader.finish()
        content = "" if self._tools else _joined(parts, "content")
        return _result(self._due_reasoning(parts, self._reader.request), content)

    def _handed_on(self, shown: str, raw: str) -> Output:
        output = Output(shown)
        output.start, output.raw, output.ending = self._start, raw, getattr(raw, "ending", None)
        return output

    def _due_reasoning(self, parts: list[detok.Part], request: detok.Detokenizer) -> str:
        reasoning = _joined(parts, "reasoning")
        if self.stream_reasoning:
            return reasoning
        self._held.append(reasoning)
        if request.section == "reasoning" and not request.finished:
            return ""
        reasoning, self._held = "".join(self._held), []
        return reasoning


class _Call(ToolCallItem):  # type: ignore[misc]
    """A call for which the model wrote an id."""

    id: str


class ToolDetector(BaseFormatDetector):  # type: ignore[misc]
    def __init__(self, tokenizer: Any = None) -> None:
        super().__init__()
        self._model = model_for(tokenizer)
        self._stock = self._model.stock_tool_detector
        self.tools: list[Any] = []
        self.prompt = ""
        self.incomplete_tool_call_indices: set[int] = set()
        self._reader: Reader | None = None
        self._new_reader: type[Reader] = Reader
        self._shows_reasoning = self._is_in_reasoning = False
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
        detector._new_reader = ArrayReader
        return detector

    get_json_schema_constraint = staticmethod(get_json_schema_constraint)

    def has_tool_call(self, text: str) -> bool:
        """Also true if the text has other markup to take out."""
        result = self.detect_and_parse(text, self.tools)
        return bool(result.calls) or result.normal_text != text

    def detect_and_parse(self, text: str, tools: list[Any]) -> Any:
        fresh = copy.copy(self)  # it shares the set of incomplete calls
        fresh._reader = None
        result = _merged([*fresh.parse_streaming_segments(text, tools), fresh.finish(tools)])
        calls = [call for call in result.calls if call.name is not None]
        for call in result.calls:
            if call.name is None:
                calls[call.tool_index].parameters += call.parameters
        as_output(text).has_broken_call = bool(self.incomplete_tool_call_indices)
        return StreamingParseResult(normal_text=result.normal_text, calls=calls)

    def parse_streaming_segments(self, new_text: str, tools: list[Any]) -> list[Any]:
        output = as_output(new_text)
        if self._reader is None:
            start = output.start or Start(self.prompt)
            known = _as_dicts(tools) or _UNKNOWN_TOOLS
            self._reader = self._new_reader(self._model.format, known, start)
            self._shows_reasoning = output.start is None
            self._is_in_reasoning = self._reader.request.section == "reasoning"
        text = output if output.start is None else output.raw
        return self._segments(self._reader.read(text, output.ending))

    def parse_streaming_increment(self, new_text: str, tools: list[Any]) -> Any:
        return _merged(self.parse_streaming_segments(new_text, tools))

    def finish(self, tools: list[Any]) -> Any:
        return _merged(self._segments(self._reader.finish()) if self._reader else [])

    def _segments(self, parts: list[detok.Part | CallEnd]) -> list[Any]:
        segments = []
        for part in parts:
            if isinstance(part, CallEnd):
                if part.problem is not None:
                    self.incomplete_tool_call_indices.add(part.number)
                continue
            section, number, text = part
            if self._shows_reasoning and (marker := self._reasoning_marker(section)):
                segments.append(StreamingParseResult(normal_text=marker, calls=[]))
            call = None
            if section == "tool_arguments":
                call = ToolCallItem(tool_index=number, parameters=text)
            elif section == "tool_name":
                fields = {"tool_index": number, "name": text, "parameters": ""}
                call = _Call(**fields, id=self._id) if self._id else ToolCallItem(**fields)
                self._id = None
            elif section == "tool_id":
                self._id = text
            elif section == "content" or self._shows_reasoning:
                segments.append(StreamingParseResult(normal_text=text, calls=[]))
            if call is not None:
                segments.append(StreamingParseResult(calls=[call]))
        return segments

    def _reasoning_marker(self, section: str) -> Any:
        """With no reasoning parser, reasoning stays in the content, between its markers."""
        if self._is_in_reasoning == (section == "reasoning"):
            return ""
        self._is_in_reasoning = section == "reasoning"
        stock = self._model.stock_reasoning_detector()
        opener = stock.think_start_token + stock.think_start_self_label
        return opener if self._is_in_reasoning else stock.think_end_token


def register() -> list[Patch]:
    """Registers both, and returns the patches that give each one its request's tools and prompt."""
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
        if isinstance(parser.detector, ToolDetector):
            parser.detector.tools, parser.detector.prompt = parser.tools, kwargs.get("prefix", "")

    return [
        (reasoning_parser.ReasoningParser, "__init__", with_request),
        (FunctionCallParser, "__init__", with_tools),
    ]


def _as_dicts(tools: list[Any]) -> list[dict[str, Any]]:
    """From the tools of Chat Completions or Responses. `model_dump` would copy each schema."""
    functions = [getattr(tool, "function", tool) for tool in tools]
    return [
        {"name": each.name, "parameters": getattr(each, "parameters", None)}
        for each in functions
        if getattr(each, "name", None)
    ]


def _joined(parts: list[Any], section: str) -> str:
    return "".join([part.text for part in parts if part[0] == section])


def _result(reasoning: str, content: str) -> Any:
    result = reasoning_parser.StreamingParseResult(reasoning_text=reasoning)
    result.normal_text = content  # the constructor would drop an empty `Output`
    return result


def _merged(segments: list[Any]) -> Any:
    text = "".join(segment.normal_text for segment in segments)
    calls = [call for segment in segments for call in segment.calls]
    return StreamingParseResult(normal_text=text, calls=calls)
