"""The fixed replies that detok must stream as stock does, through SGLang's own handlers.

Both sides use our parsers, if any, so their events must be equal one by one.
"""

import asyncio
from types import SimpleNamespace
from typing import Any

from sglang.srt.entrypoints.anthropic.serving import AnthropicServing
from sglang.srt.entrypoints.openai import protocol
from sglang.srt.entrypoints.openai.serving_chat import OpenAIServingChat
from sglang.srt.managers import io_struct
from sglang.srt.managers.tokenizer_manager import TokenizerManager
from sglang.srt.runtime_context import get_serving

from detok.integrations._common import _socket, _trials
from detok.integrations._common._trials import END, byte_tokenizer, check_use, with_options_off
from detok.integrations.sglang._models import NAME, Model
from detok.integrations.sglang._reader import Start
from detok.integrations.sglang._trials import batches

_CALL = ('<tool_call>{"name": "f", "arguments": {"a": ', '"b', '"}}</tool_call>')
_PIECES = ("<think>é", '"\n', "</think>", "Ok", " 🦜.", *_CALL, END)
_TOOL = {"name": "f", "parameters": {}}


def replies(has_parsers: bool, route: str, is_on: bool) -> object:
    """The route "lane" is chat, whose steps in mid-reply must take the fast lane."""
    parsers = (None, NAME) if has_parsers else (None,)
    return [_trials.in_own_loop(_reply(route, each, is_on)) for each in parsers]


async def _reply(route: str, parser: str | None, is_on: bool) -> object:
    manager, asked = _manager(), io_struct.GenerateReqInput(text="", rid="trial", stream=True)
    manager._init_req_state(asked)
    state = manager.rid_to_state["trial"]
    steps = manager._wait_one_response(asked)
    manager.generate_request = lambda *args: steps
    stream = _stream(route, manager, parser, asked)
    check_use(is_on, stream in _socket.lanes)
    reading = asyncio.create_task(_trials.over_http(stream))
    rows = batches([*map(byte_tokenizer().encode, _PIECES)], ignore_eos=parser is None)
    for number, batch in enumerate(rows):
        await _trials.settle(32)
        await manager._handle_batch_output(batch)
        is_for_lane = route == "lane" and 0 < number < len(_PIECES) - 1
        check_use(is_on, not is_for_lane or "trial" not in batch.rids)
    return _trials.comparable(await reading, _counts), state.get_text(), state.output_ids


def _counts(name: str, value: Any) -> bool:
    """Stock repeats the type in each piece of a call, and holds a message to know its phase."""
    return bool(value) and value != "function" and name != "phase"


def _manager() -> Any:
    silent = SimpleNamespace(log_finished_request=lambda *a, **k: None, exporter_enabled=bool)
    attributes = {
        "tokenizer": byte_tokenizer(),
        "rid_to_state": {},
        "incremental_streaming_output": get_serving().incremental_streaming_output,
        "request_logger": silent,
        "request_metrics_exporter_manager": silent,
        "config_value": lambda name: None,
    }
    return with_options_off(TokenizerManager, attributes)


def _stream(route: str, manager: Any, parser: str | None, asked: Any) -> Any:
    attributes = {"tokenizer_manager": manager, "reasoning_parser": parser}
    attributes |= {"tool_call_parser": parser, "template_manager": with_options_off(object, {})}
    start = parser and Start(Model(byte_tokenizer(), "hermes"), [_TOOL], reasoning="streamed")
    if route == "responses":
        from sglang.srt.entrypoints.context import SimpleContext
        from sglang.srt.entrypoints.openai.serving_responses import OpenAIServingResponses

        handler = with_options_off(OpenAIServingResponses, attributes)
        request = protocol.ResponsesRequest(input="", tools=[{"type": "function", **_TOOL}])
        request.__pydantic_private__[NAME] = start
        steps = handler._generate_with_builtin_tools("", "", asked, {}, SimpleContext())
        return handler.responses_stream_generator_non_harmony(
            request, {}, steps, "", None, SimpleNamespace(), require_reasoning=False
        )
    chat = with_options_off(OpenAIServingChat, attributes)
    usage = {"include_usage": True, "continuous_usage_stats": route == "messages" or not parser}
    request = protocol.ChatCompletionRequest(
        messages=[], tools=[{"function": _TOOL}], stream=True, stream_options=usage
    )
    request.__pydantic_private__[NAME] = start
    if route != "messages":
        return chat._generate_chat_stream(asked, request, None)
    messages = with_options_off(AnthropicServing, {"openai_serving_chat": chat})
    return messages._generate_anthropic_stream(asked, request, SimpleNamespace(model=""), None)
