"""Engine updates in, one `TextDelta` out for each, from a plain or an async source."""

import sys
from collections.abc import AsyncGenerator, AsyncIterable, Generator, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from detok._core import Deltas
from detok._detokenizer import Detokenizer
from detok._parts import Part
from detok._types import Ids


@dataclass(slots=True)
class EngineUpdate:
    """What an engine step gave one request. `logprobs` is any sequence with one item per id."""

    token_ids: Ids
    finish_reason: str | None = None
    logprobs: Sequence[Any] | None = None


@dataclass(slots=True)
class TextDelta:
    """The outcome of one update. Ids, logprobs and offsets end at the id that fired a stop."""

    # `_core/request/deltas.pyx` fills these in, by their order.
    text: str
    token_ids: list[int]
    logprobs: Sequence[Any] | None = None
    finish_reason: str | None = None
    stop_reason: str | int | None = None
    text_offsets: list[int] | None = None
    # By keyword only, so that the fields of a subclass keep their places.
    parts: list[Part] | None = field(default=None, kw_only=True)

    def __setstate__(self, state: tuple[dict[str, Any] | None, dict[str, Any]]) -> None:
        of_a_subclass, slots = state
        for name, value in {"parts": None, **(of_a_subclass or {}), **slots}.items():
            setattr(self, name, value)  # the first release's pickles have no parts


def text_deltas(
    detokenizer: Detokenizer, updates: Iterable[EngineUpdate | Ids], *, offsets: bool = False
) -> Generator[TextDelta, None, None]:
    """Yields one delta for each update, and closes `updates` when the request ends.

    If the source ends first, a last delta brings the held text and "length".
    """
    deltas = _text_deltas(detokenizer, updates, offsets)
    next(deltas)  # a generator that has not started would ignore `close`
    return deltas


def atext_deltas(
    detokenizer: Detokenizer, updates: AsyncIterable[EngineUpdate | Ids], *, offsets: bool = False
) -> AsyncGenerator[TextDelta, None]:
    """`text_deltas` for an async source, which is closed with `aclose`."""
    deltas = _atext_deltas(detokenizer, updates, offsets)
    # It is started here, or it would ignore `aclose`. Python then notes the finalizer that closes
    # it if it is dropped, and there may be no event loop yet to supply one.
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(finalizer=hooks.finalizer or _leave_to_the_loop)
    try:
        deltas.asend(None).send(None)
    except StopIteration:
        pass
    finally:
        sys.set_asyncgen_hooks(finalizer=hooks.finalizer)
    return deltas


def _leave_to_the_loop(dropped: AsyncGenerator[Any, Any]) -> None:
    if finalizer := sys.get_asyncgen_hooks().finalizer:
        finalizer(dropped)


def _text_deltas(
    detokenizer: Detokenizer, updates: Iterable[EngineUpdate | Ids], offsets: bool
) -> Generator[Any, None, None]:
    source = None
    try:
        try:
            yield None
        finally:
            source = iter(updates)
        make = Deltas(detokenizer, offsets, EngineUpdate, TextDelta).make
        for update in source:
            delta = make(update)
            if delta.finish_reason is not None:
                break
            yield delta
        else:
            delta = make(EngineUpdate((), "length"))
    finally:
        # Before the last delta, so that the engine can abort without waiting for the reader.
        for close in _methods("close", source, updates):
            close()
    yield delta


async def _atext_deltas(
    detokenizer: Detokenizer, updates: AsyncIterable[EngineUpdate | Ids], offsets: bool
) -> AsyncGenerator[Any, None]:
    source = None
    try:
        try:
            yield None
        finally:
            source = aiter(updates)
        make = Deltas(detokenizer, offsets, EngineUpdate, TextDelta).make
        async for update in source:
            delta = make(update)
            if delta.finish_reason is not None:
                break
            yield delta
        else:
            delta = make(EngineUpdate((), "length"))
    finally:
        for aclose in _methods("aclose", source, updates):
            await aclose()
    yield delta


def _methods(name: str, iterator: object, iterable: object) -> list[Any]:
    owners = [iterator] if iterator is iterable else [iterator, iterable]
    return [getattr(owner, name) for owner in owners if hasattr(owner, name)]
