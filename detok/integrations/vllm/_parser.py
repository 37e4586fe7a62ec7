"""`--reasoning-parser detok --tool-call-parser detok`.

The registries know reasoning and tool parsers, which get a whole reply only as text. detok reads
ids, so it also takes the place of the `Parser` that vLLM composes from the two. All but the parsing
is inherited from the one that vLLM would compose for the model's family.
"""

import functools
import inspect
import math
from collections.abc import Sequence
from typing import Any

from vllm.entrypoints.generate.base.protocol import DeltaMessage, FunctionCall
from vllm.parser import ParserManager
from vllm.reasoning import ReasoningParser, ReasoningParserManager
from vllm.tool_parsers import ToolParser, ToolParserManager
from vllm.tool_parsers.utils import iter_response_function_tool_info

from detok import _formats
from detok.integrations._common._hooks import Patch, apply
from detok.integrations.vllm._deltas import FormatDeltas, as_fields, is_object
from detok.integrations.vllm._families import family_of
from detok.integrations.vllm._log import log
from detok.integrations.vllm._tables import parser_vocab

NAME = "detok"


@functools.cache
def register() -> None:
    ReasoningParserManager.register_module(NAME, module=FamilyReasoningParser)
    ToolParserManager.register_module(NAME, module=FamilyToolParser)
    stock = ParserManager.get_parser

    @functools.wraps(stock)
    def get_parser(*args: Any, **kwargs: Any) -> Any:
        given = inspect.signature(stock).bind(*args, **kwargs).arguments
        tools, reasoning = given.get("tool_parser_name"), given.get("reasoning_parser_name")
        if NAME not in (tools, reasoning):
            return stock(*args, **kwargs)
        if tools and reasoning and tools != reasoning:
            raise ValueError(
                "the parser 'detok' reads both reasoning and tool calls, so it cannot go with "
                f"{tools if reasoning == NAME else reasoning!r}"
            )
        family = family_of(given.get("tokenizer"))
        given["tool_parser_name"] = tools and family.tool_parser
        given["reasoning_parser_name"] = reasoning and (family.reasoning_parser or NAME)
        if (base := stock(**given)) is None:
            return None
        parser_vocab(given["tokenizer"])  # so that no request waits for it
        try:
            _keep_broken_calls_out_of_messages()
        except (ImportError, AttributeError) as error:
            log.left_to_stock("cut calls in whole Messages", error)
        return type("DetokParser", (DetokParser, base), {"_end_ids": set()})

    ParserManager.get_parser = staticmethod(get_parser)


class FamilyToolParser(ToolParser):  # type: ignore[misc]
    """Makes the family's own, for any code that asks the registry and not `ParserManager`."""

    def __new__(cls, tokenizer: Any, *args: Any, **kwargs: Any) -> Any:
        name = family_of(tokenizer).tool_parser
        return ToolParserManager.get_tool_parser(name)(tokenizer, *args, **kwargs)


class FamilyReasoningParser(ReasoningParser):  # type: ignore[misc]
    """Makes the family's own. For a model that does not reason, this says that it has ended."""

    engine_based_streaming = False

    def __new__(cls, tokenizer: Any, *args: Any, **kwargs: Any) -> Any:
        if (name := family_of(tokenizer).reasoning_parser) is None:
            return super().__new__(cls)
        return ReasoningParserManager.get_reasoning_parser(name)(tokenizer, *args, **kwargs)

    def is_reasoning_end(self, input_ids: Sequence[int]) -> bool:
        return True

    def extract_content_ids(self, input_ids: list[int]) -> list[int]:
        return input_ids

    def extract_reasoning(self, model_output: str, request: Any) -> tuple[None, str]:
        return None, model_output

    def extract_reasoning_streaming(self, *args: Any, **kwargs: Any) -> None:
        return None


