"""A response whose reader leaves, stalls or is watched, and one that meets an error."""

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
from vllm.entrypoints.openai.chat_completion.stream_processor import ChatStreamProcessor
from vllm.v1.engine import EngineCoreOutput, FinishReason
from vllm.v1.engine.exceptions import EngineDeadError
from vllm.v1.outputs import LogprobsLists
from vllm_driver import encode, stock_vllm
from vllm_streams import PARSERS, ROUTES, Connection, Frontend, marked_tokenizer, parsed, settle

from detok.integrations.vllm._log import log
from detok.integrations.vllm._streams import streams

TEXT = "One two three four five six seven eight nine ten."


async def send(frontend, steps, name="r", top=None, finish=None):
    await settle()
    for id in itertools.islice(itertools.cycle(encode(marked_tokenizer(), TEXT)), steps):
        output, lists = EngineCoreOutput(name, [id], finish_reason=finish), None
        if top is not None:
            rows = id + np.arange(top + 1)[None]
            lists = LogprobsLists(rows, rows / -7, np.ones(1, int))
        frontend.step([(output, lists)])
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
@pytest.mark.parametrize("route", ROUTES)
def test_a_client_that_leaves_aborts_its_request(route, stalls_first, caplog):
    async def scenario():
        frontend = Frontend()
        connection = Connection(frontend.stream(route))
        await send(frontend, 5)
        if stalls_first:
            connection.protocol.pause_writing()
            await send(frontend, 3)
        connection.protocol.connection_lost(None)
        await settle()
        await settle()
        return frontend.aborted, frontend.lane_steps

    assert asyncio.run(scenario()) == (["r"], 4)
    assert not [each for each in caplog.records if each.levelname == "ERROR"]


@pytest.fixture
def no_garbage_collector():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.usefixtures("no_garbage_collector")
@pytest.mark.parametrize("route", ROUTES)
def test_a_client_that_pipelines_and_vanishes_is_aborted_at_the_next_step(route, caplog):
    """uvicorn tells only the last request that the client has gone. The first sees by writing."""

    async def scenario():
        frontend = Frontend()
        connection = Connection(frontend.stream(route))
        await send(frontend, 5)
        connection.protocol.data_received(b"GET /next HTTP/1.1\r\nHost: test\r\n\r\n")
        connection.protocol.connection_lost(None)
        await send(frontend, 1)
        await settle()
        aborted = [*frontend.aborted]
        gc.collect(0)
        await settle()
        return aborted

    assert asyncio.run(scenario()) == ["r"]
    assert "already running" not in caplog.text


@pytest.mark.usefixtures("no_garbage_collector")
@pytest.mark.parametrize("ending", ["finished", "left", "closed", "dropped"])
@pytest.mark.parametrize("route", ROUTES)
def test_an_ended_response_is_freed_without_the_garbage_collector(route, ending):
    async def scenario():
        frontend = Frontend()
        events = frontend.stream(route)
        stream = weakref.ref(streams[events])
        if ending in ("finished", "left"):
            connection = Connection(events)
        else:
            reader = asyncio.ensure_future(anext(events))
        await send(frontend, 6)
        state = weakref.ref(frontend.processor.request_states["r"])
        if ending == "finished":
            await send(frontend, 1, finish=FinishReason.LENGTH)
        elif ending == "left":
            connection.protocol.connection_lost(None)
        else:
            await reader
        if ending == "closed":
            await events.aclose()
        events = reader = None
        await settle()
        await settle()
        return state(), ending != "left" and stream() is not None, frontend.aborted

    assert asyncio.run(scenario()) == (None, False, ["r"] * (ending != "finished"))


