"""The fixed requests that each hook must answer as stock does.

They stay clear of the documented differences: the prompt and the output end on whole characters,
and a stop string has one character, so stock holds nothing back for it.
"""

import asyncio
import functools
import json
from collections.abc import AsyncGenerator, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from detok.integrations._common._hooks import Unfit
from detok.integrations.vllm._logprobs import LogprobDecoder
from detok.integrations.vllm._request import RequestDetokenizer
from detok.integrations.vllm._rig import Connection, Rig, new_processor, new_request, settle

_OUTPUT = '<think>Hm, é.</think>A "b"\n<|end|>龘 c! d'
_CALL = '<tool_call>\n{"name": "f", "arguments": {"a": "é b"}}\n</tool_call>'
_TOOLS = [{"type": "function", "function": {"name": "f"}}]
_GROUP_SIZES = (1, 1, 1, 3, 1, 2)
_USAGE = {"include_usage": True, "continuous_usage_stats": True}
_MOST_SECONDS = 60
_BYPASSED = "vLLM does not call it"


def text(patched: bool) -> object:
    cases: list[dict[str, Any]] = [
        {},
        {"skip_special_tokens": False},
        {"stop": ["!"]},
        {"stop": [".", "!"], "min_tokens": 12, "include_stop_str_in_output": True},
    ]
    results = [_decode(kind, **case) for case in cases for kind in ("DELTA", "CUMULATIVE")]
    if patched and any(type(state.detokenizer) is not RequestDetokenizer for state, _ in results):
        raise Unfit(_BYPASSED)
    return [outputs for _, outputs in results]


def logprobs(patched: bool) -> object:
    state, outputs = _decode("DELTA", logprobs=2)
    if patched and type(state.logprobs_processor.tokenizer) is not LogprobDecoder:
        raise Unfit(_BYPASSED)
    return outputs


def chat(patched: bool) -> object:
    detailed: dict[str, Any] = {"logprobs": True, "top_logprobs": 2, "return_token_ids": True}
    reasons = {"reasoning_parser": "deepseek_r1"}
    calls = {"tool_parser": "hermes", "enable_auto_tools": True}
    return [
        _stream(patched, Rig.chat, stop=["!"], stream_options={"include_usage": True}),
        _stream(patched, Rig.chat, **detailed, stream_options=_USAGE, n=2),
        _stream(patched, Rig.chat, reasons, stream_options=_USAGE),
        _stream(patched, Rig.chat, reasons, include_reasoning=False),
        _stream(patched, Rig.chat, calls, f"Let me see.{_CALL}\n{_CALL}", tools=_TOOLS),
    ]


def completions(patched: bool) -> object:
    detailed: dict[str, Any] = {
        "logprobs": 2,
        "return_token_ids": True,
        "stream_options": _USAGE,
        "n": 2,
    }
    return [
        _stream(patched, Rig.completion, stop=["!"], echo=True, stream_interval=2),
        _stream(patched, Rig.completion, **detailed),
    ]


def socket_writes(patched: bool) -> object:
    async def run() -> object:
        rig = Rig(_tokenizer())
        connection = Connection(rig.chat("trial", [0]), _middleware())
        await _replay(rig, _OUTPUT, with_logprobs=False)
        if patched and not connection.writes_outside_tasks:
            raise Unfit("the way from a response to its socket is not of a known form")
        return _parsed(await connection.events())

    return _in_own_loop(run())


def _middleware() -> list[Any]:
    """What vLLM's server wraps a response in."""
    from prometheus_fastapi_instrumentator.middleware import PrometheusInstrumentatorMiddleware
    from starlette.middleware import Middleware
    from starlette.middleware.cors import CORSMiddleware
    from vllm.entrypoints.serve.middleware.x_request_id import XRequestIdMiddleware

    return [
        Middleware(XRequestIdMiddleware),
        Middleware(CORSMiddleware, allow_origins=["*"]),
        # Its default instruments would count the trial in the server's metrics.
        Middleware(PrometheusInstrumentatorMiddleware, instrumentations=[lambda info: None]),
    ]


