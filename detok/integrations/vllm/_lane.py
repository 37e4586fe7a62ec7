"""The second tier, the fast lane: from `process_outputs` straight to the socket.

vLLM's loop over the engine's outputs runs as always, so its stats, its stop strings and its way of
finding each request's logprobs are untouched. But where it would make a `RequestOutput` and wake
the reply's task, a request in the lane hands its step to its reader. Whatever the lane does not
take goes the usual way, to the first tier.
"""

import copy
import inspect
from typing import Any

from vllm.v1.engine.output_processor import RequestState

from detok.integrations._common import _socket
from detok.integrations._common._hooks import Patch, Patches, Unfit
from detok.integrations.vllm._replies import starting_reply
from detok.integrations.vllm._tables import Tables, log

_HARMLESS = ("vllm.", "starlette.middleware.cors", "prometheus_fastapi_instrumentator.")

_STATES, LOGPROBS = Patches(), Patches()


class _StateInLane(RequestState):  # type: ignore[misc]
    def make_request_output(
        self, new_token_ids: Any, pooling_output: Any, finish_reason: Any, *args: Any, **kw: Any
    ) -> Any:
        reader = self.reader
        is_usual = finish_reason is None and new_token_ids and self.stream_interval == 1
        # Logprobs that stock has collected reach the reader only in a `RequestOutput`.
        needs_task = self.queue.output or self.logprobs_processor.logprobs
        if is_usual and reader.takes_lane and not needs_task and self.reply.schedule():
            reader.text += self.detokenizer.get_next_output_text(False, True)
            reader.ids += new_token_ids
            return None
        stock = super().make_request_output
        return stock(new_token_ids, pooling_output, finish_reason, *args, **kw)


def patches() -> list[Patch]:
    names = [*inspect.signature(RequestState.make_request_output).parameters]
    if names[1:4] != ["new_token_ids", "pooling_output", "finish_reason"]:
        raise Unfit("make_request_output takes other arguments")
    return [*_STATES(), *_socket.patches(log, _HARMLESS)]


@_STATES.replace(RequestState, "from_new_request")
def _new_state(stock: Any, cls: type, *args: Any, **kwargs: Any) -> Any:
    if (reply := starting_reply()) is None or reply.transport is None:
        return stock(cls, *args, **kwargs)
    state = stock(_StateInLane, *args, **kwargs)
    state.reply, state.reader = reply, reply.readers[state.request_index]
    reply.queue, processor = state.queue, state.logprobs_processor
    if state.reader.logprobs and state.stream_interval == 1 and type(processor.tokenizer) is Tables:
        processor.tokenizer = copy.copy(processor.tokenizer)
        processor.tokenizer.lane_rows = state.reader.logprobs
    return state


@LOGPROBS.replace("vllm.v1.engine.logprobs:LogprobsProcessor", "_update_sample_logprobs")
def _update_logprobs(stock: Any, processor: Any, lists: Any) -> None:
    """Gives the engine's arrays to the reader, and makes no object for each logprob."""
    if type(processor.tokenizer) is Tables and processor.tokenizer.lane_rows is not None:
        processor.tokenizer.lane_rows.add_arrays(processor, lists)
    else:
        stock(processor, lists)
