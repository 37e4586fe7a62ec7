"""A response whose reader leaves, stalls or is watched, and one that meets an error."""

import asyncio
import copy
import gc
import itertools
import logging
import sys
import tracemalloc
import weakref

import numpy as np
import pytest
from stream_clients import ClientTests
from vllm.entrypoints.openai.chat_completion.stream_processor import ChatStreamProcessor
from vllm.v1.engine import EngineCoreOutput, FinishReason
from vllm.v1.engine.exceptions import EngineDeadError
from vllm.v1.outputs import LogprobsLists
from vllm_driver import encode, stock_vllm
from vllm_replay.server import TOOLS
from vllm_streams import (
    CALL,
    PARSERS,
    ROUTES,
    Connection,
    Frontend,
    marked_tokenizer,
    parsed,
    settle,
)

from detok.integrations._common._socket import lanes
from detok.integrations.vllm._replies import ResponsesReply
from detok.integrations.vllm._tables import log

TEXT = "One two three four five six seven eight nine ten."


async def send(frontend, steps, name="r", top=None, finish=None):
    await settle()
    ids = [*itertools.islice(itertools.cycle(encode(marked_tokenizer(), TEXT)), steps)]
    for id in ids:
        output, lists = EngineCoreOutput(name, [id], finish_reason=finish), None
        if top is not None:
            rows = id + np.arange(top + 1)[None]
            lists = LogprobsLists(rows, rows / -7, np.ones(1, int))
        frontend.step([(output, lists)])
        await settle()
    return marked_tokenizer().decode(ids)


def stock_and_ours(scenario):
    with stock_vllm():
        stock = asyncio.run(scenario())
    return stock, asyncio.run(scenario())


def text_of(chunks):
    choices = [choice for chunk in chunks for choice in chunk.get("choices", ())]
    deltas = [each.get("delta", each if choices else "") for each in choices or chunks]
    return "".join(
        each if isinstance(each, str) else each.get("content") or each.get("text", "")
        for each in deltas
    )


class Reply:
    def __init__(self, route):
        self._frontend, self._route, self.sent = Frontend(), route, ""

    def events(self):
        return self._frontend.stream(self._route)

    async def send(self, count, finish=None):
        self.sent += await send(self._frontend, count, finish=finish)

    async def finish(self):
        await self.send(1, FinishReason.LENGTH)

    def is_aborted(self):
        return self._frontend.aborted == ["r"]

    def text_of(self, events):
        return text_of(parsed(events))


class TestClients(ClientTests):
    @pytest.fixture(params=ROUTES)
    def start(self, request):
        return lambda: Reply(request.param)

    @pytest.fixture
    def log(self):
        return log


@pytest.fixture
def no_garbage_collector():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.usefixtures("no_garbage_collector")
@pytest.mark.parametrize("ending", ["finished", "left", "closed", "dropped"])
@pytest.mark.parametrize("route", ROUTES)
def test_an_ended_response_is_freed_without_the_garbage_collector(route, ending):
    async def scenario():
        frontend = Frontend()
        events = frontend.stream(route)
        stream = weakref.ref(lanes[events])
        if ending in ("finished", "left"):
            connection = Connection(events)
        else:
            for _ in range(2 * (route == "responses")):
                await anext(events)  # these come before the request reaches the engine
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


@pytest.fixture
def no_error_log():
    """pytest would keep each record, and with it the stream that failed."""
    logging.disable(logging.ERROR)
    yield
    logging.disable(logging.NOTSET)


@pytest.mark.usefixtures("no_error_log")
def test_5000_streams_that_end_fail_and_vanish_leave_nothing(monkeypatch):
    """With detok's parser, in the middle of a call. The first 200 fill the caches."""
    monkeypatch.setenv("DETOK_FORMAT", "hermes")
    tokenizer = copy.copy(marked_tokenizer())
    ids, frontend = (
        encode(tokenizer, f"Hm</think>Ok{CALL}"),
        Frontend(("detok", "detok"), tokenizer),
    )
    tools = {"chat": TOOLS, "messages": TOOLS}
    tools["responses"] = [{"type": "function", **TOOLS[0]["function"]}]
    endings = [FinishReason.STOP, FinishReason.ERROR, None]
    kinds = itertools.cycle(itertools.product(tools, endings, [[], ["Z!"]]))

    async def hundred():
        cases = {str(name): next(kinds) for name in range(100)}
        connections = {
            name: Connection(frontend.stream(route, name, tools=tools[route], stop=stop))
            for name, (route, _, stop) in cases.items()
        }
        for step in (ids[:2], ids[2:-6]):
            await settle()
            frontend.step([EngineCoreOutput(name, [*step]) for name in cases])
        await settle()
        for name, (_, ending, _) in cases.items():
            if ending is not None:
                frontend.step([EngineCoreOutput(name, ids[-6:], finish_reason=ending)])
                await connections[name].events()
            connections[name].protocol.connection_lost(None)
        await settle()
        await settle()
        frontend.aborted.clear()
        assert not frontend.processor.request_states

    async def blocks_after(count):
        for _ in range(count // 100):
            await hundred()
        gc.collect()
        return sys.getallocatedblocks()

    async def growth():
        before = await blocks_after(200)
        return await blocks_after(5000) - before

    assert asyncio.run(growth()) < 2500  # a leak would keep at least one block for each stream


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


@pytest.mark.parametrize("route", ROUTES[:3])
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


@pytest.mark.parametrize("ending", ["dead engine", "error"])
def test_a_response_that_fails_says_so(ending):
    """Stock drops the connection."""

    async def scenario():
        frontend = Frontend()
        connection = Connection(frontend.stream("responses"))
        await send(frontend, 5)
        if ending == "error":
            await send(frontend, 1, finish=FinishReason.ERROR)
        else:
            frontend.processor.propagate_error(EngineDeadError())
        return parsed(await connection.events())

    *events, last = asyncio.run(scenario())
    assert (text_of(events), last["type"]) == ("One two three four five", "response.failed")
    assert last["response"]["error"]["message"] and last["sequence_number"] == len(events)


def test_a_response_whose_reader_cannot_be_made_says_so(monkeypatch):
    monkeypatch.setattr(ResponsesReply, "_new_reader", lambda self: 1 / 0)

    async def scenario():
        return parsed(await Connection(Frontend().stream("responses")).events())

    *events, last = asyncio.run(scenario())
    assert (last["type"], last["sequence_number"]) == ("response.failed", len(events))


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
