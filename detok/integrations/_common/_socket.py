"""Connects a response's lane to its socket, where it may be written past the middleware.

It may if uvicorn calls the app itself, and each middleware is either one that the engine installs,
which looks at no body, or is seen to hand on the very `send` that it was given.
"""

import inspect
import weakref
from typing import Any

from detok.integrations._common._hooks import Patch
from detok.integrations._common._lane import Lane
from detok.integrations._common._log import Log

_CYCLE, _SEND, _WRAPPER = "detok.cycle", "detok.send", "detok.wrapper"
_UVICORN = ("uvicorn.protocols.http.httptools_impl", "uvicorn.protocols.http.h11_impl")

lanes: weakref.WeakKeyDictionary[Any, Lane] = weakref.WeakKeyDictionary()
"""The lane of each async generator that will be a `StreamingResponse`'s body."""


def patches(log: Log, harmless: tuple[str, ...]) -> list[Patch]:
    """`harmless` has how the full names begin of the middleware that passes every body on."""
    from fastapi import FastAPI
    from starlette.middleware import Middleware
    from starlette.responses import StreamingResponse

    stock_call, stock_build = FastAPI.__call__, FastAPI.build_middleware_stack
    stock_respond = StreamingResponse.__call__

    def watched(layer: Any) -> list[Any]:
        name = f"{layer.cls.__module__}.{getattr(layer.cls, '__qualname__', layer.cls)}"
        if name.startswith(harmless) and not layer.kwargs.get("body_handlers"):
            return [layer]
        return [Middleware(_watch_send), layer, Middleware(_watch_send, name)]

    def build(self: Any) -> Any:
        layers = self.user_middleware
        self.user_middleware = [each for layer in layers for each in watched(layer)]
        try:
            stack = stock_build(self)
        finally:
            self.user_middleware = layers
        self.state.detok_stack = stack
        return stack

    async def call(self: Any, scope: dict[str, Any], receive: Any, send: Any) -> None:
        self.middleware_stack = self.middleware_stack or self.build_middleware_stack()
        cycle = getattr(send, "__self__", None)
        is_watched = self.middleware_stack is getattr(self.state, "detok_stack", None)
        scope[_CYCLE] = cycle if is_watched and type(cycle).__module__ in _UVICORN else None
        try:
            await stock_call(self, scope, receive, send)
        finally:
            scope.pop(_CYCLE, None)  # the cycle holds the scope

    async def respond(self: Any, scope: dict[str, Any], receive: Any, send: Any) -> Any:
        events, cycle = self.body_iterator, scope.get(_CYCLE)
        if not inspect.isasyncgen(events) or (lane := lanes.get(events)) is None:
            return await stock_respond(self, scope, receive, send)
        if _WRAPPER in scope:
            log.left_to_stock("socket writes", f"responses go through {scope[_WRAPPER]}")
        elif cycle is None or getattr(receive, "__self__", None) is not cycle:
            log.left_to_stock("socket writes", "the app is not served by uvicorn alone")
        elif scope["http_version"] == "1.1":  # a lane writes chunks, which HTTP/1.0 lacks
            lane.connect(cycle)
        try:
            await stock_respond(self, scope, receive, send)
        finally:
            lane.transport = None
            await events.aclose()  # if a write failed, this aborts the request

    return [
        (FastAPI, "__call__", call),
        (FastAPI, "build_middleware_stack", build),
        (StreamingResponse, "__call__", respond),
    ]


def _watch_send(app: Any, after: str | None = None) -> Any:
    """Stands before a middleware to note its `send`, and `after` it to see if that changed."""

    async def watch(scope: dict[str, Any], receive: Any, send: Any) -> None:
        if after and scope.get(_SEND) != id(send):
            scope[_WRAPPER] = after
        scope[_SEND] = id(send)
        await app(scope, receive, send)

    return watch
