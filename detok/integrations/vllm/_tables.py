"""What the plugin builds once for a tokenizer and all its copies."""

import functools
import weakref
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import detok
from detok._wire.writers import LogprobEntries
from detok.integrations.vllm._log import log

# Where a `decode` that only calls the Rust backend may be defined. The last is vLLM's thread pool.
_PLAIN_DECODE_MODULES = (
    "transformers.tokenization_utils_base",
    "transformers.tokenization_utils_tokenizers",
    "vllm.tokenizers.hf",
)
_CLEANS_UP_BPE = "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output"


@dataclass
class Tables:
    vocab: detok.Vocab | None
    """Gives the text that vLLM's own detokenizer would. With None, text is left to that."""

    logprob_strings: list[str]
    """What vLLM reports for each id, before it corrects those that end in U+FFFD."""

    on_fast_path: bool

    decodes_like_tokenizer: bool
    """`tokenizer.decode`, which logprobs use, is `vocab.decode` with special tokens shown."""

    always_skips_special: bool
    """vLLM hides the vocabulary's special tokens whatever a request asks for."""

    respells_added_tokens: bool
    """Some added token decodes to other text than its own, such as with a space in front."""

    @functools.cached_property
    def logprob_entries(self) -> LogprobEntries:
        """`logprob_strings` for the writer of logprobs."""
        strings = self.logprob_strings

        def describe(id: int) -> tuple[str, bytes] | None:
            string = strings[id] if 0 <= id < len(strings) else ""
            return None if string.endswith("\ufffd") else (string, string.encode(errors="replace"))

        return LogprobEntries(describe)


_by_tokenizer: weakref.WeakKeyDictionary[Any, Tables | None] = weakref.WeakKeyDictionary()
_by_content: weakref.WeakValueDictionary[Hashable, Tables] = weakref.WeakValueDictionary()


def tables_for(tokenizer: Any) -> Tables | None:
    """The tables of a vLLM tokenizer, or None to leave all of its work to stock."""
    if tokenizer is None:
        return None
    try:
        if tokenizer not in _by_tokenizer:
            _by_tokenizer[tokenizer] = None  # a build that fails is not tried for each request
            content = _content(tokenizer)
            tables = _by_content.get(content) or _build(tokenizer)
            _by_tokenizer[tokenizer] = _by_content[content] = tables
        return _by_tokenizer[tokenizer]
    except Exception as error:  # a tokenizer may be any model repository's own code
        log.left_to_stock(type(tokenizer).__name__, error)
        return None


def _backend(tokenizer: Any) -> Any:
    """The `tokenizers.Tokenizer`. fastokens puts a stand-in there, which can write itself out."""
    from tokenizers import Tokenizer

    backend = tokenizer._tokenizer
    return backend if isinstance(backend, Tokenizer) else Tokenizer.from_str(backend.to_str())


def _content(tokenizer: Any) -> Hashable:
    """A key that copies of a tokenizer share, and tokenizers that decode differently do not."""
    from vllm.v1.engine.detokenizer import uses_fast_detokenizer

    if _is_tekken(tokenizer):
        settings: Hashable = (tuple(tokenizer.all_special_tokens), hash(tuple(_bytes(tokenizer))))
    elif uses_fast_detokenizer(tokenizer) and not _decode_overrides(tokenizer):
        backend = _backend(tokenizer)
        settings = (
            hash(frozenset(backend.get_vocab().items())),
            repr(sorted(backend.get_added_tokens_decoder().items())),
            _state(backend.decoder),
            _state(backend.pre_tokenizer),
        )
    else:
        return object()  # its `decode` may depend on anything
    return settings, _cleans_up(tokenizer)


def _state(component: Any) -> Hashable:
    try:
        return None if component is None else bytes(component.__getstate__())
    except Exception:  # one written in Python cannot be compared
        return object()


def _build(tokenizer: Any) -> Tables:
    from vllm.v1.engine.detokenizer import uses_fast_detokenizer

    fast = uses_fast_detokenizer(tokenizer)
    vocab, plain, respells = None, False, False
    if fast:
        # vLLM streams with the backend, so no cleanup or override of transformers applies.
        backend = _backend(tokenizer)
        vocab = detok.load(backend)
        if vocab.kernel == "table":
            plain = not _decode_overrides(tokenizer) and not _cleans_up(tokenizer)
            added = backend.get_added_tokens_decoder()
            respells = vocab.token_texts(list(added)) != [token.content for token in added.values()]
        else:
            vocab = None
    elif _is_tekken(tokenizer):
        vocab, plain = _tekken_vocab(tokenizer), not _cleans_up(tokenizer)
    if vocab is None:
        why = "its decoder does not compile to a table" if fast else "vLLM decodes it in Python"
        log.left_to_stock(f"the output text of {type(tokenizer).__name__}", why)
    return Tables(
        vocab=vocab,
        logprob_strings=_logprob_strings(tokenizer, vocab, plain),
        on_fast_path=fast,
        decodes_like_tokenizer=plain,
        always_skips_special=not fast,
        respells_added_tokens=respells,
    )


def _decode_overrides(tokenizer: Any) -> bool:
    return any(
        name in vars(owner) and owner.__module__ not in _PLAIN_DECODE_MODULES
        for owner in (tokenizer, *type(tokenizer).__mro__)
        for name in ("decode", "_decode", "convert_ids_to_tokens")
    )


def _cleans_up(tokenizer: Any) -> bool:
    if _is_tekken(tokenizer):
        return bool(tokenizer.transformers_tokenizer.clean_up_tokenization_spaces)
    if not tokenizer.clean_up_tokenization_spaces:
        return False
    is_bpe = type(tokenizer.backend_tokenizer.model).__name__ == "BPE"
    return not is_bpe or bool(getattr(tokenizer, _CLEANS_UP_BPE, True))


def _is_tekken(tokenizer: Any) -> bool:
    return type(tokenizer).__module__ == "vllm.tokenizers.mistral" and tokenizer.is_tekken


def _bytes(tokenizer: Any) -> list[bytes]:
    from mistral_common.tokens.tokenizers.base import SpecialTokenPolicy

    piece = tokenizer.tokenizer.id_to_byte_piece
    return [piece(id, SpecialTokenPolicy.KEEP) for id in range(len(tokenizer))]


def _tekken_vocab(tokenizer: Any) -> detok.Vocab:
    """Not `detok.load`: vLLM shows the tool-call and thinking markers always, the rest never."""
    hidden = [
        id
        for id in tokenizer.all_special_ids
        if not tokenizer.convert_tokens_to_string(tokenizer.convert_ids_to_tokens([id]))
    ]
    return detok.Vocab(_bytes(tokenizer), hidden)


def _logprob_strings(tokenizer: Any, vocab: detok.Vocab | None, plain: bool) -> list[str]:
    from vllm.tokenizers import detokenizer_utils as stock

    if vocab is not None and plain and stock.get_leading_space_marker(tokenizer) is None:
        return [vocab.decode((id,), False) for id in range(len(vocab))]

    def ask_stock(id: int) -> str:
        try:
            return str(stock.convert_ids_list_to_tokens(tokenizer, [id])[0] or "")
        except Exception:  # an id with no token
            return ""

    size = tokenizer.max_token_id + 1 if hasattr(tokenizer, "max_token_id") else len(tokenizer)
    return [ask_stock(id) for id in range(max(size, len(vocab or ())))]
