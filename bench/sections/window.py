"""How often the window kernel calls `decode`, and what it adds to the cost of those calls."""

from collections.abc import Iterator
from pathlib import Path

import detok
import loops
from contenders import NEW, OLD, WINDOW, bare_decode, live_tokenizer, window_vocab
from report import Figure, Table, Target, nanoseconds
from setting import Setting
from timing import Job, race
from workers import WorkerError

MOST_CALLS = 2
MOST_ADDED_PERCENT = 30


def run(setting: Setting) -> Iterator[Table]:
    table = Table(
        "The window kernel",
        "`step(id)` on prose, code and CJK in turn, beside a bare loop that makes the very same "
        f"`decode` calls. Targets: at most {MOST_CALLS} calls an id, and at most "
        f"{MOST_ADDED_PERCENT}% added.",
        ["`decode` of", "Calls per id", "ns per token", "The calls alone", "Added"],
    )
    requests = setting.mixed
    arguments = (setting.path, requests.ids)
    for name in (peer for peer in (OLD, NEW) if peer in setting.peers):
        worker = setting.worker(name)
        try:
            calls = worker.call(_count_calls, *arguments) / requests.tokens
        except WorkerError as error:
            table.rows.append([name, f"cannot run ({error})", "", "", ""])
            continue
        jobs = {
            "kernel": Job(
                worker, loops.steps, (WINDOW, *arguments), requests.tokens, requests.texts
            ),
            "calls": Job(worker, _replay, arguments, requests.tokens),
        }
        kernel, alone = race(f"window, {name}", jobs, setting.rounds).values()
        if kernel.problem:
            raise WorkerError(f"the window kernel over {name} {kernel.problem}")
        added = Figure(100 * (kernel.ns / alone.ns - 1), "{:+.0f}%")
        label = f"Window kernel over {name}"
        table.rows.append(
            [
                name,
                Target(f"{label}: calls per id", Figure(calls, "{:.3f}"), at_most=MOST_CALLS),
                nanoseconds(kernel),
                nanoseconds(alone),
                Target(f"{label}: cost added", added, at_most=MOST_ADDED_PERCENT),
            ]
        )
    yield table


def _recorded_calls(path: Path, requests: loops.Ids) -> list[loops.Ids]:
    tokenizer = live_tokenizer(path)
    calls: list[loops.Ids] = [[]]

    def decode(ids: list[int], skip_special_tokens: bool) -> str:
        calls[-1].append(list(ids))
        return tokenizer.decode(ids, skip_special_tokens=skip_special_tokens)

    loaded = window_vocab(decode)
    for ids in requests:
        calls.append([])
        stream = detok.DecodeStream(loaded)
        for id in ids:
            stream.step(id)
        stream.flush()
    return calls[1:]  # the first are those of load


def _count_calls(path: Path, requests: loops.Ids) -> int:
    return sum(map(len, _recorded_calls(path, requests)))


def _replay(path: Path, requests: loops.Ids) -> loops.Work:
    decode, calls = bare_decode(path), _recorded_calls(path, requests)

    def work() -> loops.Chunks:
        for request in calls:
            for ids in request:
                decode(ids, skip_special_tokens=False)
            yield ()

    return work
