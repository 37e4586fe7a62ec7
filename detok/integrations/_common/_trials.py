"""What each engine's trials need: a tokenizer, a way through uvicorn, and events to compare."""

import asyncio
import contextlib
import functools
import http.client
import json
import socket
import tempfile
from collections.abc import AsyncGenerator, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from detok.integrations._common._hooks import Unfit

END = "<|end|>"

_MOST_SECONDS = 60
_VARY_BY_CHANCE = ("id", "item_id", "call_id", "created", "created_at", "completed_at", "signature")


@functools.cache
def byte_tokenizer() -> Any:
    """One token for each byte, and three added ones."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({letter: id for id, letter in enumerate(letters)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    backend.add_tokens(["<think>", "</think>"])
    with tempfile.TemporaryDirectory() as folder:  # fastokens takes over only what is loaded
        PreTrainedTokenizerFast(tokenizer_object=backend, eos_token=END).save_pretrained(folder)
        return PreTrainedTokenizerFast.from_pretrained(folder)


def check_use(is_on: bool, was_used: bool) -> None:
    """Patches that are never used agree with stock, but prove nothing."""
    if is_on and not was_used:
        raise Unfit("the engine goes around it")


def comparable(events: list[str], counts: Callable[[str, Any], bool]) -> list[object]:
    """Each event's name and JSON, with only the fields for which `counts(name, value)` holds."""

    def steady(fields: dict[str, Any]) -> dict[str, Any]:
        if fields.get("error"):  # or two equal errors would pass
            raise Unfit("the trial's requests fail")
        fields |= {name: bool(fields[name]) for name in _VARY_BY_CHANCE if name in fields}
        return {name: value for name, value in fields.items() if counts(name, value)}

    pairs = [event.strip().split("data: ", 1) for event in events]
    return [
        (kind, data == "[DONE]" or json.loads(data, object_hook=steady)) for kind, data in pairs
    ]


async def over_http(events: AsyncGenerator[Any, None]) -> list[str]:
    """What a client reads of them from FastAPI and uvicorn, over a pair of sockets."""
    from fastapi import FastAPI
    from starlette.responses import StreamingResponse
    from uvicorn import Config
    from uvicorn.protocols.http.auto import AutoHTTPProtocol
    from uvicorn.server import ServerState

    app = FastAPI(openapi_url=None)
    app.add_route("/", StreamingResponse(events, media_type="text/event-stream"))
    protocol = AutoHTTPProtocol(Config(app, log_config=None, ws="none"), ServerState(), {})
    protocol.access_log = False
    ours, theirs = socket.socketpair()
    transport, _ = await asyncio.get_running_loop().connect_accepted_socket(lambda: protocol, ours)
    with theirs, contextlib.closing(transport):
        theirs.sendall(b"GET / HTTP/1.1\r\nHost: trial\r\n\r\n")
        return await asyncio.to_thread(read_events, theirs)


def read_events(connection: socket.socket) -> list[str]:
    """It blocks until the response ends."""
    with contextlib.closing(http.client.HTTPResponse(connection)) as response:
        response.begin()
        return response.read().decode().split("\n\n")[:-1]


async def settle(turns: int = 8) -> None:
    """Lets the other tasks do what they can."""
    for _ in range(turns):
        await asyncio.sleep(0)


def in_own_loop(work: Coroutine[Any, Any, object]) -> Any:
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
