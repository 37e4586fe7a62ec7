"""What the plugin builds once for a tokenizer and all its copies."""

import contextlib
import weakref
from collections.abc import Hashable
from typing import Any

import detok
from detok.integrations.vllm._log import log

# Where a `decode` that only calls the Rust backend may be defined. The last is vLLM's thread pool.
_PLAIN_DECODE_MODULES = (
    "transformers.tokenization_utils_base",
    "transformers.tokenization_utils_tokenizers",
    "vllm.tokenizers.hf",
)
_CLEANS_UP_BPE = "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output"


class Tables:
    on_fast_path: bool
    """vLLM decodes with the Rust backend. Otherwise it hides special tokens in every request."""

    vocab: detok.Vocab | None = None
    """Gives the text that vLLM's own detokenizer would. With None, text is left to that."""

    logprob_vocab: detok.Vocab | None = None
    """The same `Vocab`, if it also gives the text of `tokenizer.decode`, which logprobs use."""

    respells_added_tokens = False
    """Some added token decodes to other text than its own, such as with a space in front."""

    def __init__(self, tokenizer: Any, on_fast_path: bool) -> None:
        self.on_fast_path = on_fast_path
        if on_fast_path:
            self._load_backend(tokenizer)
        elif type(tokenizer).__module__ == "vllm.tokenizers.mistral" and tokenizer.is_tekken:
            self._load_tekken(tokenizer)
        if self.vocab is None:
            why = "does not compile to a table" if on_fast_path else "runs in Python"
            log.left_to_stock(f"the text of {type(tokenizer).__name__}", f"its decoder {why}")
        self.logprob_strings = self._logprob_strings(tokenizer)

    def _load_backend(self, tokenizer: Any) -> None:
        """vLLM streams with the backend, so no cleanup or override of transformers applies."""
        from tokenizers import Tokenizer

        if not isinstance(backend := tokenizer._tokenizer, Tokenizer):
            backend = Tokenizer.from_str(backend.to_str())  # fastokens puts a stand-in there
        if (vocab := detok.load(backend)).kernel == "table":
            added = {id: token.content for id, token in backend.get_added_tokens_decoder().items()}
            self.respells_added_tokens = vocab.token_texts([*added]) != [*added.values()]
            self.vocab, self.logprob_vocab = vocab, vocab if _decodes_plainly(tokenizer) else None

    def _load_tekken(self, tokenizer: Any) -> None:
        """Not `detok.load`: vLLM shows tool-call and thinking markers always, the rest never."""
        from mistral_common.tokens.tokenizers.base import SpecialTokenPolicy

        piece = tokenizer.tokenizer.id_to_byte_piece
        join, tokens = tokenizer.convert_tokens_to_string, tokenizer.convert_ids_to_tokens
        self.vocab = detok.Vocab(
            [piece(id, SpecialTokenPolicy.KEEP) for id in range(len(tokenizer))],
            [id for id in tokenizer.all_special_ids if not join(tokens([id]))],
        )
        if not tokenizer.transformers_tokenizer.clean_up_tokenization_spaces:
            self.logprob_vocab = self.vocab

    def _logprob_strings(self, tokenizer: Any) -> list[str]:
        """What vLLM reports for each id, before it corrects those that end in U+FFFD."""
        from vllm.tokenizers import detokenizer_utils as stock

        if (vocab := self.logprob_vocab) and stock.get_leading_space_marker(tokenizer) is None:
            return [vocab.decode((id,), False) for id in range(len(vocab))]
        size = tokenizer.max_token_id + 1 if hasattr(tokenizer, "max_token_id") else len(tokenizer)
        strings = [""] * max(size, len(self.vocab or ()))
        for id in range(len(strings)):
            with contextlib.suppress(Exception):  # an id with no token
                strings[id] = str(stock.convert_ids_list_to_tokens(tokenizer, [id])[0] or "")
        return strings


_by_tokenizer: weakref.WeakKeyDictionary[Any, Tables | None] = weakref.WeakKeyDictionary()
_by_content: weakref.WeakValueDictionary[Hashable, Tables] = weakref.WeakValueDictionary()


def tables_for(tokenizer: Any) -> Tables | None:
    """The tables of a vLLM tokenizer, or None to leave all of its work to stock."""
    if tokenizer is None:
        return None
    try:
        if tokenizer not in _by_tokenizer:
            from vllm.v1.engine.detokenizer import uses_fast_detokenizer

            _by_tokenizer[tokenizer] = None  # a build that fails is not tried for each request
            content = _content(tokenizer)
            tables = _by_content.get(content) or Tables(tokenizer, uses_fast_detokenizer(tokenizer))
            _by_tokenizer[tokenizer] = _by_content[content] = tables
        return _by_tokenizer[tokenizer]
    except Exception as error:  # a tokenizer may be any model repository's own code
        log.left_to_stock(type(tokenizer).__name__, error)
        return None


def _content(tokenizer: Any) -> Hashable:
    """A key that copies of a tokenizer share, and tokenizers that decode differently do not."""
    with contextlib.suppress(Exception):  # it has no Rust backend, or part of that is Python
        if _decodes_plainly(tokenizer):
            return hash(tokenizer._tokenizer.to_str())
    return object()


def _decodes_plainly(tokenizer: Any) -> bool:
    """Whether transformers' `decode` gives just what the Rust backend's does."""
    if tokenizer.clean_up_tokenization_spaces:
        is_bpe = type(tokenizer.backend_tokenizer.model).__name__ == "BPE"
        if not is_bpe or getattr(tokenizer, _CLEANS_UP_BPE, True):
            return False
    return not any(
        name in vars(owner) and owner.__module__ not in _PLAIN_DECODE_MODULES
        for owner in (tokenizer, *type(tokenizer).__mro__)
        for name in ("decode", "_decode", "convert_ids_to_tokens")
    )
