"""`use(tokenizer)` makes mlx-lm stream its text through detok."""

import io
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
        self._text = io.StringIO(newline="")  # adding to a str would copy it for each token
        self.tokens: list[SupportsIndex] = []
        self.offset = 0

    def add_token(self, token: SupportsIndex) -> None:
        self._text.write(self._stream.step(token) or "")
        self.tokens.append(token)

    def finalize(self) -> None:
        self._text.write(self._stream.flush() or "")

    @property
    def text(self) -> str:
        return self._text.getvalue()

    @property
    def last_segment(self) -> str:
        """The text since the last time that this was read."""
        end = self._text.tell()
        self._text.seek(min(self.offset, end))
        self.offset = end
        return self._text.read()
