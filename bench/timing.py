"""Races jobs against each other: check the text first, then time them round by round."""

import gc
import time
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from tqdm import tqdm

import loops
from workers import PEERS, Worker, WorkerError

Key = TypeVar("Key", bound=Hashable)
DIFFERENT_TEXT = "gives different text"


@dataclass(frozen=True)
class Job:
    worker: Worker
    loop: Callable[..., loops.Work]
    arguments: tuple[Any, ...]
    units: int  # tokens, as a rule: the times are per unit
    expected: list[str] | None = None
    to_texts: Callable[..., list[str]] = loops.texts


@dataclass
class Timing:
    ns: np.ndarray  # per unit, one for each round; NaN if the job could not run
    problem: str = ""

    @property
    def median(self) -> float:
        return float(np.median(self.ns))

    @property
    def ran(self) -> bool:
        return not np.isnan(self.median)


def race(title: str, jobs: dict[Key, Job], rounds: int, exact: bool = True) -> dict[Key, Timing]:
    """A peer's failure goes in its Timing. detok's is raised, as is its wrong text if `exact`."""
    timings = {key: Timing(np.full(rounds, np.nan)) for key in jobs}
    with tqdm(desc=title, total=len(jobs) * (rounds + 1), leave=False, disable=None) as bar:
        ready = []
        for key, job in jobs.items():
            is_peer = job.worker.name in PEERS
            try:
                texts = job.worker.call(_prepare, key, job.loop, job.arguments, job.to_texts)
            except WorkerError as error:
                if not is_peer:
                    raise
                timings[key].problem = f"cannot run ({error})"
                bar.update(rounds + 1)
                continue
            if job.expected is not None and texts != job.expected:
                if exact and not is_peer:
                    raise WorkerError(f"{job.worker.name} {DIFFERENT_TEXT} in {title}: {key}")
                timings[key].problem = DIFFERENT_TEXT
            ready.append(key)
            bar.update()
        for round in range(rounds):
            for key in ready:
                timings[key].ns[round] = jobs[key].worker.call(_time, key) / jobs[key].units
                bar.update()
            ready.reverse()  # so that no job always inherits the same caches
    for worker in {jobs[key].worker for key in ready}:
        worker.call(_forget)
    return timings


def drain(chunks: loops.Chunks) -> None:
    deque(chunks, maxlen=0)


# The rest runs in the workers.
_works: dict[Hashable, loops.Work] = {}


def _prepare(
    key: Hashable,
    loop: Callable[..., loops.Work],
    arguments: tuple[Any, ...],
    to_texts: Callable[..., list[str]],
) -> list[str]:
    gc.disable()  # or a job would pay for scanning the inputs of the others
    _works[key] = work = loop(*arguments)
    return to_texts(work())


def _time(key: Hashable) -> int:
    chunks = _works[key]()
    start = time.process_time_ns()
    drain(chunks)
    return time.process_time_ns() - start


def _forget() -> None:
    _works.clear()
    gc.enable()
