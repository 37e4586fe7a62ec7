"""Middleware that shows a test who writes to a response's socket. It does not wrap `send`."""

import asyncio


class DirectWrites:
    """For a request with an `X-Watch` header, logs how many writes came from outside any task."""

    def __init__(self, app):
        self._app = app

    async def __call__(self, scope, receive, send):
        name = dict(scope.get("headers", ())).get(b"x-watch")
        if name is None:
            return await self._app(scope, receive, send)
        cycle = receive.__self__  # uvicorn's, for this request alone
        transport = cycle.transport = _Counting(cycle.transport)
        await self._app(scope, receive, send)
        print(f"direct writes for {name.decode()}: {transport.direct_writes}.", flush=True)


class _Counting:
    def __init__(self, transport):
        self._transport = transport
        self.direct_writes = 0

    def __getattr__(self, name):
        return getattr(self._transport, name)

    def write(self, data):
        self.direct_writes += asyncio.current_task() is None
        self._transport.write(data)
