"""How the cost of a request grows with its prompt and its stop strings."""

import itertools
import random
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import detok
import hostile_inputs
import loops
from contenders import KERNELS, TABLE, WINDOW, vocab
from report import Figure, Table, Target, nanoseconds, times
from setting import Setting
from timing import Job, race

SHORT_PROMPT, LONG_PROMPT = 1000, 1_000_000
PROMPT_REPEATS = 2000
MOST_PROMPT_RATIO = 1.25  # "the same", within noise
MOST_STOPS_RATIO = 3
MOST_GROWTH = 12  # "about ten times"

_serial = itertools.count()


def run(setting: Setting) -> Iterator[Table]:
    yield _prompts(setting)
    yield _many_stops(setting)
    yield _stop_set_up(setting)


def _prompts(setting: Setting) -> Table:
    lead = hostile_inputs.token_ids(setting.path).get(hostile_inputs.CHARACTER[:1])
    endings = {"a whole character": []} | ({} if lead is None else {"a lead byte": [lead]})
    cases = list(itertools.product(KERNELS, ("list", "numpy"), endings))
    jobs = {
        (kernel, form, ending, length): Job(
            setting.worker(kernel),
            _with_prompt,
            (kernel, setting.path, setting.prose[:SHORT_PROMPT] + endings[ending], length, form),
            PROMPT_REPEATS,
        )
        for kernel, form, ending in cases
        for length in (SHORT_PROMPT, LONG_PROMPT)
    }
    timings = race("prompts", jobs, setting.rounds)
    table = Table(
        "Long prompts",
        f"ns to make a `Detokenizer`. The target is the same cost: at most {MOST_PROMPT_RATIO}×.",
        ["Kernel", "Prompt", "Ends with", f"{SHORT_PROMPT:,} ids", f"{LONG_PROMPT:,} ids", "Ratio"],
    )
    for case in cases:
        short, long = timings[*case, SHORT_PROMPT], timings[*case, LONG_PROMPT]
        ratio = times(long.ns / short.ns)
        target = Target(f"Long prompt: {', '.join(case)}", ratio, at_most=MOST_PROMPT_RATIO)
        table.rows.append(
            [KERNELS[case[0]], *case[1:], nanoseconds(short), nanoseconds(long), target]
        )
    return table


def _with_prompt(kernel: str, path: Path, tail: list[int], length: int, form: str) -> loops.Work:
    loaded = vocab(kernel, path)
    ids = (tail * (length // len(tail) + 1))[-length:]
    prompt = np.array(ids) if form == "numpy" else ids

    def work() -> loops.Chunks:
        for _ in range(PROMPT_REPEATS):
            detok.Detokenizer(loaded, prompt)
        yield ()

    return work


def _many_stops(setting: Setting) -> Table:
    requests = setting.requests["prose"]
    words = " ".join(requests.texts).split()
    starts = random.Random(0).sample(range(len(words)), min(1000, len(words)))
    kinds = {
        "Role markers": [f"\nUser {number}:" for number in range(1000)],
        "Phrases of the text that fail at their end": [
            " ".join(words[start : start + 3]) + f"\0{start}" for start in starts
        ],
    }
    # A few long requests, or a thousand matchers of a thousand stops might be alive at once.
    streams = loops.split(setting.prose, len(setting.prose) // 4)
    jobs = {
        (kernel, kind, count): Job(
            setting.worker(kernel),
            loops.long_updates,
            (kernel, setting.path, part, 1, stops[:count]),
            sum(map(len, part)),
            ["".join(map(vocab(TABLE, setting.path).decode, part))],
            loops.joined,
        )
        for kernel, part in ((TABLE, streams), (WINDOW, streams[:1]))
        for kind, stops in kinds.items()
        for count in (4, 1000)
    }
    timings = race("many stops", jobs, setting.rounds)
    table = Table(
        "Many stop strings",
        f"ns per `update([id])` on prose, once set up. The target is at most {MOST_STOPS_RATIO}×.",
        ["Kernel", "Stops", "4 stops", "1,000 stops", "Ratio"],
    )
    for case in itertools.product(KERNELS, kinds):
        few, many = timings[*case, 4], timings[*case, 1000]
        ratio = times(many.ns / few.ns)
        target = Target(f"1,000 stops: {', '.join(case)}", ratio, at_most=MOST_STOPS_RATIO)
        table.rows.append(
            [KERNELS[case[0]], *case[1:], nanoseconds(few), nanoseconds(many), target]
        )
    return table


def _stop_set_up(setting: Setting) -> Table:
    worker, sizes = setting.worker(TABLE), (10_000, 100_000, 1_000_000)
    shapes = {"Stops of 20 bytes": 20, "One stop": max(sizes)}
    jobs = {
        (shape, size): Job(worker, _set_up, (setting.path, size, min(each, size)), size)
        for shape, each in shapes.items()
        for size in sizes
    }
    timings = race("stop set-up", jobs, setting.rounds)
    peaks = {key: worker.call(_peak_bytes, *job.arguments) for key, job in jobs.items()}
    table = Table(
        "Setting stops up",
        "Random letters, new each time so that no cache helps. The last two columns compare a row "
        f"with the one above, a tenth its size. The target is linear: at most {MOST_GROWTH}×.",
        ["Shape", "Bytes", "ns per byte", "Peak memory per byte", "Time", "Memory"],
    )
    for (shape, size), timing in timings.items():
        row = [
            shape,
            Figure(size),
            nanoseconds(timing),
            Figure(peaks[shape, size] / size, "{:.1f}"),
        ]
        if (smaller := (shape, size // 10)) in timings:
            label = f"Stop set-up: {shape}, {size:,} bytes"
            time, memory = 10 * timing.ns / timings[smaller].ns, peaks[shape, size] / peaks[smaller]
            row.append(Target(f"{label}, time", times(time), at_most=MOST_GROWTH))
            row.append(Target(f"{label}, memory", times(memory), at_most=MOST_GROWTH))
        else:
            row += ["", ""]
        table.rows.append(row)
    return table


def _new_stops(size: int, each: int) -> list[str]:
    letters = np.random.default_rng(next(_serial)).integers(ord("a"), ord("z") + 1, size, np.uint8)
    text = letters.tobytes().decode()
    return [text[start : start + each] for start in range(0, size, each)]


def _set_up(path: Path, size: int, each: int) -> loops.Work:
    loaded, stops = vocab(TABLE, path), []

    def create() -> loops.Chunks:
        detok.Detokenizer(loaded, stop=stops)
        yield ()

    def work() -> loops.Chunks:
        stops[:] = _new_stops(size, each)
        return create()

    return work


def _peak_bytes(path: Path, size: int, each: int) -> int:
    loaded, stops = vocab(TABLE, path), _new_stops(size, each)
    tracemalloc.start()
    try:
        detok.Detokenizer(loaded, stop=stops)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
