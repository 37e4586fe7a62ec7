"""Says whether a response may be written straight to its socket, past the middleware.

It may if uvicorn calls the app itself, and each middleware is either one that vLLM installs, which
looks at no body, or is seen to hand on the very `send` that it was given.
"""

from typing import Any

from detok.integrations._common._hooks import Patch
from detok.integrations.vllm._log import log

_CYCLE, _SEND, _WRAPPER = "detok.cycle", "detok.send", "detok.wrapper"
_PASS_BODIES_ON = ("vllm.", "starlette.middleware.cors", "prometheus_fastapi_instrumentator.")


def cycle_of(scope: dict[str, Any], receive: Any) -> Any:
    """uvicorn's `RequestResponseCycle` for a request, or None if the way to it is not clear."""
    cycle = scope.get(_CYCLE)
    if _WRAPPER in scope:
        log.left_to_stock("socket writes", f"responses go through {scope[_WRAPPER]}")
    elif cycle is None or getattr(receive, "__self__", None) is not cycle:
        log.left_to_stock("socket writes", "the app is not served by uvicorn with httptools alone")
    else:
        return cycle
    return None


def patches() -> list[Patch]:
    from fastapi import FastAPI
    from starlette.middleware import Middleware
    from uvicorn.protocols.http.httptools_impl import RequestResponseCycle

    stock, stock_build = FastAPI.__call__, FastAPI.build_middleware_stack

    def watched(layer: Any) -> list[Any]:
        name = f"{layer.cls.__module__}.{getattr(layer.cls, '__qualname__', layer.cls)}"
        if name.startswith(_PASS_BODIES_ON) and not layer.kwargs.get("body_handlers"):
            return [layer]
        return [Middleware(_note_send), layer, Middleware(_compare_send, name)]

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
        scope[_CYCLE] = cycle if is_watched and type(cycle) is RequestResponseCycle else None
        try:
            await stock(self, scope, receive, send)
        finally:
            scope.pop(_CYCLE, None)  # the cycle holds the scope

    return [(FastAPI, "__call__", call), (FastAPI, "build_middleware_stack", build)]


def _note_send(app: Any) -> Any:
    async def note(scope: dict[str, Any], receive: Any, send: Any) -> None:
        scope[_SEND] = id(send)
        await app(scope, receive, send)

    return note


def _compare_send(app: Any, name: str) -> Any:
    async def compare(scope: dict[str, Any], receive: Any, send: Any) -> None:
        if scope.get(_SEND) != id(send):
            scope[_WRAPPER] = name
        await app(scope, receive, send)

    return compare
