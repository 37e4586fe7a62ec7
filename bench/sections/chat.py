"""`ChatStream` beside `update` and a JSON library, which write the same events.

Each library gets one chunk for a request, which is changed in place for each update.
"""

import json
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import orjson

import detok
import loops
from contenders import TABLE, vocab
from loops import Run, updates_of
from report import Table, times
from setting import Setting, nanoseconds
from timing import Job
from workload import Sample

ALTERNATIVES = 5
HEAD = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
TEMPLATE = "orjson on the text alone"
ENCODERS = {
    "json": lambda chunk: json.dumps(chunk).encode(),
    "msgspec": msgspec.json.Encoder().encode,
    "orjson": orjson.dumps,
}


# msgspec is faster on its own structs than on dicts.
class Alternative(msgspec.Struct, gc=False):
    token: str
    logprob: float
    bytes: list[int]


class Entry(Alternative):
    top_logprobs: list[Alternative]


def run(setting: Setting) -> Iterator[Table]:
    table = Table("OpenAI chunks", "", ["Work", "Its ns", "`ChatStream`, ns", "Lead"])
    cases = {"1 id": setting.mixed, f"1 id, top-{ALTERNATIVES} logprobs": setting.mixed.part(10)}
    rows = {}
    for logprobs, (case, sample) in enumerate(cases.items()):
        own = Job(TABLE, _chat_stream, (sample,), (logprobs,))
        for library in ENCODERS:
            other = Job(TABLE, _with_logprobs if logprobs else _plain, (sample,), (library,))
            rows[f"{case}: {library}"] = {TABLE: other, "`ChatStream`": own}
        if not logprobs:
            other = Job(TABLE, _in_template, (sample,))
            rows[f"{case}: {TEMPLATE}"] = {TABLE: other, "`ChatStream`": own}
    for work, row in setting.race(table.title, rows).items():
        other, own = row.values()
        table.rows.append([work, nanoseconds(other), nanoseconds(own), times(other.ns / own.ns)])
    yield table


@loops.prepared
def _sampled(sample: Sample) -> list[list[tuple[list[int], tuple[np.ndarray, np.ndarray]]]]:
    """Each update with its logprobs. The alternatives are drawn from the text's own tokens."""
    random, ids = np.random.default_rng(0), np.array(sample.ids)
    rows = random.choice(ids.ravel(), (*ids.shape, 1, 1 + ALTERNATIVES))
    rows[:, :, 0, 0] = ids
    values = -random.exponential(3, rows.shape).astype(np.float32)
    return [
        list(zip(updates, zip(its_rows, its_values, strict=True), strict=True))
        for updates, its_rows, its_values in zip(updates_of(sample, 1), rows, values, strict=True)
    ]


def _content(run: Run, logprobs: int = 0) -> str:
    """The text in the events. They must also hold as many entries as `logprobs` says."""
    events = b"".join(event for events in run.kept for event in events).split(b"\n\n")[:-1]
    choices = [json.loads(event.removeprefix(b"data: "))["choices"][0] for event in events]
    entries = [
        entry for each in choices for entry in (each.get("logprobs") or {}).get("content", ())
    ]
    counts = [len(entry["top_logprobs"]) for entry in entries]
    assert not events or counts == [ALTERNATIVES] * logprobs, "the logprobs are not all there"
    return "".join(choice["delta"].get("content") or "" for choice in choices)


def _chat_stream(run: Run, kernel: str, sample: Sample, logprobs: bool) -> str:
    from detok.integrations.openai import ChatStream

    loaded = vocab(kernel, sample.path)
    requests = _sampled(sample) if logprobs else updates_of(sample, 1)
    with run:
        for updates in requests:
            request = detok.Detokenizer(loaded)
            update = ChatStream(request, id=HEAD["id"], model="m", created=1).update
            if logprobs:
                run.keep([update(ids, None, top) for ids, top in updates])
            else:
                run.keep([update(ids) for ids in updates])
            run.keep((update((), "length"),))
    return _content(run, sample.tokens * logprobs)


def _chunk() -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    """A chunk, its choice and its delta."""
    delta = {"content": ""}
    choice = {"index": 0, "delta": delta, "finish_reason": None}
    return {**HEAD, "choices": [choice]}, choice, delta


def _plain(run: Run, kernel: str, sample: Sample, library: str) -> str:
    loaded, requests, encode = vocab(kernel, sample.path), updates_of(sample, 1), ENCODERS[library]
    with run:
        for updates in requests:
            request, (chunk, choice, delta), events = detok.Detokenizer(loaded), _chunk(), []
            for ids in updates:
                if text := request.update(ids):
                    delta["content"] = text
                    events.append(b"data: " + encode(chunk) + b"\n\n")
            delta["content"], choice["finish_reason"] = request.finish(), "length"
            events.append(b"data: " + encode(chunk) + b"\n\n")
            run.keep(events)
    return _content(run)


def _in_template(run: Run, kernel: str, sample: Sample) -> str:
    loaded, requests, encode = vocab(kernel, sample.path), updates_of(sample, 1), orjson.dumps
    with run:
        for updates in requests:
            request = detok.Detokenizer(loaded)
            head, tail = (b"data: " + encode(_chunk()[0]) + b"\n\n").split(b'""')
            update = request.update
            run.keep([head + encode(text) + tail for ids in updates if (text := update(ids))])
            run.keep((head + encode(request.finish()) + tail.replace(b"null", b'"length"'),))
    return _content(run)


def _with_logprobs(run: Run, kernel: str, sample: Sample, library: str) -> str:
    loaded, requests, encode = vocab(kernel, sample.path), _sampled(sample), ENCODERS[library]
    entry_of, raw = _struct_entry if library == "msgspec" else _dict_entry, loaded.token_bytes
    with run:
        for updates in requests:
            request, (chunk, choice, delta), events = detok.Detokenizer(loaded), _chunk(), []
            entries = [None]
            choice["logprobs"] = {"content": entries}
            for ids, (rows, values) in updates:
                row = rows.tolist()[0]
                columns = zip(loaded.token_texts(row), values.tolist()[0], row, strict=True)
                delta["content"], entries[0] = request.update(ids), entry_of(columns, raw)
                events.append(b"data: " + encode(chunk) + b"\n\n")
            delta["content"] = request.finish()
            choice.update(finish_reason="length", logprobs=None)
            events.append(b"data: " + encode(chunk) + b"\n\n")
            run.keep(events)
    return _content(run, sample.tokens)


def _dict_entry(columns: Any, raw: Any) -> dict[str, Any]:
    top = [{"token": text, "logprob": value, "bytes": list(raw(id))} for text, value, id in columns]
    entry = top.pop(0)
    entry["top_logprobs"] = top
    return entry


def _struct_entry(columns: Any, raw: Any) -> Entry:
    top = [Alternative(text, value, list(raw(id))) for text, value, id in columns]
    sampled = top.pop(0)
    return Entry(sampled.token, sampled.logprob, sampled.bytes, top)
