"""Streamers that another thread, or an event loop, reads."""

import asyncio
import contextlib
import queue
from collections.abc import Callable
from typing import Any, Self

from detok.integrations.transformers._rows import RowText
from detok.integrations.transformers._streamer import TextStreamer


class _Failure(RowText):
    """Comes before a failed call's stop signal. A reader of `text_queue` sees an empty piece."""

    error: BaseException


class _AnyThreadQueue(asyncio.Queue[Any]):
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
            self._waiters.append(waiter := (asyncio.get_running_loop(), asyncio.Event()))
            try:
                if self.empty():  # an item may have come before the waiter was in place
                    await waiter[1].wait()
            finally:
                self._waiters.remove(waiter)
        return self.get_nowait()


class _QueueStreamer(TextStreamer):
    """Its queue holds the text of one call after another, each followed by `stop_signal`."""

    _new_queue: Callable[[], Any]

    def __init__(
        self,
        tokenizer: Any,
        skip_prompt: bool = False,
        timeout: float | None = None,
        **options: Any,
    ) -> None:
        super().__init__(tokenizer, skip_prompt, **options)
        self.timeout = timeout
        self.stop_signal: object = None
        self.text_queue = self._new_queue()
        self.loop = None  # subclasses of transformers' async streamer use it
        with contextlib.suppress(RuntimeError):
            self.loop = asyncio.get_running_loop()
        self._calls_read = 0
        # The state of the call whose text is at the front of the queue.
        self._is_being_read = self._is_cancelled = self._is_skipped = False
        self._error: BaseException | None = None

    def cancel(self) -> None:
        self._is_cancelled = self._calls_begun > self._calls_read
        super().cancel()

    def on_finalized_text(self, text: RowText, stream_end: bool = False) -> None:
        if not stream_end and self._on_text is not None:
            self._on_text(text)
        if text or not stream_end:
            self.text_queue.put_nowait(text)
        if stream_end:
            self.text_queue.put_nowait(self.stop_signal)

    def _report(self, error: BaseException) -> None:
        failure = _Failure()
        failure.error = error
        self.text_queue.put_nowait(failure)
        self.text_queue.put_nowait(self.stop_signal)

    def _start_loop(self) -> Self:
        """A new loop skips the rest of a call that its reader has given up."""
        if self._calls_begun > self._calls_read + 1:  # a later call has begun
            self._is_skipped = self._is_being_read or self._is_cancelled
        else:
            self._is_skipped = self._is_being_read and self._is_cancelled
        return self

    def _is_text(self, item: object, end: type[Exception]) -> bool:
        """Whether the reader gets this item. At the end of its call, this raises."""
        if isinstance(item, _Failure):
            self._error = item.error
            return False
        if item != self.stop_signal:
            return not self._is_skipped
        error, was_skipped = self._error, self._is_skipped
        # `min`, because a program may put extra stop signals in the queue.
        self._calls_read = min(self._calls_read + 1, self._calls_begun)
        self._is_being_read = self._is_cancelled = self._is_skipped = False
        self._error = None
        if was_skipped:
            return False
        raise end if error is None else error


class TextIteratorStreamer(_QueueStreamer):
    """Yields each `RowText` of a `generate` that runs in another thread.

    After `timeout` seconds with no text it raises `queue.Empty`. The options are `TextStreamer`'s.
    """

    _new_queue = queue.Queue

    def __iter__(self) -> Self:
        return self._start_loop()

    def __next__(self) -> RowText:
        while True:
            self._is_being_read = True
            item: RowText = self.text_queue.get(timeout=self.timeout)
            if self._is_text(item, StopIteration):
                return item


class AsyncTextIteratorStreamer(_QueueStreamer):
    """`TextIteratorStreamer` for `async for`. After `timeout` seconds it raises `TimeoutError`."""

    _new_queue = _AnyThreadQueue

    def __aiter__(self) -> Self:
        return self._start_loop()

    async def __anext__(self) -> RowText:
        while True:
            self._is_being_read = True
            async with asyncio.timeout(self.timeout):
                item: RowText = await self.text_queue.get()
            if self._is_text(item, StopAsyncIteration):
                return item
