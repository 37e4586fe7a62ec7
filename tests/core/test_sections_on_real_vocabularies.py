"""Sections and `keep_special` on real vocabularies, on both kernels."""

from itertools import chain

import pytest
from both_kernels import KERNELS, LLAMA, NAMES, PHRASES, encode, vocab_of
from marked_requests import seeded
from real_tokenizers import GPT2, SMOLLM, T5, live_tokenizer
from reference import model_of
from section_reference import joined

import detok


def parts_one_by_one(request, output):
    parts = [part for id in output for part in request.update_parts(id)]
    return joined(parts + request.update_parts([], "length"))


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("name", [GPT2, SMOLLM, LLAMA])
def test_text_markers_on_real_vocabularies(name, kernel):
    output = encode(name, "\n潮 <b> 🦉\n</think>\n\nIt's <call>{}</call> late.\nQ: no")
    request = detok.Detokenizer(
        vocab_of(name, kernel),
        encode(name, "Why? <think>"),
        sections={"reasoning": ("<think>", "</think>"), "tool_call": ("<call>", "</call>")},
        stop=["\nQ:", "🦉"],
    )
    assert parts_one_by_one(request, output) == [
        ("reasoning", 0, "潮 <b> 🦉\n"),
        ("content", 0, "It's "),
        ("tool_call", 0, "{}"),
        ("content", 0, " late."),
    ]


@pytest.mark.parametrize("skip", [True, False])
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    ("name", "opener", "closer"),
    [(SMOLLM, "<|im_start|>", "<|im_end|>"), (T5, "<extra_id_0>", "<extra_id_1>")],
)
def test_token_markers_on_real_vocabularies(name, opener, closer, kernel, skip):
    first, second = ([live_tokenizer(name).token_to_id(text)] for text in (opener, closer))
    tide, turns = encode(name, " tide"), encode(name, " turns")
    options = {"sections": {"r": (opener, closer)}, "skip_special_tokens": skip}
    request = detok.Detokenizer(vocab_of(name, kernel), tide + first, **options)
    assert parts_one_by_one(request, tide + second + turns + first + tide) == [
        ("r", 0, " tide"),
        ("content", 0, " turns"),
        ("r", 1, " tide"),
    ]


@pytest.mark.parametrize("name", NAMES[1:])
def test_the_kernels_agree_around_special_tokens(name):
    """A marker token must not disturb a first space, or the joining of words."""
    model = model_of(name)
    special = sorted(model.specials)[:3]
    opener, closer, other = map(model.specials.get, special)
    runs = [encode(name, phrase) for phrase in PHRASES[:2] + PHRASES[5:6]]
    runs = [run[start : start + 2] for run in runs for start in range(len(run))]
    runs += [[id] for id in (*special, model.tokenizer.token_to_id("▁") or 0)] * 6
    for rng in seeded(1):
        prompt, output = ([*chain(*rng.choices(runs, k=rng.randint(0, n)))] for n in (3, 7))
        options = {
            "skip_special_tokens": rng.random() < 0.6,
            "keep_special": rng.choice([None, [other], special[:1]]),
            "sections": rng.choice([None, {"r": (opener, closer)}, {"r": (special[0], None)}]),
        }
        table, window = (detok.Detokenizer(vocab_of(name, k), prompt, **options) for k in KERNELS)
        assert parts_one_by_one(table, output) == parts_one_by_one(window, output)
