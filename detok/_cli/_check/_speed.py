"""A quick timing of detok beside the tokenizer's own library, for `detok check`."""

import itertools
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import detok
from detok._loaders._plan import Decode, Plan, Step

_REQUESTS = 16
_IDS_PER_REQUEST = 256
_ROUNDS = 5


class Timing(NamedTuple):
    """Nanoseconds per id, the calling loop and the making of streams included."""

    detok: float
    library: float | None


def time_source(source: Plan, decode: Decode, sample: Sequence[int]) -> dict[str, Timing]:
    supply = itertools.cycle(sample)
    requests = [list(itertools.islice(supply, _IDS_PER_REQUEST)) for _ in range(_REQUESTS)]
    vocab = source.vocab

    def streaming(new_stream: Callable[[bool], Step]) -> Callable[[list[int]], None]:
        def run(ids: list[int]) -> None:
            step = new_stream(True)
            for id in ids:
                step(id)

        return run

    return {
        "one id a step": _time_pair(
            streaming(lambda skip: detok.DecodeStream(vocab, None, skip).step),
            streaming(source.new_stream) if source.new_stream else None,
            requests,
        ),
        f"decode of {_IDS_PER_REQUEST}": _time_pair(
            lambda ids: vocab.decode(ids, True), lambda ids: decode(ids, True), requests
        ),
    }


def _time_pair(
    ours: Callable[[list[int]], object],
    theirs: Callable[[list[int]], object] | None,
    requests: list[list[int]],
) -> Timing:
    """The best of a few rounds, taken in turn so that a busy machine slows both."""
    our_times, their_times = [], []
    for _ in range(_ROUNDS):
        our_times.append(_time(ours, requests))
        try:
            their_times += [_time(theirs, requests)] if theirs else []
        except Exception:  # a library's stream gives up on a decode that rewrites its text
            theirs = None
    return Timing(min(our_times), min(their_times, default=None))


def _time(function: Callable[[list[int]], object], requests: list[list[int]]) -> float:
    start = time.perf_counter_ns()
    for ids in requests:
        function(ids)
    return (time.perf_counter_ns() - start) / sum(map(len, requests))
