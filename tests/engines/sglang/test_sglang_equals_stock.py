"""Where stock SGLang is right, the plugin gives the same answers. Elsewhere it is right itself."""

import itertools
import random

import pytest
from real_tokenizers import GEMMA_STYLE, GPT2, LLAMA_STYLE, SMOLLM, T5, mistral_file
from sglang_driver import Engine, both, http_manager, side, tokenizer_of
from sglang_tokenizers import encode, folder, in_steps, spell

from detok.integrations.sglang._vocabs import vocab_for

NAMES = [SMOLLM, GPT2, LLAMA_STYLE, GEMMA_STYLE]
WORDS = [" the", " one", " two", "three", "Observation", ":", "\n", "\n\n", " ", "User", "Q1", "a"]
WIDE = [" naïve", "日本語", "看啊", " 🦜", "é"]


def random_job(seeded, name, *, hard):
    """Hard jobs have what stock can get wrong: spelled or wide text, and several stops."""
    words = seeded.choices(WORDS + WIDE * hard, k=seeded.randint(1, 60 if hard else 12))
    spelled = hard and seeded.random() < 0.4
    ids = [id for word in words for id in (spell if spelled else encode)(name, word)]
    text = "".join(words)
    starts = [seeded.randrange(len(text)) for _ in range(seeded.choice([0, 1, 4 if hard else 1]))]
    stops = [text[at : at + seeded.randint(1, 14 if hard else 1)] for at in starts]
    if not hard:
        stops = [stop for stop in stops if stop != " "]  # stock may not see a leading space
        ids.insert(seeded.randint(0, len(ids)), tokenizer_of(folder(name)).eos_token_id)
    steps, most = [], seeded.choice([1, 1, 5])
    while (used := sum(map(len, steps))) < len(ids):
        steps.append(ids[used : used + seeded.randint(1, most)])
    return steps, {
        "prompt": encode(name, "Say it"),
        "stop": [*stops, "never seen"],
        "stream": seeded.random() < 0.6,
        "stream_interval": seeded.choice([None, None, 3]),
        "no_stop_trim": seeded.random() < 0.3,
        "skip_special_tokens": seeded.random() < 0.5,
        "spaces_between_special_tokens": seeded.random() < 0.5,
        "ignore_eos": seeded.random() < 0.5,
    }


def right_answer(name, steps, options):
    """The text, the stop and the count of ids, from the tokenizer's decode of every prefix."""
    decode, prompt = tokenizer_of(folder(name)).decode, options["prompt"]
    ids, start = list(itertools.chain(*steps)), len(decode(prompt))
    for count in range(1, len(ids) + 1):
        text = decode(prompt + ids[:count])[start:]
        if found := [stop for stop in options["stop"] if stop in text]:
            stop = min(found, key=lambda stop: text.index(stop) + len(stop))
            return text[: text.index(stop) + len(stop) * options["no_stop_trim"]], stop, count
    return text, None, len(ids)


@pytest.mark.parametrize("name", NAMES)
def test_random_requests_get_the_right_answer(name):
    seeded = random.Random(name)
    jobs = [random_job(seeded, name, hard=True) for _ in range(200)]
    with side(plugin=True):
        answers = Engine(folder(name)).run(jobs)
    assert 50 < sum(answer.matched is not None for answer in answers) < 180
    for job, answer in zip(jobs, answers, strict=True):
        assert (answer.text, answer.matched, answer.completion_tokens) == right_answer(name, *job)
        assert answer.ids == list(itertools.chain(*job[0]))[: answer.completion_tokens]


@pytest.mark.parametrize("name", [*NAMES, T5])
def test_plain_requests_get_the_answer_of_stock(name):
    seeded = random.Random(name)
    jobs = [random_job(seeded, name, hard=False) for _ in range(200)]
    for steps, options in jobs:
        options["max_new_tokens"] = seeded.randint(1, sum(map(len, steps)))
        options["stop_token_ids"] = seeded.choice([None, None, steps[len(steps) // 2][-1:]])
        options["stop_regex"] = seeded.choice([None, None, r"Q\d+", r"t\w+$", "User"])
    stock = Engine(folder(name)).run(jobs)
    with side(plugin=True):
        assert Engine(folder(name)).run(jobs) == stock
    assert vocab_for(tokenizer_of(folder(name))) is not None
    assert {type(answer.matched) for answer in stock} == {str, int, type(None)}


@pytest.mark.parametrize("size", [1, 2, 9])
@pytest.mark.parametrize(
    ("options", "text", "count"),
    [
        ({"stop": " three"}, "one two", 3),
        ({"stop": "o th", "no_stop_trim": True}, "one two th", 3),
        ({"stop": " four", "max_new_tokens": 3}, "one two three", 3),
        ({"stop": " four"}, "one two three", 4),
        ({"stop": "<|endoftext|>"}, "one two three four", 5),
        ({"stop": "r<|end", "skip_special_tokens": False}, "one two three fou", 5),
        ({"stop": " two one"}, "one two three four", 5),
        ({"stop": "Q:one", "prompt": [48, 25]}, "one two three four", 5),
        ({"stop_token_ids": [1115]}, "one two", 3),
        ({"stop_token_ids": [1115], "no_stop_trim": True}, "one two three", 3),
        ({"stop_regex": r"t\w+e"}, "one two three", 3),
        ({"stop_regex": "two"}, "one ", 2),
        ({"stop_regex": "two$", "stop": "q"}, "one two", 2),
        ({"stop_regex": "o th", "no_stop_trim": True}, "one two th", 3),
        (
            {"no_stop_trim": True, "skip_special_tokens": False},
            "one two three four<|endoftext|>",
            5,
        ),
        ({"ignore_eos": True}, "one two three four five", 6),
    ],
)
def test_ways_to_end_with_any_number_of_ids_in_a_step(options, text, count, size):
    ids = encode(GPT2, "one two three four<|endoftext|> five")
    stock, ours = both(folder(GPT2), in_steps(ids, size), **options)
    assert ours == stock
    assert (ours.text, ours.completion_tokens) == (text, count)


def test_a_row_is_held_back_only_while_it_may_begin_a_stop():
    stock, ours = both(folder(GPT2), in_steps(encode(GPT2, "a\nb c")), stop="\nQ:")
    assert ours.deltas == stock.deltas == ["a", "\nb", " c"]


@pytest.mark.parametrize("name", [*NAMES, T5])
def test_logprob_strings(name):
    tokenizer = tokenizer_of(folder(name))
    ids = [*range(0, len(tokenizer), 7), *range(300), len(tokenizer) - 1, len(tokenizer) + 5]
    for with_text in (True, False):
        arguments = ([-0.25] * len(ids), ids, with_text)
        stock = http_manager(tokenizer).detokenize_logprob_tokens(*arguments)
        with side(plugin=True):
            assert http_manager(tokenizer).detokenize_logprob_tokens(*arguments) == stock


def test_mistrals_own_tokenizer(tmp_path):
    (tmp_path / "tekken.json").symlink_to(mistral_file("tekken_240911.json"))
    (tmp_path / "config.json").write_text('{"model_type": "mistral"}')
    tokenizer = tokenizer_of(tmp_path)
    assert type(tokenizer).__name__ == "MistralCommonBackend"
    assert vocab_for(tokenizer) is not None
    ids = [3, *tokenizer.encode("naïve 🦜 one two", add_special_tokens=False)]
    for skip, shown in [(True, ""), (False, "[INST]")]:
        stock, ours = both(tmp_path, in_steps(ids), stop=" two", skip_special_tokens=skip)
        assert ours == stock
        assert ours.text == f"{shown}naïve 🦜 one"
