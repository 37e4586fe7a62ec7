"""The hooks for text and logprob strings. Each calls stock when detok cannot match it."""

from typing import Any

from detok.integrations._common._hooks import Patch
from detok.integrations.vllm._decoders import LogprobDecoder, RequestDetokenizer
from detok.integrations.vllm._log import log
from detok.integrations.vllm._replies import starting_reply
from detok.integrations.vllm._tables import Tables, tables_for


def text_patches() -> list[Patch]:
    from vllm.v1.engine.detokenizer import IncrementalDetokenizer

    stock = IncrementalDetokenizer.from_new_request

    def new_detokenizer(tokenizer: Any, request: Any) -> Any:
        reply = starting_reply()
        if reply and reply.readers[0].format and not request.sampling_params.stop:
            return stock(None, request)  # it only keeps the ids, which detok's parser decodes
        if (tables := tables_for(tokenizer)) is not None and tables.vocab is not None:
            try:
                if (why := _mismatch(tables, request)) is None:
                    return RequestDetokenizer(tables, request)
                log.left_to_stock("some requests", why)
            except (TypeError, ValueError, OverflowError) as error:
                log.left_to_stock("some requests", error)
        return stock(tokenizer, request)

    return [(IncrementalDetokenizer, "from_new_request", staticmethod(new_detokenizer))]


def logprob_patches() -> list[Patch]:
    from vllm.v1.engine import logprobs

    stock_processor = logprobs.LogprobsProcessor.from_new_request
    stock_strings = logprobs.convert_ids_list_to_tokens

    def new_processor(tokenizer: Any, request: Any) -> Any:
        processor = stock_processor(tokenizer, request)
        wanted = processor.num_logprobs is not None or processor.num_prompt_logprobs is not None
        if wanted and (tables := tables_for(tokenizer)) is not None:
            processor.tokenizer = LogprobDecoder(tables, tokenizer)
        return processor

    def strings(tokenizer: Any, token_ids: list[int]) -> Any:
        if type(tokenizer) is LogprobDecoder:
            return tokenizer.strings(token_ids)
        return stock_strings(tokenizer, token_ids)

    return [
        (logprobs.LogprobsProcessor, "from_new_request", staticmethod(new_processor)),
        (logprobs, "convert_ids_list_to_tokens", strings),
    ]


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
