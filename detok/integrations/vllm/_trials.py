"""The fixed requests that each hook must answer as stock does.

They stay clear of the documented differences: the prompt and the output end on whole characters,
and a stop string has one character, so stock holds nothing back for it.
"""

import asyncio
import functools
import json
import tempfile
from collections.abc import AsyncGenerator, Iterator
from typing import Any

from detok.integrations._common._hooks import Unfit
from detok.integrations._common._socket import lanes
from detok.integrations._common._trial_http import in_own_loop, read_events, served, settle
from detok.integrations.vllm import _trial_server as server
from detok.integrations.vllm._decoders import LogprobDecoder, RequestDetokenizer

_OUTPUT = '<think>Hm, é.</think>A "b"\n<|end|>龘 c! d'
_CALL = '<tool_call>\n{"name": "f", "arguments": {"a": "é b"}}\n</tool_call>'
_CALLS = f"<think>Hm.</think>Let me see.{_CALL}\n{_CALL}"
_TOOLS = [{"type": "function", "function": {"name": "f"}}]
_GROUP_SIZES = (1, 1, 1, 3, 1, 2)
_USAGE = {"include_usage": True, "continuous_usage_stats": True}
_VARY_BY_CHANCE = ("id", "item_id", "call_id", "created", "created_at", "completed_at", "signature")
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


def pairing(patched: bool) -> object:
    """With the hook, text that comes late for a stop string parses as if there were none."""
    from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest

    request = ChatCompletionRequest(messages=[], stop=["m?"] * patched)
    parser = server.parsers(_tokenizer(), "deepseek_r1", None)["parser_cls"](_tokenizer())
    texts = ["<think>", "H", *(["", "m</think>"] if patched else ["m", "</think>"]), "A"]
    deltas = [
        parser.parse_delta(text, [id], request, prompt_token_ids=[0], finished=text == "A")
        for text, id in zip(texts, _tokenizer().encode("".join(texts)), strict=True)
    ]
    fields = ("reasoning", "content")
    return ["".join(getattr(delta, name, None) or "" for delta in deltas) for name in fields]


def chat(patched: bool) -> object:
    detailed: dict[str, Any] = {"logprobs": True, "top_logprobs": 2, "return_token_ids": True}
    return [
        _events(patched, "chat", echo=True, stream_options={"include_usage": True}),
        _events(patched, "chat", **detailed, stream_options=_USAGE, n=2),
        _events(patched, "chat", _CALLS, tools=_TOOLS, stream_options=_USAGE),
        _events(patched, "chat", _CALLS, tools=_TOOLS, include_reasoning=False),
    ]


def completions(patched: bool) -> object:
    return [
        _events(patched, "completions", stream_options={"include_usage": True}),
        _events(patched, "completions", logprobs=0, return_token_ids=True, n=2),
        _events(patched, "completions", logprobs=2, stream_options=_USAGE),
    ]


def messages(patched: bool) -> object:
    return [_events(patched, "messages"), _events(patched, "messages", _CALLS, tools=_TOOLS)]


def responses(patched: bool) -> object:
    tools = [{"type": "function", "name": "f", "parameters": {}}]
    return [_events(patched, "responses"), _events(patched, "responses", _CALLS, tools=tools)]


def lane(patched: bool) -> object:
    return in_own_loop(_two_requests(patched, {"stop": ["!"]}))


def lane_logprobs(patched: bool) -> object:
    return in_own_loop(_two_requests(patched, {"logprobs": True, "top_logprobs": 2}))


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


def _groups(output: str) -> Iterator[tuple[list[int], bool]]:
    """Each step's ids, and whether it is the last."""
    left, count = _tokenizer().encode(output), 0
    while left:
        size = _GROUP_SIZES[count % len(_GROUP_SIZES)]
        ids, left, count = left[:size], left[size:], count + 1
        yield ids, not left


def _rivals(id: int) -> list[int]:
    return [id, id - id % 2, (id + 1) % 256]


def _engine_steps(name: str, output: str, with_logprobs: bool) -> Iterator[tuple[Any, Any]]:
    import numpy as np
    from vllm.v1.engine import EngineCoreOutput, FinishReason
    from vllm.v1.outputs import LogprobsLists

    for ids, is_last in _groups(output):
        rows = np.array([*map(_rivals, ids)], np.int32)
        lists = LogprobsLists(rows, (rows / -7).astype(np.float32), np.ones(len(ids), np.int32))
        step = EngineCoreOutput(name, ids, finish_reason=FinishReason.LENGTH if is_last else None)
        yield step, lists if with_logprobs else None


