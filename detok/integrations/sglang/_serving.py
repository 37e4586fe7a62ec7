"""In the HTTP process of a server that uses our parsers: what they need besides the text.

A function that takes `stock` wraps that method of a handler, most often one of its own name.
"""

import copy
import dataclasses
import functools
import secrets
from collections.abc import AsyncIterator, Callable
from typing import Any

from sglang.srt.entrypoints.openai.protocol import ChatCompletionRequest
from sglang.srt.entrypoints.openai.serving_chat import OpenAIServingChat

from detok._wire.calls import call_ids
from detok.integrations._common._hooks import Patch, apply
from detok.integrations.sglang._models import NAME, model_for
from detok.integrations.sglang._parsers import start_of
from detok.integrations.sglang._reader import Start, as_model_text, new_ids, text_with, without_stop
from detok.integrations.sglang._vocabs import log

Stock = Callable[..., Any]
_PROMPT_END = 256  # ids, which hold the header of a new turn


def start(manager: Any) -> list[Patch]:
    """Returns the patches that undo it. Raises `ValueError` if the parsers cannot work."""
    reasoning, tools = map(manager.config_value, ("reasoning_parser", "tool_call_parser"))
    if reasoning == NAME and tools not in (NAME, None):
        raise ValueError(f"--reasoning-parser detok needs --tool-call-parser detok, not {tools}")
    model_for(manager.tokenizer)
    wrappers: list[Any] = [_process_messages, _generate_stream_content, _build_chat_response]
    wrappers += [_process_tool_calls, _process_tool_call_id]
    undo = _wrap(OpenAIServingChat, **{wrapper.__name__: wrapper for wrapper in wrappers})
    try:
        from sglang.srt.entrypoints.openai.serving_responses import OpenAIServingResponses
    except ImportError:  # then SGLang serves no Responses
        return undo
    return undo + _wrap(
        OpenAIServingResponses,
        _make_request=_make_request,
        responses_full_generator=_on_contexts_with_ids,
        _responses_stream_generator_non_harmony=_on_contexts_with_ids,
    )


def _wrap(handler: Any, **wrappers: Callable[..., Any]) -> list[Patch]:
    """The parsers can do without any of them: they then read text, and go by SGLang's guesses."""
    patches = []
    for name, wrapper in wrappers.items():
        if stock := getattr(handler, name, None):
            patches.append((handler, name, _with_stock(wrapper, stock)))
        else:
            log.left_to_stock(name, "this release has no such method")
    return apply(patches)


def _with_stock(wrapper: Callable[..., Any], stock: Stock) -> Callable[..., Any]:
    return functools.wraps(stock)(lambda *args, **kwargs: wrapper(stock, *args, **kwargs))


