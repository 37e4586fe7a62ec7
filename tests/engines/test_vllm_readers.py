"""A relayed response whose reader leaves, stalls or is watched, and one that meets an error."""

import asyncio
import gc
import itertools
import logging
import tracemalloc
import weakref

import numpy as np
import pytest
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from vllm.parser.abstract_parser import DelegatingParser
from vllm.v1.engine import EngineCoreOutput, FinishReason
from vllm.v1.engine.exceptions import EngineDeadError
from vllm.v1.outputs import LogprobsLists
from vllm_driver import encode, stock_vllm
from vllm_streams import PARSERS, marked_tokenizer, parsed

from detok.integrations.vllm._log import log
from detok.integrations.vllm._rig import Connection, Rig, settle

ENDPOINTS = [Rig.chat, Rig.completion]
TEXT = "One two three four five six seven eight nine ten."


async def send(rig, steps, name="r", top=None, finish=None):
    await settle()
    for id in itertools.islice(itertools.cycle(encode(marked_tokenizer(), TEXT)), steps):
        output = EngineCoreOutput(name, [id], finish_reason=finish)
        if top is not None:
            rows = id + np.arange(top + 1)[None]
            output.new_logprobs = LogprobsLists(rows, rows / -7, np.ones(1, int))
        rig.step([output], 0.0)
        await settle()


def stock_and_ours(scenario):
    with stock_vllm():
        stock = asyncio.run(scenario())
    return stock, asyncio.run(scenario())


def text_of(chunks):
    choices = [choice for chunk in chunks for choice in chunk.get("choices", ())]
    return "".join(
        each["delta"]["content"] if "delta" in each else each["text"] for each in choices
    )


@pytest.mark.parametrize("stalls_first", [False, True])
@pytest.mark.parametrize("endpoint", ENDPOINTS)
def test_a_client_that_leaves_aborts_its_request(endpoint, stalls_first, caplog):
    async def scenario():
        rig = Rig(marked_tokenizer())
        connection = Connection(endpoint(rig, "r", [5]))
        await send(rig, 5)
        if stalls_first:
            connection.protocol.pause_writing()
            await send(rig, 3)
        connection.protocol.connection_lost(None)
        await settle()
        await settle()
        return rig.aborted, rig.relayed_steps

    assert asyncio.run(scenario()) == (["r"], 6 if stalls_first else 3)
    assert not [each for each in caplog.records if each.levelname == "ERROR"]


@pytest.mark.parametrize("ending", ["finished", "closed", "dropped"])
@pytest.mark.parametrize("endpoint", ENDPOINTS)
def test_an_ended_response_is_freed_without_the_garbage_collector(endpoint, ending):
    async def scenario():
        rig = Rig(marked_tokenizer())
        events = endpoint(rig, "r", [5])

        async def read(count):
            for _ in range(count):
                await anext(events, None)

        reader = asyncio.create_task(read(99 if ending == "finished" else 5))
        await send(rig, 6)
        state = weakref.ref(rig.processor.request_states["r"])
        if ending == "finished":
            await send(rig, 1, finish=FinishReason.LENGTH)
        await reader
        if ending == "closed":
            await events.aclose()
        events = None
        await settle()
        return state(), rig.aborted, rig.relayed_steps > 0

    gc.disable()
    try:
        assert asyncio.run(scenario()) == (None, ["r"] * (ending != "finished"), True)
    finally:
        gc.enable()


@pytest.mark.parametrize("top", [None, 5])
@pytest.mark.parametrize("endpoint", ENDPOINTS)
def test_a_client_that_stops_reading_costs_no_more_than_in_stock(endpoint, top):
    options = {"logprobs": top}
    if endpoint is Rig.chat:
        options = {"logprobs": top is not None, "top_logprobs": top}

    async def scenario():
        rig = Rig(marked_tokenizer())
        connection = Connection(endpoint(rig, "r", [5], **options))
        await send(rig, 11, top=top)
        connection.protocol.pause_writing()
        await send(rig, 11, top=top)
        written = len(connection.received)
        tracemalloc.start()
        await send(rig, 2200, top=top)
        gc.collect()
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        assert len(connection.received) == written
        connection.protocol.resume_writing()
        await send(rig, 1, top=top, finish=FinishReason.LENGTH)
        return held, parsed(await connection.events())

    (stock_held, stock_chunks), (held, chunks) = stock_and_ours(scenario)
    assert held <= stock_held
    assert chunks == stock_chunks


