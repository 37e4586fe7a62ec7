"""The size of a Vocab and of a stream, which must not grow with the tokens that it has decoded."""

import gc
import itertools
import tracemalloc
from array import array
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import psutil

import detok
from contenders import KERNELS, NEW, PEERS, TABLE, vocab
from report import Figure, Table
from setting import Setting
from suites.setup import random_stops
from workers import Worker
from workload import STOPS, Sample, shared_tokenizer, split

SHORT = 1000


def run(setting: Setting) -> Iterator[Table]:
    long, longer = setting.size(1_000_000), setting.size(10_000_000)
    rows: dict[str, tuple[Any, ...]] = {
        "A `Vocab`, per id, just loaded": (_vocab_per_id, False),
        "A `Vocab`, per id, with its cache of strings in use": (_vocab_per_id, True),
        "A live `DecodeStream`": (_per_request, detok.DecodeStream, "step"),
        "A live `Detokenizer`": (_per_request, detok.Detokenizer, "update"),
        "The peak while 1 MB of stops is set up, per byte": (_stops_peak,),
    }
    for kernel, name in KERNELS.items():
        for count in (SHORT, long):
            rows[f"A stream after {count:,} tokens, {name} kernel"] = (_one_stream, kernel, count)
        growth = f"Growth of the process over {longer:,} tokens, {name} kernel"
        rows[growth] = (_process_growth, kernel, longer)
    table = Table("Memory", "", ["What", "Bytes"])
    for row, (measure, *arguments) in rows.items():
        if setting.wants(row):
            # Growth gets a new process, in which less freed memory can hide it.
            with closing(Worker(PEERS[NEW])) as new:
                worker = new if measure is _process_growth else setting.worker(TABLE)
                size = worker.call(measure, setting.mixed, *arguments)
            table.rows.append([row, Figure(size, "{:.1f}" if 0 < size < 100 else "{:,.0f}")])
    yield table


def _traced_bytes() -> int:
    gc.collect()
    return tracemalloc.get_traced_memory()[0]


def _freed_with(make: Callable[[], list[Any]]) -> int:
    """Counting what is freed leaves out the strings that a shared Vocab has come to keep."""
    readings = array("q", [0, 0])  # an int kept from the first would count in the second
    gc.collect()  # empties the free lists, whose objects would not be traced
    tracemalloc.start()
    try:
        made = make()
        readings[0] = _traced_bytes()
        made[:] = [None] * len(made)
        readings[1] = _traced_bytes()
        return readings[0] - readings[1]
    finally:
        tracemalloc.stop()


def _fed(stream: Any, method: str, ids: Any) -> Any:
    for id in ids:
        getattr(stream, method)(id)
    return stream


def _vocab_per_id(sample: Sample, used: bool) -> float:
    def make() -> list[detok.Vocab]:
        loaded = detok.load(shared_tokenizer(sample.path))
        for ids in sample.ids * used:
            _fed(detok.DecodeStream(loaded), "step", ids)
        return [loaded]

    ids = len(vocab(TABLE, sample.path))
    return _freed_with(make) / ids


def _per_request(sample: Sample, kind: Any, method: str) -> int:
    loaded = vocab(TABLE, sample.path)
    freed = _freed_with(lambda: [_fed(kind(loaded), method, ids) for ids in sample.ids])
    return freed // len(sample.ids)


def _one_stream(sample: Sample, kernel: str, count: int) -> int:
    """Every length ends on the same ids."""
    loaded, ids = vocab(kernel, sample.path), [id for ids in sample.ids for id in ids]
    stream = itertools.chain(itertools.islice(itertools.cycle(ids), count - SHORT), ids[:SHORT])
    return _freed_with(lambda: [_fed(detok.DecodeStream(loaded), "step", stream)])


def _stops_peak(sample: Sample) -> float:
    loaded, stops = vocab(TABLE, sample.path), random_stops(1_000_000, 20)
    tracemalloc.start()
    try:
        detok.Detokenizer(loaded, stop=stops)
        return tracemalloc.get_traced_memory()[1] / 1_000_000
    finally:
        tracemalloc.stop()


def _process_growth(sample: Sample, kernel: str, tokens: int) -> int:
    cycle = itertools.cycle(split([id for ids in sample.ids for id in ids], 16))
    request, process = detok.Detokenizer(vocab(kernel, sample.path), stop=STOPS), psutil.Process()
    gc.collect()
    before = process.memory_info().rss
    _fed(request, "update", itertools.islice(cycle, tokens // 16))
    assert request.num_tokens == tokens, "a stop string ended the stream"
    return process.memory_info().rss - before
