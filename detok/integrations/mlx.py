"""`use(tokenizer)` makes mlx-lm stream its text through detok."""

from typing import Any, SupportsIndex, TypeVar

import detok

__all__ = ["use"]

Wrapper = TypeVar("Wrapper")


def use(tokenizer: Wrapper) -> Wrapper:
    """Gives a tokenizer from `mlx_lm.load` detok's detokenizer, and returns that tokenizer."""
    from mlx_lm.tokenizer_utils import TokenizerWrapper

    if not isinstance(tokenizer, TokenizerWrapper):
        raise TypeError(
            f"expected the tokenizer that mlx_lm.load returns, not {type(tokenizer).__name__}; "
            "put any other in mlx_lm.tokenizer_utils.TokenizerWrapper"
        )
    wrapper: Any = tokenizer
    wrapper._detokenizer = _StreamingDetokenizer(detok.load(wrapper._tokenizer))
    return tokenizer


class _StreamingDetokenizer:
    """mlx-lm's protocol. For each request it makes a shallow copy and calls `reset`."""

    def __init__(self, vocab: detok.Vocab) -> None:
        self._vocab = vocab
        self.reset()

    def reset(self) -> None:
        self._stream = detok.DecodeStream(self._vocab, skip_special_tokens=False)
        self.text = ""
        self.tokens: list[SupportsIndex] = []
        self.offset = 0

    def add_token(self, token: SupportsIndex) -> None:
        self.text += self._stream.step(token) or ""
        self.tokens.append(token)

    def finalize(self) -> None:
        self.text += self._stream.flush() or ""

    @property
    def last_segment(self) -> str:
        """The text since the last time that this was read."""
        start, self.offset = self.offset, len(self.text)
        return self.text[start:]
