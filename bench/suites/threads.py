"""How much more work two threads do than one, with one `Vocab`, by the wall clock."""

import pickle
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import loops
from contenders import TABLE
from loops import Run
from report import Table, times
from setting import Setting, nanoseconds
from suites.batch import update_batch
from timing import Job
from workers import CORES, use_cores
from workload import Sample


def run(setting: Setting) -> Iterator[Table]:
    has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()
    title = "Two threads, " + ("with the GIL" if has_gil else "free-threaded")
    work = f"On Python {sys.version_info.major}.{sys.version_info.minor}{'' if has_gil else 't'}"
    table = Table(title, "", [work, "One thread, ns", "Two threads, ns", "Gain"])
    sample = setting.mixed
    # Each with the repeats that make it last long enough for the wall clock.
    works = {
        "`decode_batch`": (40, loops.decode_batch),
        "`update_batch`": (10, update_batch, len(sample.ids)),
        "`update`, 1 id": (4, loops.updates, 1),
    }
    rows = {
        name: {
            f"threads={count}": Job(
                TABLE, _in_threads, (sample,), (count, *work), count * work[0] * sample.tokens
            )
            for count in (1, 2)
        }
        for name, work in works.items()
    }
    for name, row in setting.race(title, rows).items():
        one, two = row.values()
        table.rows.append([name, nanoseconds(one), nanoseconds(two), times(one.ns / two.ns)])
    yield table


def _in_threads(
    run: Run, kernel: str, sample: Sample, count: int, repeats: int, loop: Any, *arguments: Any
) -> str:
    text = loop(Run(checked=True), kernel, sample, *arguments) if run.checked else ""
    together, stored = threading.Barrier(count, timeout=60), pickle.dumps(sample)

    def work(_: int) -> tuple[int, int]:
        use_cores(CORES)
        own = pickle.loads(stored)  # ids that two threads shared would have contended counts
        loop(Run(), kernel, own, *arguments)
        together.wait()
        start = time.perf_counter_ns()
        for _ in range(repeats):
            loop(Run(), kernel, own, *arguments)
        return start, time.perf_counter_ns()

    with ThreadPoolExecutor(count) as pool:
        starts, ends = zip(*pool.map(work, range(count)), strict=True)
    run.ns = max(ends) - min(starts)
    loops.forget()
    return text
