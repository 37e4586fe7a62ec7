"""The fixed requests that each hook must answer as stock does.

They stay clear of the documented differences: the prompt and the output end on whole characters,
a stop string has one character, so stock holds nothing back for it, and a row's logprobs rise.
"""

import asyncio
import functools
import itertools
import json
import tempfile
from collections.abc import AsyncGenerator, Callable, Iterator
from typing import Any

from detok.integrations._common._hooks import Unfit
from detok.integrations._common._socket import lanes
from detok.integrations._common._trial_http import in_own_loop, read_events, served, settle
from detok.integrations.vllm import _trial_server as server
from detok.integrations.vllm._decoders import LogprobDecoder, RequestDetokenizer

_OUTPUT = '<think>Hm, é.</think>A "b"\n<|end|>龘 c! d<|end|>'
_CALL = '<tool_call>\n{"name": "f", "arguments": {"a": "é b"}}\n</tool_call>'
_CALLS = f"<think>Hm.</think>Let me see.{_CALL}\n{_CALL}<|end|>"
_TOOLS = [{"type": "function", "function": {"name": "f"}}]
_GROUP_SIZES = (1, 1, 1, 3, 1, 2)
_LOGPROBS = {"logprobs": True, "top_logprobs": 2, "n": 2}
_USAGE = {"include_usage": True, "continuous_usage_stats": True}
_VARY_BY_CHANCE = ("id", "item_id", "call_id", "created", "created_at", "completed_at", "signature")


def text(patched: bool) -> object:
    cases: list[dict[str, Any]] = [
        {},
        {"skip_special_tokens": False},
        {"stop": ["!"]},
        {"stop": [".", "!"], "min_tokens": 12, "include_stop_str_in_output": True},
    ]
    results = [_decode(kind, **case) for case in cases for kind in ("DELTA", "CUMULATIVE")]
    _check_use(patched, all(type(state.detokenizer) is RequestDetokenizer for state, _ in results))
    return [outputs for _, outputs in results]


def logprobs(patched: bool) -> object:
    state, outputs = _decode("DELTA", logprobs=2)
    _check_use(patched, type(state.logprobs_processor.tokenizer) is LogprobDecoder)
    return outputs


def pairing(patched: bool) -> object:
    """With the hook, text that comes late for a stop string parses as if there were none."""
    events, _ = _events(False, "chat", tools=_TOOLS, stop=["m?"] * patched)
    deltas = [chunk["choices"][0]["delta"] for _, chunk in events[:-1]]
    return ["".join(each.get(name) or "" for each in deltas) for name in ("reasoning", "content")]


def _replies(route: str, *cases: dict[str, Any]) -> Callable[[bool], object]:
    return lambda patched: [_events(patched, route, **case) for case in cases]


chat = _replies(
    "chat",
    {"echo": True, "stream_options": {"include_usage": True}},
    {**_LOGPROBS, "return_token_ids": True, "stream_options": _USAGE},
    {"tools": _TOOLS, "stream_options": _USAGE},
    {"tools": _TOOLS, "include_reasoning": False},
)
completions = _replies(
    "completions",
    {"stream_options": {"include_usage": True}},
    {"logprobs": 0, "return_token_ids": True, "n": 2},
    {"logprobs": 2, "stream_options": _USAGE},
)
messages = _replies("messages", {}, {"tools": _TOOLS})
responses = _replies("responses", {}, {"tools": [{"type": "function", "name": "f"}]})
lane = _replies("chat", {"over_http": True, "stop": ["!"], "n": 2})
lane_logprobs = _replies("chat", {"over_http": True, **_LOGPROBS})


def _check_use(patched: bool, was_used: bool) -> None:
    if patched and not was_used:
        raise Unfit("vLLM does not call it")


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
    with tempfile.TemporaryDirectory() as folder:  # fastokens takes over only what is loaded
        TokenizersBackend(tokenizer_object=backend, eos_token="<|end|>").save_pretrained(folder)
        return TokenizersBackend.from_pretrained(folder)