@pytest.mark.parametrize("endpoint", ENDPOINTS)
@pytest.mark.parametrize("ending", ["dead engine", "abort"])
def test_an_ending_from_outside_reaches_the_client(endpoint, ending):
    async def scenario():
        rig = Rig(marked_tokenizer())
        connection = Connection(endpoint(rig, "r", [5]))
        await send(rig, 5)
        if ending == "abort":
            rig.processor.abort_requests(["r"], internal=False)
        else:
            rig.processor.propagate_error(EngineDeadError())
        return parsed(await connection.events())

    stock, ours = stock_and_ours(scenario)
    assert ours == stock
    assert ("error" in ours[-1]) == (ending == "dead engine")


def test_a_parser_that_raises_ends_its_own_request_only(monkeypatch):
    parse = DelegatingParser.parse_delta

    def fails_on_five(self, *, delta_text, request, **rest):
        if delta_text == " five" and request.user == "unlucky":
            raise RuntimeError("no fives")
        return parse(self, delta_text=delta_text, request=request, **rest)

    async def scenario():
        rig = Rig(marked_tokenizer(), **PARSERS)
        names = ["unlucky", "lucky"]
        connections = [Connection(rig.chat(name, [5], user=name)) for name in names]
        await settle()
        for id in encode(marked_tokenizer(), TEXT):
            rig.step([EngineCoreOutput(name, [id]) for name in names], 0.0)
            await settle()
        await send(rig, 1, "lucky", finish=FinishReason.LENGTH)
        return [parsed(await each.events()) for each in connections], rig.aborted

    monkeypatch.setattr(DelegatingParser, "parse_delta", fails_on_five)
    (stock, _), ((unlucky, lucky), aborted) = stock_and_ours(scenario)
    assert [unlucky, lucky] == stock
    assert "no fives" in unlucky[-1]["error"]["message"]
    assert aborted == ["unlucky"]


def test_unknown_middleware_sees_every_event_and_is_named_once(caplog, monkeypatch):
    monkeypatch.setattr(log, "_said", set())
    monkeypatch.setattr(logging.getLogger("vllm.detok"), "handlers", [caplog.handler])
    monkeypatch.setattr(logging.getLogger("vllm.detok"), "propagate", False)
    seen = []

    def watching(app):
        async def watch(scope, receive, send):
            async def send_and_keep(message):
                seen.append(message.get("body", b""))
                await send(message)

            await app(scope, receive, send_and_keep)

        return watch

    async def scenario(*middleware):
        rig = Rig(marked_tokenizer())
        connection = Connection(rig.chat("r", [5]), [*map(Middleware, middleware)])
        await send(rig, 11)
        await send(rig, 1, finish=FinishReason.LENGTH)
        return await connection.events(), connection.writes_outside_tasks

    events, direct_writes = asyncio.run(scenario(CORSMiddleware, watching))
    assert (b"".join(seen).decode().split("\n\n")[:-1], direct_writes) == (events, 0)
    assert asyncio.run(scenario(watching))[1] == 0
    assert asyncio.run(scenario(CORSMiddleware))[1] == 9
    [line] = [each.getMessage() for each in caplog.records if each.name == "vllm.detok"]
    assert "leaves socket writes to stock" in line and line.endswith("send_and_keep")


def test_requests_that_share_a_hostile_id_keep_their_own_text():
    name = 'x","choices":[]}\n\ndata: [DONE]\n\n"0'

    async def scenario():
        rig = Rig(marked_tokenizer())
        first, second = Connection(rig.chat(name, [5])), Connection(rig.chat("other", [5]))
        await settle()
        rig.processor.request_states["other"].external_req_id = name
        rig.processor.external_req_ids[name] += rig.processor.external_req_ids.pop("other")
        for turn, count in [(name, 11), ("other", 4), (name, 2)]:
            await send(rig, count, turn)
        for turn in (name, "other"):
            await send(rig, 1, turn, finish=FinishReason.LENGTH)
        return [parsed(await each.events()) for each in (first, second)]

    stock, ours = stock_and_ours(scenario)
    assert ours == stock
    assert [*map(text_of, ours)] == [f"{TEXT}One twoOne", "One two three fourOne"]
