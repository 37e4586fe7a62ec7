"""A quick timing of detok beside the tokenizer's own library, for `detok check`."""

import itertools
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from timeit import timeit

import detok
from detok._loaders._plan import Decode, Plan, Step

_REQUESTS, _IDS_PER_REQUEST, _ROUNDS = 16, 256, 5

Work = Callable[[list[int], bool], object]
Timing = tuple[float, float | None]
"""Nanoseconds per id for detok and for the library, with the loop and the making of streams."""


def time_source(source: Plan, decode: Decode, sample: Sequence[int]) -> dict[str, Timing]:
    supply = itertools.cycle(sample)
    requests = [list(itertools.islice(supply, _IDS_PER_REQUEST)) for _ in range(_REQUESTS)]
    ours = partial(_stream, lambda skip: detok.DecodeStream(source.vocab, None, skip).step)
    theirs = partial(_stream, source.new_stream) if source.new_stream else None
    return {
        "one id a step": _time_pair(ours, theirs, requests),
        f"decode of {_IDS_PER_REQUEST}": _time_pair(source.vocab.decode, decode, requests),
    }


def _stream(new_stream: Callable[[bool], Step], ids: list[int], skip: bool) -> None:
    step = new_stream(skip)
    for id in ids:
        step(id)


def _time_pair(ours: Work, theirs: Work | None, requests: list[list[int]]) -> Timing:
    """The best of a few rounds, taken in turn so that a busy machine slows both."""
    our_times, their_times = [], []
    for _ in range(_ROUNDS):
        our_times.append(_time(ours, requests))
        with suppress(Exception):  # a library's stream gives up on a decode that rewrites its text
            their_times += [_time(theirs, requests)] if theirs else []
    return min(our_times), min(their_times, default=None)


def _time(work: Work, requests: list[list[int]]) -> float:
    seconds = timeit(lambda: [work(ids, True) for ids in requests], number=1)
    return seconds * 1e9 / (_REQUESTS * _IDS_PER_REQUEST)
