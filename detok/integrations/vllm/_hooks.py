"""Patches vLLM. Each hook calls the function that it replaced when detok cannot match it."""

import functools
import multiprocessing
from typing import Any

import vllm

from detok.integrations.vllm._log import say_left_to_stock, say_on
from detok.integrations.vllm._logprobs import LogprobDecoder
from detok.integrations.vllm._request import RequestDetokenizer
from detok.integrations.vllm._tables import Tables, tables_for

# The hooks are vLLM's private code, so only a release that the tests ran against is trusted.
SUPPORTED_RELEASE = "0.35"


@functools.cache
def install() -> None:
    if vllm.__version__.split(".")[:2] != SUPPORTED_RELEASE.split("."):
        why = f"it supports vLLM {SUPPORTED_RELEASE}, and this is {vllm.__version__}"
        return say_left_to_stock("everything", why)
    try:
        hooks = replacements()
    except (ImportError, AttributeError) as error:
        return say_left_to_stock("everything", error)
    for owner, name, replacement in hooks:
        setattr(owner, name, replacement)
    if multiprocessing.parent_process() is None:  # workers decode nothing, and stay quiet
        say_on()


def replacements() -> list[tuple[Any, str, Any]]:
    """Each hook as the arguments of a `setattr`."""
    from vllm.v1.engine import logprobs
    from vllm.v1.engine.detokenizer import IncrementalDetokenizer
    from vllm.v1.engine.output_processor import OutputProcessor

    stock_init = OutputProcessor.__init__
    stock_detokenizer = IncrementalDetokenizer.from_new_request
    stock_logprobs = logprobs.LogprobsProcessor.from_new_request
    stock_rows = logprobs.LogprobsProcessor._decode_rows
    stock_strings = logprobs.convert_ids_list_to_tokens

    @functools.wraps(stock_init)
    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        stock_init(self, *args, **kwargs)
        say_on()
        tables_for(self.tokenizer)  # so that no request waits for them

    def new_detokenizer(tokenizer: Any, request: Any) -> Any:
        tables = tables_for(tokenizer)
        adapter = None if tables is None else _adapter(tables, request)
        return stock_detokenizer(tokenizer, request) if adapter is None else adapter

    def new_logprobs(tokenizer: Any, request: Any) -> Any:
        processor = stock_logprobs(tokenizer, request)
        wanted = processor.num_logprobs is not None or processor.num_prompt_logprobs is not None
        if wanted and (tables := tables_for(tokenizer)) is not None:
            vocab = tables.vocab if tables.decodes_like_tokenizer else None
            processor.tokenizer = LogprobDecoder(tables.logprob_strings, vocab, tokenizer)
        return processor

    def decode_rows(self: Any, token_ids: Any, logprobs_source: Any) -> Any:
        if type(self.tokenizer) is LogprobDecoder:
            decoded = self.tokenizer.final_strings(token_ids.tolist())
            if decoded is not None:
                return decoded
        return stock_rows(self, token_ids, logprobs_source)

    def strings(tokenizer: Any, token_ids: list[int]) -> Any:
        if type(tokenizer) is LogprobDecoder:
            return tokenizer.strings(token_ids)
        return stock_strings(tokenizer, token_ids)

    return [
        (OutputProcessor, "__init__", init),
        (IncrementalDetokenizer, "from_new_request", staticmethod(new_detokenizer)),
        (logprobs.LogprobsProcessor, "from_new_request", staticmethod(new_logprobs)),
        (logprobs.LogprobsProcessor, "_decode_rows", decode_rows),
        (logprobs, "convert_ids_list_to_tokens", strings),
    ]


def _adapter(tables: Tables, request: Any) -> RequestDetokenizer | None:
    if tables.vocab is None:
        return None
    params = request.sampling_params
    if why := _mismatch(tables, request):
        say_left_to_stock("some requests", why)
        return None
    try:
        return RequestDetokenizer(
            tables.vocab,
            request.prompt_token_ids,
            skip_special_tokens=tables.always_skips_special or params.skip_special_tokens,
            stop=params.stop,
            include_stop_str_in_output=params.include_stop_str_in_output,
            min_tokens=params.min_tokens,
            resumable=request.resumable,
            copies_ids=not tables.on_fast_path,
        )
    except (TypeError, ValueError, OverflowError) as error:
        say_left_to_stock("some requests", error)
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
