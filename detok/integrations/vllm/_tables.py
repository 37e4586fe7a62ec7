"""What the plugin builds once for a tokenizer."""

import contextlib
from typing import Any

from tokenizers import Tokenizer

import detok
from detok.integrations._common._log import Log

# vLLM puts a handler on its own logger only, so this one has to be a child of it.
log = Log("vLLM", "vllm.detok")


class Tables:
    """It also takes the tokenizer's place in a `LogprobsProcessor`."""

    vocab: detok.Vocab | None = None
    """Gives the text that vLLM's own detokenizer would. With None, text is left to that."""

    respells_added_tokens = False
    """Some added token decodes to other text than its own, such as with a space in front."""

    lane_rows: Any = None
    """In the copy that a request in the fast lane has, its reader's `Logprobs`."""

    def __init__(self, tokenizer: Any) -> None:
        from vllm.v1.engine.detokenizer import uses_fast_detokenizer

        # On that path vLLM decodes with the Rust backend. The other hides all special tokens.
        self.on_fast_path: bool = uses_fast_detokenizer(tokenizer)
        is_tekken = type(tokenizer).__module__ == "vllm.tokenizers.mistral" and tokenizer.is_tekken
        # It gives the text of `tokenizer.decode`, which logprobs use.
        self._whole = detok.load(tokenizer.transformers_tokenizer if is_tekken else tokenizer)
        if self.on_fast_path:
            self._load_backend(tokenizer)
        elif is_tekken:
            # vLLM shows tool-call and thinking markers always, and other special tokens never.
            join, tokens = tokenizer.convert_tokens_to_string, tokenizer.convert_ids_to_tokens
            hidden = [id for id in tokenizer.all_special_ids if not join(tokens([id]))]
            self.vocab = detok.Vocab(map(self._whole.token_bytes, range(len(self._whole))), hidden)
        if self.vocab is None:
            why = "does not compile to a table" if self.on_fast_path else "runs in Python"
            log.left_to_stock(f"the text of {type(tokenizer).__name__}", f"its decoder {why}")
        self.logprob_strings = self._logprob_strings(tokenizer)

    def _load_backend(self, tokenizer: Any) -> None:
        """vLLM streams with the backend, so no cleanup or override of transformers applies."""
        vocab = self._whole
        if vocab.kernel != "table" or tokenizer.clean_up_tokenization_spaces:
            # A copy, since fastokens puts a stand-in in the backend's place.
            vocab = detok.load(Tokenizer.from_str(tokenizer._tokenizer.to_str()))
        if vocab.kernel == "table":
            added = {id: token.content for id, token in tokenizer.added_tokens_decoder.items()}
            self.respells_added_tokens = vocab.token_texts([*added]) != [*added.values()]
            self.vocab = vocab

    def _logprob_strings(self, tokenizer: Any) -> list[str]:
        """What vLLM reports for each id, before it corrects those that end in U+FFFD."""
        from vllm.tokenizers import detokenizer_utils as stock

        strings = [""] * len(self._whole)
        if self.vocab is not None and stock.get_leading_space_marker(tokenizer) is None:
            return [self.decode([id]) for id in range(len(strings))]
        for id in range(len(strings)):
            with contextlib.suppress(Exception):  # an id with no token
                strings[id] = str(stock.convert_ids_list_to_tokens(tokenizer, [id])[0] or "")
        return strings

    def decode(self, ids: list[int]) -> str:
        """vLLM corrects the strings that end in U+FFFD through this."""
        try:
            return self._whole.decode(ids, False)
        except Exception:  # the tokenizer's own code failed; raising would end every request
            return ""


tables_for = log.per_tokenizer(Tables)
