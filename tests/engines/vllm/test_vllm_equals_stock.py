"""Generated requests through the real output processor: the plugin against stock vLLM."""

import dataclasses

import pytest
import real_tokenizers as real
from hypothesis import given, settings
from hypothesis import strategies as st
from vllm_driver import (
    BEFORE_0_35,
    CUMULATIVE,
    DELTA,
    FINAL_ONLY,
    MISTRAL_SENTENCEPIECE,
    PYTHON_BACKEND,
    TEKKEN,
    FinishReason,
    Update,
    both,
    encode,
    one_by_one,
    served_tokenizer,
)

BYTE_FALLBACK = [real.LLAMA_STYLE, real.GEMMA_STYLE]
COMPILED = [real.SMOLLM, real.GPT2, real.T5, real.BERT, real.WHISPER, *BYTE_FALLBACK, TEKKEN]
WORDS = [
    *["a", "ab", " a", " the", " stop", "ping", " ", "  ", "\n", ".", " ,", " n't", "Q: ", "é"],
    *["中文", " 龘", "龘靐", "🦜", " 🙂", " “x”", " 한국어", "हिन्दी", "\ufffd"],
]
ANY_ID = st.integers(0, 30_000)


@st.composite
def ids_of(draw, name, broken):
    """Words and special tokens. It ends in a whole word, since stock loses a cut character."""
    tokenizer = served_tokenizer(name)
    parts = [
        st.sampled_from(WORDS).map(lambda word: encode(tokenizer, word)),
        st.sampled_from(WORDS).map(lambda word: encode(tokenizer, word)),
        st.lists(st.sampled_from(tokenizer.all_special_ids[:12]), max_size=2),
    ]
    # `tokenizers` blanks a whole run of byte tokens for one bad byte, and detok does not.
    if broken and name not in BYTE_FALLBACK:
        parts += [parts[0].map(lambda ids: ids[:-1]), parts[0].map(lambda ids: ids[1:])]
    ids = [id for part in draw(st.lists(st.one_of(parts), max_size=10)) for id in part]
    return ids + encode(tokenizer, " end")


@st.composite
def updates_of(draw, name, ids, rivals):
    ids = list(ids)
    finish = draw(st.sampled_from([FinishReason.LENGTH, FinishReason.STOP, FinishReason.ABORT]))
    if finish == FinishReason.STOP:
        ids.append(draw(st.sampled_from([served_tokenizer(name).eos_token_id or 0, ids[-1]])))
    rival = ANY_ID | st.sampled_from(ids)
    updates = []
    while ids:
        size = draw(st.sampled_from([1, 1, 1, 2, 4, 9, 0]))
        step, ids = ids[:size], ids[size:]
        others = [draw(st.lists(rival, min_size=rivals, max_size=rivals)) for _ in step if rivals]
        updates.append(Update(step, None if ids else finish, others))
    return updates


@st.composite
def stops_in(draw, name, ids):
    """Stretches of the text, some made to fail at their last character."""
    tokenizer = served_tokenizer(name)
    text = tokenizer.decode(ids, skip_special_tokens=draw(st.booleans()))
    stops = []
    for _ in range(draw(st.integers(0, 4))):
        start = draw(st.integers(0, len(text) - 1))
        stops.append(
            text[start : start + draw(st.integers(1, 6))] + draw(st.sampled_from(["", "~"]))
        )
    # Stock never fires on a skipped special token: that difference has its own test.
    return [stop for stop in stops if stop not in tokenizer.all_special_tokens]


def assert_equal_but_earlier(stock, ours, kind):
    """All is equal, except that text may come out sooner."""
    assert [dataclasses.replace(output, text="") for output in ours.outputs] == [
        dataclasses.replace(output, text="") for output in stock.outputs
    ]
    assert (ours.prompt_logprobs, ours.aborted) == (stock.prompt_logprobs, stock.aborted)
    so_far = {}
    for theirs, mine in zip(stock.outputs, ours.outputs, strict=True):
        before = so_far.get(mine.index, ("", "")) if kind == DELTA else ("", "")
        expected, text = so_far[mine.index] = before[0] + theirs.text, before[1] + mine.text
        assert text == expected if mine.finish_reason else text.startswith(expected)


