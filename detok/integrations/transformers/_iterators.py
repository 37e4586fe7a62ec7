"""Streamers that another thread, or an event loop, reads."""

import asyncio
import contextlib
import math
import queue
import time
from collections.abc import Callable
from typing import Any, Self

from detok.integrations.transformers._queue import AnyThreadQueue
from detok.integrations.transformers._reader import Failure, Reader
from detok.integrations.transformers._rows import RowText
from detok.integrations.transformers._streamer import TextStreamer
from detok.integrations.transformers._watch import any_generate_runs

_POLL_SECONDS = 0.2  # how often a waiting reader checks that `generate` still runs
_START_SECONDS = 30.0  # how long a reader with no timeout waits while no `generate` runs at all
_CHOICE_POLL_SECONDS = 0.005
_RAISED = (
    "generate raised before it finished; call it as streamer.generate(model, ...) to get its "
    "exception here"
)


class _QueueStreamer(TextStreamer):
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
        self._reader = Reader()

    def cancel(self) -> None:
        self._reader.in_call |= self._calls_begun > self._reader.calls_read
        super().cancel()

    def on_finalized_text(self, text: RowText, stream_end: bool = False) -> None:
        if not stream_end and self._on_text is not None:
            self._on_text(text)
        if text or not stream_end:
            self.text_queue.put_nowait(text)
        if stream_end:
            self.text_queue.put_nowait(self.stop_signal)

    def _report(self, error: BaseException) -> None:
        failure = Failure()
        failure.error = error
        self.text_queue.put_nowait(failure)
        self.text_queue.put_nowait(self.stop_signal)

    def _enter_loop(self) -> Self:
        call = self._call
        goes_on = call is not None and not (call.cancelled or call.has_failed())
        self._reader.enter_loop(self._calls_begun, goes_on)
        return self

    def _is_text(self, item: object, end: type[Exception]) -> bool:
        """Whether the reader gets this item. At the end of its call, this raises."""
        if item == self.stop_signal:
            self._reader.pass_end(self._calls_begun, end)
            return False
        return self._reader.wants(item)

    def _deadline(self) -> float:
        return math.inf if self.timeout is None else time.monotonic() + self.timeout

    def _check_generate(self, idle_since: float) -> float:
        """Ends a wait that no `generate` will end. Returns when one was last seen to run."""
        call = self._call
        if call is not None and call.has_failed():
            self._fail(call, RuntimeError(_RAISED))
        is_expected = self.timeout is not None or (call is not None and call.may_go_on)
        if is_expected or not self.text_queue.empty() or any_generate_runs():
            return time.monotonic()
        if time.monotonic() - idle_since > _START_SECONDS:
            raise RuntimeError(
                f"no generate has run for {_START_SECONDS:g} seconds: it raised before it sent the "
                "prompt, or was never called; set timeout to wait for longer"
            )
        return idle_since


class TextIteratorStreamer(_QueueStreamer):
    """Yields each `RowText` of a `generate` that runs in another thread.

    After `timeout` seconds with no text it raises `queue.Empty`. The options are `TextStreamer`'s.
    """

    _new_queue = queue.Queue

    def __iter__(self) -> Self:
        return self._enter_loop()

    def __next__(self) -> RowText:
        deadline, idle_since = self._deadline(), time.monotonic()
        while self._reader.is_choosing(self._calls_begun, deadline):
            time.sleep(_CHOICE_POLL_SECONDS)
        while True:
            try:
                item: RowText = self.text_queue.get(timeout=_next_wait(deadline))
            except queue.Empty:
                if time.monotonic() >= deadline:
                    raise
            else:
                if self._is_text(item, StopIteration):
                    return item
                continue
            idle_since = self._check_generate(idle_since)


class AsyncTextIteratorStreamer(_QueueStreamer):
    """`TextIteratorStreamer` for `async for`. After `timeout` seconds it raises `TimeoutError`."""

    _new_queue = AnyThreadQueue

    def __init__(
        self,
        tokenizer: Any,
        skip_prompt: bool = False,
        timeout: float | None = None,
        **options: Any,
    ) -> None:
        super().__init__(tokenizer, skip_prompt, timeout, **options)
        self.loop = None  # only for subclasses of transformers' own streamer, which use it
        with contextlib.suppress(RuntimeError):
            self.loop = asyncio.get_running_loop()

    def __aiter__(self) -> Self:
        return self._enter_loop()

    async def __anext__(self) -> RowText:
        deadline, idle_since = self._deadline(), time.monotonic()
        while self._reader.is_choosing(self._calls_begun, deadline):
            await asyncio.sleep(_CHOICE_POLL_SECONDS)
        while True:
            if self.text_queue.empty():
                await self.text_queue.wait(_next_wait(deadline))
            if not self.text_queue.empty():
                item: RowText = self.text_queue.get_nowait()
                if self._is_text(item, StopAsyncIteration):
                    return item
            elif time.monotonic() >= deadline:
                raise TimeoutError(f"no text came within {self.timeout} seconds")
            else:
                idle_since = self._check_generate(idle_since)


def _next_wait(deadline: float) -> float:
    return min(max(deadline - time.monotonic(), 0), _POLL_SECONDS)