@pytest.mark.parametrize("top", [None, 5])
@pytest.mark.parametrize("route", ["chat", "completions"])
def test_a_client_that_stops_reading_costs_no_more_than_in_stock(route, top):
    options = {"logprobs": top}
    if route == "chat":
        options = {"logprobs": top is not None, "top_logprobs": top}

    async def scenario():
        frontend = Frontend()
        connection = Connection(frontend.stream(route, **options))
        await send(frontend, 11, top=top)
        connection.protocol.pause_writing()
        await send(frontend, 11, top=top)
        written = len(connection.received)
        tracemalloc.start()
        await send(frontend, 550, top=top)
        gc.collect()
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        assert len(connection.received) == written
        connection.protocol.resume_writing()
        await send(frontend, 1, top=top, finish=FinishReason.LENGTH)
        return held, parsed(await connection.events())

    (stock_held, stock_chunks), (held, chunks) = stock_and_ours(scenario)
    assert held <= stock_held
    assert chunks == stock_chunks


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("ending", ["dead engine", "abort"])
def test_an_ending_from_outside_reaches_the_client(route, ending):
    async def scenario():
        frontend = Frontend()
        connection = Connection(frontend.stream(route))
        await send(frontend, 5)
        if ending == "abort":
            frontend.processor.abort_requests(["r"], internal=False)
        else:
            frontend.processor.propagate_error(EngineDeadError())
        return parsed(await connection.events())

    stock, ours = stock_and_ours(scenario)
    assert ours == stock
    assert ("error" in ours[-1]) == (ending == "dead engine")


def test_a_parser_that_raises_ends_its_own_request_only(monkeypatch):
    parse = ChatStreamProcessor.step

    def fails_on_five(self, text, *rest):
        if text == " five" and self.request.user == "unlucky":
            raise RuntimeError("no fives")
        return parse(self, text, *rest)

    async def scenario():
        frontend = Frontend(PARSERS)
        names = ["unlucky", "lucky"]
        connections = [Connection(frontend.stream("chat", name, user=name)) for name in names]
        await settle()
        for id in encode(marked_tokenizer(), TEXT):
            frontend.step([EngineCoreOutput(name, [id]) for name in names])
            await settle()
        await send(frontend, 1, "lucky", finish=FinishReason.LENGTH)
        return [parsed(await each.events()) for each in connections], frontend.aborted

    monkeypatch.setattr(ChatStreamProcessor, "step", fails_on_five)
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
        frontend = Frontend()
        connection = Connection(frontend.stream("chat", "r"), [*map(Middleware, middleware)])
        await send(frontend, 11)
        await send(frontend, 1, finish=FinishReason.LENGTH)
        return await connection.events(), connection.direct_writes

    events, direct_writes = asyncio.run(scenario(CORSMiddleware, watching))
    assert (b"".join(seen).decode().split("\n\n")[:-1], direct_writes) == (events, 0)
    assert asyncio.run(scenario(watching))[1] == 0
    assert asyncio.run(scenario(CORSMiddleware, lambda app: app))[1] == 10
    [line] = [each.getMessage() for each in caplog.records if each.name == "vllm.detok"]
    assert "leaves socket writes to stock" in line and line.endswith("watching")


def test_requests_that_share_a_hostile_id_keep_their_own_text():
    name = 'x","choices":[]}\n\ndata: [DONE]\n\n"0'

    async def scenario():
        frontend = Frontend()
        first, second = (
            Connection(frontend.stream("chat", name)),
            Connection(frontend.stream("chat", "other")),
        )
        await settle()
        frontend.processor.request_states["other"].external_req_id = name
        frontend.processor.external_req_ids[name] += frontend.processor.external_req_ids.pop(
            "other"
        )
        for turn, count in [(name, 11), ("other", 4), (name, 2)]:
            await send(frontend, count, turn)
        for turn in (name, "other"):
            await send(frontend, 1, turn, finish=FinishReason.LENGTH)
        return [parsed(await each.events()) for each in (first, second)]

    stock, ours = stock_and_ours(scenario)
    assert ours == stock
    assert [*map(text_of, ours)] == [f"{TEXT}One twoOne", "One two three fourOne"]
