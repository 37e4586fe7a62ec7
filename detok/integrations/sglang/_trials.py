"""The fixed requests that each hook must answer as stock does, on a tokenizer of single bytes.

They go through SGLang's own classes, so they fail if a release changes what the hooks rely on.
"""

import itertools
from array import array
from collections.abc import Iterator
from typing import Any

from sglang.srt.disaggregation.mode import DisaggregationMode
from sglang.srt.managers.detokenizer_manager import DetokenizerManager
from sglang.srt.managers.incremental_detokenize import DetokenizeStateTable
from sglang.srt.managers.io_struct import BatchStrOutput, RequestOutputStats
from sglang.srt.managers.req import Req
from sglang.srt.managers.scheduler_components import output_streamer
from sglang.srt.managers.tokenizer_manager import TokenizerManager
from sglang.srt.sampling.sampling_params import SamplingParams
from sglang.srt.speculative.spec_info import SpeculativeAlgorithm

from detok.integrations._common._trials import END, byte_tokenizer, check_use
from detok.integrations.sglang._vocabs import vocab_for

_OUTPUT = f"a{END}é b;c{END}"
_SHOWN = {"no_stop_trim": True, "skip_special_tokens": False}
_STOPS: tuple[dict[str, Any], ...] = (
    {},
    {"stop": ["x", "b;"]},
    {"stop": "b;", **_SHOWN},
    {"stop": " b!", **_SHOWN},
    {"stop": END},
    {"stop_regex": r"\w+;$"},
)


def requests(is_on: bool) -> object:
    """The text, the ids and the ending of each, with one id in a step and with three."""
    check_use(is_on, vocab_for(byte_tokenizer()) is not None)
    ids, found = byte_tokenizer().encode(_OUTPUT), []
    cases = [{}, _SHOWN, *({"ignore_eos": True} | s for s in _STOPS)]
    for options, size in itertools.product(cases, (1, 3)):
        rows = [*batches([ids[at : at + size] for at in range(0, len(ids), size)], **options)]
        text = "".join(row.output_strs[0] for row in rows)
        sent = [id for row in rows for id in row.output_ids_flat]
        found.append((text, sent, rows[-1].finished_reasons))
    return found


def logprob_strings(is_on: bool) -> object:
    check_use(is_on, vocab_for(byte_tokenizer()) is not None)
    manager = object.__new__(TokenizerManager)
    manager.tokenizer = byte_tokenizer()
    ids = byte_tokenizer().encode(_OUTPUT)
    return [manager.detokenize_logprob_tokens([-0.5] * len(ids), ids, on) for on in (False, True)]


def batches(steps: list[list[int]], **options: Any) -> Iterator[Any]:
    """What the scheduler and the detokenizer send on for one streamed request."""
    tokenizer = byte_tokenizer()
    tokenizer.additional_stop_token_ids = None
    params = SamplingParams(max_new_tokens=sum(map(len, steps)), **options)
    params.normalize(tokenizer)
    req = Req("trial", "", array("q", tokenizer.encode("Q:")), params, stream=True)
    req.tokenizer, req.reasoning_tokens, manager = tokenizer, 2, detokenizer_manager(tokenizer)
    for ids in steps:
        req.output_ids.extend(ids)
        req.update_finish_state(len(ids))
        if (batch := _batch(req)) is not None:
            states = manager._update_detokenize_states(batch)
            texts = manager._decode_batch_token_id_output(batch, states)
            fields = {name: getattr(batch, name, None) for name in BatchStrOutput.__struct_fields__}
            yield BatchStrOutput(**fields | {"output_strs": texts})
        if req.finished():
            return


def detokenizer_manager(tokenizer: Any, capacity: int = 1) -> Any:
    """A `DetokenizerManager` with no sockets, which needs no server arguments."""
    manager = object.__new__(DetokenizerManager)
    manager.tokenizer, manager.vocab_size = tokenizer, len(tokenizer)
    manager.detokenize_state_table = DetokenizeStateTable(capacity=capacity)
    manager.disable_tokenizer_batch_decode = manager.is_tool_call_parser_gpt_oss = False
    manager.tool_close_token_ids = frozenset()
    return manager


def _batch(req: Any) -> Any:
    stats = dict.fromkeys(RequestOutputStats.__struct_fields__, 0) | {"prompt_tokens": 3}
    rows = output_streamer._GenerationStreamAccumulator(
        return_logprob=False,
        return_hidden_states=False,
        return_routed_experts=False,
        return_indexer_topk=False,
        spec_algorithm=SpeculativeAlgorithm.NONE,
        disaggregation_mode=DisaggregationMode.NULL,
        default_stream_interval=1,
        default_force_stream_interval=50,
        build_request_stats=lambda req: RequestOutputStats(**stats),
        is_request_level_customized_info_key=lambda key: False,
        current_weight_version="trial",
        output_sink=output_streamer.OutputSink.DETOKENIZER,
    )
    rows.accept(req=req)
    return rows.to_payload(dp_rank=0, is_idle_batch=False)
