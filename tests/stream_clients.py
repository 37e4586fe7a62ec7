"""Clients that stall, leave or pipeline, for the tests of each engine's fast lane."""

import asyncio
import gc
import io
import logging
from types import SimpleNamespace

import pytest
from fastapi import FastAPI
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import StreamingResponse
from uvicorn import Config
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.server import ServerState

from detok.integrations._common._trials import read_events, settle


class Connection(asyncio.Transport):
    """Sends events through FastAPI and uvicorn, and keeps what they write."""

    def __init__(self, events, middleware=(), protocol=HttpToolsProtocol, version=b"1.1"):
        super().__init__()
        unsent = [events]

        async def respond(request):
            return StreamingResponse(unsent.pop(), media_type="text/event-stream")

        self.received, self.direct_writes, self._is_closed = bytearray(), 0, False
        self._state = ServerState()
        app = FastAPI(middleware=middleware, openapi_url=None)
        app.add_route("/", respond)
        self.protocol = protocol(Config(app, log_config=None, ws="none"), self._state, {})
        self.protocol.access_log = False
        self.protocol.connection_made(self)
        # The CORS middleware wraps a response only if the request has an origin.
        self.protocol.data_received(
            b"GET / HTTP/%b\r\nHost: test\r\nOrigin: null\r\n\r\n" % version
        )

    async def events(self):
        """Waits for the response to end."""
        await asyncio.wait_for(asyncio.gather(*self._state.tasks), 20)
        socket = SimpleNamespace(makefile=lambda _: io.BytesIO(self.received))
        return read_events(socket)

    def write(self, data):
        if self._is_closed:
            raise RuntimeError("the transport is closed")  # as uvloop's does
        self.direct_writes += asyncio.current_task() is None
        self.received += data

    def close(self):
        self._is_closed = True

    def is_closing(self):
        return self._is_closed

    def pause_reading(self):
        pass

    resume_reading = pause_reading


class ClientTests:
    """An engine's subclass has two fixtures. `log` is its plugin's `Log`. `start`, called in a
    running loop, begins a streamed reply and returns an object with these members:

    - `events()`: the response's generator, which the object must not keep;
    - `await send(count)`: that many steps, each with text, and the loop's turns after each;
    - `await finish()`: the last step;
    - `is_aborted()`: whether the engine was told to drop the request;
    - `text_of(events)`: the text in a list of events, and `sent`: the text of all steps so far.
    """

    @pytest.fixture(params=[HttpToolsProtocol, H11Protocol])
    def protocol(self, request):
        return request.param

    @pytest.mark.parametrize("stalls_first", [False, True])
    def test_a_client_that_leaves_aborts_its_request(self, start, protocol, stalls_first, caplog):
        async def scenario():
            reply = start()
            connection = Connection(reply.events(), protocol=protocol)
            await reply.send(5)
            if stalls_first:
                connection.protocol.pause_writing()
                await reply.send(3)
            assert not reply.is_aborted()
            connection.protocol.connection_lost(None)
            await settle()
            await settle()
            return reply.is_aborted(), connection.direct_writes

        assert asyncio.run(scenario()) == (True, 4)
        assert not [each for each in caplog.records if each.levelname == "ERROR"]

    def test_a_client_that_pipelines_and_vanishes_is_aborted(self, start, protocol, caplog):
        """uvicorn may tell only the last request that the client has gone."""

        async def scenario():
            reply = start()
            connection = Connection(reply.events(), protocol=protocol)
            await reply.send(5)
            connection.protocol.data_received(b"GET /next HTTP/1.1\r\nHost: test\r\n\r\n")
            connection.protocol.connection_lost(None)
            await reply.send(1)
            await settle()
            is_aborted = reply.is_aborted()
            gc.collect(0)
            await settle()
            return is_aborted

        gc.disable()
        try:
            assert asyncio.run(scenario())
        finally:
            gc.enable()
        assert "already running" not in caplog.text

    def test_a_client_that_stalls_gets_nothing_and_then_everything(self, start, protocol):
        async def scenario():
            reply = start()
            connection = Connection(reply.events(), protocol=protocol)
            await reply.send(5)
            connection.protocol.pause_writing()
            written = len(connection.received)
            await reply.send(20)
            assert len(connection.received) == written
            connection.protocol.resume_writing()
            await settle()
            await reply.send(5)
            await reply.finish()
            assert reply.text_of(await connection.events()) == reply.sent
            assert connection.direct_writes == 9

        asyncio.run(scenario())

    def test_a_client_of_http_1_0_gets_no_chunks_from_the_lane(self, start, protocol):
        async def scenario():
            reply = start()
            connection = Connection(reply.events(), protocol=protocol, version=b"1.0")
            await reply.send(5)
            await reply.finish()
            assert reply.text_of(await connection.events()) == reply.sent
            assert connection.direct_writes == 0

        asyncio.run(scenario())

    def test_unknown_middleware_sees_every_event_and_is_named_once(
        self, start, protocol, log, caplog, monkeypatch
    ):
        monkeypatch.setattr(log, "_said", set())
        monkeypatch.setattr(log, "_logger", logging.getLogger("under_test"))
        seen = []

        def watching(app):
            async def watch(scope, receive, send):
                async def send_and_keep(message):
                    seen.append(message.get("body", b""))
                    await send(message)

                await app(scope, receive, send_and_keep)

            return watch

        async def scenario(*middleware):
            reply = start()
            connection = Connection(reply.events(), [*map(Middleware, middleware)], protocol)
            await reply.send(11)
            await reply.finish()
            return await connection.events(), connection.direct_writes

        events, direct_writes = asyncio.run(scenario(CORSMiddleware, watching))
        assert (b"".join(seen).decode().split("\n\n")[:-1], direct_writes) == (events, 0)
        assert asyncio.run(scenario(watching))[1] == 0
        assert asyncio.run(scenario(CORSMiddleware, lambda app: app))[1] == 10
        [line] = [each.getMessage() for each in caplog.records if each.name == "under_test"]
        assert "leaves socket writes to stock" in line and line.endswith("watching")
