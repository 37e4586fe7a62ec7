"""Middleware by which a request's headers choose a tier, and show who wrote to the socket."""

import asyncio


class Watch:
    """With `X-Wrap`, it wraps `send`, which keeps a response out of the fast lane.

    With `X-Watch`, it logs how many writes came from outside any task.
    """

    def __init__(self, app):
        self._app = app

    async def __call__(self, scope, receive, send):
        async def wrapped(message):
            await send(message)

        headers = dict(scope.get("headers", ()))
        if name := headers.get(b"x-watch"):
            cycle = receive.__self__  # uvicorn's, for this request alone
            transport = cycle.transport = Counting(cycle.transport)
        await self._app(scope, receive, wrapped if b"x-wrap" in headers else send)
        if name:
            print(f"direct writes for {name.decode()}: {transport.direct_writes}.", flush=True)


class Counting:
    def __init__(self, transport):
        self._transport = transport
        self.direct_writes = 0

    def __getattr__(self, name):
        return getattr(self._transport, name)

    def write(self, data):
        self.direct_writes += asyncio.current_task() is None
        self._transport.write(data)
