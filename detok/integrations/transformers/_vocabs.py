"""Keeps a tokenizer's `Vocab`, since a streamer is usually made for each request."""

import contextlib
import copy
import functools
import logging
import weakref
from collections.abc import Sized
from types import SimpleNamespace
from typing import Any

from tokenizers import Tokenizer
from transformers import PreTrainedTokenizerBase, PreTrainedTokenizerFast

import detok


def tokenizer_in(source: Any) -> Any:
    """The transformers tokenizer inside a processor. Any other source stays as it is."""
    if isinstance(source, PreTrainedTokenizerBase):
        return source
    inner = getattr(source, "tokenizer", None)
    return inner if isinstance(inner, PreTrainedTokenizerBase) else source


def vocab_for(
    source: Any, clean_up: bool | None, options: dict[str, Any], by_kind: bool
) -> detok.Vocab:
    """The vocabulary that decodes as `source.decode` does with these options.

    `by_kind` says that it matters which tokens are added or special. Only a look at each added
    token shows a change in that, and there can be thousands.
    """
    tokenizer = tokenizer_in(source)
    if not isinstance(tokenizer, PreTrainedTokenizerBase):
        if options or clean_up is not None:
            name = next(iter(options), "clean_up_tokenization_spaces")
            raise TypeError(f"{name} needs a transformers tokenizer, not a {type(source).__name__}")
        is_live = hasattr(source, "decode") and not isinstance(source, detok.Vocab)
        return _load_once(source, tokenizer, None, by_kind) if is_live else detok.load(source)
    if clean_up is None:
        clean_up = tokenizer.clean_up_tokenization_spaces
    vocab = _load_once(source, tokenizer, clean_up, by_kind)
    if not options:
        return vocab
    if isinstance(tokenizer, PreTrainedTokenizerFast) and vocab.kernel == "table":
        for name in options.keys() - {"spaces_between_special_tokens"}:
            _warn_of_ignored(name)
        return vocab
    decode = functools.partial(source.decode, clean_up_tokenization_spaces=clean_up, **options)
    decode([0])  # so that a bad option raises here, not in `generate`
    template = tokenizer.chat_template
    return detok.load(SimpleNamespace(decode=decode, vocab_size=len(vocab), chat_template=template))


@functools.cache
def _warn_of_ignored(name: str) -> None:
    logging.getLogger("detok").warning("the option %s has no effect on this tokenizer", name)


@functools.lru_cache(maxsize=16)
def _kept_for(source_id: int, clean_up: bool | None) -> dict[str, Any]:
    """What is kept of a source. It is emptied when the source dies, as its id may then return."""
    return {}


def _load_once(source: Any, tokenizer: Any, clean_up: bool | None, by_kind: bool) -> detok.Vocab:
    backend = getattr(tokenizer, "backend_tokenizer", tokenizer)
    kept = _kept_for(id(source), clean_up)
    vocab: detok.Vocab | None = kept.get("vocab")
    if (
        vocab is None
        or kept["state"] != _state(tokenizer, backend, len(vocab))
        or (by_kind and kept["added"] != _added(backend))
    ):
        vocab = detok.load(_with_clean_up(source, tokenizer, clean_up))
        with contextlib.suppress(TypeError):  # a Tokenizer of 0.22 allows no weak reference
            source = weakref.ref(source, lambda _: kept.clear())
        state = _state(tokenizer, backend, len(vocab))
        kept.update(source=source, state=state, added=_added(backend), vocab=vocab)
    return vocab


def _state(tokenizer: Any, backend: Any, size: int) -> object:
    """What a program changes in a tokenizer after loading it, read without its vocabulary."""
    named = [getattr(tokenizer, name, None) for name in ("all_special_tokens", "chat_template")]
    if not isinstance(backend, Tokenizer):
        return named, isinstance(tokenizer, Sized) and len(tokenizer), _added(backend)
    try:
        decoder = repr(backend.decoder)
    except Exception:  # tokenizers cannot describe one that is written in Python
        decoder = None
    return named, backend.get_vocab_size(False), backend.id_to_token(size), decoder


def _added(backend: Any) -> object:
    if isinstance(backend, Tokenizer):
        added = backend.get_added_tokens_decoder()
    else:
        added = getattr(backend, "_added_tokens_decoder", {})
    return {id: (token.content, token.special) for id, token in added.items()}


def _with_clean_up(source: Any, tokenizer: Any, clean_up: bool | None) -> Any:
    if clean_up is None or clean_up == tokenizer.clean_up_tokenization_spaces:
        return source
    changed = copy.copy(source)
    if tokenizer is not source:
        changed.tokenizer = copy.copy(tokenizer)
    tokenizer_in(changed).clean_up_tokenization_spaces = clean_up
    return changed
