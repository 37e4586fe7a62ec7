"""The second tier, the fast lane: from `process_outputs` straight to the socket.

vLLM's loop over the engine's outputs runs as always, so its stats, its stop strings and its way of
finding each request's logprobs are untouched. But where it would make a `RequestOutput` and wake
the response's task, a request in the lane hands its text to its choice, and one callback writes the
events of the whole step. Whatever the lane does not take goes the usual way, to the first tier.
"""

import dataclasses
import inspect
from typing import Any

from detok._wire.writers import Logprobs
from detok.integrations._common import _socket
from detok.integrations._common._hooks import Patch, Unfit
from detok.integrations.vllm._choices import Choice
from detok.integrations.vllm._log import log
from detok.integrations.vllm._streams import Stream, starting
from detok.integrations.vllm._tables import tables_for

_CONTEXT_IDS = 4  # how far back vLLM looks to mend a string that ends in U+FFFD
_HARMLESS = ("vllm.", "starlette.middleware.cors", "prometheus_fastapi_instrumentator.")


class Lane:
    @staticmethod
    def divert_logprobs(state: Any, choice: Choice, lane: Stream) -> bool:
        """False unless `logprob_patches` has replaced this method."""
        return False


def patches() -> list[Patch]:
    from vllm.v1.engine.output_processor import RequestState

    stock_state = RequestState.from_new_request.__func__
    stock_output = RequestState.make_request_output
    leading = ["new_token_ids", "pooling_output", "finish_reason"]
    if [*inspect.signature(stock_output).parameters][1:4] != leading:
        raise Unfit("make_request_output takes other arguments")

    class StateInLane(RequestState):  # type: ignore[misc]
        lane: Stream | None = None
        choice: Choice

        def make_request_output(
            self, new_token_ids: Any, pooling_output: Any, finish_reason: Any, *args: Any, **kw: Any
        ) -> Any:
            lane = None if finish_reason is not None else self.lane
            if lane is not None and new_token_ids and not self.queue.output:
                choice = self.choice
                if choice.has_form and lane.schedule():
                    choice.text += self.detokenizer.get_next_output_text(False, True)
                    choice.ids += new_token_ids
                    choice.is_due = True
                    return None
            return stock_output(self, new_token_ids, pooling_output, finish_reason, *args, **kw)

    def new_state(cls: type, *args: Any, **kwargs: Any) -> Any:
        lane = next(iter(starting.get(())), None)
        if lane is None or lane.transport is None:
            return stock_state(cls, *args, **kwargs)
        state = stock_state(StateInLane, *args, **kwargs)
        choice = lane.choices[state.request_index]
        if state.stream_interval == 1 and (
            choice.logprobs is None or Lane.divert_logprobs(state, choice, lane)
        ):
            state.lane, state.choice, lane.queue = lane, choice, state.queue
        return state

    return [
        (RequestState, "from_new_request", classmethod(new_state)),
        *_socket.patches(log, _HARMLESS),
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

    def divert_logprobs(state: Any, choice: Choice, lane: Stream) -> bool:
        stock, ids = state.logprobs_processor, choice.ids
        if (tables := tables_for(lane.tokenizer)) is None:
            return False
        correct = stock._correct_decoded_token

        def in_context(id: int, at: int) -> str:
            return str(correct(id, ids[max(0, at - _CONTEXT_IDS) : at]))

        choice.logprobs = Logprobs(tables.logprob_entries, stock.num_logprobs, in_context)
        ours = RowsToChoice(**{name: getattr(stock, name) for name in names})
        ours.rows, ours.lane, state.logprobs_processor = choice.logprobs, lane, ours
        return True

    return [(Lane, "divert_logprobs", staticmethod(divert_logprobs))]
