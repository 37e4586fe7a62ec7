"""`--reasoning-parser detok --tool-call-parser detok`.

The registries know reasoning and tool parsers, which get a whole reply only as text. detok reads
ids, so it takes the place of the `Parser` that vLLM composes from the two. It inherits from the one
for the model's family, which is set up only when a request needs a grammar.
"""

import functools
import os
from collections.abc import Sequence
from typing import Any

from vllm.engine.arg_utils import EngineArgs
from vllm.parser import Parser, ParserManager
from vllm.reasoning import ReasoningParserManager
from vllm.tool_parsers import ToolParser, ToolParserManager
from vllm.tool_parsers.structural_tag_registry import resolve_tool_strictness
from vllm.tool_parsers.utils import get_function_tools

from detok import Detokenizer, Vocab
from detok._formats._tools import Tools
from detok.integrations._common._hooks import Arguments, Patches, apply
from detok.integrations.vllm._format_reader import FormatReader
from detok.integrations.vllm._handover import ENDINGS, Handover
from detok.integrations.vllm._models import TEMPLATE_VARIABLE, ServedModel, model_of
from detok.integrations.vllm._options import tools_of
from detok.integrations.vllm._reasoning import Reasoning
from detok.integrations.vllm._tables import log, tables_for

NAME = "detok"

_PATCHES = Patches()


class PlainJson(ToolParser):  # type: ignore[misc]
    """For a format that vLLM has no grammar for. Its base forces a call as plain JSON."""

    engine_based_streaming = True


@functools.cache
def register() -> None:
    ReasoningParserManager.register_module(NAME, module=Reasoning)
    ToolParserManager.register_module(NAME, module=PlainJson)
    apply(_PATCHES())


@_PATCHES.replace(EngineArgs, "from_cli_args")
def _from_cli_args(stock: Any, cls: type, args: Any) -> Any:
    if template := getattr(args, "chat_template", None):
        os.environ[TEMPLATE_VARIABLE] = str(template)
    return stock(cls, args)


@_PATCHES.replace(ParserManager, "get_parser", by_name=True)
def _get_parser(stock: Any, given: Arguments) -> Any:
    tools, reasoning = given.get("tool_parser_name"), given.get("reasoning_parser_name")
    if NAME not in (tools, reasoning):
        return stock(**given)
    model = model_of(given.get("tokenizer"))
    # vLLM itself fills in the reasoning parser of a family whose grammar needs it.
    for other in {tools, reasoning} - {NAME, None, "", model.reasoning_parser}:
        raise ValueError(
            f"the parser 'detok' reads both reasoning and calls, so it cannot go with {other!r}"
        )
    given["tool_parser_name"] = tools and (model.tool_parser or NAME)
    given["reasoning_parser_name"] = reasoning and (model.reasoning_parser or NAME)
    if (base := stock(**given)) is None:
        return None
    _patch_endings()
    tables = tables_for(given["tokenizer"])  # with them, the text is that of vLLM's decoder
    vocab = tables.vocab if tables is not None and tables.on_fast_path else None
    facts = {"model": model, "text_vocab": vocab or model.vocab, "_end_ids": set()}
    return type("DetokParser", (DetokParser, base), facts)


@functools.cache
def _patch_endings() -> None:
    with log.on_failure("the ending of a reply whose call is not whole"):
        apply(ENDINGS())


