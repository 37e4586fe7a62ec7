"""detok beside its peers on ordinary text."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

import charts
import loops
from contenders import EMPTY, NEW, OLD, SPLINTR, SPLINTR_STREAMS, TABLE
from report import Figure, Table, Target, nanoseconds, times
from setting import Setting
from timing import Job, Timing, race
from workload import REQUEST_IDS, STOPS, Requests

SIZES = (1, 2, 4, 8, 16)
STEP = "`DecodeStream.step(id)`"
WITH_STOPS = f"`Detokenizer.update([id])`, {len(STOPS)} stop strings"
DECODE = f"`Vocab.decode`, {REQUEST_IDS} ids"
LIVE = "Live streams, one id each in turn"
BY_SIZE = {size: f"`Detokenizer.update`, {size} ids" if size > 1 else STEP for size in SIZES}
WORKS = (*BY_SIZE.values(), WITH_STOPS, DECODE, LIVE)
TARGETS = {STEP: 3, BY_SIZE[4]: 4, BY_SIZE[16]: 5.5, WITH_STOPS: 2, DECODE: 2.5, LIVE: 2.5}
STEP_TARGETS = {OLD: 10, NEW: 2}
BYTE_FALLBACK_SHARE = 0.75


class Results(NamedTuple):
    timings: dict[tuple[str, str, str], Timing]  # by kind of text, work and contender
    kinds: list[str]

    def best(self, kind: str, work: str, name: str) -> Timing:
        """A peer checks no stops, and may take a list one id at a time if that is faster."""
        if name == TABLE:
            return self.timings[kind, work, name]
        forms = [work] if work != WITH_STOPS else [STEP]
        if work in BY_SIZE.values():
            forms.append(STEP)
        return min((self.timings[kind, form, name] for form in forms), key=_cost)

    def winner(self, kind: str, work: str, names: Sequence[str]) -> str:
        return min(names, key=lambda name: _cost(self.best(kind, work, name)))

    def mean(self, work: str, *names: str) -> Timing:
        """The geometric mean over the kinds of text, of the fastest of `names` on each."""
        parts = [self.best(kind, work, self.winner(kind, work, names)) for kind in self.kinds]
        problem = next((part.problem for part in parts if part.problem), "")
        return Timing(np.exp(np.log([part.ns for part in parts]).mean(axis=0)), problem)

    def gain(self, work: str, *names: str) -> Figure:
        return times(self.mean(work, *names).ns / self.mean(work, TABLE).ns)


def run(setting: Setting) -> Iterator[Table]:
    names = [TABLE, *setting.peers, EMPTY]
    results = Results({}, list(setting.requests))
    for kind, requests in setting.requests.items():
        jobs = {
            (kind, work, name): _job(setting, requests, work, name)
            for work in WORKS
            for name in names
            if work != WITH_STOPS or name == TABLE
        }
        results.timings.update(race(f"speed, {kind}", jobs, setting.rounds))

    for kind in results.kinds:
        rows = [[w, *(nanoseconds(results.best(kind, w, name)) for name in names)] for w in WORKS]
        yield Table(f"ns per token, {kind}", "", ["Work", *names], rows)
    note = (
        "The calling loop and making each stream are included. A peer gets the same ids through "
        "its own stream or `decode`, checks no stops, and takes a list one id at a time where "
        f"that is faster. {SPLINTR} reuses its streams with `reset()` and keeps only "
        f"{SPLINTR_STREAMS} alive at once, since each holds a copy of the vocabulary; the others "
        f"keep {setting.request_count:,}."
    )
    rows = [[work, *(nanoseconds(results.mean(work, name)) for name in names)] for work in WORKS]
    yield Table("ns per token, geometric mean of the three", note, ["Work", *names], rows)
    if setting.peers:
        yield _targets(setting, results)

    means = {name: {n: results.mean(w, name) for n, w in BY_SIZE.items()} for name in names}
    charts.draw(
        setting.output / "ids-per-update.png",
        f"Streaming prose, code and CJK ({setting.name})",
        "ids per update",
        "ns per token (lower is better)",
        {name: {n: t.ns for n, t in line.items() if t.ran} for name, line in means.items()},
    )


def _job(setting: Setting, requests: Requests, work: str, name: str) -> Job:
    size = next((size for size, sized in BY_SIZE.items() if sized == work), 1)
    if work == DECODE:
        loop, extra = loops.decodes, ()
    elif work == LIVE:
        loop, extra = loops.in_turn, ()
    elif name == TABLE and work != STEP:
        loop, extra = loops.updates, (size, STOPS if work == WITH_STOPS else ())
    else:
        loop, extra = loops.steps, (size,)
    return Job(
        setting.worker(name),
        loop,
        (name, setting.path, requests.ids, *extra),
        requests.tokens,
        None if name == EMPTY else requests.texts,
        loops.texts_in_turn if work == LIVE else loops.texts,
    )


def _cost(timing: Timing) -> float:
    return timing.median if timing.ran else np.inf


def _targets(setting: Setting, results: Results) -> Table:
    share = BYTE_FALLBACK_SHARE if setting.byte_fallback else 1
    note = "How many times as fast as the fastest peer on each kind of text, as a geometric mean."
    if setting.byte_fallback:
        note += " This vocabulary has byte fallback, so its targets are three quarters as high."
    table = Table(
        "Speed targets", note, ["Work", "Against", "Target", "Result", "Limit: an empty call"]
    )
    against = [(work, setting.peers, ratio) for work, ratio in TARGETS.items()]
    against += [(STEP, [p], ratio) for p, ratio in STEP_TARGETS.items() if p in setting.peers]
    for work, peers, ratio in against:
        rivals = ", ".join(dict.fromkeys(results.winner(k, work, peers) for k in results.kinds))
        target = Target(f"{work} against {rivals}", results.gain(work, *peers), ratio * share)
        limit = results.mean(work, *peers).ns / results.mean(work, EMPTY).ns
        table.rows.append([work, rivals, target.goal, target, times(np.median(limit))])
    return table