class DetokParser:
    """Goes in front of the family's `Parser`."""

    _end_ids: set[int]
    _prompt_ids: Sequence[int] | None = None
    _deltas: FormatDeltas | None = None
    model_tokenizer: Any
    tool_parser: Any

    def __init__(self, tokenizer: Any, *args: Any, **kwargs: Any) -> None:
        self._family().__init__(tokenizer, *args, **kwargs)
        if not self._end_ids and (config := kwargs.get("model_config")) is not None:
            ends = config.try_get_generation_config().get("eos_token_id")
            self._end_ids.update(
                ends if isinstance(ends, list) else [ends], [tokenizer.eos_token_id]
            )
            self._end_ids.discard(None)

    def _family(self) -> Any:
        return super()

    def adjust_request(self, request: Any) -> Any:
        skips = request.skip_special_tokens
        request = self._family().adjust_request(request)
        if not self._forces_plain_json(request):
            request.skip_special_tokens = skips  # detok sees the markers either way
        return request

    def set_prompt_token_ids(self, prompt_token_ids: Sequence[int]) -> None:
        self._prompt_ids = prompt_token_ids
        self._family().set_prompt_token_ids(prompt_token_ids)

    def new_deltas(self, request: Any) -> FormatDeltas | None:
        """None if the reply will not be in the model's format."""
        if self._forces_plain_json(request):
            return None
        tools = _tools_of(request) if self.tool_parser is not None else []
        most_calls = 1 if request.parallel_tool_calls is False else math.inf
        if request.tool_choice in ("none", None) and tools:
            # As in vLLM: an engine-based parser drops the call, and any other shows it as text.
            most_calls, tools = 0, tools if self.tool_parser.engine_based_streaming else []
        end_ids = [*(getattr(request, "stop_token_ids", None) or ())]
        format = family_of(self.model_tokenizer).format
        # Where detok writes the arguments' JSON, a stop must not match what the model never wrote.
        is_rewritten = getattr(_formats.family_of(format).calls, "arguments", None) is not None
        options = {
            "format": format,
            "tools": tools or None,
            "skip_special_tokens": request.skip_special_tokens is not False,
            # vLLM ends the request, but the last ids still hold the stop string's text.
            "stop": request.stop or (),
            "stop_in": ("content", "reasoning", *([] if is_rewritten else ["tool_call"])),
            "stop_token_ids": end_ids if request.ignore_eos else [*end_ids, *self._end_ids],
            "include_stop_str_in_output": request.include_stop_str_in_output,
            "min_tokens": getattr(request, "min_tokens", None) or 0,
        }
        deltas = FormatDeltas(parser_vocab(self.model_tokenizer), request, options, most_calls)
        deltas.prompt_ids = self._prompt_ids
        return deltas

    def _forces_plain_json(self, request: Any) -> bool:
        """A family with no grammar for its format forces a call as bare JSON, and reads it too."""
        if self.tool_parser is None or request.tool_choice in (None, "none", "auto"):
            return False
        schema = getattr(request.structured_outputs, "json", None)
        return bool(self.tool_parser.supports_required_and_named or schema is not None)

    def parse_delta(
        self,
        delta_text: str,
        delta_token_ids: list[int],
        request: Any,
        prompt_token_ids: list[int] | None = None,
        **kwargs: Any,
    ) -> Any:
        if self._deltas is None:
            self._prompt_ids = prompt_token_ids or self._prompt_ids
            self._deltas = self.new_deltas(request)
        if self._deltas is None:
            step = delta_text, delta_token_ids, request, prompt_token_ids
            return self._family().parse_delta(*step, **kwargs)
        delta = self._deltas.step("", delta_token_ids, "length" if kwargs["finished"] else None)
        return delta and DeltaMessage(**as_fields(delta))

    def parse(self, model_output: str, request: Any, *args: Any, **kwargs: Any) -> Any:
        ids = args[1] if len(args) > 1 else kwargs.get("model_output_token_ids")
        self._deltas = self.new_deltas(request) if ids else None
        if self._deltas is None or not ids:
            return self._family().parse(model_output, request, *args, **kwargs)
        fields = as_fields(self._deltas.step("", [*ids], "length"))
        calls = [
            FunctionCall(id=call["id"], **call["function"]) for call in fields.get("tool_calls", ())
        ]
        return fields.get("reasoning"), fields.get("content"), calls

    def count_reasoning_tokens(self, token_ids: Sequence[int]) -> int:
        if self._deltas is None:
            return int(self._family().count_reasoning_tokens(token_ids))
        return self._deltas.reasoning_tokens(token_ids)


def _tools_of(request: Any) -> list[dict[str, Any]]:
    pairs = []
    for tool in request.tools or ():
        if function := getattr(tool, "function", None):
            pairs.append((function.name, function.parameters))
        else:
            pairs += iter_response_function_tool_info(tool)
    return [{"type": "function", "name": name, "parameters": schema} for name, schema in pairs]


@functools.cache
def _keep_broken_calls_out_of_messages() -> list[Patch]:
    """A whole Messages body has a call's input as an object, and stock raises if it is no JSON."""
    from vllm.entrypoints.anthropic.serving import AnthropicServingMessages

    stock = AnthropicServingMessages.messages_full_converter

    @functools.wraps(stock)
    def convert(self: Any, response: Any, *args: Any, **kwargs: Any) -> Any:
        [choice] = response.choices
        is_ours = hasattr(self.parser_cls, "new_deltas")
        calls = [call.function for call in choice.message.tool_calls] if is_ours else []
        broken = [call for call in calls if not is_object(call.arguments)]
        for call in broken:
            call.arguments = "{}"
        message = stock(self, response, *args, **kwargs)
        if broken and message.stop_reason == "tool_use":  # no client may run such a call
            stop = choice.stop_reason if isinstance(choice.stop_reason, str) else None
            message.stop_reason = "end_turn" if stop is None else "stop_sequence"
            message.stop_sequence = stop
        return message

    return apply([(AnthropicServingMessages, "messages_full_converter", convert)])
