"""Engine updates in, one `TextDelta` out for each, from a plain or an async source."""

from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    Generator,
    Iterable,
    Sequence,
)
from dataclasses import dataclass
from itertools import islice
from typing import Any

from detok._detokenizer import Detokenizer
from detok._parts._ids import id_list
from detok._parts._types import Ids


@dataclass(slots=True)
class EngineUpdate:
    """What an engine step gave one request. `logprobs` is any sequence with one item per id."""

    token_ids: Ids
    finish_reason: str | None = None
    logprobs: Sequence[Any] | None = None


@dataclass(slots=True)
class TextDelta:
    """The outcome of one update. Ids, logprobs and offsets end at the id that fired a stop."""

    text: str
    token_ids: list[int]
    logprobs: Sequence[Any] | None = None
    finish_reason: str | None = None
    stop_reason: str | int | None = None
    text_offsets: list[int] | None = None


def text_deltas(
    detokenizer: Detokenizer, updates: Iterable[EngineUpdate | Ids], *, offsets: bool = False
) -> Generator[TextDelta, None, None]:
    """Yields one delta for each update, and closes `updates` when the request ends.

    If the source ends first, a last delta brings the held text and "length".
    """
    source = iter(updates)
    try:
        for update in source:
            delta = _apply(detokenizer, update, offsets)
            if delta.finish_reason is not None:
                break
            yield delta
        else:
            delta = _apply(detokenizer, EngineUpdate((), "length"), offsets)
    finally:
        # Before the last delta, so that the engine can abort without waiting for the reader.
        for close in _methods("close", source, updates):
            close()
    yield delta


async def atext_deltas(
    detokenizer: Detokenizer, updates: AsyncIterable[EngineUpdate | Ids], *, offsets: bool = False
) -> AsyncGenerator[TextDelta, None]:
    """`text_deltas` for an async source, which is closed with `aclose`."""
    source = aiter(updates)
    try:
        async for update in source:
            delta = _apply(detokenizer, update, offsets)
            if delta.finish_reason is not None:
                break
            yield delta
        else:
            delta = _apply(detokenizer, EngineUpdate((), "length"), offsets)
    finally:
        for aclose in _methods("aclose", source, updates):
            await aclose()
    yield delta


def _methods(name: str, iterator: object, iterable: object) -> list[Any]:
    owners = [iterator] if iterator is iterable else [iterator, iterable]
    return [getattr(owner, name) for owner in owners if hasattr(owner, name)]


def _apply(detokenizer: Detokenizer, update: EngineUpdate | Ids, offsets: bool) -> TextDelta:
    if isinstance(update, EngineUpdate):
        ids, reason, logprobs = id_list(update.token_ids), update.finish_reason, update.logprobs
        if logprobs is not None and len(logprobs) != len(ids):
            raise ValueError(f"an update has {len(ids)} ids but {len(logprobs)} logprobs")
    else:
        ids, reason, logprobs = id_list(update), None, None
    before = detokenizer.num_tokens
    if offsets:
        text, text_offsets = detokenizer._update_with_offsets(ids, reason)
    else:
        text, text_offsets = detokenizer.update(ids, reason), None
    consumed = detokenizer.num_tokens - before
    if consumed < len(ids):
        del ids[consumed:]
        logprobs = None if logprobs is None else _first(logprobs, consumed)
    return TextDelta(
        text, ids, logprobs, detokenizer.finish_reason, detokenizer.stop_reason, text_offsets
    )


def _first(items: Sequence[Any], count: int) -> Sequence[Any]:
    try:
        return items[:count]
    except TypeError:  # a sequence that cannot be sliced, such as a deque
        return list(islice(items, count))
