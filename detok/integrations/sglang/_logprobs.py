"""In the HTTP process: the string of each id in logprobs."""

from typing import Any

import detok
from detok.integrations._common._hooks import Patch
from detok.integrations.sglang._vocabs import vocab_for


class Strings(dict[int, str]):
    """The text of each id when it is decoded alone, kept from its first use."""

    def __init__(self, vocab: detok.Vocab) -> None:
        self._vocab = vocab

    def __missing__(self, id: int) -> str:
        text = self._vocab.decode((id,), False)
        if 0 <= id < len(self._vocab):  # image placeholders are countless, so they are not kept
            self[id] = text
        return text


def patches() -> list[Patch]:
    from sglang.srt.managers.tokenizer_manager import TokenizerManager

    stock = TokenizerManager.detokenize_logprob_tokens

    def entries(
        manager: Any, token_logprobs_val: Any, token_logprobs_idx: Any, decode_to_text: bool
    ) -> Any:
        if decode_to_text and (strings := _strings_of(manager)) is not None:
            texts = map(strings.__getitem__, token_logprobs_idx)
            return list(zip(token_logprobs_val, token_logprobs_idx, texts, strict=False))
        return stock(manager, token_logprobs_val, token_logprobs_idx, decode_to_text)

    return [(TokenizerManager, "detokenize_logprob_tokens", entries)]


def _strings_of(manager: Any) -> Strings | None:
    if not hasattr(manager, "_detok_strings"):
        vocab = vocab_for(manager.tokenizer)
        manager._detok_strings = None if vocab is None else Strings(vocab)
    strings: Strings | None = manager._detok_strings
    return strings
