"""Real models for the transformers tests, and a way to make one say a given text."""

import functools

import real_tokenizers as real
import torch
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

from detok.integrations.transformers import TextStreamer

END = "<|im_end|>"  # SmolLM2's end token, and its padding too
WAYS = ["model.generate", "streamer.generate"]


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


def before_step(step, action):
    """Arguments for "a b c d", which call `action` before the model picks that many ids."""
    arguments = dictate(["Hi"], ["a b c d"])
    next_id = arguments["prefix_allowed_tokens_fn"]

    def act_then_pick(row, ids):
        if len(ids) == 1 + step:
            action()
        return next_id(row, ids)

    return {**arguments, "prefix_allowed_tokens_fn": act_then_pick}


def out_of_memory():
    raise MemoryError("no room")


def generate_with(way, streamer, arguments, model=None):
    """Runs `generate` in one of the `WAYS`."""
    model = model or thin_model()
    if way == "streamer.generate":
        return streamer.generate(model, **arguments)
    criteria = streamer.stopping_criteria
    return model.generate(**arguments, streamer=streamer, stopping_criteria=criteria)


def run(way, arguments, model=None, tokenizer=None, skip_prompt=True, **options):
    """The pieces that a new streamer gives, and the new ids."""
    pieces, model = [], model or thin_model()
    tokenizer = tokenizer or pretrained()[1]
    streamer = TextStreamer(tokenizer, skip_prompt, on_text=pieces.append, **options)
    ids = generate_with(way, streamer, arguments, model)
    prompt_width = 1 if model.config.is_encoder_decoder else arguments["input_ids"].shape[1]
    return pieces, ids[:, prompt_width:].tolist()


def endings(pieces):
    return [
        (each.row, each.finish_reason, each.stop_reason) for each in pieces if each.finish_reason
    ]


def by_row(pieces):
    rows = range(max(piece.row for piece in pieces) + 1)
    return ["".join(piece for piece in pieces if piece.row == row) for row in rows]
