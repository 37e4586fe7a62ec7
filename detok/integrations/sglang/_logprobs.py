"""In the HTTP process: the string of each id in logprobs."""

from typing import Any

from detok.integrations._common._hooks import Patch
from detok.integrations.sglang._vocabs import vocab_for


def patches() -> list[Patch]:
    from sglang.srt.managers.tokenizer_manager import TokenizerManager

    stock = TokenizerManager.detokenize_logprob_tokens

    def entries(
        manager: Any, token_logprobs_val: Any, token_logprobs_idx: Any, decode_to_text: bool
    ) -> Any:
        if not decode_to_text or (vocab := vocab_for(manager.tokenizer)) is None:
            return stock(manager, token_logprobs_val, token_logprobs_idx, decode_to_text)
        pairs = zip(token_logprobs_val, token_logprobs_idx, strict=False)
        return [(logprob, id, vocab.decode((id,), False)) for logprob, id in pairs]

    return [(TokenizerManager, "detokenize_logprob_tokens", entries)]
