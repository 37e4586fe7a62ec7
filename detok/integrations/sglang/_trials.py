"""The fixed requests that each hook must answer as stock does, on a tokenizer of single bytes.

They go through SGLang's own classes, so they fail if a release changes what the hooks rely on.
"""

import functools
from array import array
from typing import Any

from detok.integrations._common._hooks import Unfit
from detok.integrations.sglang._vocabs import vocab_for

_END = "<end>"
_OUTPUT = f"a{_END}é b;c{_END}"


def output_text(is_on: bool) -> object:
    options: list[dict[str, Any]] = [{}, {"ignore_eos": True}, {"ignore_eos": True, "stop": "b;"}]
    shown = {"no_stop_trim": True, "skip_special_tokens": False}
    return [
        _serve(each | more, size) for each in options for more in ({}, shown) for size in (1, 3)
    ]


def stop_strings(is_on: bool) -> object:
    stops = (["x", "b;"], [" b!"], [_END])
    return [_serve({"ignore_eos": True, "stop": each}, size) for each in stops for size in (1, 3)]


def stop_regexes(is_on: bool) -> object:
    regexes = (r"b\W", r"\w+;$", "x")
    return [_serve({"ignore_eos": True, "stop_regex": r}, size) for r in regexes for size in (1, 3)]


def stop_tokens(is_on: bool) -> object:
    options: list[dict[str, Any]] = [{}, {"ignore_eos": True}, {"stop_token_ids": _ids("a")}]
    return [_serve(each, size) for each in options for size in (1, 3)]


def logprob_strings(is_on: bool) -> object:
    from sglang.srt.managers.tokenizer_manager import TokenizerManager

    manager = object.__new__(TokenizerManager)
    manager.tokenizer = byte_tokenizer()
    ids = _ids(_OUTPUT)
    return [manager.detokenize_logprob_tokens([-0.5] * len(ids), ids, on) for on in (False, True)]


@functools.cache
def byte_tokenizer() -> Any:
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({byte: id for id, byte in enumerate(alphabet)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token=_END, clean_up_tokenization_spaces=False
    )
    tokenizer.additional_stop_token_ids = None
    if vocab_for(tokenizer) is None:  # the hooks would only call stock, and so agree with it
        raise Unfit("the trial's tokenizer does not load")
    return tokenizer


def _ids(text: str) -> list[int]:
    return list(byte_tokenizer().encode(text))


def _serve(options: dict[str, Any], size: int) -> object:
    """One streamed request, `size` ids in a step: its text, its ids and why it ended."""
    from sglang.srt.managers.req import Req
    from sglang.srt.sampling.sampling_params import SamplingParams

    ids, manager = _ids(_OUTPUT), detokenizer_manager(byte_tokenizer())
    params = SamplingParams(max_new_tokens=len(ids), **options)
    params.normalize(byte_tokenizer())
    req = Req("trial", "", array("q", _ids("Q:")), params, stream=True)
    req.tokenizer = byte_tokenizer()
    text = ""
    for start in range(0, len(ids), size):
        step = ids[start : start + size]
        req.output_ids.extend(step)
        req.update_finish_state(len(step))
        if (batch := _batch(req)) is not None:
            states = manager._update_detokenize_states(batch)
            text += manager._decode_batch_token_id_output(batch, states)[0]
        if req.finished():
            break
    return text, list(req.output_ids_through_stop), req.finished_reason.to_json()


def detokenizer_manager(tokenizer: Any, capacity: int = 1) -> Any:
    """A `DetokenizerManager` with no sockets, which needs no server arguments."""
    from sglang.srt.managers.detokenizer_manager import DetokenizerManager
    from sglang.srt.managers.incremental_detokenize import DetokenizeStateTable

    manager = object.__new__(DetokenizerManager)
    manager.tokenizer, manager.vocab_size = tokenizer, len(tokenizer)
    manager.detokenize_state_table = DetokenizeStateTable(capacity=capacity)
    manager.disable_tokenizer_batch_decode = manager.is_tool_call_parser_gpt_oss = False
    manager.tool_close_token_ids = frozenset()
    return manager


def _batch(req: Any) -> Any:
    from sglang.srt.disaggregation.mode import DisaggregationMode
    from sglang.srt.managers.scheduler_components import output_streamer
    from sglang.srt.speculative.spec_info import SpeculativeAlgorithm

    rows = output_streamer._GenerationStreamAccumulator(
        return_logprob=False,
        return_hidden_states=False,
        return_routed_experts=False,
        return_indexer_topk=False,
        spec_algorithm=SpeculativeAlgorithm.NONE,
        disaggregation_mode=DisaggregationMode.NULL,
        default_stream_interval=1,
        default_force_stream_interval=50,
        build_request_stats=lambda req: None,
        is_request_level_customized_info_key=lambda key: False,
        current_weight_version="trial",
        output_sink=output_streamer.OutputSink.DETOKENIZER,
    )
    rows.accept(req=req)
    return rows.to_payload(dp_rank=0, is_idle_batch=False)
