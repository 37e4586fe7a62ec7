"""The fixed requests that each hook must answer as stock does.

They stay clear of the documented differences: the prompt and the output end on whole characters,
a stop string has one character, so stock holds nothing back for it, and a row's logprobs rise.
"""

import itertools
from collections.abc import AsyncGenerator, Callable, Iterator
from typing import Any

import numpy as np
from vllm.sampling_params import RequestOutputKind, SamplingParams
from vllm.v1.engine import EngineCoreOutput, FinishReason
from vllm.v1.engine.output_processor import RequestOutputCollector
from vllm.v1.metrics.stats import IterationStats
from vllm.v1.outputs import LogprobsLists

from detok.integrations._common import _trials
from detok.integrations._common._socket import lanes
from detok.integrations._common._trials import END, byte_tokenizer, check_use
from detok.integrations.vllm import _trial_server as server
from detok.integrations.vllm._decoders import RequestDetokenizer
from detok.integrations.vllm._tables import Tables

_OUTPUT = f'<think>Hm, é.</think>A "b"\n{END}龘 c! d{END}'
_CALL = '<tool_call>\n{"name": "f", "arguments": {"a": "é b"}}\n</tool_call>'
_CALLS = f"<think>Hm.</think>Let me see.{_CALL}\n{_CALL}{END}"
_TOOLS = [{"type": "function", "function": {"name": "f"}}]
_GROUP_SIZES = (1, 1, 1, 3, 1, 2)
_LOGPROBS = {"logprobs": True, "top_logprobs": 2, "n": 2}
_USAGE = {"include_usage": True, "continuous_usage_stats": True}


def text(patched: bool) -> object:
    cases: list[dict[str, Any]] = [
        {},
        {"skip_special_tokens": False},
        {"stop": ["!"]},
        {"stop": [".", "!"], "min_tokens": 12, "include_stop_str_in_output": True},
    ]
    results = [_decode(kind, **case) for case in cases for kind in ("DELTA", "CUMULATIVE")]
    check_use(patched, all(type(state.detokenizer) is RequestDetokenizer for state, _ in results))
    return [outputs for _, outputs in results]


def logprobs(patched: bool) -> object:
    state, outputs = _decode("DELTA", logprobs=2)
    check_use(patched, type(state.logprobs_processor.tokenizer) is Tables)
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


def _steps(processor: Any, output: str, params: Any) -> Iterator[dict[str, Any]]:
    """What the engine would send for the processor's requests. Each has logprobs of its own."""
    left, sizes = byte_tokenizer().encode(output), itertools.cycle(_GROUP_SIZES)
    while left:
        size, step = next(sizes), []
        ids, left = left[:size], left[size:]
        rows = np.array([[id, id - id % 2, (id + 1) % 256] for id in ids], np.int32)
        for scale, name in enumerate(processor.request_states, 7):
            scores = np.add.outer(ids, [3, 2, 1]) / -scale
            lists = LogprobsLists(rows, scores.astype(np.float32), rows[:, 0])
            sent = EngineCoreOutput(name, [*ids], finish_reason=None if left else FinishReason.STOP)
            step.append((sent, None if params.logprobs is None else lists))
        yield server.step_of(step)


def _decode(kind: str, **options: Any) -> tuple[Any, list[str]]:
    params = SamplingParams(output_kind=RequestOutputKind[kind], max_tokens=99, **options)
    processor = server.new_processor(byte_tokenizer(), stats=False)
    server.add_request(processor, "trial", [0], params)
    state, results = processor.request_states["trial"], []
    for step in _steps(processor, _OUTPUT, params):
        processed = processor.process_outputs(**step)
        for each in processed.request_outputs:  # a `CompletionOutput`'s repr leaves fields out
            [output] = each.outputs
            results.append(repr([getattr(output, name) for name in output.__dataclass_fields__]))
        results += processed.reqs_to_abort
    return state, results


def _events(patched: bool, route: str, over_http: bool = False, **options: Any) -> Any:
    """A streamed reply, and what vLLM counted. Only one that goes `over_http` can take the lane."""
    processor, counted, queued = server.new_processor(byte_tokenizer()), [], []
    has_calls = "tools" in options

    async def outputs(request: Any) -> AsyncGenerator[Any, None]:
        params = request.to_sampling_params(99, {})
        queue = RequestOutputCollector(params.output_kind, "trial")
        server.add_request(processor, "trial", [0], params, queue)
        for time, step in enumerate(_steps(processor, _CALLS if has_calls else _OUTPUT, params)):
            stats = IterationStats()
            step.update(engine_core_timestamp=time, iteration_stats=stats)
            aborted = processor.process_outputs(**step).reqs_to_abort
            counted.append((stats.num_generation_tokens, stats.inter_token_latencies_iter, aborted))
            await _trials.settle()
            if output := queue.get_nowait():
                queued.append(output)
                yield output

    async def read() -> list[str]:
        parsers = server.parsers(byte_tokenizer(), "deepseek_r1", "hermes") if has_calls else {}
        events = server.stream_of(
            route, byte_tokenizer(), outputs, parsers, request_id="r", **options
        )
        check_use(patched, events in lanes)
        return await _trials.over_http(events) if over_http else [each async for each in events]

    def counts(name: str, value: Any) -> bool:
        """In Responses, detok leaves out the optional fields that stock gives as null or empty."""
        return route != "responses" or value not in (None, [])

    events = _trials.in_own_loop(read())
    check_use(patched, not over_http or len(queued) <= 2)  # the lane takes all but first and last
    return _trials.comparable(events, counts), counted
