"""In the HTTP process of a server that uses our parsers: what they need besides the text.

Each function here wraps the handlers' method of that name, and takes stock's as its first argument.
"""

import functools
from collections.abc import Callable
from typing import Any

from sglang.srt.entrypoints.openai.serving_chat import OpenAIServingChat

from detok.integrations._common._hooks import Patch, apply
from detok.integrations.sglang._models import model_for
from detok.integrations.sglang._parsers import NAME
from detok.integrations.sglang._reader import Output, as_output, opens_reasoning
from detok.integrations.sglang._vocabs import log

Stock = Callable[..., Any]


def start(manager: Any) -> list[Patch]:
    """Returns the patches that undo it. Raises `ValueError` if the parsers cannot work."""
    reasoning, tools = map(manager.config_value, ("reasoning_parser", "tool_call_parser"))
    if reasoning == NAME and tools not in (NAME, None):
        raise ValueError(f"--reasoning-parser detok needs --tool-call-parser detok, not {tools}")
    model_for(manager.tokenizer)
    undo = _wrap(OpenAIServingChat, _process_tool_calls, _process_tool_call_id)
    if reasoning in (NAME, None):  # otherwise SGLang's reasoning parser gets the text first
        wrappers = (_process_messages, _generate_stream_content, _settle_response_template_stop)
        undo += _wrap(OpenAIServingChat, *wrappers)
        try:
            from sglang.srt.entrypoints.openai.serving_responses import OpenAIServingResponses
        except ImportError:  # then SGLang serves no Responses
            return undo
        undo += _wrap(OpenAIServingResponses, _make_request)
    return undo


def _wrap(handler: Any, *wrappers: Callable[..., Any]) -> list[Patch]:
    """The parsers can do without any of them: they then go by SGLang's guess, or assume a cut."""
    patches = []
    for wrapper in wrappers:
        if stock := getattr(handler, wrapper.__name__, None):
            patches.append((handler, wrapper.__name__, _with_stock(wrapper, stock)))
        else:
            log.left_to_stock(wrapper.__name__, "this release has no such method")
    return apply(patches)


def _with_stock(wrapper: Callable[..., Any], stock: Stock) -> Callable[..., Any]:
    return functools.wraps(stock)(lambda *args, **kwargs: wrapper(stock, *args, **kwargs))


def _process_messages(stock: Stock, chat: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
    """Keeps the markers in the text, and notes how the prompt ends."""
    model = model_for(chat.tokenizer_manager.tokenizer)
    if chat.reasoning_parser and model.has_special_markers:
        request.skip_special_tokens = False
    result = stock(chat, request, *args, **kwargs)
    prompt = request._response_parser_prefix = model.prompt_end(result.prompt_ids or result.prompt)
    if chat.reasoning_parser:  # with `require_reasoning`, a grammar waits for reasoning to end
        is_expected = result.require_reasoning and model.may_reason
        result.require_reasoning = is_expected or opens_reasoning(model.format, prompt)
    return result


async def _make_request(stock: Stock, handler: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
    """Responses renders its prompt from a chat request that the parsers never see."""
    made = await stock(handler, request, *args, **kwargs)
    model, result = model_for(handler.tokenizer_manager.tokenizer), made[-1]
    request._response_parser_prefix = model.prompt_end(result.prompt_ids or result.prompt)
    return made


def _generate_stream_content(stock: Stock, chat: Any, *args: Any, **kwargs: Any) -> Any:
    """Marks the last text of a chat stream, if a parser will get it. msgspec refuses the mark."""
    if reason := kwargs.get("finish_reason"):
        content, request = kwargs["content"], kwargs["request"]
        separates = chat.reasoning_parser and request.separate_reasoning
        if separates or chat._tool_call_parsing_active(request):
            kwargs["content"] = {**content, "text": _last(content["text"], reason, chat, request)}
    return stock(chat, *args, **kwargs)


def _settle_response_template_stop(
    stock: Stock, handler: Any, text: str, reason: Any, request: Any, *args: Any, **kwargs: Any
) -> Any:
    """Marks a whole reply, and the last text of a Responses stream."""
    text = stock(handler, text, reason, request, *args, **kwargs)
    return _last(text, reason, handler, request) if reason else text


def _last(text: str, reason: dict[str, Any], handler: Any, request: Any) -> Output:
    """A stop of the client's own may come in the middle of a call, so it counts as a cut."""
    matched, ends = reason.get("matched"), handler.tokenizer_manager.model_config.hf_eos_token_id
    own_ids = set(getattr(request, "stop_token_ids", None) or ()).difference(ends or ())
    is_cut = reason["type"] != "stop" or isinstance(matched, str) or matched in own_ids
    output = Output(text)
    output.ending = "length" if is_cut else "stop"
    return output


def _process_tool_calls(
    stock: Stock, chat: Any, text: str, tools: Any, reason: Any, *args: Any, **kwargs: Any
) -> Any:
    """As in a stream, the finish reason becomes "tool_calls" only if every call is whole."""
    before, output = dict(reason), as_output(text)
    result = stock(chat, output, tools, reason, *args, **kwargs)
    if output.has_broken_call:
        result.finish_reason.update(before)
    return result


def _process_tool_call_id(stock: Stock, chat: Any, call: Any, *args: Any, **kwargs: Any) -> Any:
    """Kimi's template needs the id that the model wrote."""
    return getattr(call, "id", None) or stock(chat, call, *args, **kwargs)
