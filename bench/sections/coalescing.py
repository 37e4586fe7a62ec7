"""What taking one chunk per update saves over taking one per id."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import detok
import loops
import probe
from contenders import KERNELS, TABLE, vocab
from report import Figure, Table, Target, nanoseconds
from setting import Setting
from timing import Job, drain, race

PER_ID, PER_UPDATE, UPDATE = "`next_chunk` per id", "`next_chunk` per update", "`update`"
MEASURES = ("CPU time", "Throughput", "Allocations")
PERCENT = "{:+.1f}%"
# The changes that vLLM's Rust frontend reported, in percent. One id must be flat, within noise.
TARGETS = {
    1: (5.0, -5.0, 1.0),
    2: (-10.7, 12.0, -14.2),
    4: (-16.9, 20.4, -18.3),
    8: (-19.9, 24.9, -18.2),
    16: (-20.9, 26.4, -18.3),
}


def run(setting: Setting) -> Iterator[Table]:
    for kernel, title in KERNELS.items():
        yield from _kernel_tables(setting, kernel, f"Coalescing, {title} kernel")


def _kernel_tables(setting: Setting, kernel: str, title: str) -> Iterator[Table]:
    worker, requests = setting.worker(kernel), setting.mixed
    forms = {PER_ID: _chunk_per_id, PER_UPDATE: _chunk_per_update, UPDATE: loops.updates}
    jobs = {
        (size, form): Job(
            worker,
            loop,
            (kernel, setting.path, requests.ids, size),
            requests.tokens,
            requests.texts,
        )
        for size in TARGETS
        for form, loop in forms.items()
    }
    timings = race(title, jobs, setting.rounds)
    counts = {key: worker.call(_allocations, job.loop, job.arguments) for key, job in jobs.items()}

    costs = Table(
        title,
        "The requests are prose, code and CJK in turn. Allocations are calls to Python's "
        "allocators, counted by a hook; what a tokenizer allocates in Rust is not seen.",
        ["Ids per update", "Form", "ns per token", "Million tokens/s", "Allocations per token"],
    )
    changes = Table(
        f"{title}: change from {PER_ID}", "", ["Ids per update", "Form", *MEASURES, "Targets"]
    )
    for (size, form), timing in timings.items():
        allocations = Figure(counts[size, form] / requests.tokens, "{:.3f}")
        speed = Figure(1000 / timing.ns, "{:.2f}")
        costs.rows.append([str(size), form, nanoseconds(timing), speed, allocations])
        if form == PER_ID:
            continue
        time = timing.ns / timings[size, PER_ID].ns
        ratios = (time, 1 / time, counts[size, form] / counts[size, PER_ID])
        figures = [Figure(100 * (ratio - 1), PERCENT) for ratio in ratios]
        if kernel == TABLE:
            goals = ", ".join(map(PERCENT.format, TARGETS[size]))
            changes.rows.append([str(size), form, *_targets(size, form, figures), goals])
        else:
            changes.rows.append([str(size), form, *figures, "none"])
    yield costs
    yield changes


def _targets(size: int, form: str, figures: list[Figure]) -> list[Target]:
    return [
        Target(
            f"Coalescing, {form} of {size}: {measure}",
            figure,
            **{"at_least" if measure == "Throughput" else "at_most": goal},
        )
        for measure, figure, goal in zip(MEASURES, figures, TARGETS[size], strict=True)
    ]


def _chunk_per_id(kernel: str, path: Path, requests: loops.Ids, size: int) -> loops.Work:
    loaded, calls = vocab(kernel, path), [loops.split(ids, size) for ids in requests]

    def work() -> loops.Chunks:
        for updates in calls:
            stream, deltas = detok.DecodeStream(loaded), []
            for update in updates:
                delta = ""
                for id in update:
                    stream.push_token(id)
                    if chunk := stream.next_chunk():
                        delta += chunk
                deltas.append(delta)
            deltas.append(stream.flush())
            yield deltas

    return work


def _chunk_per_update(kernel: str, path: Path, requests: loops.Ids, size: int) -> loops.Work:
    loaded, calls = vocab(kernel, path), [loops.split(ids, size) for ids in requests]

    def work() -> loops.Chunks:
        for updates in calls:
            stream, deltas = detok.DecodeStream(loaded), []
            for update in updates:
                for id in update:
                    stream.push_token(id)
                deltas.append(stream.next_chunk() or "")
            deltas.append(stream.flush())
            yield deltas

    return work


def _allocations(loop: Callable[..., loops.Work], arguments: tuple[Any, ...]) -> int:
    chunks = loop(*arguments)()
    return probe.extension().count_allocations(lambda: drain(chunks))
