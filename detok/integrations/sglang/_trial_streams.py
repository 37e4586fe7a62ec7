"""The fixed replies that detok must stream as stock does, through SGLang's own handlers.

Both sides use our parsers, if any, so their events must be equal one by one.
"""

import asyncio
import json
from array import array
from types import SimpleNamespace
from typing import Any

from sglang.srt.entrypoints.anthropic.serving import AnthropicServing
from sglang.srt.entrypoints.openai import protocol
from sglang.srt.entrypoints.openai.serving_chat import OpenAIServingChat
from sglang.srt.managers import io_struct
from sglang.srt.managers.tokenizer_manager import TokenizerManager
from sglang.srt.runtime_context import get_serving

from detok.integrations._common import _socket
from detok.integrations._common._hooks import Unfit
from detok.integrations._common._trial_http import (
    in_own_loop,
    read_events,
    served,
    settle,
    with_options_off,
)
from detok.integrations.sglang._models import NAME, Model, models
from detok.integrations.sglang._reader import Start, text_with
from detok.integrations.sglang._trials import byte_tokenizer

_CALL = ('<tool_call>{"name": "f", "arguments": {"a": ', '"b', '"}}</tool_call>')
_PIECES = ("<think>é", '"\n', "</think>", "Ok", " 🦜.", *_CALL, "")
_TOOL = {"name": "f", "parameters": {}}
# Stock holds a message back until it knows its phase, which detok gives only at the message's end.
_VARYING = {"id", "item_id", "call_id", "created", "created_at", "completed_at", "phase"}


def events(route: str, is_on: bool) -> object:
    cases = [(None, "length"), (NAME, "stop")]
    return in_own_loop(_all(_reply(route, *case, is_on, False) for case in cases))


def lane(is_on: bool) -> object:
    cases = [("chat", parser, "stop", is_on, True) for parser in (None, NAME)]
    return in_own_loop(_all(_reply(*case) for case in cases))


async def _all(replies: Any) -> list[object]:
    return [await reply for reply in replies]


async def _reply(
    route: str, parser: str | None, ending: str, is_on: bool, over_http: bool
) -> object:
    manager, asked = _manager(), io_struct.GenerateReqInput(text="", rid="trial", stream=True)
    manager._init_req_state(asked)
    state = manager.rid_to_state["trial"]
    steps = manager._wait_one_response(asked)
    manager.generate_request = lambda *args: steps
    stream = _stream(route, manager, parser, asked)
    if is_on and stream not in _socket.lanes:
        raise Unfit("SGLang goes around it")

    async def generate() -> None:
        for number, piece in enumerate(_PIECES):
            await settle()
            await settle()
            await manager._handle_batch_output(batch := _batch(state, piece, not number, ending))
            if over_http and is_on and 0 < number < len(_PIECES) - 1 and "trial" in batch.rids:
                raise Unfit("SGLang goes around it")

    if over_http:
        async with served(stream) as connection:
            await generate()
            sent = await asyncio.to_thread(read_events, connection)
    else:
        sent, _ = await asyncio.gather(_listed(stream), generate())
    data = [event.partition("data: ")[2].strip() for event in sent]
    parsed = [each if each == "[DONE]" else json.loads(each, object_hook=_gist) for each in data]
    if "🦜" not in str(parsed):  # or two equal errors would pass
        raise Unfit("its trial gives no reply")
    return parsed, state.get_text(), state.output_ids


async def _listed(stream: Any) -> list[str]:
    return [event async for event in stream]


def _gist(fields: dict[str, Any]) -> dict[str, Any]:
    """Less what is empty, and the type that stock repeats in each piece of a call."""
    return {key: v for key, v in fields.items() if v and v != "function" and key not in _VARYING}


def _manager() -> Any:
    if (tokenizer := byte_tokenizer()) not in models:
        models[tokenizer] = Model(tokenizer, "hermes")
    silent = SimpleNamespace(log_finished_request=lambda *a, **k: None, exporter_enabled=bool)
    attributes = {
        "tokenizer": tokenizer,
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
    prefix = text_with("", start=Start(reasoning="streamed", is_json=False))
    if route == "responses":
        from sglang.srt.entrypoints.context import SimpleContext
        from sglang.srt.entrypoints.openai.serving_responses import OpenAIServingResponses

        handler = with_options_off(OpenAIServingResponses, attributes)
        request = protocol.ResponsesRequest(input="", tools=[{"type": "function", **_TOOL}])
        request._response_parser_prefix = prefix
        steps = handler._generate_with_builtin_tools("", "", asked, {}, SimpleContext())
        return handler.responses_stream_generator_non_harmony(
            request, {}, steps, "", None, SimpleNamespace(), require_reasoning=False
        )
    chat = with_options_off(OpenAIServingChat, attributes)
    usage = {"include_usage": True, "continuous_usage_stats": route == "messages" or not parser}
    request = protocol.ChatCompletionRequest(
        messages=[], tools=[{"function": _TOOL}], stream=True, stream_options=usage
    )
    request._response_parser_prefix = prefix
    if route == "chat":
        return chat._generate_chat_stream(asked, request, None)
    messages = with_options_off(AnthropicServing, {"openai_serving_chat": chat})
    return messages._generate_anthropic_stream(asked, request, SimpleNamespace(model=""), None)


def _batch(state: Any, piece: str, is_first: bool, ending: str) -> Any:
    ids, kind = byte_tokenizer().encode(piece), io_struct.RequestOutputStats
    stats = kind(**dict.fromkeys(kind.__struct_fields__, 0) | {"prompt_tokens": 3})
    fields = dict.fromkeys(io_struct.BatchStrOutput.__struct_fields__) | {
        "rids": ["trial"],
        "finished_reasons": [None if piece else {"type": ending}],
        "output_strs": [piece],
        "output_ids_flat": array("q", ids),
        "output_ids_offsets": [0, len(ids)],
        "completion_tokens": [len(state.output_ids) + len(ids)],
        "reasoning_tokens": [2],
        "request_stats": [stats] if is_first else None,
    }
    return io_struct.BatchStrOutput(**fields)
