"""What the suites of one run share: the workload, the workers, and the rows that are wanted."""

import functools
import os
import platform
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

import charts
import contenders
import corpus
import workload
from contenders import KERNELS, NEW, PEERS, TABLE
from report import Figure, Table, times
from timing import Job, Timing, fastest, race
from workers import Worker
from workload import REQUEST_IDS, Sample

# Jobs by row and column. A cell with several has ways to do the same work, and the fastest counts.
Rows = Mapping[str, Mapping[Any, Job | Sequence[Job]]]
Results = dict[str, dict[Any, Timing]]


@dataclass
class Setting:
    path: Path
    second_path: Path | None
    request_count: int
    rounds: int
    quick: bool
    peers: list[str]
    rows: str  # a regular expression
    other_build: Path | None
    output: Path
    charts: list[Path] = field(default_factory=list)
    _workers: dict[tuple[Any, ...], Worker] = field(default_factory=dict)
    _both_builds: dict[str, tuple[Timing, Timing]] = field(default_factory=dict)

    @functools.cached_property
    def texts(self) -> tuple[Sample, ...]:
        """Prose, code and CJK."""
        return samples(self.path, self.request_count)

    @functools.cached_property
    def mixed(self) -> Sample:
        requests = workload.mixed(list(self.texts))
        return Sample(requests.ids, requests.texts, self.path)

    def size(self, full: int) -> int:
        return full // 10 if self.quick else full

    def wants(self, row: str) -> bool:
        return re.search(self.rows, row.replace("`", "")) is not None

    def race(self, title: str, rows: Rows, rounds: int | None = None) -> Results:
        """Times the rows that are wanted, and detok's jobs among them on the other build too."""
        cells = {
            row: {column: [cell] if isinstance(cell, Job) else cell for column, cell in by.items()}
            for row, by in rows.items()
            if self.wants(row)
        }
        labels: dict[Job, str] = {}
        for row, by_column in cells.items():
            for column, jobs in by_column.items():
                for job in jobs:
                    labels.setdefault(job, row if column == TABLE else f"{row}: {column}")
        twins = {
            job: replace(job, other_build=True)
            for job in labels
            if self.other_build and job.name in KERNELS
        }
        side_by_side = [each for job in labels for each in (job, twins.get(job, job))]
        timings = race(title, side_by_side, rounds or self.rounds, self._worker_of)
        for job, twin in twins.items():
            self._both_builds[f"{title}: {labels[job]}"] = timings[job], timings[twin]
        return {
            row: {column: fastest([timings[job] for job in jobs]) for column, jobs in by.items()}
            for row, by in cells.items()
        }

    def draw(self, name: str, title: str, x_label: str, y_label: str, lines: Any) -> None:
        """Only whole tables get a chart."""
        if not self.rows:
            self.charts.append(self.output / f"{name}.png")
            title = f"{title} ({name_of(self.path)})"
            charts.draw(self.charts[-1], title, x_label, f"{y_label} (lower is better)", lines)

    def worker(self, name: str, beside: str = NEW, other_build: bool = False) -> Worker:
        """detok's own workers get tokenizers 1.0 by default, as a fresh install does."""
        worker = Worker(PEERS.get(name, PEERS[beside]), self.other_build if other_build else None)
        key = (name,) if name in PEERS else (beside, other_build)
        return self._workers.setdefault(key, worker)

    def _worker_of(self, job: Job) -> Worker:
        return self.worker(job.name, job.beside, job.other_build)

    def close(self) -> None:
        for worker in self._workers.values():
            worker.close()

    def against_other_build(self) -> Table:
        note = f"Above 1×, this build is slower than {self.other_build}. The slowest come first."
        columns = ["Row", "This, ns", "Other, ns", "Ratio", "Lowest round", "Highest round"]
        rows = []
        for label, (this, other) in self._both_builds.items():
            ratio = this.ns / other.ns
            if not np.isnan(ratio).any():
                ratios = map(times, (ratio, ratio.min(), ratio.max()))
                rows.append([label, nanoseconds(this), nanoseconds(other), *ratios])
        if not rows:
            raise ValueError(f"{self.other_build} ran none of these rows")
        rows.sort(key=lambda row: -row[3].median)
        return Table("Against another build", note, columns, rows)

    def describe(self) -> Table:
        rows = {
            "Vocabulary": _vocabulary(self.path),
            **({"Second vocabulary": _vocabulary(self.second_path)} if self.second_path else {}),
            "Requests of each text": f"{self.request_count:,}",
            "Rounds": str(self.rounds) + (", at smoke-test sizes" if self.quick else ""),
            "Peers": ", ".join(PEERS[peer].replace("==", " ") for peer in self.peers) or "none",
            "Machine": f"{_processor()}, {os.cpu_count()} cores, {platform.system()}",
            "Python": f"{platform.python_version()}, {platform.python_compiler()}",
        }
        return Table("Setting", "", ("What", "Value"), list(rows.items()))


def samples(path: Path, count: int, length: int = REQUEST_IDS) -> tuple[Sample, ...]:
    return tuple(workload.sample(path, kind, count, length) for kind in corpus.KINDS)


def nanoseconds(timing: Timing) -> Figure:
    return Figure(timing.ns, "{:.1f}" if np.median(timing.ns) < 100 else "{:,.0f}", timing.problem)


def name_of(path: Path) -> str:
    """Of the file, or of the model that it belongs to."""
    folders = (part.rpartition("--")[2] for part in path.parts if part.startswith("models--"))
    return path.stem if path.stem != "tokenizer" else next(folders, path.parent.name)


def _vocabulary(path: Path) -> str:
    return f"{name_of(path)}, {len(contenders.vocab(TABLE, path)):,} ids"


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())
