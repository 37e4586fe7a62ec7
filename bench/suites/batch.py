"""Many live requests, and an engine step that gives each one id, as a numpy array."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

import detok
import loops
from comparisons import beside_peers
from contenders import IREE, NEW, SPLINTR, TABLE, contender, vocab
from loops import Run
from report import Table
from setting import Setting, samples
from timing import Job
from workload import REQUEST_IDS, STOP_SETS, Sample, split

SIZES = {size: f"`update_batch`, {size:,} requests" for size in (64, 256, 1024, 4096, 16384)}
USUAL = 1024
FEWEST_STEPS = 4


def run(setting: Setting) -> Iterator[Table]:
    peers = [peer for peer in setting.peers if peer in (NEW, SPLINTR, IREE)]

    def row(size: int, loop: Any, *arguments: Any) -> dict[str, Job]:
        # The same amount of text at each size, so a bigger batch has shorter requests.
        tokens = setting.request_count * REQUEST_IDS
        length = max(FEWEST_STEPS, min(REQUEST_IDS, tokens // size))
        texts = samples(setting.path, max(1, tokens // length // size) * size, length)
        others = {name: Job(name, _step_each, texts, (size,)) for name in peers}
        return {TABLE: Job(TABLE, loop, texts, (size, *arguments)), **others}

    rows = {name: (size, update_batch) for size, name in SIZES.items()}
    for kind, stops in STOP_SETS.items():
        rows[f"{SIZES[USUAL]}, {kind} stops"] = (USUAL, update_batch, stops)
    rows[f"A loop of `update`, {USUAL:,} requests"] = (USUAL, _update_each)
    rows[f"A loop of `step`, {USUAL:,} streams"] = (USUAL, _step_each)
    wanted = {name: row(*arguments) for name, arguments in rows.items() if setting.wants(name)}
    results = setting.race("Batch", wanted)
    yield beside_peers("A whole batch", results)
    lines = {
        name: {size: results[row][name].ns for size, row in SIZES.items() if row in results}
        for name in (TABLE, *peers)
    }
    setting.draw("batch", "One id for each live request", "live requests", "ns per token", lines)


@loops.prepared
def _batches(sample: Sample, size: int) -> list[list[np.ndarray]]:
    """For each batch of `size` requests, its steps."""
    return [list(np.array(batch).T.copy()) for batch in split(sample.ids, size)]


def _by_request(run: Run, ends: Sequence[str | None]) -> str:
    """The text of one batch, whose steps are taken out of the run."""
    if not run.checked:
        return ""
    steps = [run.kept.popleft() for _ in range(len(run.kept))]
    return "".join(chunk or "" for chunks in zip(*steps, ends, strict=True) for chunk in chunks)


def update_batch(run: Run, kernel: str, sample: Sample, size: int, stops: Any = ()) -> str:
    loaded, text = vocab(kernel, sample.path), ""
    for steps in _batches(sample, size):
        requests = [detok.Detokenizer(loaded, stop=stops) for _ in range(size)]
        with run:
            for ids in steps:
                run.keep(detok.update_batch(requests, ids)[0])
        text += _by_request(run, [request.finish() for request in requests])
    return text


def _update_each(run: Run, kernel: str, sample: Sample, size: int) -> str:
    loaded, text = vocab(kernel, sample.path), ""
    for steps in _batches(sample, size):
        requests = [detok.Detokenizer(loaded) for _ in range(size)]
        with run:
            for ids in steps:
                run.keep([each.update(id) for each, id in zip(requests, ids.tolist(), strict=True)])
        text += _by_request(run, [request.finish() for request in requests])
    return text


def _step_each(run: Run, name: str, sample: Sample, size: int) -> str:
    library, text = contender(name, sample.path, False, size), ""
    for steps in _batches(sample, library.most_streams or size):
        streams = [library.begin(False) for _ in steps[0]]
        live = [step for step, _ in streams]
        with run:
            for ids in steps:
                if library.needs_sequence:
                    run.keep([step((id,)) for step, id in zip(live, ids.tolist(), strict=True)])
                else:
                    run.keep([step(id) for step, id in zip(live, ids.tolist(), strict=True)])
        text += _by_request(run, [flush() if flush else None for _, flush in streams])
    return text
