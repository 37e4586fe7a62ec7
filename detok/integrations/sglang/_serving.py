"""In the HTTP process of a server that uses our parsers: notes how each reply is to be read."""

import contextlib
import copy
import dataclasses
import functools
from typing import Any

from sglang.srt.entrypoints.openai.chat_encoding_adapters import OPENAI_CHAT_WIRE
from sglang.srt.entrypoints.openai.serving_chat import OpenAIServingChat
from sglang.srt.parser.reasoning_parser import ReasoningParser

from detok.integrations._common._hooks import Arguments, Patch, Patches
from detok.integrations.sglang._adapter import Adapter
from detok.integrations.sglang._models import NAME, model_for
from detok.integrations.sglang._reader import Start, as_dicts

RESPONSES_HANDLER = "sglang.srt.entrypoints.openai.serving_responses:OpenAIServingResponses"

_CHAT, _RESPONSES = Patches(), Patches()
_LAST_IDS, _LAST_CHARACTERS = 256, 4096  # of a prompt, which hold the header of a new turn


def patches(tokenizer: Any, tool_parser: str | None) -> list[Patch]:
    """Raises if the parsers cannot work: on text alone they could pass a broken call for whole."""
    if tool_parser not in (NAME, None):
        raise ValueError(
            f"--reasoning-parser detok needs --tool-call-parser detok, not {tool_parser}"
        )
    if not hasattr(OpenAIServingChat, "_encoding_output"):
        raise ValueError("this release of SGLang cannot give ids to the parser 'detok'")
    model_for(tokenizer)  # an unknown format fails here
    with contextlib.suppress(ImportError):  # then SGLang serves no Responses
        return _CHAT() + _RESPONSES()
    return _CHAT()


def start_of(request: Any) -> Start | None:
    """None unless one of our parsers reads the reply."""
    start: Start | None = request.__pydantic_private__.get(NAME)
    return start


@_CHAT.replace(OpenAIServingChat, "_process_messages")
def _render(stock: Any, chat: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
    """Renders the prompt with the grammars of the model's family, and notes the reply's start."""
    tokenizer, renderer = chat.tokenizer_manager.tokenizer, copy.copy(chat)
    model = model_for(tokenizer)
    if chat.tool_call_parser == NAME:  # SGLang picks some grammars by the parser's name
        renderer.tool_call_parser = model.tool_parser_name
    result = stock(renderer, request, *args, **kwargs)
    prompt_ids = result.prompt_ids
    if not prompt_ids or isinstance(prompt_ids, str):
        text = prompt_ids or result.prompt  # which SGLang has not yet encoded
        prompt_ids = list(tokenizer.encode(text[-_LAST_CHARACTERS:], add_special_tokens=False))
    if not (request.continue_final_message or request.input_ids):
        prompt_ids = prompt_ids[-_LAST_IDS:]  # SGLang frees the rest once it has sent them
    options = request.chat_template_kwargs or {}
    is_json = (result.tool_call_constraint or [None])[0] == "json_schema"
    if chat.reasoning_parser == NAME:
        guess = result.require_reasoning and not is_json
        result.require_reasoning = model.waits_for_reasoning(prompt_ids, options, guess)
    parser = chat.reasoning_parser if request.separate_reasoning else None
    has_calls = chat._tool_call_parsing_active(request)
    if (parser != NAME and not has_calls) or chat._encoding_output() is not None:
        return result
    is_forced = chat.template_manager.force_reasoning or result.require_reasoning
    other = (parser, request.stream_reasoning, is_forced, request, tokenizer, True)
    ends = chat.tokenizer_manager.model_config.hf_eos_token_id or ()
    request.__pydantic_private__[NAME] = result.detok_start = Start(
        model,
        as_dicts(chat._effective_tools(request)) if has_calls else None,
        is_json,
        "inline" if parser != NAME else "streamed" if request.stream_reasoning else "whole",
        needs_content=parser == NAME and options.get("force_nonempty_content") is True,
        prompt_ids=prompt_ids,
        skips_special=result.skip_special_tokens,
        keeps_stop=request.no_stop_trim,
        own_stop_ids=frozenset(request.stop_token_ids or ()).difference(ends),
        other_parser=None if parser in (None, NAME) else functools.partial(ReasoningParser, *other),
    )
    return result


@_RESPONSES.replace(RESPONSES_HANDLER, "_make_request")
async def _render_response(stock: Any, handler: Any, request: Any, *args: Any, **kw: Any) -> Any:
    """Responses renders its prompt from a chat request, which it then drops."""
    made = await stock(handler, request, *args, **kw)
    if start := getattr(made[-1], "detok_start", None):
        if start.is_json:  # Responses has a forced call even with no tool parser
            tools = as_dicts(handler._response_tools_to_chat_tools(request))
            start = dataclasses.replace(start, tools=tools)
        custom = handler._custom_tool_names(request)
        request.__pydantic_private__[NAME] = dataclasses.replace(start, custom=custom)
    return made


@_CHAT.replace(OpenAIServingChat, "_build_chat_response", by_name=True)
@_CHAT.replace(OpenAIServingChat, "_generate_chat_stream", by_name=True)
@_RESPONSES.replace(RESPONSES_HANDLER, "_make_response_output_items", by_name=True)
@_RESPONSES.replace(RESPONSES_HANDLER, "_responses_stream_generator_non_harmony", by_name=True)
def _with_adapter(stock: Any, given: Arguments) -> Any:
    handler, start = given["self"], start_of(given["request"])
    if start and (handler.reasoning_parser or handler.tool_call_parser):  # a relay's has neither
        adapter = Adapter(start, given.get("wire", OPENAI_CHAT_WIRE))
        given["self"] = twin = copy.copy(handler)
        twin._encoding_output, twin._uses_required_tool_json = lambda: adapter, lambda *_: False
    return stock(**given)
