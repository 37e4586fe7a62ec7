"""What it costs to make a request and to load a Vocab, and how that grows."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

import detok
import hostile_inputs
import loops
import workload
from comparisons import pairs
from contenders import KERNELS, NEW, OLD, TABLE, vocab
from loops import Run
from report import Figure, Table
from setting import Setting
from suites.calls import sections_of
from timing import Job
from workload import STOPS, Sample

SHORT_PROMPT, LONG_PROMPT = 1000, 1_000_000
PROMPT_REPEATS = 2000

_serial = itertools.count()


def run(setting: Setting) -> Iterator[Table]:
    yield pairs(setting, "Making a request", _requests(setting) | _prompts(setting))
    yield pairs(setting, "Setting stops up", _long_stops(setting))
    yield _loading(setting)


def _requests(setting: Setting) -> dict[str, tuple[Job, str, Job]]:
    def job(options: str) -> Job:
        return Job(TABLE, _make_requests, (setting.mixed,), (options,), len(setting.mixed.ids))

    seen = ("4 stops seen before", job("seen stops"))
    return {
        seen[0]: (seen[1], "No options", job("none")),
        "4 new stops": (job("new stops"), *seen),
        "2 sections seen before": (job("sections"), *seen),
    }


def _parsed(value: Any) -> Any:
    """A str is a new object each time, as it is when a request is parsed."""
    return value.encode().decode() if isinstance(value, str) else value


def _make_requests(run: Run, kernel: str, sample: Sample, options: str) -> None:
    loaded, sections = vocab(kernel, sample.path), sections_of(sample)
    if options == "sections":
        requests = [
            (ids, {name: tuple(map(_parsed, pair)) for name, pair in sections.items()})
            for ids in sample.ids
        ]
        with run:
            for prompt, given in requests:
                detok.Detokenizer(loaded, prompt, sections=given)
        return
    stops = () if options == "none" else STOPS
    suffixes = map(str, _serial) if options == "new stops" else itertools.repeat("")
    requests = [
        (ids, [_parsed(stop + suffix) for stop in stops])
        for ids, suffix in zip(sample.ids, suffixes, strict=False)
    ]
    with run:
        for prompt, given in requests:
            detok.Detokenizer(loaded, prompt, stop=given)


def _prompts(setting: Setting) -> dict[str, tuple[Job, str, Job]]:
    sample, rows = setting.texts[0], {}
    for kernel, form, cut in itertools.product(KERNELS, ("list", "numpy array"), (False, True)):
        long, short = (
            Job(kernel, _with_prompt, (sample,), (length, form, cut), PROMPT_REPEATS)
            for length in (LONG_PROMPT, SHORT_PROMPT)
        )
        prompt = f"A {form} of a million prompt ids{', cut in a character' * cut}"
        rows[f"{prompt}, {KERNELS[kernel]} kernel"] = (long, "A thousand ids", short)
    return rows


@loops.prepared
def _prompt(sample: Sample, length: int, form: str, cut: bool) -> Any:
    tail = [id for ids in sample.ids for id in ids][:SHORT_PROMPT]
    lead = hostile_inputs.token_ids(sample.path).get(hostile_inputs.CHARACTER[:1])
    if cut and lead is not None:
        tail.append(lead)
    ids = (tail * (length // len(tail) + 1))[-length:]
    return ids if form == "list" else np.array(ids)


def _with_prompt(run: Run, kernel: str, sample: Sample, *shape: Any) -> None:
    loaded, prompt = vocab(kernel, sample.path), _prompt(sample, *shape)
    with run:
        for _ in range(PROMPT_REPEATS):
            detok.Detokenizer(loaded, prompt)


def _long_stops(setting: Setting) -> dict[str, tuple[Job, str, Job]]:
    def job(size: int, each: int) -> Job:
        return Job(TABLE, _set_stops_up, (setting.mixed,), (size, min(size, each)), size)

    sizes = {10_000: "10 kB", 100_000: "100 kB", 1_000_000: "1 MB"}
    return {
        f"{sizes[size]} {shape}": (job(size, each), sizes[size // 10], job(size // 10, each))
        for shape, each in (("of 20-byte stops", 20), ("in one stop", max(sizes)))
        for size in list(sizes)[1:]
    }


def random_stops(size: int, each: int) -> list[str]:
    """New each time, so that no cache helps."""
    letters = np.random.default_rng(next(_serial)).integers(ord("a"), ord("z") + 1, size, np.uint8)
    text = letters.tobytes().decode()
    return [text[start : start + each] for start in range(0, size, each)]


def _set_stops_up(run: Run, kernel: str, sample: Sample, size: int, each: int) -> None:
    loaded, stops = vocab(kernel, sample.path), random_stops(size, each)
    with run:
        detok.Detokenizer(loaded, stop=stops)


def _loading(setting: Setting) -> Table:
    nothing, per_ms = (Sample([], [], setting.path),), 10**6
    rows = {
        f"From {name}": {
            "making": Job(name, _make_tokenizer, nothing, units=per_ms),
            TABLE: Job(TABLE, _load, nothing, units=per_ms, beside=name),
        }
        for name in (OLD, NEW)
        if name == NEW or name in setting.peers
    }
    rows[f"From the file, with {NEW}"] = {
        "making": Job(NEW, _make_tokenizer, nothing, units=per_ms),
        TABLE: Job(TABLE, _load_file, nothing, units=per_ms, beside=NEW),
    }
    table = Table("Loading", "", ["Source", "Making the tokenizer, ms", "`load`, ms", "Share"])
    for name, row in setting.race(table.title, rows, (setting.rounds + 1) // 2).items():
        making, loading = (timing.ns for timing in row.values())
        share = Figure(100 * loading / making, "{:.0f}%")
        table.rows.append([name, Figure(making), Figure(loading), share])
    return table


def _make_tokenizer(run: Run, name: str, sample: Sample) -> None:
    with run:
        tokenizer = workload.live_tokenizer(sample.path)
    run.keep(tokenizer)  # dropping it is not timed


def _load_file(run: Run, name: str, sample: Sample) -> None:
    with run:
        loaded = detok.load(sample.path)
    run.keep(loaded)


def _load(run: Run, name: str, sample: Sample) -> None:
    tokenizer = workload.live_tokenizer(sample.path)
    with run:
        loaded = detok.load(tokenizer)
    run.keep(loaded)
