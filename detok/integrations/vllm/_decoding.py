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
        tables = tables_for(tokenizer)
        adapter = None if tables is None else _adapter(tables, request)
        return stock(tokenizer, request) if adapter is None else adapter

    return [(IncrementalDetokenizer, "from_new_request", staticmethod(new_detokenizer))]


def logprob_patches() -> list[Patch]:
    from vllm.v1.engine import logprobs

    stock_processor = logprobs.LogprobsProcessor.from_new_request
    stock_strings = logprobs.convert_ids_list_to_tokens
    stock_rows: Any = getattr(logprobs.LogprobsProcessor, "_decode_rows", None)  # from 0.35 on

    def new_processor(tokenizer: Any, request: Any) -> Any:
        processor = stock_processor(tokenizer, request)
        wanted = processor.num_logprobs is not None or processor.num_prompt_logprobs is not None
        if wanted and (tables := tables_for(tokenizer)) is not None:
            vocab = tables.vocab if tables.decodes_like_tokenizer else None
            processor.tokenizer = LogprobDecoder(tables.logprob_strings, vocab, tokenizer)
        return processor

    def strings(tokenizer: Any, token_ids: list[int]) -> Any:
        if type(tokenizer) is LogprobDecoder:
            return tokenizer.strings(token_ids)
        return stock_strings(tokenizer, token_ids)

    def decode_rows(self: Any, token_ids: Any, *args: Any, **kwargs: Any) -> Any:
        if type(self.tokenizer) is LogprobDecoder:
            decoded = self.tokenizer.final_strings(token_ids.tolist())
            if decoded is not None:
                return decoded
        return stock_rows(self, token_ids, *args, **kwargs)

    patches: list[Patch] = [
        (logprobs.LogprobsProcessor, "from_new_request", staticmethod(new_processor)),
        (logprobs, "convert_ids_list_to_tokens", strings),
    ]
    if stock_rows is not None:
        patches.append((logprobs.LogprobsProcessor, "_decode_rows", decode_rows))
    return patches


def _adapter(tables: Tables, request: Any) -> RequestDetokenizer | None:
    params, vocab = request.sampling_params, tables.vocab
    if (reply := starting_reply()) and reply.readers[0].format and not params.stop:
        vocab = None  # detok's parser decodes the ids, and nobody reads this text
    elif vocab is None:
        return None
    elif why := _mismatch(tables, request):
        log.left_to_stock("some requests", why)
        return None
    try:
        return RequestDetokenizer(
            vocab,
            request.prompt_token_ids,
            skip_special_tokens=tables.always_skips_special or params.skip_special_tokens,
            stop=params.stop,
            include_stop_str_in_output=params.include_stop_str_in_output,
            min_tokens=params.min_tokens,
            resumable=request.resumable,
            copies_ids=not tables.on_fast_path,
        )
    except (TypeError, ValueError, OverflowError) as error:
        log.left_to_stock("some requests", error)
        return None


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
