"""Streamers that another thread, or an event loop, reads."""

import asyncio
import math
import queue
import time
from typing import Any, Self

from detok.integrations.transformers._rows import RowText
from detok.integrations.transformers._streamer import TextStreamer
from detok.integrations.transformers._watch import GenerateCall, any_generate_runs

_POLL_SECONDS = 0.2  # how often a waiting reader checks that `generate` still runs
_START_SECONDS = 30.0  # how long a reader with no timeout waits while no `generate` runs at all

# Text, the end of a call, or what the call raised.
_Item = RowText | BaseException | None


class _QueueStreamer(TextStreamer):
    def __init__(
        self,
        tokenizer: Any,
        skip_prompt: bool = False,
        timeout: float | None = None,
        **options: Any,
    ) -> None:
        super().__init__(tokenizer, skip_prompt, **options)
        self.timeout = timeout
        self._queue: queue.SimpleQueue[_Item] = queue.SimpleQueue()
        self._reported: GenerateCall | None = None

    def on_finalized_text(self, text: RowText, stream_end: bool = False) -> None:
        if not stream_end and self._on_text is not None:
            self._on_text(text)
        if text or not stream_end:
            self._enqueue(text)
        if stream_end:
            self._enqueue(None)

    def _enqueue(self, item: _Item) -> None:
        self._queue.put(item)

    def _fail(self, error: BaseException) -> None:
        reported = self._call is not None and self._call is self._reported
        super()._fail(error)
        if not reported:
            self._enqueue(error)

    def _deadline(self) -> float:
        return math.inf if self.timeout is None else time.monotonic() + self.timeout

    def _next_wait(self, deadline: float) -> float:
        return min(max(deadline - time.monotonic(), 0), _POLL_SECONDS)

    def _check_started(self, idle_since: float) -> float:
        """Returns when a `generate` was last seen. One that fails early never calls a streamer."""
        running = self._call is not None and self._call is not self._reported
        if running or self.timeout is not None or not self._queue.empty() or any_generate_runs():
            return time.monotonic()
        if time.monotonic() - idle_since > _START_SECONDS:
            raise RuntimeError(
                f"no generate has run for {_START_SECONDS:g} seconds: it raised before it sent the "
                "prompt, or was never called; set timeout to wait for longer"
            )
        return idle_since

    def _check_generate(self) -> None:
        call = self._call
        # In this order: a call that ended well has cleared `_call` before it stops running.
        if call is None or call is self._reported or call.is_running():
            return
        if self._call is call and self._queue.empty():
            self._reported = call
            raise RuntimeError(
                "generate raised before it finished; call it as streamer.generate(model, ...) "
                "to get its exception here"
            )


class TextIteratorStreamer(_QueueStreamer):
    """Yields each `RowText` of a `generate` that runs in another thread.

    After `timeout` seconds with no text it raises `queue.Empty`. The options are `TextStreamer`'s.
    """

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> RowText:
        deadline, idle_since = self._deadline(), time.monotonic()
        while True:
            try:
                item = self._queue.get(timeout=self._next_wait(deadline))
            except queue.Empty:
                if time.monotonic() >= deadline:
                    raise
            else:
                return _text_of(item, StopIteration)
            self._check_generate()
            idle_since = self._check_started(idle_since)


class AsyncTextIteratorStreamer(_QueueStreamer):
    """`TextIteratorStreamer` for `async for`. After `timeout` seconds it raises `TimeoutError`."""

    _waiter: tuple[asyncio.AbstractEventLoop, asyncio.Event] | None = None

    def _enqueue(self, item: _Item) -> None:
        self._queue.put(item)
        if (waiter := self._waiter) is not None:
            loop, arrived = waiter
            loop.call_soon_threadsafe(arrived.set)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> RowText:
        deadline, idle_since = self._deadline(), time.monotonic()
        while self._queue.empty():
            self._check_generate()
            await self._wait(self._next_wait(deadline))
            if self._queue.empty() and time.monotonic() >= deadline:
                raise TimeoutError(f"no text came within {self.timeout} seconds")
            idle_since = self._check_started(idle_since)
        return _text_of(self._queue.get(), StopAsyncIteration)

    async def _wait(self, seconds: float) -> None:
        loop, arrived = self._waiter = asyncio.get_running_loop(), asyncio.Event()
        timer = loop.call_later(seconds, arrived.set)
        try:
            if self._queue.empty():  # an item may have come before the waiter was in place
                await arrived.wait()
        finally:
            self._waiter = None
            timer.cancel()


def _text_of(item: _Item, end: type[Exception]) -> RowText:
    if item is None:
        raise end
    if isinstance(item, BaseException):
        raise item
    return item