@functools.cache
def _tokenizer() -> Any:
    """One token for each byte, and three added ones."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import TokenizersBackend

    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({letter: id for id, letter in enumerate(letters)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    backend.add_tokens(["<think>", "</think>"])
    return TokenizersBackend(tokenizer_object=backend, eos_token="<|end|>")


def _steps(name: str, output: str, with_logprobs: bool) -> list[Any]:
    import numpy as np
    from vllm.v1.engine import EngineCoreOutput, FinishReason
    from vllm.v1.outputs import LogprobsLists

    left, steps = _tokenizer().encode(output), list[Any]()
    while left:
        size = _GROUP_SIZES[len(steps) % len(_GROUP_SIZES)]
        ids, left = left[:size], left[size:]
        finish = None if left else FinishReason.LENGTH
        steps.append(EngineCoreOutput(name, ids, finish_reason=finish))
        if with_logprobs:
            rows = np.array([[id, id - id % 2, (id + 100) % 256] for id in ids], np.int32)
            values = (rows / -7).astype(np.float32)
            steps[-1].new_logprobs = LogprobsLists(rows, values, np.ones(len(ids), np.int32))
    return steps


def _decode(kind: str, **options: Any) -> tuple[Any, list[str]]:
    from vllm.sampling_params import RequestOutputKind, SamplingParams

    params = SamplingParams(output_kind=RequestOutputKind[kind], max_tokens=99, **options)
    processor = new_processor(_tokenizer(), stats=False)
    processor.add_request(new_request("trial", [0], params), None)
    state, results = processor.request_states["trial"], []
    for step in _steps("trial", _OUTPUT, "logprobs" in options):
        processed = processor.process_outputs([step])
        results += [repr(_fields_of(each.outputs[0])) for each in processed.request_outputs]
        results += processed.reqs_to_abort
    return state, results


def _fields_of(output: Any) -> list[Any]:
    """A `CompletionOutput`'s own repr leaves fields out."""
    return [getattr(output, name) for name in output.__dataclass_fields__]


def _stream(
    patched: bool,
    endpoint: Callable[..., AsyncGenerator[str, None]],
    server: dict[str, Any] | None = None,
    output: str = _OUTPUT,
    **options: Any,
) -> object:
    async def read(rig: Rig) -> list[str]:
        return [event async for event in endpoint(rig, "trial", [0], **options)]

    async def run() -> object:
        rig = Rig(_tokenizer(), **server or {})
        reader = asyncio.create_task(read(rig))
        counted = await _replay(rig, output, "logprobs" in options)
        if patched and not rig.relayed_steps:
            raise Unfit("stock's events are not of a known form")
        return _parsed(await reader), counted, rig.aborted

    return _in_own_loop(run())


async def _replay(rig: Rig, output: str, with_logprobs: bool) -> object:
    """Returns what vLLM counted for its metrics."""
    await settle()
    scripts = [_steps(name, output, with_logprobs) for name in rig.processor.request_states]
    counted = []
    for time, outputs in enumerate(zip(*scripts, strict=True)):
        stats = rig.step([*outputs], time)
        counted.append((stats.num_generation_tokens, stats.inter_token_latencies_iter))
        await settle()
    return counted


def _parsed(events: list[str]) -> list[dict[str, Any]]:
    chunks = [json.loads(event.removeprefix("data: ")) for event in events[:-1]]
    if not chunks or any("error" in chunk for chunk in chunks):
        raise Unfit("the trial's requests fail")
    for chunk in chunks:
        chunk["created"] = None
        for choice in chunk["choices"]:
            for call in choice.get("delta", {}).get("tool_calls") or ():
                if call.get("id"):
                    call["id"] = "random"
    return chunks


def _in_own_loop(work: Coroutine[Any, Any, object]) -> object:
    """The caller's event loop may be running, so this one gets a thread."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, asyncio.wait_for(work, _MOST_SECONDS)).result()
