"""A queue from `generate`'s thread to an event loop."""

import asyncio
import contextlib
from typing import Any


class AnyThreadQueue(asyncio.Queue[Any]):
    """An `asyncio.Queue` that any thread may fill, and that is tied to no one loop."""

    def __init__(self) -> None:
        super().__init__()
        self._waiters: list[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = []

    def put_nowait(self, item: Any) -> None:
        super().put_nowait(item)
        for loop, arrived in self._waiters.copy():
            with contextlib.suppress(RuntimeError):  # the reader's loop has closed
                loop.call_soon_threadsafe(arrived.set)

    async def get(self) -> Any:
        while self.empty():
            await self.wait(None)
        return self.get_nowait()

    async def wait(self, seconds: float | None) -> None:
        """Returns when there is an item, or the time is up."""
        loop, arrived = waiter = asyncio.get_running_loop(), asyncio.Event()
        timer = None if seconds is None else loop.call_later(seconds, arrived.set)
        self._waiters.append(waiter)
        try:
            if self.empty():  # an item may have come before the waiter was in place
                await arrived.wait()
        finally:
            self._waiters.remove(waiter)
            if timer is not None:
                timer.cancel()
