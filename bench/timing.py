"""Races jobs against each other: check the text first, then time them round by round."""

import gc
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from tqdm import tqdm

import loops
from contenders import EMPTY, KERNELS, NEW
from workers import Worker, WorkerError
from workload import Sample

CANNOT_RUN, DIFFERENT_TEXT = "cannot run", "different text"


@dataclass(frozen=True)
class Job:
    """One contender's loop, on one sample or several. Equal jobs are timed once."""

    name: str
    loop: Callable[..., str | None]
    samples: tuple[Sample, ...]
    arguments: tuple[Any, ...] = ()
    units: int | None = None  # times are per unit; None is per token of the sample
    beside: str = NEW  # the tokenizers that detok runs with
    exact: bool = True  # whether detok's text must be the sample's
    other_build: bool = False

    @property
    def is_checked(self) -> bool:
        """detok's failure ends the run. A peer's is reported in its place."""
        return self.name in KERNELS and not self.other_build


@dataclass
class Timing:
    by_sample: np.ndarray  # ns per unit, for each sample and round; NaN if the job could not run
    problem: str = ""

    @property
    def ns(self) -> np.ndarray:
        """For each round, the geometric mean over the samples."""
        return np.exp(np.log(self.by_sample).mean(axis=0))

    def of_sample(self, index: int) -> "Timing":
        return Timing(self.by_sample[index : index + 1], self.problem)


def fastest(timings: Sequence[Timing]) -> Timing:
    """On each sample, the rounds of the one with the lowest median."""
    medians = np.median([timing.by_sample for timing in timings], axis=2)
    winners = [timings[at] for at in np.nan_to_num(medians, nan=np.inf).argmin(axis=0)]
    rounds = np.array([winner.by_sample[index] for index, winner in enumerate(winners)])
    return Timing(rounds, max(winner.problem for winner in winners))


def race(
    title: str, jobs: Iterable[Job], rounds: int, worker_of: Callable[[Job], Worker]
) -> dict[Job, Timing]:
    timings = {job: Timing(np.full((len(job.samples), rounds), np.nan)) for job in jobs}
    total = sum(len(job.samples) for job in timings) * (rounds + 1)
    with tqdm(desc=title, total=total, leave=False, disable=None) as bar:
        for index in range(max((len(job.samples) for job in timings), default=0)):
            ready = []
            for job, timing in timings.items():
                if index < len(job.samples) and timing.problem != CANNOT_RUN:
                    timing.problem = _check(title, worker_of(job), job, index) or timing.problem
                    ready += [job] if timing.problem != CANNOT_RUN else []
                    bar.update()
            for round in range(rounds):
                for job in ready:
                    ns, _ = _call(worker_of(job), job, index, False)
                    units = job.units or job.samples[index].tokens
                    timings[job].by_sample[index, round] = ns / units
                    bar.update()
                ready.reverse()  # so that no job always inherits the same caches
            for worker in {worker_of(job) for job in timings}:
                if worker.holds:
                    worker.call(_forget)
                    worker.holds.clear()
    return timings


def _check(title: str, worker: Worker, job: Job, index: int) -> str:
    where = f"{job.name} in {title} ({job.loop.__name__})"
    try:
        _, right = _call(worker, job, index, True)
    except WorkerError as error:
        if job.is_checked:
            raise WorkerError(f"{where}: {error}") from None
        build = "The other build of " if job.other_build else ""
        tqdm.write(f"{build}{where} {CANNOT_RUN}: {error}", file=sys.stderr)
        return CANNOT_RUN
    if not right and job.is_checked and job.exact:
        raise WorkerError(f"{where} gives {DIFFERENT_TEXT}")
    return "" if right or job.name == EMPTY else DIFFERENT_TEXT


def _call(worker: Worker, job: Job, index: int, checked: bool) -> tuple[int, bool]:
    sample = job.samples[index]
    if id(sample) not in worker.holds:
        worker.call(_hold, id(sample), sample)
        worker.holds.add(id(sample))
    return worker.call(_run, job.loop, job.name, id(sample), job.arguments, checked)


# The rest runs in the workers.
_samples: dict[int, Sample] = {}


def _hold(key: int, sample: Sample) -> None:
    gc.disable()  # or a job would pay for scanning the inputs of the others
    _samples[key] = sample


def _run(loop: Any, name: str, key: int, arguments: Any, checked: bool) -> tuple[int, bool]:
    run, sample = loops.Run(checked), _samples[key]
    text = loop(run, name, sample, *arguments)
    return run.ns, checked and text in (None, "".join(sample.texts))


def _forget() -> None:
    _samples.clear()
    loops.forget()
    gc.enable()
