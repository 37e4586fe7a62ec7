"""vLLM's real `OutputProcessor.process_outputs`, stock and with the plugin.

Stats are on and each request has a queue, as in a server. No events are written, so this is the
gain where the plugin only decodes.
"""

import contextlib
import gc
import random
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm
from transformers import TokenizersBackend
from vllm.sampling_params import RequestOutputKind, SamplingParams
from vllm.tokenizers.hf import get_cached_tokenizer, maybe_make_thread_pool
from vllm.v1.engine import EngineCoreOutput, FinishReason
from vllm.v1.engine.output_processor import RequestOutputCollector
from vllm.v1.metrics.stats import IterationStats
from vllm.v1.outputs import LogprobsLists

from detok.integrations._common._hooks import applied
from detok.integrations.vllm._install import set_up
from detok.integrations.vllm._trial_server import add_request, new_processor, step_of
from report import Figure, Table, times
from workload import REQUEST_IDS, STOPS, Requests

TOP = 5
CASES = {"Plain": {}, "4 stop strings": {"stop": list(STOPS)}, "Top-5 logprobs": {"logprobs": TOP}}

Step = dict[str, Any]  # the arguments of process_outputs


def tables(path: Path, texts: dict[str, Requests], rounds: int) -> Iterator[Table]:
    tokenizer = get_cached_tokenizer(TokenizersBackend(tokenizer_file=str(path)))
    tokenizer = maybe_make_thread_pool(tokenizer)  # as a server holds it
    if off := set_up().off:
        raise SystemExit(f"detok is not all on: {off}")
    kind, requests = [*texts.items()][-1]
    if rounds == 1:  # a smoke test
        requests = Requests(requests.ids[:32], requests.texts[:32])
    table = Table(
        "vLLM's output processor",
        f"CPU µs for each request and step, with {len(requests.ids)} requests of {kind}.",
        ("Case", "Ids a step", "Stock, µs", "detok, µs", "Stock over detok"),
    )
    runs = [(name, size) for name in CASES for size in (1, 4)]
    for name, size in tqdm(runs, desc=table.title, leave=False, disable=None):
        steps = _steps(requests, size, "logprobs" in CASES[name])
        _check(tokenizer, requests, CASES[name], steps)
        stock, ours = _race(tokenizer, requests, CASES[name], steps, rounds)
        figures = [Figure(each, "{:.1f}") for each in (stock, ours)]
        table.rows.append([name, str(size), *figures, times(stock / ours)])
    yield table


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
            lists = None
            if logprobs:
                rows = np.array([[id, id, *seeded.choices(pool, k=TOP - 1)] for id in ids])
                scores = (rows % 97 / -8).astype(np.float32)
                lists = LogprobsLists(rows, scores, np.ones(size, np.int64))
            step.append((EngineCoreOutput(str(index), ids, finish_reason=finish), lists))
        steps.append(step_of(step))
    return steps


@contextlib.contextmanager
def _running(
    is_stock: bool, tokenizer: Any, requests: Requests, options: dict[str, Any]
) -> Iterator[Callable[[Step], list[Any]]]:
    """Gives a function that processes a step, and takes each request's output from its queue."""

    def process(step: Step) -> list[Any]:
        processor.process_outputs(
            **step, engine_core_timestamp=1.0, iteration_stats=IterationStats()
        )
        return [queue.get_nowait() for queue in queues]

    with applied(set_up().stock if is_stock else ()):
        processor, queues = new_processor(tokenizer), []
        for index in range(len(requests.ids)):
            params = SamplingParams(output_kind=RequestOutputKind.DELTA, **options)
            queues.append(RequestOutputCollector(params.output_kind, str(index)))
            add_request(processor, str(index), requests.ids[index - 1], params, queues[-1])
        yield process


def _check(tokenizer: Any, requests: Requests, options: dict[str, Any], steps: list[Step]) -> None:
    results = []
    for is_stock in (True, False):
        texts, rest = [""] * len(requests.ids), []
        with _running(is_stock, tokenizer, requests, options) as process:
            for step in steps:
                outputs = [each.outputs[0] for each in process(step)]
                texts = [text + each.text for text, each in zip(texts, outputs, strict=True)]
                rest.append(
                    hash(repr([(o.token_ids, o.logprobs, o.finish_reason) for o in outputs]))
                )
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
            with _running(side == 0, tokenizer, requests, options) as process:
                gc.collect()
                start = time.process_time_ns()
                for step in steps:
                    process(step)
                spent[side, round] = time.process_time_ns() - start
            del process
    gc.unfreeze()
    return spent / (1000 * len(steps) * len(requests.ids))