class DetokParser(Parser):  # type: ignore[misc]
    """Goes in front of the family's `Parser`."""

    always_adjust_request = True
    model: ServedModel
    text_vocab: Vocab
    _end_ids: set[int | None]  # None stands for a generation config that names no id
    _prompt_ids: Sequence[int] | None = None
    _handover: Handover | None = None

    def __init__(self, tokenizer: Any, *args: Any, **kwargs: Any) -> None:
        self.model_tokenizer, self._arguments = tokenizer, (args, kwargs)
        self._reasoning = Reasoning(tokenizer, **kwargs)
        if not self._end_ids and (config := kwargs.get("model_config")) is not None:
            ends = config.try_get_generation_config().get("eos_token_id")
            self._end_ids.update(ends if isinstance(ends, list) else [ends])

    def __getattr__(self, name: str) -> Any:
        """Sets up the family's parser when any of its state is first asked for."""
        if name.startswith("__") or (arguments := self.__dict__.pop("_arguments", None)) is None:
            raise AttributeError(name)
        super().__init__(self.model_tokenizer, *arguments[0], **arguments[1])
        return getattr(self, name)

    @property
    def reasoning_parser(self) -> Any:
        if self.model.reasoning_parser is not None:
            return super().reasoning_parser
        return self._reasoning if self.reasoning_parser_cls is not None else None

    def is_reasoning_end(self, input_ids: Sequence[int]) -> bool:
        return self._reasoning.is_reasoning_end(input_ids)

    def set_prompt_token_ids(self, prompt_token_ids: Sequence[int]) -> None:
        self._prompt_ids = prompt_token_ids

    def adjust_request(self, request: Any) -> Any:
        # What the reader would refuse must be refused before the reply begins.
        Tools(tools_of(request))
        Detokenizer(self.text_vocab, stop=request.stop)
        if self._needs_grammar(request):
            skips = request.skip_special_tokens
            request = super().adjust_request(request)
            request.skip_special_tokens = skips  # detok sees the markers either way
        return request

    def _needs_grammar(self, request: Any) -> bool:
        parser = self.tool_parser_cls
        if self.model.reasoning_parser or getattr(self.model_tokenizer, "supports_grammar", None):
            return True  # these also rewrite a request that has no tools
        if parser is None or not request.tools or request.tool_choice in (None, "none"):
            return False
        level = self.tool_strict_level
        level = parser.default_tool_strict_level if level is None else level
        if request.parallel_tool_calls is False or request.tool_choice != "auto":
            return True
        return resolve_tool_strictness(get_function_tools(request.tools), "auto", level) is not None

    def new_reader(self, request: Any) -> FormatReader:
        return FormatReader(self, request)

    def end_ids_of(self, request: Any) -> list[int]:
        """The ids on which the engine ends the request."""
        own = () if request.ignore_eos else {*self._end_ids, self.model_tokenizer.eos_token_id}
        given = getattr(request, "stop_token_ids", None) or ()
        return [id for id in (*given, *own) if id is not None]

    def turn_ends(self, request: Any) -> list[int]:
        """The same, with the format's end tokens."""
        tokens = self.model.vocab._added_tokens()
        own = [id for text in self.model.format.end for id in tokens.get(text, ())]
        return own + self.end_ids_of(request)

    def skips_reasoning(self, prompt_ids: Sequence[int] | None) -> bool:
        """Whether the engine applies a grammar with no room for reasoning from the first token."""
        if self.model.reasoning_parser is not None:
            return False
        return self.reasoning_parser_cls is None or self.is_reasoning_end(prompt_ids or ())

    def parse_delta(
        self,
        delta_text: str,
        delta_token_ids: list[int],
        request: Any,
        prompt_token_ids: list[int] | None = None,
        *,
        finished: bool,
    ) -> Any:
        if self._handover is None:
            self._handover = Handover(self, request, prompt_token_ids or self._prompt_ids)
        reason = self._reason(request, delta_token_ids) if finished else None
        return self._handover.delta(delta_token_ids, reason)

    def parse(self, model_output: str, request: Any, *args: Any, **kwargs: Any) -> Any:
        ids = args[1] if len(args) > 1 else kwargs.get("model_output_token_ids")
        ids = [*(ids or self.model_tokenizer.encode(model_output, add_special_tokens=False))]
        self._handover = Handover(self, request, self._prompt_ids)
        return self._handover.whole(ids, self._reason(request, ids))

    def _reason(self, request: Any, ids: Sequence[int]) -> str:
        """vLLM does not tell a parser whether the model ended its turn, but the last id does."""
        return "stop" if ids and ids[-1] in self.turn_ends(request) else "length"

    def count_reasoning_tokens(self, token_ids: Sequence[int]) -> int:
        if self._handover is not None:
            return self._handover.reasoning_tokens()
        return int(super().count_reasoning_tokens(token_ids))  # gpt-oss on Responses
