"""The calling loops that are timed.

Each function here sets up, untimed, and returns a Work. A Work gives an iterator of lists of
chunks, as a rule one list per request: only running through that iterator is timed. The same
Work gives the text that is checked.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import detok
from contenders import contender, vocab
from workload import REQUEST_IDS

T = TypeVar("T")
Chunks = Iterator[Sequence[str | None]]
Work = Callable[[], Chunks]
Ids = list[list[int]]


def split(items: list[T], size: int) -> list[list[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def texts(chunks: Iterable[Sequence[str | None]]) -> list[str]:
    return ["".join(filter(None, request)) for request in chunks]


def steps(name: str, path: Path, requests: Ids, size: int = 1) -> Work:
    """A new stream per request, given a bare id or a list of `size` ids with each call."""
    begin, _, first, _ = contender(name, path)
    batched = size > 1
    calls = [split(ids, size) for ids in requests] if batched else requests

    def work() -> Chunks:
        for updates in calls:
            step, flush = begin(batched)
            if first is None:
                chunks = [step(update) for update in updates]
            else:
                chunks = [step(first, update) for update in updates]
            if flush:
                chunks.append(flush())
            yield chunks

    return work


def updates(kernel: str, path: Path, requests: Ids, size: int, stops: Sequence[str] = ()) -> Work:
    """The loop of `steps`, through a new Detokenizer per request."""
    loaded = vocab(kernel, path)
    calls = [split(ids, size) for ids in requests]

    def work() -> Chunks:
        for updates in calls:
            detokenizer = detok.Detokenizer(loaded, stop=stops)
            step = detokenizer.update
            chunks = [step(update) for update in updates]
            chunks.append(detokenizer.finish())
            yield chunks

    return work


def long_steps(name: str, path: Path, streams: Ids, size: int) -> Work:
    """`steps` with specials skipped, for streams of any length. Check it with `joined`.

    Chunks are let go as they come, or a longer stream would pay for this loop's longer list.
    """
    begin, _, first, _ = contender(name, path, True)
    calls = [split(split(ids, size) if size > 1 else ids, REQUEST_IDS) for ids in streams]

    def work() -> Chunks:
        for stretches in calls:
            step, flush = begin(size > 1)
            for updates in stretches:
                if first is None:
                    yield [step(update) for update in updates]
                else:
                    yield [step(first, update) for update in updates]
            if flush:
                yield [flush()]

    return work


def long_updates(kernel: str, path: Path, streams: Ids, size: int, stops: Sequence[str]) -> Work:
    """`long_steps` through Detokenizers, which are made before the clock starts."""
    loaded = vocab(kernel, path)
    calls = [split(split(ids, size), REQUEST_IDS) for ids in streams]
    detokenizers: list[detok.Detokenizer] = []

    def feed() -> Chunks:
        for detokenizer, stretches in zip(detokenizers, calls, strict=True):
            step = detokenizer.update
            for updates in stretches:
                yield [step(update) for update in updates]
            yield [detokenizer.finish()]

    def work() -> Chunks:
        detokenizers[:] = [detok.Detokenizer(loaded, stop=stops) for _ in calls]
        return feed()

    return work


def joined(chunks: Iterable[Sequence[str | None]]) -> list[str]:
    return ["".join(texts(chunks))]


def decodes(name: str, path: Path, requests: Ids) -> Work:
    """One call for a whole request."""
    decode = contender(name, path).decode
    return lambda: ((decode(ids),) for ids in requests)


def in_turn(name: str, path: Path, requests: Ids) -> Work:
    """All the streams alive at once, and one id for each in turn. An item is one turn."""
    begin, _, first, most = contender(name, path, False, len(requests))
    batches = [list(zip(*batch, strict=True)) for batch in split(requests, most or len(requests))]

    def work() -> Chunks:
        for turns in batches:
            streams = [begin(False) for _ in turns[0]]
            live = [step for step, _ in streams]
            for turn in turns:
                if first is None:
                    yield [step(id) for step, id in zip(live, turn, strict=True)]
                else:
                    yield [step(first, id) for step, id in zip(live, turn, strict=True)]
            yield [flush() if flush else None for _, flush in streams]

    return work


def texts_in_turn(turns: Iterable[Sequence[str | None]]) -> list[str]:
    """`texts` for the items of `in_turn`, which has one more turn than ids, for the flush."""
    batches = split(list(turns), REQUEST_IDS + 1)
    return [text for batch in batches for text in texts(zip(*batch, strict=True))]
