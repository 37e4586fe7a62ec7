"""vLLM's real `OutputProcessor.process_outputs`, stock and with the plugin."""

import gc
import random
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm
from transformers import TokenizersBackend
from vllm.sampling_params import RequestOutputKind, SamplingParams
from vllm.tokenizers.hf import get_cached_tokenizer, maybe_make_thread_pool
from vllm.v1.engine import EngineCoreOutput, EngineCoreRequest, FinishReason
from vllm.v1.engine.output_processor import OutputProcessor
from vllm.v1.outputs import LogprobsLists

from detok.integrations.vllm._hooks import replacements
from report import Figure, Table, Target, times
from workload import REQUEST_IDS, STOPS, Requests

REQUESTS = 256
TOP = 5
# The options, and the least speed-up for each number of ids in an update.
CASES = {
    "Plain": ({}, {1: 1.2, 4: 1.7}),
    "4 stop strings": ({"stop": list(STOPS)}, {1: 1.5, 4: 2.0}),
    "Top-5 logprobs": ({"logprobs": TOP}, {1: 3.0, 4: 4.0}),
}
PLUGIN = replacements()
STOCK = [(owner, name, vars(owner)[name]) for owner, name, _ in PLUGIN]

Step = list[EngineCoreOutput]


def tables(path: Path, texts: dict[str, Requests], rounds: int) -> Iterator[Table]:
    tokenizer = get_cached_tokenizer(TokenizersBackend(tokenizer_file=str(path)))
    tokenizer = maybe_make_thread_pool(tokenizer)  # as a server holds it
    for kind, requests in texts.items():
        table = Table(
            f"vLLM's output processor, {kind}",
            f"{REQUESTS} requests with delta output. CPU µs for each request and update.",
            ("Case", "Ids per update", "Stock", "detok", "Target", "Stock over detok"),
        )
        runs = [(name, size) for name, (_, goals) in CASES.items() for size in goals]
        for name, size in tqdm(runs, desc=table.title, leave=False, disable=None):
            options, goals = CASES[name]
            steps = _steps(requests, size, "logprobs" in options)
            _check(tokenizer, requests, options, steps)
            stock, ours = _race(tokenizer, requests, options, steps, rounds)
            target = Target(f"{name}, {size}", times(stock / ours), at_least=goals[size])
            figures = [Figure(each, "{:.1f}") for each in (stock, ours)]
            table.rows.append([name, str(size), *figures, target.goal, target])
        yield table


def _use(hooks: list[tuple[Any, str, Any]]) -> None:
    for hook in hooks:
        setattr(*hook)


def _steps(requests: Requests, size: int, logprobs: bool) -> list[Step]:
    """What the engine would send. The rivals in logprobs are ids from the same text."""
    seeded = random.Random(0)
    pool = [id for ids in requests.ids for id in ids]
    steps = []
    for start in range(0, REQUEST_IDS, size):
        finish = FinishReason.LENGTH if start + size == REQUEST_IDS else None
        step = []
        for index, request in enumerate(requests.ids):
            ids = request[start : start + size]
            step.append(EngineCoreOutput(str(index), ids, finish_reason=finish))
            if logprobs:
                rows = np.array([[id, id, *seeded.choices(pool, k=TOP - 1)] for id in ids])
                scores = (rows % 97 / -8).astype(np.float32)
                step[-1].new_logprobs = LogprobsLists(rows, scores, np.ones(size, np.int64))
        steps.append(step)
    return steps


def _processor(hooks: list, tokenizer: Any, requests: Requests, options: dict[str, Any]) -> Any:
    _use(hooks)
    processor = OutputProcessor(tokenizer, collect_stats=False)
    for index in range(REQUESTS):
        params = SamplingParams(output_kind=RequestOutputKind.DELTA, **options)
        prompt = list(requests.ids[index - 1])
        request = EngineCoreRequest(str(index), prompt, None, params, None, 0, None, None, None)
        request.external_req_id = request.request_id
        processor.add_request(request, None)
    return processor


def _check(tokenizer: Any, requests: Requests, options: dict[str, Any], steps: list[Step]) -> None:
    results = []
    for hooks in (STOCK, PLUGIN):
        processor = _processor(hooks, tokenizer, requests, options)
        texts, rest = [""] * REQUESTS, []
        for step in steps:
            outputs = [each.outputs[0] for each in processor.process_outputs(step).request_outputs]
            texts = [text + each.text for text, each in zip(texts, outputs, strict=True)]
            rest.append(hash(repr([(o.token_ids, o.logprobs, o.finish_reason) for o in outputs])))
        results.append((texts, rest))
    if results[0] != results[1]:
        raise SystemExit(f"detok and stock vLLM give different outputs with {options}")


def _race(
    tokenizer: Any, requests: Requests, options: dict[str, Any], steps: list[Step], rounds: int
) -> np.ndarray:
    """One side's requests are alive at a time, or the collector would bill it for the other's."""
    spent = np.zeros((2, rounds))
    gc.collect()
    gc.freeze()  # as vLLM does after start-up; the collector stays on
    for round in range(rounds):
        for side in (0, 1) if round % 2 else (1, 0):
            processor = _processor((STOCK, PLUGIN)[side], tokenizer, requests, options)
            gc.collect()
            start = time.process_time_ns()
            for step in steps:
                processor.process_outputs(step)
            spent[side, round] = time.process_time_ns() - start
    gc.unfreeze()
    return spent / (1000 * len(steps) * REQUESTS)
