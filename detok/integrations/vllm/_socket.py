"""Finds a response's socket, so that one callback can write the events of a whole step.

That saves waking each response's task, and the middleware between it and uvicorn. So it is done
only when all of that middleware is known to pass a body on untouched and unseen.
"""

import functools
import inspect
from types import FrameType
from typing import Any

from detok.integrations._common._hooks import Patch
from detok.integrations.vllm._log import log

_PASS_BODIES_ON = {
    "starlette._exception_handler.wrap_app_handling_exceptions.<locals>.wrapped_app.<locals>.sender",
    "starlette.middleware.cors.CORSMiddleware.send",
    "starlette.middleware.errors.ServerErrorMiddleware.__call__.<locals>._send",
    "prometheus_fastapi_instrumentator.middleware."
    "PrometheusInstrumentatorMiddleware.__call__.<locals>.send_wrapper",
    "vllm.entrypoints.serve.middleware.x_request_id."
    "XRequestIdMiddleware.__call__.<locals>.send_with_request_id",
}


class Sockets:
    @staticmethod
    def find(reader: FrameType) -> Any:
        """uvicorn's `RequestResponseCycle` behind the frame that reads a response's events.

        It is always None until `patches` are applied.
        """


def patches() -> list[Patch]:
    from starlette.responses import StreamingResponse
    from uvicorn.protocols.http.httptools_impl import RequestResponseCycle

    stream_response = StreamingResponse.stream_response.__code__
    uvicorn_send = RequestResponseCycle.send

    def find(reader: FrameType) -> Any:
        if reader.f_code is not stream_response:
            return None
        send = reader.f_locals["send"]
        while getattr(send, "__func__", None) is not uvicorn_send:
            if (inner := _next_send(send)) is None:
                log.left_to_stock("socket writes", f"responses go through {_name_of(send)}")
                return None
            send = inner
        return send.__self__ if send.__self__.chunked_encoding else None

    return [(Sockets, "find", staticmethod(find))]


def _function_of(send: Any) -> Any:
    function = send.func if isinstance(send, functools.partial) else send
    return getattr(function, "__func__", function)


def _name_of(send: Any) -> str:
    function = _function_of(send)
    if not inspect.isfunction(function):
        return f"{type(function).__module__}.{type(function).__qualname__}"
    # These names are those of the real function, under any `wraps`.
    return f"{function.__globals__.get('__name__')}.{function.__code__.co_qualname}"


def _next_send(send: Any) -> Any:
    """The `send` that this one calls, if that is all it does with a body."""
    if _name_of(send) not in _PASS_BODIES_ON:
        return None
    if isinstance(send, functools.partial):
        return send.keywords.get("send")
    function = _function_of(send)
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    # The metrics middleware has a second function of the same name, which collects the body.
    return cells["send"].cell_contents if "send" in cells and "body" not in cells else None
