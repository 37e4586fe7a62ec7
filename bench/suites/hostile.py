"""Time on hostile ids: it must stay linear, and close to that of prose."""

import json
from collections.abc import Iterator

import numpy as np

import hostile_inputs
import loops
from contenders import KERNELS, TABLE, WINDOW
from hostile_inputs import LONG_STOP, STRAY_BYTES, Input
from loops import BARE
from report import Cell, Figure, Table
from setting import Setting, nanoseconds
from timing import Job
from workload import Sample

CHART_LENGTHS = (100, 300, 1000, 3000, 10_000, 30_000, 100_000)
CHART_PATIENCE_MS = 100


def run(setting: Setting) -> Iterator[Table]:
    prose = [id for ids in setting.texts[0].ids for id in ids]
    inputs = {
        name if input.path == setting.path else f"{name} †": input
        for name, input in hostile_inputs.inputs(setting.path, prose).items()
    }
    # On a broken run of byte fallback, detok differs from tokenizers by design.
    decoder = json.dumps(json.loads(setting.path.read_bytes()).get("decoder"))
    exact = "bytefallback" not in decoder.lower().replace("_", "")
    yield _growth(setting, {n: input for n, input in inputs.items() if setting.wants(n)}, exact)
    if not setting.rows and not setting.other_build:
        _chart(setting, next(inputs[name] for name in inputs if STRAY_BYTES in name), exact)


def _length(setting: Setting, input: Input, name: str) -> int:
    """n. Repeats of a character's 2 or 3 ids must fill it exactly."""
    if input.one_update:
        return setting.size(100_000 if name == TABLE else 10_000)
    if any(len(stop) == LONG_STOP for stop in input.stops):
        return setting.size(30_000)
    return {TABLE: setting.size(30_000), WINDOW: setting.size(3000)}.get(name, 120)


def _job(name: str, input: Input, sample: Sample, exact: bool) -> Job:
    size = len(sample.ids[0]) if input.one_update else 1
    if name in KERNELS and (input.stops or input.one_update):
        return Job(name, loops.long_updates, (sample,), (size, input.stops), exact=exact)
    return Job(name, loops.steps, (sample,), (size if size > 1 else BARE, True), exact=exact)


def _growth(setting: Setting, inputs: dict[str, Input], exact: bool) -> Table:
    """Ten streams of n ids beside one of 10n, so that both take long enough to time."""
    names = [*KERNELS, *setting.peers]
    rows = {
        row: {
            f"{name}, {scale}n": _job(
                name, input, input.sample(10 // scale, scale * _length(setting, input, name)), exact
            )
            for name in (KERNELS if input.stops else names)
            for scale in (1, 10)
        }
        for row, input in inputs.items()
    }
    own = ["Table, ns", "Table, growth", "Window, ns", "Window, growth"]
    table = Table("Hostile input", "", ["Input", *own, *setting.peers])
    for row, timings in setting.race(table.title, rows).items():
        cells: list[Cell] = [row]
        for name in names:
            if f"{name}, 1n" not in timings:
                cells.append("")
                continue
            short, long = timings[f"{name}, 1n"], timings[f"{name}, 10n"]
            growth = 10 * long.ns / short.ns
            if name in KERNELS:
                cells += [nanoseconds(long), Figure(growth, "{:.1f}×")]
            else:
                cells.append(Figure(growth, "{:.0f}×", long.problem or short.problem))
        table.rows.append(cells)
    return table


def _chart(setting: Setting, input: Input, exact: bool) -> None:
    running = [*KERNELS, *setting.peers]
    lines: dict[str, dict[int, np.ndarray]] = {name: {} for name in running}
    for length in CHART_LENGTHS[: 3 if setting.quick else None]:
        sample = input.sample(1, length)
        jobs = {name: _job(name, input, sample, exact) for name in running}
        [timings] = setting.race("Invalid bytes", {"": jobs}, min(setting.rounds, 3)).values()
        for name, timing in timings.items():
            lines[name][length] = timing.ns * sample.tokens / 1e6
        running = [name for name in running if np.median(lines[name][length]) <= CHART_PATIENCE_MS]
    title = "Streaming a run of invalid bytes"
    setting.draw("invalid-bytes", title, "ids in the run", "ms for the run", lines)