def _decode(kind: str, **options: Any) -> tuple[Any, list[str]]:
    from vllm.sampling_params import RequestOutputKind, SamplingParams

    params = SamplingParams(output_kind=RequestOutputKind[kind], max_tokens=99, **options)
    processor = server.new_processor(_tokenizer(), stats=False)
    processor.add_request(server.new_request("trial", [0], params), None)
    state, results = processor.request_states["trial"], []
    for step in _engine_steps("trial", _OUTPUT, "logprobs" in options):
        processed = server.process(processor, [step])
        for each in processed.request_outputs:  # a `CompletionOutput`'s repr leaves fields out
            [output] = each.outputs
            results.append(repr([getattr(output, name) for name in output.__dataclass_fields__]))
        results += processed.reqs_to_abort
    return state, results


def _events(patched: bool, route: str, output: str = _OUTPUT, **options: Any) -> object:
    """The first tier needs no output processor, so its trials make the outputs themselves."""
    from vllm import CompletionOutput, RequestOutput
    from vllm.logprobs import Logprob

    def row(id: int) -> dict[int, Any]:
        return {each: Logprob(each / -7, 1, f"<{each}>") for each in _rivals(id)}

    async def outputs(request: Any) -> AsyncGenerator[Any, None]:
        for ids, is_last in _groups(output):
            for index in range(count := options.get("n", 1)):
                rows = [*map(row, ids)] if "logprobs" in options else None
                completion = CompletionOutput(index, _tokenizer().decode(ids), [*ids], None, rows)
                completion.finish_reason = "stop" if is_last else None
                finished = is_last and index == count - 1
                yield RequestOutput("trial", "Hello", [0], None, [completion], finished)

    async def read() -> object:
        parsers = (
            server.parsers(_tokenizer(), "deepseek_r1", "hermes") if "tools" in options else {}
        )
        events = server.stream_of(route, _tokenizer(), outputs, parsers, **options)
        if patched and events not in lanes:
            raise Unfit(_BYPASSED)
        return _parsed([event async for event in events], route == "responses")

    return in_own_loop(read())


async def _two_requests(patched: bool, options: dict[str, Any]) -> object:
    """One can take the lane. The other follows it in each step, and is left to stock."""
    from vllm.v1.engine.output_processor import RequestOutputCollector
    from vllm.v1.metrics.stats import IterationStats

    processor, queued = server.new_processor(_tokenizer()), []

    async def outputs(request: Any) -> AsyncGenerator[Any, None]:
        name, params = request.request_id, request.to_sampling_params(99, {})
        queue = RequestOutputCollector(params.output_kind, name)
        processor.add_request(server.new_request(name, [0], params), None, queue=queue)
        while True:
            output = await queue.get()
            queued.append(name)
            yield output
            if output.finished:
                return

    def stream(name: str, **more: Any) -> Any:
        return server.stream_of(
            "chat", _tokenizer(), outputs, {}, request_id=name, **options, **more
        )

    unknown = {"return_tokens_as_token_ids": True, "routed_experts_prompt_start": 1}
    async with (
        served(stream("lane")) as first,
        served(stream("stock", **unknown)) as second,
    ):
        readers = [asyncio.to_thread(read_events, each) for each in (first, second)]
        reading = asyncio.gather(*readers)
        while len(processor.request_states) < 2 and not reading.done():
            await settle()
        replies = {"lane": _OUTPUT, "stock": _OUTPUT.replace(" ", "_")}
        scripts = [_engine_steps(*reply, "logprobs" in options) for reply in replies.items()]
        counted = []
        for time, step in enumerate(zip(*scripts, strict=True)):
            stats = IterationStats()
            done = server.process(processor, step, time, stats)
            counted += [stats.num_generation_tokens, stats.inter_token_latencies_iter]
            counted += done.reqs_to_abort
            await settle()
        events = [*map(_parsed, await reading)]
    if patched and queued.count("lane") > 2:
        raise Unfit(_BYPASSED)
    return events, counted


def _parsed(events: list[str], is_lenient: bool = False) -> list[object]:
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
