"""The time to load a Vocab from a live tokenizer, and the size of its table."""

import gc
import sys
import time
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tqdm import trange

import detok
import loops
import workload
from contenders import NEW, OLD, TABLE, live_tokenizer
from report import Figure, Table, Target
from setting import Setting
from workers import WorkerError

MOST_TIME_PERCENT = 50
MOST_BYTES_PER_ID = 32


def run(setting: Setting) -> Iterator[Table]:
    yield _times(setting)
    yield _sizes(setting)


def _times(setting: Setting) -> Table:
    table = Table(
        "Loading from a live tokenizer",
        "Making the tokenizer is `from_file`, and in 1.0 also `compile`. The target, for large "
        f"vocabularies, is at most {MOST_TIME_PERCENT}% of that time.",
        ["Source", "Making it, ms", "`detok.load`, ms", "Share"],
    )
    for name in (peer for peer in (OLD, NEW) if peer in setting.peers):
        rounds = trange(setting.rounds, desc=f"load, {name}", leave=False, disable=None)
        try:
            seconds = [setting.worker(name).call(_make_and_load, setting.path) for _ in rounds]
        except WorkerError as error:
            table.rows.append([name, f"cannot run ({error})", "", ""])
            continue
        making, loading = 1000 * np.transpose(seconds)
        share = Figure(100 * loading / making, "{:.0f}%")
        target = Target(f"Load time from {name}", share, at_most=MOST_TIME_PERCENT)
        table.rows.append([name, Figure(making), Figure(loading), target])
    return table


def _sizes(setting: Setting) -> Table:
    requests = [ids for part in setting.requests.values() for ids in part.ids]
    loaded, used = setting.worker(TABLE).call(_bytes_per_id, setting.path, requests)
    targets = [
        Target(f"Table bytes per id, by {way}", Figure(size, "{:.1f}"), at_most=MOST_BYTES_PER_ID)
        for way, size in zip(("the allocator", "`sys.getsizeof`"), loaded, strict=True)
    ]
    return Table(
        "Bytes per id of a Vocab",
        f"The target for the table is at most {MOST_BYTES_PER_ID}. In use, a Vocab also keeps "
        "a `str` for tokens that it has streamed.",
        ["When", "By the allocator", "By `sys.getsizeof`"],
        [
            ["Just loaded", *targets],
            ["After the workload", *(Figure(size, "{:.1f}") for size in used)],
        ],
    )


def _make_and_load(path: Path) -> tuple[float, float]:
    start = time.process_time()
    tokenizer = workload.live_tokenizer(path)
    made = time.process_time()
    vocab = detok.load(tokenizer)
    loaded = time.process_time()
    del vocab
    return made - start, loaded - made


def _bytes_per_id(path: Path, requests: loops.Ids) -> list[tuple[float, float]]:
    tokenizer = live_tokenizer(path)
    detok.load(tokenizer)  # so that what the loader imports is not counted

    def sizes() -> tuple[float, float]:
        gc.collect()
        ids = len(vocab) or np.nan
        return tracemalloc.get_traced_memory()[0] / ids, sys.getsizeof(vocab) / ids

    tracemalloc.start()
    try:
        vocab = detok.load(tokenizer)
        loaded = sizes()
        for ids in requests:
            stream = detok.DecodeStream(vocab)
            for id in ids:
                stream.step(id)
        return [loaded, sizes()]
    finally:
        tracemalloc.stop()
