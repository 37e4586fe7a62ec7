"""What it costs to make a Detokenizer, in units of its one-id updates."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import detok
import loops
from contenders import TABLE, vocab
from report import Table, Target, nanoseconds, times
from setting import Setting
from timing import Job, race
from workload import REQUEST_IDS, STOPS

MOST_UPDATES = 30


def run(setting: Setting) -> Iterator[Table]:
    worker, requests = setting.worker(TABLE), setting.mixed
    arguments = (setting.path, requests.ids)
    cases = {"The same stops in every request": False, "New stops in every request": True}
    jobs = {
        name: Job(worker, _creations, (*arguments, new), len(requests.ids))
        for name, new in cases.items()
    }
    updating = (TABLE, *arguments, 1, STOPS)
    jobs["update"] = Job(
        worker,
        loops.long_updates,
        updating,
        requests.tokens,
        ["".join(requests.texts)],
        loops.joined,
    )
    timings = race("creation", jobs, setting.rounds)
    table = Table(
        "Making a Detokenizer",
        f"With a prompt of {REQUEST_IDS} ids and {len(STOPS)} stop strings, which are new `str` "
        "objects each time, as they are when a request is parsed. Dropping it is included. One "
        f"`update([id])` takes {nanoseconds(timings['update'])} ns.",
        ["Case", "ns", "Target", "In one-id updates"],
    )
    for name in cases:
        ratio = times(timings[name].ns / timings["update"].ns)
        target = Target(f"Making a Detokenizer: {name.lower()}", ratio, at_most=MOST_UPDATES)
        table.rows.append([name, nanoseconds(timings[name]), target.goal, target])
    yield table


def _creations(path: Path, prompts: loops.Ids, new_stops: bool) -> loops.Work:
    loaded, serial = vocab(TABLE, path), itertools.count()
    requests: list[tuple[list[int], list[str]]] = []

    def stops() -> list[str]:
        suffix = str(next(serial)) if new_stops else ""
        return [(stop + suffix).encode().decode() for stop in STOPS]

    def create() -> loops.Chunks:
        for prompt, stop in requests:
            detok.Detokenizer(loaded, prompt, stop=stop)
        yield ()

    def work() -> loops.Chunks:
        requests[:] = [(prompt, stops()) for prompt in prompts]
        return create()

    return work
