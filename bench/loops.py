"""The calling loops that several suites time.

A loop is a function `(run, contender, sample, *arguments)`. What it does inside `with run:` is
timed. It returns the text that it decoded, which is checked, or None if it decodes nothing.
"""

import functools
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import detok
from contenders import Contender, Step, contender, vocab
from workload import REQUEST_IDS, Sample, split

BARE = 0  # as the size of an update: one id that is not in a list


class Run:
    """A stopwatch, and the place for a loop's output, which only the checked run keeps."""

    def __init__(self, checked: bool = False) -> None:
        self.ns = 0
        self.checked = checked
        self.kept: deque[Any] = deque(maxlen=None if checked else 0)
        self.keep = self.kept.append

    def __enter__(self) -> None:
        self.ns -= time.process_time_ns()

    def __exit__(self, *error: object) -> None:
        self.ns += time.process_time_ns()

    def text(self) -> str:
        """For a loop that keeps lists of chunks."""
        return "".join(chunk or "" for chunks in self.kept for chunk in chunks)


_caches: list[Any] = []


def prepared(make: Callable[..., Any]) -> Any:
    """Keeps a loop's input, which is made before the clock starts, until `forget`."""
    _caches.append(functools.cache(make))
    return _caches[-1]


def forget() -> None:
    for cache in _caches:
        cache.cache_clear()


@prepared
def updates_of(sample: Sample, size: int) -> list[list[Any]]:
    return sample.ids if size == BARE else [split(ids, size) for ids in sample.ids]


@prepared
def _stretches(sample: Sample, size: int) -> list[list[list[Any]]]:
    return [split(updates, REQUEST_IDS) for updates in updates_of(sample, size)]


def _feed(library: Contender, step: Step, updates: Iterable[Any], size: int) -> list[str | None]:
    if (first := library.first_argument) is not None:
        return [step(first, update) for update in updates]
    if library.needs_sequence and size == BARE:
        return [step((id,)) for id in updates]
    return [step(update) for update in updates]


def steps(run: Run, name: str, sample: Sample, size: int = BARE, skip: bool = False) -> str:
    """A new stream for each request, given `size` ids with each call.

    Chunks are let go a stretch at a time, or a long stream would pay for this loop's long list.
    """
    library, requests = contender(name, sample.path, skip), _stretches(sample, size)
    with run:
        for stretches in requests:
            step, flush = library.begin(size != BARE)
            for updates in stretches:
                run.keep(_feed(library, step, updates, size))
            if flush:
                run.keep((flush(),))
    return run.text()


def updates(run: Run, kernel: str, sample: Sample, size: int, stops: Sequence[str] = ()) -> str:
    """A new Detokenizer for each request."""
    return through_update(run, vocab(kernel, sample.path), updates_of(sample, size), stops)


def through_update(run: Run, loaded: detok.Vocab, requests: Any, stops: Sequence[str] = ()) -> str:
    with run:
        for updates in requests:
            request = detok.Detokenizer(loaded, stop=stops)
            update = request.update
            run.keep([update(ids) for ids in updates])
            run.keep((request.finish(),))
    return run.text()


def long_updates(run: Run, kernel: str, sample: Sample, size: int, stops: Sequence[str]) -> str:
    """`updates` for requests of any length, which are made before the clock starts."""
    loaded = vocab(kernel, sample.path)
    requests = [(detok.Detokenizer(loaded, stop=stops), each) for each in _stretches(sample, size)]
    with run:
        for request, stretches in requests:
            update = request.update
            for updates in stretches:
                run.keep([update(ids) for ids in updates])
            run.keep((request.finish(),))
    return run.text()


def decodes(run: Run, name: str, sample: Sample) -> str:
    """One call for each request."""
    decode = contender(name, sample.path).decode
    with run:
        for ids in sample.ids:
            run.keep(decode(ids))
    return "".join(filter(None, run.kept))


def decode_batch(run: Run, name: str, sample: Sample) -> str:
    """One call for all the requests."""
    decode = contender(name, sample.path).decode_batch
    with run:
        run.keep(decode(sample.ids))
    return run.text()
