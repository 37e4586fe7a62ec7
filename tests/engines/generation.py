"""Real models for the transformers tests, and a way to make one say a given text."""

import functools

import real_tokenizers as real
import torch
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer


@functools.cache
def pretrained(name=real.SMOLLM):
    real.hub_file(name, "model.safetensors")
    kind = AutoModelForSeq2SeqLM if name == real.T5 else AutoModelForCausalLM
    model = kind.from_pretrained(name, dtype=torch.float32)
    return model, AutoTokenizer.from_pretrained(name, padding_side="left")


@functools.cache
def thin_model():
    """SmolLM2 with one layer: the real `generate`, quickly, for tests that dictate the text."""
    real.hub_file(real.SMOLLM, "model.safetensors")
    return AutoModelForCausalLM.from_pretrained(
        real.SMOLLM, dtype=torch.float32, num_hidden_layers=1
    )


def dictate(prompts, outputs, tokenizer=None):
    """Arguments with which `generate` continues each prompt with its output, then with "!"."""
    tokenizer = tokenizer or pretrained()[1]
    inputs = tokenizer(prompts, return_tensors="pt", padding=True)
    scripts = [tokenizer.encode(each) if isinstance(each, str) else each for each in outputs]
    width = inputs["input_ids"].shape[1]

    def next_id(row, ids):
        return scripts[row][len(ids) - width :][:1] or tokenizer.encode("!")

    longest = max(map(len, scripts))
    return {**inputs, "prefix_allowed_tokens_fn": next_id, "max_new_tokens": longest}


def by_row(pieces):
    rows = range(max(piece.row for piece in pieces) + 1)
    return ["".join(piece for piece in pieces if piece.row == row) for row in rows]
