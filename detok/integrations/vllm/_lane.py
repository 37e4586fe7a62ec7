"""The second tier, the fast lane: from `process_outputs` straight to the socket.

vLLM's loop over the engine's outputs runs as always, so its stats, its stop strings and its way of
finding each request's logprobs are untouched. But where it would make a `RequestOutput` and wake
the reply's task, a request in the lane hands its step to its reader. Whatever the lane does not
take goes the usual way, to the first tier.
"""

import dataclasses
import inspect
from typing import Any

from detok._wire.writers import Logprobs
from detok.integrations._common import _socket
from detok.integrations._common._hooks import Patch, Unfit
from detok.integrations.vllm._log import log
from detok.integrations.vllm._readers import Reader
from detok.integrations.vllm._replies import Reply, starting_reply
from detok.integrations.vllm._tables import tables_for

_CONTEXT_IDS = 4  # how far back vLLM looks to mend a string that ends in U+FFFD
_HARMLESS = ("vllm.", "starlette.middleware.cors", "prometheus_fastapi_instrumentator.")


def patches() -> list[Patch]:
    from vllm.v1.engine.output_processor import RequestState

    stock_state = RequestState.from_new_request.__func__
    stock_output = RequestState.make_request_output
    leading = ["new_token_ids", "pooling_output", "finish_reason"]
    if [*inspect.signature(stock_output).parameters][1:4] != leading:
        raise Unfit("make_request_output takes other arguments")

    class StateInLane(RequestState):  # type: ignore[misc]
        reply: Reply | None = None
        reader: Reader

        def make_request_output(
            self, new_token_ids: Any, pooling_output: Any, finish_reason: Any, *args: Any, **kw: Any
        ) -> Any:
            if finish_reason is None and (reply := self.reply) and new_token_ids:
                reader = self.reader
                if reader.takes_lane and not self.queue.output and reply.schedule():
                    reader.text += self.detokenizer.get_next_output_text(False, True)
                    reader.ids += new_token_ids
                    return None
            return stock_output(self, new_token_ids, pooling_output, finish_reason, *args, **kw)

    def new_state(cls: type, *args: Any, **kwargs: Any) -> Any:
        if (reply := starting_reply()) is None or reply.transport is None:
            return stock_state(cls, *args, **kwargs)
        state = stock_state(StateInLane, *args, **kwargs)
        reader = reply.readers[state.request_index]
        if state.stream_interval == 1 and (
            reader.logprobs is None or reply.divert_logprobs(state, reader)
        ):
            state.reply, state.reader, reply.queue = reply, reader, state.queue
        return state

    ours: Patch = RequestState, "from_new_request", classmethod(new_state)
    return [ours, *_socket.patches(log, _HARMLESS)]


def logprob_patches() -> list[Patch]:
    from vllm.v1.engine.logprobs import LogprobsProcessor

    names = [field.name for field in dataclasses.fields(LogprobsProcessor) if field.init]

    class RowsToReader(LogprobsProcessor):  # type: ignore[misc]
        """Gives the engine's arrays to the writer, and makes no object for each logprob."""

        def _update_sample_logprobs(self, lists: Any) -> None:
            try:
                self.rows.add(lists.logprob_token_ids, lists.logprobs)
            except Exception as error:  # raising would end every request
                self.reply.fail(error)

    def divert_logprobs(reply: Reply, state: Any, reader: Reader) -> bool:
        stock, ids = state.logprobs_processor, reader.all_ids
        if (tables := tables_for(reply.tokenizer)) is None:
            return False
        correct = stock._correct_decoded_token

        def in_context(id: int, at: int) -> str:
            return str(correct(id, ids[max(0, at - _CONTEXT_IDS) : at]))

        reader.logprobs = Logprobs(tables.logprob_entries, stock.num_logprobs, in_context)
        ours = RowsToReader(**{name: getattr(stock, name) for name in names})
        ours.rows, ours.reply, state.logprobs_processor = reader.logprobs, reply, ours
        return True

    return [(Reply, "divert_logprobs", divert_logprobs)]