def _steps(processor: Any, output: str, params: Any) -> Iterator[list[tuple[Any, Any]]]:
    """What the engine would send for the processor's requests. Each has logprobs of its own."""
    import numpy as np
    from vllm.v1.engine import EngineCoreOutput, FinishReason
    from vllm.v1.outputs import LogprobsLists

    left, sizes = _tokenizer().encode(output), itertools.cycle(_GROUP_SIZES)
    while left:
        size, step = next(sizes), []
        ids, left = left[:size], left[size:]
        rows = np.array([[id, id - id % 2, (id + 1) % 256] for id in ids], np.int32)
        for scale, name in enumerate(processor.request_states, 7):
            scores = np.add.outer(ids, [3, 2, 1]) / -scale
            lists = LogprobsLists(rows, scores.astype(np.float32), rows[:, 0])
            sent = EngineCoreOutput(name, [*ids], finish_reason=None if left else FinishReason.STOP)
            step.append((sent, None if params.logprobs is None else lists))
        yield step


def _decode(kind: str, **options: Any) -> tuple[Any, list[str]]:
    from vllm.sampling_params import RequestOutputKind, SamplingParams

    params = SamplingParams(output_kind=RequestOutputKind[kind], max_tokens=99, **options)
    processor = server.new_processor(_tokenizer(), stats=False)
    server.add_request(processor, "trial", [0], params)
    state, results = processor.request_states["trial"], []
    for step in _steps(processor, _OUTPUT, params):
        processed = server.process(processor, step)
        for each in processed.request_outputs:  # a `CompletionOutput`'s repr leaves fields out
            [output] = each.outputs
            results.append(repr([getattr(output, name) for name in output.__dataclass_fields__]))
        results += processed.reqs_to_abort
    return state, results


def _events(patched: bool, route: str, over_http: bool = False, **options: Any) -> Any:
    """A streamed reply, and what vLLM counted. Only one that goes `over_http` can take the lane."""
    from vllm.v1.engine.output_processor import RequestOutputCollector
    from vllm.v1.metrics.stats import IterationStats

    processor, counted, queued = server.new_processor(_tokenizer()), [], []
    has_calls = "tools" in options

    async def outputs(request: Any) -> AsyncGenerator[Any, None]:
        params = request.to_sampling_params(99, {})
        queue = RequestOutputCollector(params.output_kind, "trial")
        server.add_request(processor, "trial", [0], params, queue)
        for time, step in enumerate(_steps(processor, _CALLS if has_calls else _OUTPUT, params)):
            stats = IterationStats()
            aborted = server.process(processor, step, time, stats).reqs_to_abort
            counted.append((stats.num_generation_tokens, stats.inter_token_latencies_iter, aborted))
            await settle()
            if output := queue.get_nowait():
                queued.append(output)
                yield output

    async def read() -> list[str]:
        parsers = server.parsers(_tokenizer(), "deepseek_r1", "hermes") if has_calls else {}
        events = server.stream_of(route, _tokenizer(), outputs, parsers, request_id="r", **options)
        _check_use(patched, events in lanes)
        if not over_http:
            return [event async for event in events]
        async with served(events) as connection:
            return await asyncio.to_thread(read_events, connection)

    events: Any = in_own_loop(read())
    _check_use(patched, not over_http or len(queued) <= 2)  # the lane takes all but first and last
    return _parsed(events, route == "responses"), counted


def _parsed(events: list[str], is_lenient: bool) -> list[object]:
    """In Responses, detok leaves out the optional fields that stock gives as null or empty."""

    def steady(fields: dict[str, Any]) -> dict[str, Any]:
        if fields.get("error"):
            raise Unfit("the trial's requests fail")
        if is_lenient:
            fields = {name: value for name, value in fields.items() if value not in (None, [])}
        return fields | {name: bool(fields[name]) for name in _VARY_BY_CHANCE if name in fields}

    pairs = [event.strip().split("data: ", 1) for event in events]
    return [
        (kind, data == "[DONE]" or json.loads(data, object_hook=steady)) for kind, data in pairs
    ]