def _process_messages(stock: Stock, chat: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
    """Renders the prompt with the grammars of the model's family, and notes the reply's start."""
    manager, renderer = chat.tokenizer_manager, copy.copy(chat)
    model = model_for(manager.tokenizer)
    if chat.tool_call_parser == NAME:  # SGLang picks some grammars by the parser's name
        renderer.tool_call_parser = model.tool_parser_name
    result = stock(renderer, request, *args, **kwargs)
    prompt_ids = result.prompt_ids
    if not prompt_ids or isinstance(prompt_ids, str):
        prompt_ids = model.last_ids(prompt_ids or result.prompt)
    if not (request.continue_final_message or request.input_ids):
        prompt_ids = prompt_ids[-_PROMPT_END:]  # SGLang frees the rest once it has sent them
    options, reasoning = request.chat_template_kwargs or {}, "inline"
    is_json = (result.tool_call_constraint or [None])[0] == "json_schema"
    if chat.reasoning_parser == NAME:
        guess = result.require_reasoning and not is_json
        result.require_reasoning = model.waits_for_reasoning(prompt_ids, options, guess)
        if request.separate_reasoning:
            reasoning = "streamed" if request.stream_reasoning else "whole"
    ends = manager.model_config.hf_eos_token_id or ()
    start = Start(
        prompt_ids=prompt_ids,
        reasoning=reasoning,  # type: ignore[arg-type]
        needs_content=reasoning != "inline" and options.get("force_nonempty_content") is True,
        is_json=is_json,
        runs_any_call=request._is_anthropic_messages,
        skips_special=result.skip_special_tokens,
        keeps_stop=request.no_stop_trim,
        own_stop_ids=frozenset(request.stop_token_ids or ()).difference(ends),
    )
    request._response_parser_prefix, result.detok_start = text_with("", start=start), start
    return result


async def _make_request(stock: Stock, handler: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
    """Responses renders its prompt from a chat request that the parsers never see."""
    made = await stock(handler, request, *args, **kwargs)
    if start := getattr(made[-1], "detok_start", None):
        has_custom_tools = any(tool.type == "custom" for tool in request.tools)
        start = dataclasses.replace(start, runs_any_call=has_custom_tools)
        request._response_parser_prefix = text_with("", start=start)
    return made


def tools_of(handler: Any, request: Any) -> list[Any] | None:
    """A chat or Responses request's tools, or None if no tool parser reads its reply."""
    if isinstance(request, ChatCompletionRequest):
        is_parsed = handler._tool_call_parsing_active(request)
        return handler._effective_tools(request) if is_parsed else None
    tools: list[Any] = handler._response_tools_to_chat_tools(request)
    return tools if handler._tool_call_parsing_enabled(request, tools) else None


def parsers_of(handler: Any, request: Any, tools: list[Any] | None) -> set[str]:
    """The names of those that read the reply."""
    names = set() if tools is None else {handler.tool_call_parser}
    separates = handler.reasoning_parser and getattr(request, "separate_reasoning", True)
    return names | {handler.reasoning_parser} if separates else names


def _reads_ids(handler: Any, request: Any) -> bool:
    """Only if our parsers are the first to get the text, since msgspec refuses a `ModelText`."""
    if start_of(request) is None or handler._encoding_output() is not None:
        return False
    return parsers_of(handler, request, tools_of(handler, request)) == {NAME}


def _with_ids(step: dict[str, Any], ids: list[int], handler: Any, request: Any) -> dict[str, Any]:
    """Adds a step's ids to those so far, and puts them all on its text."""
    new, ending = new_ids(step, len(ids)), None
    if (reason := step["meta_info"].get("finish_reason")) and (start := start_of(request)):
        model = model_for(handler.tokenizer_manager.tokenizer)
        new, ending = without_stop(model, start, new, reason)
    ids += new
    return {**step, "text": text_with(step["text"], ids=ids, ending=ending, is_step=request.stream)}


def _generate_stream_content(stock: Stock, chat: Any, *args: Any, **kwargs: Any) -> Any:
    """A choice's ids are kept beside its offset, in a dict that stock makes for each stream."""
    kept, key = kwargs.get("stream_offsets", {}), (NAME, kwargs.get("index"))
    if key in kept or _reads_ids(chat, kwargs.get("request")):
        ids = kept.setdefault(key, [])
        kwargs["content"] = _with_ids(kwargs["content"], ids, chat, kwargs["request"])
    return stock(chat, *args, **kwargs)


def _build_chat_response(
    stock: Stock, chat: Any, request: Any, steps: Any, *args: Any, **kwargs: Any
) -> Any:
    if _reads_ids(chat, request):
        steps = [_with_ids(step, [], chat, request) for step in steps]
    return stock(chat, request, steps, *args, **kwargs)


def _on_contexts_with_ids(
    stock: Stock, handler: Any, request: Any, params: Any, contexts: Any, *args: Any, **kwargs: Any
) -> Any:
    """Responses reads each step from a context, as `last_output`."""

    async def with_ids() -> AsyncIterator[Any]:
        ids: list[int] = []
        async for context in contexts:
            context.last_output = _with_ids(context.last_output, ids, handler, request)
            yield context

    given = with_ids() if _reads_ids(handler, request) else contexts
    return stock(handler, request, params, given, *args, **kwargs)


def _process_tool_calls(
    stock: Stock, chat: Any, text: str, tools: Any, reason: Any, *args: Any, **kwargs: Any
) -> Any:
    """As in a stream, the finish reason becomes "tool_calls" only if every call is whole."""
    before, output = dict(reason), as_model_text(text)
    result = stock(chat, output, tools, reason, *args, **kwargs)
    if output.has_broken_call:
        result.finish_reason.update(before)
    return result


def _process_tool_call_id(stock: Stock, chat: Any, call: Any, *args: Any, **kwargs: Any) -> Any:
    """A template may take back only the id that the model wrote, or one of a certain shape."""
    if chat.tool_call_parser != NAME:
        return stock(chat, call, *args, **kwargs)
    format = model_for(chat.tokenizer_manager.tokenizer).format
    return getattr(call, "id", None) or call_ids("call_", secrets.token_bytes(), format)(0)
