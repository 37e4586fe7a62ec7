"""One streamed response: stock's generator writes its first and last events, a relay the rest.

Stock's generator reads the engine's outputs through a `Response`. Each time it asks for one, it
is paused, and the relay runs until an output comes that needs stock.
"""

import sys
import types
from collections.abc import AsyncGenerator, Callable, Generator, Mapping
from typing import Any

from detok.integrations.vllm._log import log
from detok.integrations.vllm._logprobs import LogprobRows
from detok.integrations.vllm._relay import Relay, Slot
from detok.integrations.vllm._request import RequestDetokenizer
from detok.integrations.vllm._socket import Sockets
from detok.integrations.vllm._tables import tables_for
from detok.integrations.vllm._template import Template, learn

NewChoice = Callable[[Mapping[str, Any], Any], Any]
_PAUSE = object()


class Response:
    def __init__(self, serving: Any, outputs: Any, new_choice: NewChoice, choices: int) -> None:
        self._serving = serving
        self._outputs = outputs
        self._new_choice = new_choice
        self._variables: Mapping[str, Any] | None = None
        self._count = 0  # of the outputs that stock has read
        self._last: Any = None
        self._tries_left = choices + 1  # a choice's first event can be unlike its others
        self._queue: Any = None
        self._relay: Relay | None = None

    def __aiter__(self) -> "Response":
        return self

    @types.coroutine
    def __anext__(self) -> Generator[Any, None, Any]:
        if self._count == 1:
            self._variables = sys._getframe(1).f_locals
        yield _PAUSE
        output = yield from anext(self._outputs).__await__()
        self._count += 1
        self._last = output[1] if isinstance(output, tuple) else output
        return output

    async def events(self, stock: AsyncGenerator[str, None]) -> AsyncGenerator[str, None]:
        step, error, stock_event = anext(stock), None, None
        try:
            while True:
                try:
                    event = await _resume(step, error)
                except StopAsyncIteration:
                    return
                error = None
                if event is not _PAUSE:
                    stock_event = event
                    yield event
                    step = anext(stock)
                    continue
                relay, stock_event = self._open_relay(stock_event, sys._getframe(1)), None
                if relay is None:
                    continue
                queue = self._queue
                try:
                    while True:
                        if (event := relay.next_event()) is not None:
                            yield event
                        elif queue.output is None:
                            queue.ready.clear()
                            relay.task_sleeps()
                            await queue.ready.wait()
                        else:
                            break
                except BaseException as raised:
                    # Stock reports a parser's error to the client, and lets a cancellation pass.
                    error = raised
                relay.close()
        finally:
            error = None  # its traceback holds this frame
            if self._relay is not None:
                self._relay.remove_lanes()
            self._variables = None
            await self._outputs.aclose()  # aborts the request, if it has not ended

    def _open_relay(self, stock_event: str | None, reader: types.FrameType) -> Relay | None:
        # A first output's events have the role, the echo and the prompt's ids.
        if self._count < 2 or self._last.finished:
            return None
        if self._relay is None and self._tries_left and stock_event is not None:
            self._tries_left -= 1
            try:
                has_parser = getattr(self._serving, "parser_cls", None) is not None
                if (template := learn(stock_event, has_parser)) is not None:
                    self._tries_left = 0
                    self._make_relay(template, Sockets.find(reader))
            except Exception as error:  # a release that nobody tested; stock carries on
                log.left_to_stock("the events of some requests", error)
        if self._relay is None or self._queue.output is not None:
            return None
        self._relay.open()
        return self._relay

    def _make_relay(self, template: Template, cycle: Any) -> None:
        assert self._variables is not None
        processor = self._serving.engine_client.output_processor
        queue = _queue_of(self._outputs)
        # Clients may reuse a request's id, so only the queue tells whose a state is.
        names = processor.external_req_ids.get(self._last.request_id, ())
        states = [
            state for name in names if (state := processor.request_states[name]).queue is queue
        ]
        has_logprobs = bool({Slot.CHAT_LOGPROBS, Slot.COMPLETION_LOGPROBS} & {*template.slots})
        lanes = []
        for state in states:
            if type(state.detokenizer) is not RequestDetokenizer:
                return
            if has_logprobs and state.stream_interval > 1:
                return  # the last event would need stock's objects for the ids before it
            tables = tables_for(processor.tokenizer)
            rows = LogprobRows(state.logprobs_processor, tables) if has_logprobs else None
            lanes.append((state, self._new_choice(self._variables, state), rows))
        self._queue, self._relay = queue, Relay(template, queue.ready.set, cycle)
        for lane in lanes:
            self._relay.add_lane(*lane)


def _queue_of(outputs: Any) -> Any:
    """The queue that `AsyncLLM.generate` reads. For completions, another generator wraps that."""
    variables = outputs.ag_frame.f_locals
    return variables["q"] if "q" in variables else _queue_of(variables["iterator"])


@types.coroutine
def _resume(step: Any, error: BaseException | None) -> Generator[Any, None, Any]:
    """Awaits a step of stock's generator, or throws into it, until it has an event or pauses."""
    while True:
        try:
            awaited = step.send(None) if error is None else step.throw(error)
        except StopIteration as done:
            return done.value
        finally:
            error = None
        if awaited is _PAUSE:
            return awaited
        try:
            yield awaited
        except BaseException as raised:
            error = raised
