"""Each protocol's writer beside a request and a JSON library, which write the same deltas.

Each library gets one event for a request, which is changed in place for each update. Only detok's
writers also write the events that open and close a reply.
"""

import functools
import importlib
import itertools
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
from workload import Sample, shared_tokenizer

ALTERNATIVES = 5
HEAD = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
LONG = "Long replies"  # of 32 requests' ids each
TEMPLATE = "orjson on the text alone"
PROTOCOLS = {
    "Chat": ("openai", "ChatStream"),
    "Responses": ("openai", "ResponsesStream"),
    "Messages": ("anthropic", "MessagesStream"),
}
TEXT_KEYS = ("content", "arguments", "text", "partial_json")
TOOLS = [{"name": "write", "input_schema": {"properties": {"input": {"type": "string"}}}}]
CUSTOM_TOOLS = [{"type": "custom", "name": "write"}]
BEFORE = "<tool_call>\n<function=write>\n<parameter=input>\n"
AFTER = "\n</parameter>\n</function>\n</tool_call>"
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
    table = Table("Writers", "", ["Work", "ns", f"{LONG}, ns", *ENCODERS, TEMPLATE])
    rows, mixed = {}, (setting.mixed,)
    long = (setting.mixed.joined(max(1, setting.request_count // 32)),)
    for protocol, in_call in itertools.product(PROTOCOLS, (False, True)):
        work = protocol, in_call
        libraries = [name for name in ENCODERS if name != "json" or work == ("Chat", False)]
        rows[f"{protocol}, {'an argument' if in_call else 'text'}"] = {
            TABLE: Job(TABLE, _written, mixed, work),
            LONG: Job(TABLE, _written, long, work),
            **{name: Job(TABLE, _encoded, mixed, (*work, name)) for name in libraries},
            TEMPLATE: Job(TABLE, _in_template, mixed, work),
        }
    rows["Responses, a custom tool's input"] = {
        TABLE: Job(TABLE, _written, mixed, ("Responses", True, True)),
        LONG: Job(TABLE, _written, long, ("Responses", True, True)),
    }
    sample = (setting.mixed.part(10),)
    rows[f"Chat, top-{ALTERNATIVES} logprobs"] = {
        TABLE: Job(TABLE, _written_with_logprobs, sample),
        **{name: Job(TABLE, _encoded_with_logprobs, sample, (name,)) for name in ENCODERS},
    }
    for title, row in setting.race(table.title, rows).items():
        own, in_long = row[TABLE], nanoseconds(row[LONG]) if LONG in row else ""
        leads = [times(row[name].ns / own.ns) if name in row else "" for name in table.columns[3:]]
        table.rows.append([title, nanoseconds(own), in_long, *leads])
    yield table


def _requests(
    sample: Sample, in_call: bool, is_custom: bool = False
) -> tuple[Any, list[int], list[int]]:
    """What makes a request, and the ids that go before and after each one's text."""
    loaded = vocab(TABLE, sample.path)
    if not in_call:
        return functools.partial(detok.Detokenizer, loaded), [], []
    encode = functools.partial(shared_tokenizer(sample.path).encode, add_special_tokens=False)
    tools = CUSTOM_TOOLS if is_custom else TOOLS
    new = functools.partial(detok.Detokenizer, loaded, format="qwen3_xml", tools=tools)
    return new, encode(BEFORE).ids, encode(AFTER).ids


def _event(protocol: str, in_call: bool) -> tuple[bytes, dict[str, Any], dict[str, Any], str]:
    """A delta's first bytes and its JSON, and the object and the key that hold its text."""
    if protocol == "Chat":
        holder = {"arguments": ""} if in_call else {"content": ""}
        delta = {"tool_calls": [{"index": 0, "function": holder}]} if in_call else holder
        choice = {"index": 0, "delta": delta, "finish_reason": None}
        return b"data: ", {**HEAD, "choices": [choice]}, holder, next(iter(holder))
    if protocol == "Messages":
        kind, key = ("input_json_delta", "partial_json") if in_call else ("text_delta", "text")
        holder = {"type": kind, key: ""}
        event = {"type": "content_block_delta", "index": 0, "delta": holder}
    else:
        kind, key = "function_call_arguments" if in_call else "output_text", "delta"
        event = {"type": f"response.{kind}.delta", "item_id": "i" * 28, "output_index": 0}
        event.update({} if in_call else {"content_index": 0, "logprobs": []})
        event.update(delta="", sequence_number=0)
        holder = event
    return b"event: %b\ndata: " % event["type"].encode(), event, holder, key


def _text(run: Run, in_call: bool) -> str:
    """The text in the deltas of any protocol."""
    texts = []
    for events in run.kept:
        pieces = []
        for line in b"".join(events).splitlines():
            event = json.loads(line[6:]) if line.startswith(b"data: ") else {}
            delta = event.get("choices", [event])[0].get("delta", {})
            if isinstance(delta, dict):
                delta = delta.get("tool_calls", [{}])[0].get("function", delta)
                delta = "".join(delta.get(key, "") for key in TEXT_KEYS)
            pieces.append(delta)
        texts.append(json.loads("".join(pieces))["input"] if in_call else "".join(pieces))
    return "".join(texts)


def _written(
    run: Run, kernel: str, sample: Sample, protocol: str, in_call: bool, is_custom: bool = False
) -> str:
    module, name = PROTOCOLS[protocol]
    writer = getattr(importlib.import_module(f"detok.integrations.{module}"), name)
    (new, before, after), requests = _requests(sample, in_call, is_custom), updates_of(sample, 1)
    with run:
        for updates in requests:
            update = writer(new(), id=HEAD["id"], model="m").update
            run.keep([update(before), *[update(ids) for ids in updates], update(after, "length")])
    return _text(run, in_call and not is_custom)


def _arguments(parts: list[Any]) -> str:
    return "".join(text for section, _, text in parts if section == "tool_arguments")


def _encoded(
    run: Run, kernel: str, sample: Sample, protocol: str, in_call: bool, library: str
) -> str:
    (new, before, after), requests = _requests(sample, in_call), updates_of(sample, 1)
    encode, counts = ENCODERS[library], protocol == "Responses"
    with run:
        for updates in requests:
            request, (start, event, holder, key) = new(), _event(protocol, in_call)
            holder[key] = _arguments(request.update_parts(before))
            events = [start + encode(event) + b"\n\n"]
            update = request.update_parts if in_call else request.update
            for ids in updates:
                if due := update(ids):
                    holder[key] = due[0][2] if in_call else due
                    if counts:
                        event["sequence_number"] += 1
                    events.append(start + encode(event) + b"\n\n")
            due = update(after, "length")
            holder[key] = _arguments(due) if in_call else due
            events.append(start + encode(event) + b"\n\n")
            run.keep(events)
    return _text(run, in_call)


def _in_template(run: Run, kernel: str, sample: Sample, protocol: str, in_call: bool) -> str:
    """The text between a fixed head and tail, so Responses' events are not numbered."""
    (new, before, after), requests = _requests(sample, in_call), updates_of(sample, 1)
    encode = orjson.dumps
    with run:
        for updates in requests:
            request, (start, event, _, _) = new(), _event(protocol, in_call)
            head, tail = (start + encode(event) + b"\n\n").split(b'""')
            if in_call:
                update = request.update_parts
                first = head + encode(_arguments(update(before))) + tail
                events = [
                    head + encode(due[0][2]) + tail for ids in updates if (due := update(ids))
                ]
                last = _arguments(update(after, "length"))
            else:
                update, first = request.update, b""
                events = [head + encode(text) + tail for ids in updates if (text := update(ids))]
                last = request.finish()
            run.keep([first, *events, head + encode(last) + tail])
    return _text(run, in_call)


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


def _text_with_logprobs(run: Run, sample: Sample) -> str:
    found = b"".join(event for events in run.kept for event in events).count(b'"logprob":')
    assert found == run.checked * sample.tokens * (1 + ALTERNATIVES), "some logprobs are missing"
    return _text(run, in_call=False)


def _written_with_logprobs(run: Run, kernel: str, sample: Sample) -> str:
    from detok.integrations.openai import ChatStream

    loaded, requests = vocab(kernel, sample.path), _sampled(sample)
    with run:
        for updates in requests:
            update = ChatStream(detok.Detokenizer(loaded), id=HEAD["id"], model="m").update
            run.keep([*[update(ids, None, top) for ids, top in updates], update((), "length")])
    return _text_with_logprobs(run, sample)


def _encoded_with_logprobs(run: Run, kernel: str, sample: Sample, library: str) -> str:
    loaded, requests, encode = vocab(kernel, sample.path), _sampled(sample), ENCODERS[library]
    entry_of, raw = _struct_entry if library == "msgspec" else _dict_entry, loaded.token_bytes
    with run:
        for updates in requests:
            request, (_, chunk, delta, _) = detok.Detokenizer(loaded), _event("Chat", False)
            (choice,), entries, events = chunk["choices"], [None], []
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
    return _text_with_logprobs(run, sample)


def _dict_entry(columns: Any, raw: Any) -> dict[str, Any]:
    top = [{"token": text, "logprob": value, "bytes": list(raw(id))} for text, value, id in columns]
    entry = top.pop(0)
    entry["top_logprobs"] = top
    return entry


def _struct_entry(columns: Any, raw: Any) -> Entry:
    top = [Alternative(text, value, list(raw(id))) for text, value, id in columns]
    sampled = top.pop(0)
    return Entry(sampled.token, sampled.logprob, sampled.bytes, top)
