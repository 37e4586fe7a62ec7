"""A quick timing of detok beside the tokenizer's own library, for `detok check`."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from timeit import timeit

import detok
from detok._loaders._plan import Decode, Plan, Step

_REQUESTS, _IDS_PER_REQUEST, _ROUNDS = 16, 256, 5
Work = Callable[[list[int], bool], object]


def timings(
    source: Plan, decode: Decode, sample: Sequence[int]
) -> Iterator[tuple[str, float, float | None]]:
    """Each kind of work, with the best nanoseconds per id of detok and of the library."""
    supply = itertools.cycle(sample)
    requests = [list(itertools.islice(supply, _IDS_PER_REQUEST)) for _ in range(_REQUESTS)]

    def time(work: Work) -> float:
        seconds = timeit(lambda: [work(ids, True) for ids in requests], number=1)
        return seconds * 1e9 / (_REQUESTS * _IDS_PER_REQUEST)

    def race(ours: Work, theirs: Work | None) -> tuple[float, float | None]:
        our_times, their_times = [], []
        for _ in range(_ROUNDS):  # in turn, so that a busy machine slows both
            our_times.append(time(ours))
            with suppress(Exception):  # a library's stream gives up on a decode that rewrites
                their_times += [time(theirs)] if theirs else []
        return min(our_times), min(their_times, default=None)

    ours = _by_steps(lambda skip: detok.DecodeStream(source.vocab, None, skip).step)
    yield "one id a step", *race(ours, _by_steps(source.new_stream) if source.new_stream else None)
    yield f"decode of {_IDS_PER_REQUEST}", *race(source.vocab.decode, decode)


def _by_steps(new_stream: Callable[[bool], Step]) -> Work:
    return lambda ids, skip: list(map(new_stream(skip), ids))
