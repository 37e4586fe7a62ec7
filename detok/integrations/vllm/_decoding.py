"""The hooks for text and logprob strings. Each calls stock when detok cannot match it."""

from typing import Any

from detok.integrations._common._hooks import Patches
from detok.integrations.vllm._decoders import RequestDetokenizer
from detok.integrations.vllm._replies import starting_reply
from detok.integrations.vllm._tables import Tables, log, tables_for

TEXT, LOGPROBS = Patches(), Patches()


@TEXT.replace("vllm.v1.engine.detokenizer:IncrementalDetokenizer", "from_new_request")
def _new_detokenizer(stock: Any, cls: type, tokenizer: Any, request: Any) -> Any:
    reply = starting_reply()
    if reply and reply.readers[0].format and not request.sampling_params.stop:
        return stock(cls, None, request)  # it only keeps the ids, which detok's parser decodes
    if (tables := tables_for(tokenizer)) is not None and tables.vocab is not None:
        with log.on_failure("some requests"):
            if (why := _mismatch(tables, request)) is None:
                return RequestDetokenizer(tables, request)
            log.left_to_stock("some requests", why)
    return stock(cls, tokenizer, request)


@LOGPROBS.replace("vllm.v1.engine.logprobs:LogprobsProcessor", "from_new_request")
def _new_processor(stock: Any, cls: type, tokenizer: Any, request: Any) -> Any:
    return stock(cls, tables_for(tokenizer) or tokenizer, request)


@LOGPROBS.replace("vllm.v1.engine.logprobs", "convert_ids_list_to_tokens")
def _strings(stock: Any, tokenizer: Any, token_ids: list[int]) -> Any:
    if type(tokenizer) is not Tables:
        return stock(tokenizer, token_ids)
    strings = tokenizer.logprob_strings
    return [strings[id] if 0 <= id < len(strings) else "" for id in token_ids]


def _mismatch(tables: Tables, request: Any) -> str | None:
    """Why the adapter would not give this request stock's text, if it would not."""
    params = request.sampling_params
    if request.resumable and params.stop:
        return "they have both streaming input and stop strings"
    if request.prompt_token_ids is None and not tables.on_fast_path:
        return "with this tokenizer, vLLM's placeholders for prompt embeddings change the text"
    if tables.respells_added_tokens and not (
        params.skip_special_tokens or params.spaces_between_special_tokens
    ):
        return "spaces_between_special_tokens=False changes the text of this tokenizer's tokens"
    return None
