"""A stream's memory must not grow with the tokens that it has decoded."""

import gc
import itertools
import sys
import tracemalloc
from array import array
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import psutil

import detok
import loops
from contenders import KERNELS, TABLE, vocab
from report import Figure, Table, Target
from setting import Setting
from workers import Worker
from workload import STOPS

MOST_STREAM_BYTES = 512
MOST_GROWTH_KIB = 1023
SHORT = 1000


def run(setting: Setting) -> Iterator[Table]:
    yield _one_stream(setting)
    ids, tokens = [id for ids in setting.mixed.ids for id in ids], setting.size(10_000_000)
    size = Figure(setting.worker(TABLE).call(_bytes_per_stream, setting.path, setting.mixed.ids))
    targets = [Target("Bytes per live table-kernel stream", size, at_most=MOST_STREAM_BYTES)]
    for kernel in KERNELS:
        # A new process, in which less freed memory can hide growth.
        with closing(Worker(kernel)) as worker:
            growth = Figure(worker.call(_process_growth, kernel, setting.path, ids, tokens) / 1024)
        name = f"KiB of process growth over {tokens:,} tokens, {KERNELS[kernel]} kernel"
        targets.append(Target(name, growth, at_most=MOST_GROWTH_KIB))
    yield Table.of_targets(
        "Memory of a server",
        "Stream bytes are what the allocator holds for one stream per request, all alive. Growth "
        f"is of resident memory, with one `Detokenizer`, {len(STOPS)} stops and 16 ids an update.",
        targets,
    )


def _one_stream(setting: Setting) -> Table:
    long = setting.size(1_000_000)
    ids = [id for ids in setting.mixed.ids for id in ids]
    table = Table(
        "One long stream",
        f"Both lengths end on the same {SHORT:,} ids. The target is no growth.",
        ["Kernel", "Measure", f"After {SHORT:,} tokens", f"After {long:,}", "Growth"],
    )
    measures = ("Ids retained", "Bytes, by the allocator", "Bytes, by `sys.getsizeof`")
    for kernel in KERNELS:
        call = setting.worker(kernel).call
        sizes = [call(_stream_sizes, kernel, setting.path, ids, count) for count in (SHORT, long)]
        for measure, before, after in zip(measures, *sizes, strict=True):
            growth = Target(f"Growth of {kernel}: {measure}", Figure(after - before), at_most=0)
            table.rows.append([KERNELS[kernel], measure, Figure(before), Figure(after), growth])
    return table


def _traced_bytes() -> int:
    gc.collect()
    return tracemalloc.get_traced_memory()[0]


def _freed_with(streams: list[detok.DecodeStream | None]) -> int:
    """Counting what is freed leaves out the strings that the shared Vocab has come to keep."""
    readings = array("q", [0, 0])  # an int kept from the first would count in the second
    readings[0] = _traced_bytes()
    streams[:] = [None] * len(streams)
    readings[1] = _traced_bytes()
    return readings[0] - readings[1]


def _stream_sizes(kernel: str, path: Path, ids: list[int], count: int) -> tuple[int, int, int]:
    loaded = vocab(kernel, path)
    gc.collect()  # empties the free lists, whose objects would not be traced
    tracemalloc.start()
    try:
        streams = [detok.DecodeStream(loaded)]
        earlier = itertools.islice(itertools.cycle(ids), count - SHORT)
        for id in itertools.chain(earlier, ids[:SHORT]):
            streams[0].step(id)
        retained, size = len(streams[0].tokens()), sys.getsizeof(streams[0])
        return retained, _freed_with(streams), size
    finally:
        tracemalloc.stop()


def _bytes_per_stream(path: Path, requests: loops.Ids) -> float:
    loaded = vocab(TABLE, path)
    tracemalloc.start()
    try:
        streams = [detok.DecodeStream(loaded) for _ in requests]
        for index, ids in enumerate(requests):
            for id in ids:
                streams[index].step(id)
        return _freed_with(streams) / len(requests)
    finally:
        tracemalloc.stop()


def _process_growth(kernel: str, path: Path, ids: list[int], tokens: int) -> int:
    updates = itertools.islice(itertools.cycle(loops.split(ids, 16)), tokens // 16)
    detokenizer = detok.Detokenizer(vocab(kernel, path), stop=STOPS)
    process = psutil.Process()
    gc.collect()
    before = process.memory_info().rss
    for update in updates:
        detokenizer.update(update)
    assert detokenizer.num_tokens == tokens, "a stop string ended the stream"
    return process.memory_info().rss - before
