"""A streamed response whose text detok writes, inside the envelope of the engine's own generator.

That generator runs beside ours, but it is given only a choice's first and last steps, with a mark
in the place of their text. So the roles, the usage, the errors and the form of an event are those
of whichever release is installed.
"""

import collections
import functools
import json
import secrets
from collections.abc import AsyncGenerator, Callable
from typing import Any

from detok._wire.writers import JsonWriter, dumps
from detok.integrations._common._hooks import Arguments, Patch, patch, resolved
from detok.integrations._common._lane import Lane
from detok.integrations._common._socket import lanes

MARK = secrets.token_hex(16)  # a client must not be able to forge it
CUT = b"\0"  # `dumps` takes bytes for JSON, and no JSON has this one


class Inbox(collections.deque[Any]):
    """What stock's generator reads in the place of the engine's steps. It never waits."""

    def __aiter__(self) -> "Inbox":
        return self

    async def __anext__(self) -> Any:
        if not self:
            raise StopAsyncIteration
        if isinstance(self[0], Exception):
            raise self.popleft()
        return self.popleft()

    async def aclose(self) -> None:
        pass


class Relay(Lane):
    """A subclass sets `stock` to the engine's generator, which must read from `inbox`."""

    stock: AsyncGenerator[str, None]

    def __init__(self) -> None:
        self.out, self.inbox = JsonWriter(), Inbox()

    async def events(self, steps: AsyncGenerator[Any, None]) -> AsyncGenerator[str, None]:
        """The relay does not hold `steps`, so dropping this generator aborts the request."""
        try:
            await self.write_opening()
            for event in self._take_events():
                yield event
            self.is_waiting = True
            async for step in steps:
                self.is_waiting = False
                if self.error is not None:
                    raise self.error
                if not await self.write_step(step):
                    break
                for event in self._take_events():
                    yield event
                self.is_waiting = True
        except Exception as error:
            self.inbox.append(error)  # stock logs it, and tells the client
        finally:
            self.is_waiting = False
        for event in self._take_events():  # which drops one that is half written
            yield event
        await steps.aclose()  # aborts the request, if it has not ended
        await self.write_ending()
        for event in self._take_events():
            yield event

    async def write_opening(self) -> None:
        """Writes what comes before the engine's first step."""

    async def write_step(self, step: Any) -> bool:
        """Returns False if the response ends here, whatever else the engine has."""
        raise NotImplementedError

    async def write_ending(self) -> None:
        async for event in self.stock:
            self.pass_on(event)

    def pass_on(self, event: str) -> None:
        """Writes one of stock's events that has no mark."""
        self.out.raw(event.encode())

    async def ask_stock(self, step: Any) -> str | None:
        """Returns stock's event for a marked step, and passes on those that come before it."""
        self.inbox.append(step)
        async for event in self.stock:
            if MARK in event:
                return event
            self.pass_on(event)
        return None

    def _take_events(self) -> list[str]:
        """One by one and as text, which is what those who call an engine from Python expect."""
        return [event + "\n\n" for event in self.out.take().decode().split("\n\n")[:-1]]


def data_of(event: str) -> Any:
    return json.loads(event.partition("data: ")[2])


def halves(chunk: dict[str, Any], **fields: Any) -> list[bytes]:
    """Sets fields of a chunk's choice, and gives its event before and after `CUT`."""
    chunk["choices"][0].update(fields)
    return (b"data: %b\n\n" % dumps(chunk)).split(CUT)


def relayed(owner: type, choose: Callable[..., Any], stock: Any, given: Arguments) -> Any:
    """The events of the relay that `choose(stock, given)` gives with the engine's steps for it.

    If it gives None, it must leave the arguments as they were, and the events are stock's.
    """
    if overrides(given["self"].__class__, owner) or (chosen := choose(stock, given)) is None:
        return stock(**given)
    relay, steps = chosen
    events = relay.events(steps)
    lanes[events] = relay
    return events


def route(owner: Any, name: str, choose: Callable[..., Any]) -> Callable[[], list[Patch]]:
    """The patches that make one of the engine's generators `relayed`."""

    def patches() -> list[Patch]:
        stream = functools.partial(relayed, resolved(owner), choose)
        return [patch(owner, name, stream, by_name=True)]

    return patches


@functools.cache
def overrides(subclass: type, owner: type) -> bool:
    """A subclass that replaces any of stock's methods may write other events."""
    return any(
        not name.startswith("__") and callable(getattr(owner, name, None))
        for each in subclass.__mro__[: subclass.__mro__.index(owner)]
        for name in vars(each)
    )
