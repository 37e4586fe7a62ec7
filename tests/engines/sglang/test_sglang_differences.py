"""Each row of "Differences from stock" in docs/engines/sglang.md, with what both sides give."""

import pytest
from real_tokenizers import GPT2, LLAMA_STYLE
from sglang_driver import Engine, both, http_manager, side, tokenizer_of
from sglang_tokenizers import encode, folder, in_steps, spell


def texts(steps, name=GPT2, **options):
    return [answer.text for answer in both(folder(name), steps, **options)]


def test_a_stop_that_is_spelled_in_more_ids_than_usual():
    stock, ours = both(folder(GPT2), in_steps(spell(GPT2, "a Observation b")), stop="Observation")
    assert (stock.text, stock.matched) == ("a Observation b", None)
    assert (ours.text, ours.matched, ours.completion_tokens) == ("a ", "Observation", 13)


def test_a_stop_across_the_fiftieth_id_of_a_request_that_does_not_stream():
    steps = in_steps(encode(GPT2, " a" * 49 + "\nUser: b"))
    assert texts(steps, stop="\nUser:", stream=False) == [" a" * 49 + "\n", " a" * 49]


def test_a_stop_with_a_character_of_several_ids():
    steps = [encode(GPT2, "a"), *in_steps(encode(GPT2, " 🦜 b"))]
    assert texts(steps, stop=" 🦜") == ["a ", "a"]


def test_two_stops_in_one_step():
    steps = [encode(GPT2, " one two three")]
    stock, ours = both(folder(GPT2), steps, stop=["three", "one"])
    assert (stock.text, stock.matched, stock.completion_tokens) == (" one two ", "three", 3)
    assert (ours.text, ours.matched, ours.completion_tokens) == (" ", "one", 1)


def test_a_stop_with_the_first_space_of_the_output():
    steps, prompt = in_steps(encode(LLAMA_STYLE, " one two")), encode(LLAMA_STYLE, "Say")
    assert texts(steps, LLAMA_STYLE, prompt=prompt, stop=" one") == [" one two", ""]
    # After a prompt with no visible text there is no such space, on either side.
    assert texts(steps, LLAMA_STYLE, prompt=[1], stop=" one") == ["one two", "one two"]


def test_a_stop_right_after_a_character_of_byte_tokens():
    ids = [*encode(LLAMA_STYLE, " a"), *spell(LLAMA_STYLE, "🦜\n"), *encode(LLAMA_STYLE, " the")]
    prompt = encode(LLAMA_STYLE, "Say")
    stock, ours = both(folder(LLAMA_STYLE), in_steps(ids), prompt=prompt, stop="\n")
    assert (stock.text, stock.completion_tokens) == (" a🦜\n", len(ids))
    assert (ours.text, ours.completion_tokens) == (" a🦜", len(ids) - 1)


@pytest.mark.parametrize("regex", [None, "x+"])
def test_a_replacement_character_as_a_stop(regex):
    assert texts(in_steps(spell(GPT2, "aéb")), stop="\ufffd", stop_regex=regex) == ["a", "aéb"]


def test_rows_that_end_inside_a_character():
    ids = spell(GPT2, "看啊“看")
    assert texts([ids[:7], ids[7:10], ids[10:]]) == ["看啊看啊“看", "看啊“看"]


def test_a_character_that_the_prompt_began():
    ids = spell(GPT2, "a€b")
    assert texts(in_steps(ids[2:]), prompt=ids[:2]) == ["b", "€b"]


def test_a_run_of_invalid_bytes():
    stock, ours = both(folder(GPT2), in_steps(spell(GPT2, b"\xff\xff\xffa")))
    assert stock.deltas == ["", "", "", "\ufffd\ufffd\ufffda"]
    assert ours.deltas == ["\ufffd", "\ufffd", "\ufffd", "a"]


def test_a_bad_byte_among_byte_fallback_tokens():
    steps = [spell(LLAMA_STYLE, b"\xc3\xa9\xff")]
    assert texts(steps, LLAMA_STYLE) == ["\ufffd\ufffd\ufffd", "é\ufffd"]


def test_an_id_that_the_tokenizer_lacks():
    assert texts([encode(GPT2, "a"), [50300], encode(GPT2, "b")]) == ["a!b", "ab"]


def test_a_negative_id_in_logprobs():
    entries = http_manager(tokenizer_of(folder(GPT2)))
    with pytest.raises(OverflowError):
        entries.detokenize_logprob_tokens([-1.0], [-101], True)
    with side(plugin=True):
        assert entries.detokenize_logprob_tokens([-1.0], [-101], True) == [(-1.0, -101, "")]


def test_a_stop_that_is_no_string():
    job = (in_steps(encode(GPT2, "a b")), {"stop": [["a"]]})
    with pytest.raises(TypeError):
        Engine(folder(GPT2)).run([job])
    with side(plugin=True):
        refused, other = Engine(folder(GPT2)).run([job, (job[0], {})])
    assert (refused.reason["type"], refused.reason["status_code"]) == ("abort", 400)
    assert other.text == "a b"
