"""Sends a trial's events through FastAPI and uvicorn, over a pair of sockets in this process."""

import asyncio
import contextlib
import functools
import http.client
import socket
from collections.abc import AsyncGenerator, AsyncIterator, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any

_MOST_SECONDS = 60


@contextlib.asynccontextmanager
async def served(events: AsyncGenerator[Any, None]) -> AsyncIterator[socket.socket]:
    """Yields the client's end, on which the request has been sent."""
    from fastapi import FastAPI
    from starlette.responses import StreamingResponse
    from uvicorn import Config
    from uvicorn.protocols.http.auto import AutoHTTPProtocol
    from uvicorn.server import ServerState

    async def respond(request: Any) -> Any:
        return StreamingResponse(events, media_type="text/event-stream")

    app = FastAPI(openapi_url=None)
    app.add_route("/", respond)
    protocol = AutoHTTPProtocol(Config(app, log_config=None, ws="none"), ServerState(), {})
    protocol.access_log = False
    ours, theirs = socket.socketpair()
    with theirs:
        loop = asyncio.get_running_loop()
        transport, _ = await loop.connect_accepted_socket(lambda: protocol, ours)
        try:
            theirs.sendall(b"GET / HTTP/1.1\r\nHost: trial\r\n\r\n")
            yield theirs
        finally:
            transport.abort()


def read_events(connection: socket.socket) -> list[str]:
    """It blocks until the response ends."""
    with contextlib.closing(http.client.HTTPResponse(connection)) as response:
        response.begin()
        return response.read().decode().split("\n\n")[:-1]


async def settle() -> None:
    """Lets the other tasks do what they can."""
    for _ in range(8):
        await asyncio.sleep(0)


def in_own_loop(work: Coroutine[Any, Any, object]) -> object:
    """The caller's event loop may be running, so this one gets a thread."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, asyncio.wait_for(work, _MOST_SECONDS)).result()


def with_options_off(owner: Any, attributes: dict[str, Any]) -> Any:
    """A serving object's constructor needs an engine, but its generators only read its options."""
    serving: Any = object.__new__(_lenient(owner))
    vars(serving).update(attributes)
    return serving


@functools.cache
def _lenient(owner: type) -> type:
    def missing(self: Any, name: str) -> None:
        if name.startswith("__"):
            raise AttributeError(name)

    return type(owner.__name__, (owner,), {"__getattr__": missing})
