"""Keeps a tokenizer's `Vocab`, since a streamer is usually made for each request."""

import copy
import functools
import logging
import weakref
from collections.abc import Callable, Sized
from types import SimpleNamespace
from typing import Any, NamedTuple

from tokenizers import Tokenizer
from transformers import PreTrainedTokenizerBase, PreTrainedTokenizerFast

import detok

_MAX_KEPT = 16
logger = logging.getLogger("detok")


class _Kept(NamedTuple):
    source: Callable[[], Any]
    state: object
    added: object
    vocab: detok.Vocab


_kept: dict[tuple[int, bool | None], _Kept] = {}  # by the source's `id`, and its clean-up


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
        names = [*options, *([] if clean_up is None else ["clean_up_tokenization_spaces"])]
        if names:
            kind = type(source).__name__
            raise TypeError(
                f"{names[0]} is no option of a streamer, so it needs a transformers tokenizer, "
                f"not a {kind}"
            )
        is_live = hasattr(source, "decode") and not isinstance(source, detok.Vocab)
        return _load_once(source, None, by_kind) if is_live else detok.load(source)
    if clean_up is None:
        clean_up = tokenizer.clean_up_tokenization_spaces
    vocab = _load_once(source, clean_up, by_kind)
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
    logger.warning("the streamer's option %s has no effect: this tokenizer ignores it", name)


def _load_once(source: Any, clean_up: bool | None, by_kind: bool) -> detok.Vocab:
    key, tokenizer = (id(source), clean_up), tokenizer_in(source)
    backend = getattr(tokenizer, "backend_tokenizer", tokenizer)
    kept = _kept.pop(key, None)
    if (
        kept is None
        or kept.source() is not source
        or kept.state != _state(tokenizer, backend, len(kept.vocab))
        or (by_kind and kept.added != _added(backend))
    ):
        vocab = detok.load(source if clean_up is None else _with_clean_up(source, clean_up))
        state = _state(tokenizer, backend, len(vocab))
        kept = _Kept(_reference(source, key), state, _added(backend), vocab)
    _kept[key] = kept
    for oldest in list(_kept)[:-_MAX_KEPT]:
        _kept.pop(oldest, None)
    return kept.vocab


def _reference(source: Any, key: tuple[int, bool | None]) -> Callable[[], Any]:
    try:
        return weakref.ref(source, functools.partial(_kept.pop, key))
    except TypeError:  # a Tokenizer of tokenizers 0.22 allows no weak reference
        return lambda: source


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


def _with_clean_up(source: Any, clean_up: bool) -> Any:
    tokenizer = tokenizer_in(source)
    if tokenizer.clean_up_tokenization_spaces == clean_up:
        return source
    changed = copy.copy(source)
    if tokenizer is source:
        changed.clean_up_tokenization_spaces = clean_up
    else:
        changed.tokenizer = _with_clean_up(tokenizer, clean_up)
    return changed
