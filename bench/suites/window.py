"""How often the window kernel calls `decode`, and what it adds to the cost of those calls."""

from collections.abc import Iterator

import detok
import loops
from contenders import NEW, OLD, WINDOW, window_vocab
from loops import Run
from report import Figure, Table
from setting import Setting, nanoseconds
from timing import Job
from workload import Sample, shared_tokenizer


def run(setting: Setting) -> Iterator[Table]:
    sample = setting.mixed.part(2)
    rows = {
        name: {
            "`step`": Job(WINDOW, loops.steps, (sample,), beside=name),
            "calls": Job(name, _replay, (sample,)),
        }
        for name in (OLD, NEW)
        if name == NEW or name in setting.peers
    }
    columns = ["`decode` of", "Calls per id", "`step`, ns", "The calls alone, ns", "Added"]
    table = Table("The window kernel", "", columns)
    for name, row in setting.race(table.title, rows).items():
        whole, alone = row.values()
        calls = Figure(setting.worker(name).call(_calls_per_id, sample), "{:.3f}")
        added = Figure(100 * (whole.ns / alone.ns - 1), "{:+.0f}%")
        table.rows.append([name, calls, nanoseconds(whole), nanoseconds(alone), added])
    yield table


@loops.prepared
def _recorded_calls(sample: Sample) -> list[list[int]]:
    tokenizer, calls = shared_tokenizer(sample.path), []

    def decode(ids: list[int], skip_special_tokens: bool) -> str:
        calls.append(list(ids))
        return tokenizer.decode(ids, skip_special_tokens=skip_special_tokens)

    loaded = window_vocab(decode)
    for _ in range(2):  # the timed runs, too, find the Vocab's cache filled
        calls.clear()
        for ids in sample.ids:
            stream = detok.DecodeStream(loaded)
            for id in ids:
                stream.step(id)
            stream.flush()
    return calls


def _calls_per_id(sample: Sample) -> float:
    return len(_recorded_calls(sample)) / sample.tokens


def _replay(run: Run, name: str, sample: Sample) -> None:
    decode, calls = shared_tokenizer(sample.path).decode, _recorded_calls(sample)
    with run:
        for ids in calls:
            decode(ids, skip_special_tokens=False)
