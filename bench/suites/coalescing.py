"""What taking one chunk per update saves over taking one per id."""

from collections.abc import Iterator
from typing import Any

import detok
import loops
import probe
from contenders import KERNELS, TABLE, vocab
from loops import Run, updates_of
from report import Figure, Table
from setting import Setting, nanoseconds
from timing import Job
from workload import Sample


def run(setting: Setting) -> Iterator[Table]:
    forms = {"Per id": _chunk_per_id, "Per update": _chunk_per_update, "`update`": loops.updates}
    rows = {}
    for kernel, name in KERNELS.items():
        sample = setting.mixed if kernel == TABLE else setting.mixed.part(4)
        for size in (1, 2, 4, 8, 16):
            jobs = {form: Job(kernel, loop, (sample,), (size,)) for form, loop in forms.items()}
            rows[f"{size}, {name} kernel"] = jobs
    columns = [f"{form}, {unit}" for unit in ("ns", "allocations") for form in forms]
    table = Table("Coalescing", "", ["Ids per update", *columns])
    for name, row in setting.race(table.title, rows).items():
        counts = [setting.worker(TABLE).call(_allocations, job) for job in rows[name].values()]
        figures = [Figure(count, "{:.2f}") for count in counts]
        table.rows.append([name, *map(nanoseconds, row.values()), *figures])
    yield table


def _chunk_per_id(run: Run, kernel: str, sample: Sample, size: int) -> str:
    loaded, requests = vocab(kernel, sample.path), updates_of(sample, size)
    with run:
        for updates in requests:
            stream, deltas = detok.DecodeStream(loaded), []
            for update in updates:
                delta = ""
                for id in update:
                    stream.push_token(id)
                    if chunk := stream.next_chunk():
                        delta += chunk
                deltas.append(delta)
            deltas.append(stream.flush())
            run.keep(deltas)
    return run.text()


def _chunk_per_update(run: Run, kernel: str, sample: Sample, size: int) -> str:
    loaded, requests = vocab(kernel, sample.path), updates_of(sample, size)
    with run:
        for updates in requests:
            stream, deltas = detok.DecodeStream(loaded), []
            for update in updates:
                for id in update:
                    stream.push_token(id)
                deltas.append(stream.next_chunk() or "")
            deltas.append(stream.flush())
            run.keep(deltas)
    return run.text()


def _allocations(job: Job) -> float:
    """Per token."""

    def work() -> Any:
        return job.loop(Run(), job.name, *job.samples, *job.arguments)

    work()  # prepares the input
    count = probe.extension().count_allocations(work)
    loops.forget()
    return count / job.samples[0].tokens
