"""Clients that stall, leave or pipeline, and what their replies leave behind."""

import asyncio
import gc

import pytest
from sglang_endpoints import HI, ROUTES, parsed, serving

# isort: split
from sglang.srt.entrypoints.openai.protocol import ChatCompletionRequest
from sglang.srt.managers.req_types import FINISH_ABORT
from stream_clients import ClientTests, Connection

from detok.integrations._common._trials import settle
from detok.integrations.sglang._vocabs import log


@pytest.fixture(scope="module")
def server():
    with serving("hermes-qwen2.5") as server:
        yield server


class Reply:
    def __init__(self, server, route):
        self.server, self.route, self.sent = server, route, ""
        server.scheduler.running.clear()
        server.scheduler.aborted.clear()
        server.manager.rid_to_state.clear()

    def events(self):
        if self.route == "chat":  # its handler would wait for the first step
            chat, request = (
                self.server.chat_handler,
                ChatCompletionRequest(messages=HI, stream=True),
            )
            return chat._generate_chat_stream(*chat._convert_to_internal_request(request), None)
        try:
            self.server.handle(self.route).send(None)
        except StopIteration as done:
            return getattr(done.value, "body_iterator", done.value)

    async def send(self, count):
        for _ in range(count):
            for _ in range(3):
                await settle()
            self.sent += (letter := chr(ord("a") + len(self.sent) % 26))
            await self.server.scheduler.step(lambda past, text=letter: self.server.ids(text))
            await settle()

    async def finish(self, cut=None):
        await self.server.scheduler.step(lambda past: [], cut)

    def is_aborted(self):
        return bool(self.server.scheduler.aborted)

    def text_of(self, events):
        deltas = [(event.get("choices") or [event])[0].get("delta", {}) for event in parsed(events)]
        return "".join(
            each if isinstance(each, str) else each.get("content") or each.get("text") or ""
            for each in deltas
        )


class TestClients(ClientTests):
    @pytest.fixture(params=ROUTES)
    def start(self, server, request):
        return lambda: Reply(server, request.param)

    @pytest.fixture
    def log(self):
        return log


def test_a_step_that_is_on_its_way_is_not_overtaken(server):
    async def scenario():
        reply = Reply(server, "chat")
        connection = Connection(reply.events())
        await reply.send(3)
        connection.protocol.pause_writing()
        await server.scheduler.step(lambda past: server.ids("X"))
        connection.protocol.resume_writing()
        await server.scheduler.step(lambda past: server.ids("Y"))
        await reply.send(2)
        await reply.finish()
        return reply.text_of(await connection.events())

    assert asyncio.run(scenario()) == "abcXYde"


def test_replies_that_end_fail_and_vanish_leave_nothing_behind(server):
    """`make bench-sglang` watches a whole server's memory over 5,000 of them."""

    async def serve(rounds):
        for route in ROUTES * rounds:
            for ending in ("ends", "fails", "vanishes"):
                reply = Reply(server, route)
                connection = Connection(reply.events())
                await reply.send(3)
                if ending == "vanishes":
                    connection.protocol.connection_lost(None)
                    await reply.send(1)
                await reply.finish(FINISH_ABORT("No memory", 503) if ending == "fails" else None)
                if ending != "vanishes":
                    await connection.events()
                assert not server.manager.rid_to_state
        del reply, connection
        await settle()
        gc.collect()
        return sum("detok." in str(type(each)) for each in gc.get_objects())

    async def growth():
        before = await serve(1)
        return await serve(4) - before

    assert asyncio.run(growth()) == 0
