"""Keeps a tokenizer's table, since a streamer is usually made for each request."""

import copy
import weakref
from typing import Any

from transformers import PreTrainedTokenizerBase

import detok

_tables: weakref.WeakKeyDictionary[Any, dict[Any, detok.Vocab]] = weakref.WeakKeyDictionary()


def vocab_for(tokenizer: Any, clean_up_spaces: bool | None) -> detok.Vocab:
    if not isinstance(tokenizer, PreTrainedTokenizerBase):
        if clean_up_spaces is not None:
            kind = type(tokenizer).__name__
            raise TypeError(
                f"clean_up_tokenization_spaces needs a transformers tokenizer, not a {kind}"
            )
        return detok.load(tokenizer)
    if clean_up_spaces is None:
        clean_up_spaces = tokenizer.clean_up_tokenization_spaces
    # Tokens may have been added, or made special, since the table was built.
    key = (clean_up_spaces, len(tokenizer), *tokenizer.all_special_tokens)
    vocab = _tables.get(tokenizer, {}).get(key)
    if vocab is None:
        source = tokenizer
        if clean_up_spaces != tokenizer.clean_up_tokenization_spaces:
            source = copy.copy(tokenizer)
            source.clean_up_tokenization_spaces = clean_up_spaces
        vocab = detok.load(source)
        if vocab.kernel == "table":  # the window kernel would keep its tokenizer alive
            _tables[tokenizer] = {key: vocab}
    return vocab
