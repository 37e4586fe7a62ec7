"""`detok.load` takes mlx-lm's own wrapper."""

import real_tokenizers as real
from mlx_lm.tokenizer_utils import TokenizerWrapper
from transformers import AutoTokenizer

import detok


def test_the_wrapper_gives_the_table_of_its_tokenizer_and_all_its_end_tokens():
    inner = AutoTokenizer.from_pretrained(real.SMOLLM)
    vocab = detok.load(TokenizerWrapper(inner, eos_token_ids=[0]))
    assert (vocab.kernel, len(vocab)) == ("table", len(inner))
    assert vocab.eos_ids == {0, inner.eos_token_id}
    assert vocab.decode(inner.encode("naïve 🦜")) == "naïve 🦜"