@pytest.mark.parametrize("name", COMPILED)
@settings(max_examples=settings().max_examples * 2 // 3)
@given(data=st.data())
def test_generated_requests(name, data):
    draw = data.draw
    tokenizer = served_tokenizer(name)
    specials_only = st.lists(st.sampled_from(tokenizer.all_special_ids[:3]), min_size=1, max_size=2)
    prompt = draw(ids_of(name, broken=False) | specials_only | st.none())
    texts = draw(st.lists(ids_of(name, broken=True), min_size=1, max_size=draw(st.integers(1, 3))))
    logprobs = draw(st.sampled_from([None, None, 0, 2]))
    samples = [draw(updates_of(name, ids, 0 if logprobs is None else 2)) for ids in texts]
    options = {
        "output_kind": draw(st.sampled_from([DELTA, CUMULATIVE, FINAL_ONLY])),
        "stop": draw(stops_in(name, texts[0])),
        "min_tokens": draw(st.just(0) | st.integers(0, len(texts[0]) + 1)),
        "include_stop_str_in_output": draw(st.booleans()),
        "skip_special_tokens": draw(st.booleans()),
        "spaces_between_special_tokens": draw(st.booleans()),
        "stream_interval": draw(st.sampled_from([1, 1, 3])),
        "logprobs": logprobs,
        "prompt_logprobs": draw(st.sampled_from([None, 1])) if prompt else None,
        "flat_logprobs": draw(st.booleans()),
    }
    if name == TEKKEN and BEFORE_0_35:  # that difference has its own test
        options["skip_special_tokens"] = True
    stock, ours = both(tokenizer, prompt, *samples, **options)
    assert_equal_but_earlier(stock, ours, options["output_kind"])
    bare = not (options["skip_special_tokens"] or options["spaces_between_special_tokens"])
    left_to_stock = (bare and name == real.BERT) or (prompt is None and name == TEKKEN)
    assert (ours.adapter == "RequestDetokenizer") != left_to_stock


@pytest.mark.parametrize("name", [real.GPT2, real.LLAMA_STYLE, TEKKEN])
@settings(max_examples=settings().max_examples // 4)
@given(data=st.data())
def test_streaming_input_goes_on_after_each_chunk(name, data):
    ids = data.draw(ids_of(name, broken=True))
    updates = one_by_one(ids)
    for at in data.draw(st.sets(st.integers(0, len(ids) - 1))):
        updates[at].finish = FinishReason.LENGTH  # also inside a character
    kind = data.draw(st.sampled_from([DELTA, CUMULATIVE]))
    tokenizer = served_tokenizer(name)
    stock, ours = both(
        tokenizer, encode(tokenizer, "Hi"), updates, resumable=True, output_kind=kind
    )
    assert ours.adapter == "RequestDetokenizer"
    assert [each.token_ids for each in ours.outputs] == [each.token_ids for each in stock.outputs]
    assert ours.text == stock.text if kind == DELTA else ours.texts[-1] == stock.texts[-1]


@pytest.mark.parametrize("name", [*COMPILED, MISTRAL_SENTENCEPIECE, PYTHON_BACKEND])
def test_logprob_strings_across_the_vocabulary(name):
    tokenizer = served_tokenizer(name)
    size = len(tokenizer)
    rivals = sorted({*range(min(size, 1300)), *range(0, size, 41), *range(size - 300, size)})
    ids = encode(tokenizer, "龘")
    updates = one_by_one(ids)
    for update in updates:
        update.rivals = [rivals]
    stock, ours = both(tokenizer, ids, updates, logprobs=-1)
    assert len(ours.outputs[0].logprobs[0]) >= len(rivals)
    assert [each.logprobs for each in ours.outputs] == [each.logprobs for each in stock.outputs]


@pytest.mark.parametrize("size", [1, 2, 10])
@pytest.mark.parametrize("min_tokens", range(6))
def test_stop_string_in_a_token_that_ends_inside_a_character(min_tokens, size):
    tokenizer = served_tokenizer(real.GPT2)
    ids = encode(tokenizer, "Q: 🦜 and on")
    assert tokenizer.decode(ids[:3]) == "Q: \ufffd"
    updates = [Update(ids[at : at + size]) for at in range(0, len(ids), size)]
    updates.append(Update([], FinishReason.LENGTH))
    stock, ours = both(tokenizer, [0], updates, stop=[": "], min_tokens=min_tokens)
    assert_equal_but_earlier(stock, ours, DELTA)
    assert ours.outputs[-1].stop_reason == (": " if min_tokens < 5 else None)


def test_stop_token_whose_text_completes_a_stop_string():
    tokenizer = served_tokenizer(real.GPT2)
    updates = one_by_one(encode(tokenizer, "one two"), FinishReason.STOP)
    stock, ours = both(tokenizer, [0], updates, stop=["e t"], include_stop_str_in_output=True)
    assert ours.outputs == stock.outputs
    assert (ours.text, ours.outputs[-1].stop_reason) == ("one t", "e t")


@pytest.mark.parametrize("skip", [True, False])
def test_tekken_shows_tool_calls_and_hides_other_special_tokens(skip):
    tokenizer = served_tokenizer(TEKKEN)
    ids = [*tokenizer.convert_tokens_to_ids(["[INST]", "[TOOL_CALLS]"]), *encode(tokenizer, "f")]
    stock, ours = both(tokenizer, [1], one_by_one(ids), skip_special_tokens=skip)
    assert ours.text == stock.text == "[TOOL_CALLS]f"
