"""The second tier, the fast lane: from `process_outputs` straight to the socket.

vLLM's loop over the engine's outputs runs as always, so its stats, its stop strings and its way of
finding each request's logprobs are untouched. But where it would make a `RequestOutput` and wake
the reply's task, a request in the lane hands its step to its reader. Whatever the lane does not
take goes the usual way, to the first tier.
"""

import inspect
from typing import Any

from detok.integrations._common import _socket
from detok.integrations._common._hooks import Patch, Unfit
from detok.integrations.vllm._decoders import LogprobDecoder
from detok.integrations.vllm._log import log
from detok.integrations.vllm._replies import starting_reply

_HARMLESS = ("vllm.", "starlette.middleware.cors", "prometheus_fastapi_instrumentator.")


def patches() -> list[Patch]:
    from vllm.v1.engine.output_processor import RequestState

    stock_state = RequestState.from_new_request.__func__
    stock_output = RequestState.make_request_output
    leading = ["new_token_ids", "pooling_output", "finish_reason"]
    if [*inspect.signature(stock_output).parameters][1:4] != leading:
        raise Unfit("make_request_output takes other arguments")

    class StateInLane(RequestState):  # type: ignore[misc]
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
            return stock_output(self, new_token_ids, pooling_output, finish_reason, *args, **kw)

    def new_state(cls: type, *args: Any, **kwargs: Any) -> Any:
        if (reply := starting_reply()) is None or reply.transport is None:
            return stock_state(cls, *args, **kwargs)
        state = stock_state(StateInLane, *args, **kwargs)
        state.reply, state.reader = reply, reply.readers[state.request_index]
        reply.queue, decoder = state.queue, state.logprobs_processor.tokenizer
        if state.stream_interval == 1 and type(decoder) is LogprobDecoder:
            decoder.lane_rows = state.reader.logprobs
        return state

    ours: Patch = RequestState, "from_new_request", classmethod(new_state)
    return [ours, *_socket.patches(log, _HARMLESS)]


def logprob_patches() -> list[Patch]:
    from vllm.v1.engine.logprobs import LogprobsProcessor

    stock = LogprobsProcessor._update_sample_logprobs

    def update(self: Any, lists: Any) -> None:
        """Gives the engine's arrays to the reader, and makes no object for each logprob."""
        if type(self.tokenizer) is LogprobDecoder and self.tokenizer.lane_rows is not None:
            self.tokenizer.lane_rows.add_arrays(self, lists)
        else:
            stock(self, lists)

    return [(LogprobsProcessor, "_update_sample_logprobs", update)]
