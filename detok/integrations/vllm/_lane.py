"""The second tier, the fast lane: from `process_outputs` straight to the socket.

vLLM's loop over the engine's outputs runs as always, so its stats, its stop strings and its way of
finding each request's logprobs are untouched. But where it would make a `RequestOutput` and wake
the response's task, a request in the lane hands its text to its choice, and one callback writes the
events of the whole step. Whatever the lane does not take goes the usual way, to the first tier.
"""

import asyncio
import contextvars
import dataclasses
import inspect
import weakref
from collections.abc import Sequence
from typing import Any

from detok._wire.writers import Logprobs
from detok.integrations._common._hooks import Patch, Unfit
from detok.integrations.vllm import _socket
from detok.integrations.vllm._choices import Choice
from detok.integrations.vllm._streams import Stream, streams
from detok.integrations.vllm._tables import tables_for

_CONTEXT_IDS = 4  # how far back vLLM looks to mend a string that ends in U+FFFD
_current: contextvars.ContextVar[Sequence["Lane"]] = contextvars.ContextVar("lane", default=())
"""Carries a response's lane, if it has one, to where vLLM makes the states of its choices."""
_due_by_loop: weakref.WeakKeyDictionary[Any, list["Lane"]] = weakref.WeakKeyDictionary()


class Lane:
    """Joins a stream to its connection. `cycle` is uvicorn's for the response."""

    __slots__ = ("cycle", "due", "flow", "is_due", "queue", "stream", "transport")

    def __init__(self, stream: Stream, cycle: Any) -> None:
        self.stream, self.cycle = stream, cycle
        self.flow, self.transport = cycle.flow, cycle.transport
        self.queue: Any = None
        self.due = _due_by_loop.setdefault(asyncio.get_running_loop(), [])
        self.is_due = False

    def take(self, choice: Choice, ids: list[int], detokenizer: Any) -> bool:
        """Takes a step in mid-stream, if its event is the next that the client is to get."""
        if not (self.stream.is_waiting and choice.has_form and ids) or self.queue.output:
            return False
        if self.flow.write_paused or self.transport.is_closing():
            return False
        choice.text += detokenizer.get_next_output_text(False, True)
        choice.ids += ids
        choice.is_due = True
        if not self.is_due:
            # On the loop's next turn, so that a frontend which is behind merges steps.
            if not self.due:
                asyncio.get_running_loop().call_soon(_send_all, self.due)
            self.due.append(self)
            self.is_due = True
        return True

    def fail(self, error: Exception) -> None:
        self.stream.error, self.stream.is_waiting = error, False

    @staticmethod
    def divert_logprobs(state: Any, choice: Choice, lane: "Lane") -> bool:
        """Returns whether it did, which takes `logprob_patches`."""
        return False


def _send_all(due: list[Lane]) -> None:
    """It makes every event before it sends any, which is kinder to the processor's caches."""
    lanes, chunks = due[:], []
    due.clear()
    for lane in lanes:
        lane.is_due, stream = False, lane.stream
        if not stream.is_waiting or lane.queue.output:
            continue  # the response's task is about to run, and sends what the lane took
        try:
            for choice in stream.choices:
                choice.write()
        except Exception as error:
            lane.fail(error)
            continue
        if events := stream.out.take():
            chunks.append((lane.transport, b"%x\r\n%b\r\n" % (len(events), events)))
    for transport, chunk in chunks:
        if not transport.is_closing():
            transport.write(chunk)


def patches() -> list[Patch]:
    from starlette.responses import StreamingResponse
    from vllm.v1.engine.output_processor import RequestState

    stock_respond = StreamingResponse.__call__
    stock_state = RequestState.from_new_request.__func__
    stock_output = RequestState.make_request_output
    leading = ["new_token_ids", "pooling_output", "finish_reason"]
    if [*inspect.signature(stock_output).parameters][1:4] != leading:
        raise Unfit("make_request_output takes other arguments")

    class StateInLane(RequestState):  # type: ignore[misc]
        lane: Lane | None = None
        choice: Choice

        def make_request_output(
            self, new_token_ids: Any, pooling_output: Any, finish_reason: Any, *args: Any, **kw: Any
        ) -> Any:
            lane = None if finish_reason is not None else self.lane
            if lane is not None and lane.take(self.choice, new_token_ids, self.detokenizer):
                return None
            return stock_output(self, new_token_ids, pooling_output, finish_reason, *args, **kw)

    def new_state(cls: type, *args: Any, **kwargs: Any) -> Any:
        lane = next(iter(_current.get()), None)
        if lane is None or not (lane.stream.is_waiting and lane.cycle.chunked_encoding):
            return stock_state(cls, *args, **kwargs)
        state = stock_state(StateInLane, *args, **kwargs)
        choice = lane.stream.choices[state.request_index]
        if state.stream_interval == 1 and (
            choice.logprobs is None or Lane.divert_logprobs(state, choice, lane)
        ):
            state.lane, state.choice, lane.queue = lane, choice, state.queue
        return state

    async def respond(self: Any, scope: Any, receive: Any, send: Any) -> Any:
        events = self.body_iterator
        stream = streams.get(events) if inspect.isasyncgen(events) else None
        if stream is None:
            return await stock_respond(self, scope, receive, send)
        cycle = _socket.cycle_of(scope, receive)
        lanes = [] if cycle is None else [Lane(stream, cycle)]
        token = _current.set(lanes)
        try:
            await stock_respond(self, scope, receive, send)
        finally:
            lanes.clear()  # the connection's later requests inherit this context
            _current.reset(token)
            await events.aclose()  # if a write failed, this aborts the request

    return [
        (RequestState, "from_new_request", classmethod(new_state)),
        (StreamingResponse, "__call__", respond),
        *_socket.patches(),
    ]


def logprob_patches() -> list[Patch]:
    from vllm.v1.engine.logprobs import LogprobsProcessor

    names = [field.name for field in dataclasses.fields(LogprobsProcessor) if field.init]

    class RowsToChoice(LogprobsProcessor):  # type: ignore[misc]
        """Gives the engine's arrays to the writer, and makes no object for each logprob."""

        def _update_sample_logprobs(self, lists: Any) -> None:
            try:
                self.rows.add(lists.logprob_token_ids, lists.logprobs)
            except Exception as error:  # raising would end every request
                self.lane.fail(error)

    def divert_logprobs(state: Any, choice: Choice, lane: Lane) -> bool:
        stock, ids = state.logprobs_processor, choice.ids
        if (tables := tables_for(lane.stream.tokenizer)) is None:
            return False
        correct = stock._correct_decoded_token

        def in_context(id: int, at: int) -> str:
            return str(correct(id, ids[max(0, at - _CONTEXT_IDS) : at]))

        choice.logprobs = Logprobs(tables.logprob_entries, stock.num_logprobs, in_context)
        ours = RowsToChoice(**{name: getattr(stock, name) for name in names})
        ours.rows, ours.lane, state.logprobs_processor = choice.logprobs, lane, ours
        return True

    return [(Lane, "divert_logprobs", staticmethod(divert_logprobs))]
