"""Time on hostile ids: it must stay linear, and close to that of prose."""

from collections.abc import Iterator

import numpy as np

import charts
import detok
import hostile_inputs
import loops
from contenders import KERNELS, TABLE, WINDOW, live_tokenizer, vocab
from hostile_inputs import LONG_STOP, PROSE, PROSE_WITH_STOPS, STRAY_BYTES, Input
from report import Cell, Figure, Table, Target, nanoseconds, times
from setting import Setting
from timing import Job, Timing, race

MOST_GROWTH = 12  # "about ten times"
MOST_TIMES_PROSE = 3
MOST_WINDOW = 64
CHART_LENGTHS = (100, 300, 1000, 3000, 10_000, 30_000, 100_000)
CHART_PATIENCE_MS = 100

Timings = dict[tuple[str, str, int], Timing]  # by input, contender and 1 or 10 times n


def run(setting: Setting) -> Iterator[Table]:
    inputs = hostile_inputs.inputs(setting.path, setting.prose)
    for kernel in KERNELS:
        yield _kernel_table(setting, inputs, kernel)
    if setting.peers:
        yield _peer_table(setting, inputs)
    yield _by_length(setting, inputs[STRAY_BYTES])


def _label(setting: Setting, name: str, input: Input) -> str:
    return name if input.path == setting.path else f"{name} †"


def _length(setting: Setting, input: Input, contender: str) -> int:
    """n. Repeats of a character's 2 or 3 ids must fill it exactly."""
    if input.one_update:
        return setting.size(100_000 if contender in KERNELS else 10_000)
    if any(len(stop) == LONG_STOP for stop in input.stops):
        return setting.size(30_000)
    return {TABLE: setting.size(30_000), WINDOW: setting.size(3000)}.get(contender, 120)


def _job(setting: Setting, input: Input, contender: str, streams: loops.Ids) -> Job:
    size = len(streams[0]) if input.one_update else 1
    if contender in KERNELS and (input.stops or input.one_update):
        loop, extra = loops.long_updates, (input.stops,)
    else:
        loop, extra = loops.long_steps, ()
    decode = live_tokenizer(input.path).decode
    return Job(
        setting.worker(contender),
        loop,
        (contender, input.path, streams, size, *extra),
        sum(map(len, streams)),
        ["".join(decode(ids, skip_special_tokens=True) for ids in streams)],
        loops.joined,
    )


def _race(setting: Setting, inputs: dict[str, Input], contenders: list[str]) -> Timings:
    """Ten streams of n ids beside one of 10n, so that both take long enough to time."""
    jobs = {
        (name, contender, scale): _job(
            setting,
            input,
            contender,
            input.streams(10 // scale, scale * _length(setting, input, contender)),
        )
        for name, input in inputs.items()
        for contender in contenders
        for scale in (1, 10)
    }
    # On a broken run of byte fallback, detok differs from tokenizers by design.
    exact = not setting.byte_fallback
    return race(f"hostile, {', '.join(contenders)}", jobs, setting.rounds, exact)


def _growth(timings: Timings, name: str, contender: str) -> np.ndarray:
    return 10 * timings[name, contender, 10].ns / timings[name, contender, 1].ns


def _kernel_table(setting: Setting, inputs: dict[str, Input], kernel: str) -> Table:
    timings = _race(setting, inputs, [kernel])
    title = f"Hostile inputs, {KERNELS[kernel]} kernel"
    note = (
        "Inputs with stops, and the one update, go through a `Detokenizer` that is already set up. "
        "Those with stops are compared with prose with stops. A long stop has "
        f"{LONG_STOP:,} characters. † The vocabulary has no such token, so a small one of bytes "
        f"stands in. Targets: 10n ids take at most {MOST_GROWTH}× the time of n, and the window "
        f"holds at most {MOST_WINDOW} ids"
    )
    note += f"; a token takes at most {MOST_TIMES_PROSE}× prose." if kernel == TABLE else "."
    columns = ["Input", "n", "ns per token at 10n", "Time of 10n / n", "Against prose", "Window"]
    table = Table(title, note, columns)
    for name, input in inputs.items():
        n, timing = _length(setting, input, kernel), timings[name, kernel, 10]
        label, baseline = f"{title}: {name}", PROSE_WITH_STOPS if input.stops else PROSE
        slowdown = times(timing.ns / timings[baseline, kernel, 10].ns)
        against: Cell = "" if name == baseline else slowdown
        if kernel == TABLE and name != baseline:
            against = Target(f"{label}, against prose", slowdown, at_most=MOST_TIMES_PROSE)
        growth = times(_growth(timings, name, kernel))
        window = Figure(_longest_window(kernel, input, n))
        table.rows.append(
            [
                _label(setting, name, input),
                Figure(n),
                nanoseconds(timing),
                Target(f"{label}, 10n / n", growth, at_most=MOST_GROWTH),
                against,
                Target(f"{label}, window", window, at_most=MOST_WINDOW),
            ]
        )
    return table


def _longest_window(kernel: str, input: Input, length: int) -> int:
    stream = detok.DecodeStream(vocab(kernel, input.path), None, True)
    streams = input.streams(1, length)
    longest = 0
    for update in streams if input.one_update else streams[0]:
        stream.step(update)
        longest = max(longest, len(stream.tokens()))
    return longest


def _peer_table(setting: Setting, inputs: dict[str, Input]) -> Table:
    inputs = {name: input for name, input in inputs.items() if not input.stops}
    timings = _race(setting, inputs, setting.peers)
    table = Table(
        "Hostile inputs, the peers",
        "Each cell has ns per token at 10n, then the time of 10n ids over that of n: 10× is "
        "linear and 100× is quadratic. n is small so that all finish. No peer checks stops.",
        ["Input", "n", *setting.peers],
    )
    for name, input in inputs.items():
        row: list[Cell] = [_label(setting, name, input), Figure(_length(setting, input, ""))]
        for peer in setting.peers:
            timing = timings[name, peer, 10]
            growth = f"{np.median(_growth(timings, name, peer)):.0f}×" if timing.ran else ""
            row.append(Figure(timing.ns, remark=", ".join(filter(None, [growth, timing.problem]))))
        table.rows.append(row)
    return table


def _by_length(setting: Setting, input: Input) -> Table:
    names = [TABLE, WINDOW, *setting.peers]
    rounds = min(setting.rounds, 3)
    table = Table(
        _label(setting, "A run of invalid bytes: ms for the whole run", input),
        f"Over {rounds} rounds. A contender stops once it takes over {CHART_PATIENCE_MS} ms.",
        ["Ids", *names],
    )
    lines: dict[str, dict[int, np.ndarray]] = {name: {} for name in names}
    running = names
    for length in CHART_LENGTHS[: 3 if setting.quick else None]:
        jobs = {name: _job(setting, input, name, input.streams(1, length)) for name in running}
        timings = race(f"{length:,} invalid bytes", jobs, rounds)
        figures = {
            name: Figure(timing.ns * jobs[name].units / 1e6, "{:,.3f}", timing.problem)
            for name, timing in timings.items()
        }
        table.rows.append([Figure(length), *(figures.get(name, "") for name in names)])
        for name in (name for name in running if timings[name].ran):
            lines[name][length] = figures[name].values
        running = [name for name in running if figures[name].median <= CHART_PATIENCE_MS]
    charts.draw(
        setting.output / "invalid-bytes.png",
        f"Streaming a run of invalid bytes ({setting.name})",
        "ids in the run",
        "ms for the run (lower is better)",
        lines,
    )
    return table
