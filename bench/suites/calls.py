"""What detok's other calls cost beside its plainest ones, per token."""

import asyncio
import random
from collections.abc import AsyncIterator, Iterator
from typing import Any

import numpy as np

import detok
import loops
from comparisons import pairs
from contenders import KERNELS, TABLE, vocab
from loops import Run, updates_of
from report import Table
from setting import Setting
from timing import Job
from workload import Sample, shared_tokenizer, split

MARKERS = ("<think>", "</think>", "<tool_call>", "</tool_call>")
MANY = 1000


def run(setting: Setting) -> Iterator[Table]:
    def job(loop: Any, *arguments: Any) -> Job:
        return Job(TABLE, loop, setting.texts, arguments)

    update, by_hand = ("`update`", job(loops.updates, 1)), job(_asynchronous, _by_hand)
    rows = {
        "`update_parts`, two sections": (job(_parts), *update),
        "`text_deltas`": (job(_deltas, updates_of), *update),
        "`text_deltas`, from `EngineUpdate`s": (job(_deltas, _engine_updates), *update),
        "`atext_deltas`": (job(_asynchronous, _by_events), "`update` in `async for`", by_hand),
        "`update`, a numpy row of 1 id": (job(_numpy_rows, 1), "A list", job(loops.updates, 1)),
        "`update`, a numpy row of 4 ids": (job(_numpy_rows, 4), "A list", job(loops.updates, 4)),
        "`decode_with_spans`": (job(_spans), "`decode`", job(loops.decodes)),
    }
    yield pairs(setting, "Other calls", rows)
    yield _many_stops(setting)


@loops.prepared
def sections_of(sample: Sample) -> dict[str, tuple[Any, Any]]:
    """Qwen's markers, or where the vocabulary lacks them its highest ids that are not in use."""
    markers: Any = MARKERS
    if None in map(shared_tokenizer(sample.path).token_to_id, MARKERS):
        every = range(len(vocab(TABLE, sample.path)))
        markers = sorted(set(every).difference(*sample.ids))[-4:]
    return {"reasoning": tuple(markers[:2]), "tool_call": tuple(markers[2:])}


@loops.prepared
def _thinking(sample: Sample) -> tuple[Any, list[list[list[int]]]]:
    """The sections, and the updates of requests whose first half is a thought."""
    loaded, sections = vocab(TABLE, sample.path), sections_of(sample)
    to_id = shared_tokenizer(sample.path).token_to_id
    opener, closer = (to_id(m) if isinstance(m, str) else m for m in sections["reasoning"])
    # A marker would drop a newline after it, or cut a character, and so change the text.
    unfit = b"\r\n" + bytes(range(0x80, 0xC0))
    requests = []
    for ids in sample.ids:
        fit = [at for at in range(1, len(ids)) if loaded.token_bytes(ids[at])[0] not in unfit]
        start, end = fit[0], fit[len(fit) // 2]
        requests.append(split([*ids[:start], opener, *ids[start:end], closer, *ids[end:]], 1))
    return sections, requests


def _parts(run: Run, kernel: str, sample: Sample) -> str:
    loaded, (sections, requests) = vocab(kernel, sample.path), _thinking(sample)
    with run:
        for updates in requests:
            update = detok.Detokenizer(loaded, sections=sections).update_parts
            run.keep([update(ids) for ids in updates])
            run.keep((update((), "length"),))
    parts = [part for updates in run.kept for parts in updates for part in parts]
    assert not parts or {part.section for part in parts} == {"content", "reasoning"}
    return "".join(part.text for part in parts)


@loops.prepared
def _engine_updates(sample: Sample, size: int) -> list[list[detok.EngineUpdate]]:
    return [list(map(detok.EngineUpdate, updates)) for updates in updates_of(sample, size)]


def _deltas(run: Run, kernel: str, sample: Sample, source: Any) -> str:
    loaded, requests = vocab(kernel, sample.path), source(sample, 1)
    with run:
        for updates in requests:
            deltas = detok.text_deltas(detok.Detokenizer(loaded), updates)
            run.keep([delta.text for delta in deltas])
    return run.text()


async def _by_events(request: detok.Detokenizer, source: AsyncIterator[Any]) -> list[str]:
    return [delta.text async for delta in detok.atext_deltas(request, source)]


async def _by_hand(request: detok.Detokenizer, source: AsyncIterator[Any]) -> list[str]:
    texts = [request.update(ids) async for ids in source]
    texts.append(request.finish())
    return texts


def _asynchronous(run: Run, kernel: str, sample: Sample, read: Any) -> str:
    loaded, requests = vocab(kernel, sample.path), updates_of(sample, 1)

    async def engine(updates: list[list[int]]) -> AsyncIterator[list[int]]:
        for ids in updates:
            yield ids

    async def serve() -> None:
        with run:
            for updates in requests:
                run.keep(await read(detok.Detokenizer(loaded), engine(updates)))

    asyncio.run(serve())
    return run.text()


@loops.prepared
def _arrays(sample: Sample, size: int) -> list[list[np.ndarray]]:
    return [list(np.reshape(ids, (-1, size))) for ids in sample.ids]


def _numpy_rows(run: Run, kernel: str, sample: Sample, size: int) -> str:
    return loops.through_update(run, vocab(kernel, sample.path), _arrays(sample, size))


def _spans(run: Run, kernel: str, sample: Sample) -> str:
    decode = vocab(kernel, sample.path).decode_with_spans
    with run:
        for ids in sample.ids:
            run.keep(decode(ids, False))
    return "".join(text for text, _ in run.kept)


def _many_stops(setting: Setting) -> Table:
    prose = setting.texts[0]
    words = " ".join(prose.texts).split()
    starts = random.Random(0).choices(range(len(words)), k=MANY)
    kinds = {
        "role markers": tuple(f"\nUser {number}:" for number in range(MANY)),
        "phrases of the text": tuple(" ".join(words[at : at + 3]) + f"\0{at}" for at in starts),
    }
    rows = {}
    for kernel, name in KERNELS.items():
        for kind, stops in kinds.items():
            if setting.wants(row := f"{MANY:,} {kind}, {name} kernel"):
                # A few long requests, or a thousand matchers of a thousand stops would be alive.
                sample = prose.joined(4) if kernel == TABLE else prose.part(4).joined(1)
                many, few = (
                    Job(kernel, loops.long_updates, (sample,), (1, some))
                    for some in (stops, stops[:4])
                )
                rows[row] = (many, "4 of them", few)
    return pairs(setting, "Many stop strings", rows)
