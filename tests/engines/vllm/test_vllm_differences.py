"""Where stock vLLM is wrong. Each test shows what stock does and what the plugin does."""

import pytest
import real_tokenizers as real
from vllm_driver import (
    BEFORE_0_35,
    TEKKEN,
    FinishReason,
    Update,
    both,
    encode,
    one_by_one,
    run,
    served_tokenizer,
    stock_vllm,
)


@pytest.fixture
def gpt2():
    return served_tokenizer(real.GPT2)


def test_prompt_that_ends_inside_a_character_stays_out(gpt2):
    *prompt, last_byte = encode(gpt2, "The secret is 龘")
    stock, ours = both(gpt2, prompt, one_by_one([last_byte, *encode(gpt2, " ok")]))
    assert "secret" in stock.text
    assert ours.text == "龘 ok"


def test_prompt_that_ends_in_a_replacement_character_stays_out(gpt2):
    stock, ours = both(gpt2, encode(gpt2, "The secret is \ufffd"), one_by_one(encode(gpt2, " ok")))
    assert "secret" in stock.text
    assert ours.text == " ok"


@pytest.mark.parametrize("stop", [[], ["never"]])
@pytest.mark.parametrize("finish", [FinishReason.LENGTH, FinishReason.STOP, FinishReason.ABORT])
def test_cut_last_character_is_flushed_with_the_text_before_it(gpt2, finish, stop):
    ids = encode(gpt2, "Hi 🦜")[:2] + [gpt2.eos_token_id] * (finish == FinishReason.STOP)
    stock, ours = both(gpt2, [0], one_by_one(ids, finish), stop=stop)
    assert (stock.text, ours.text) == ("Hi", "Hi \ufffd")


def test_only_a_possible_start_of_a_stop_string_is_held(gpt2):
    updates = one_by_one(encode(gpt2, "one two\nthree"))
    stock, ours = both(gpt2, [0], updates, stop=["\nQuestion:"])
    assert stock.texts == ["", "", "", "one two\nthree"]
    assert ours.texts == ["one", " two", "", "\nthree"]


@pytest.mark.parametrize(("stop", "most_held"), [([], 0), (["never"], 31)])
def test_invalid_bytes_do_not_pile_up(gpt2, stop, most_held):
    stray_byte = encode(gpt2, "龘")[-1]
    stock, ours = both(gpt2, [0], [Update([stray_byte])] * 200, stop=stop)
    assert stock.text == ""  # it decodes all of them again for each new one
    assert set(ours.text) == {"\ufffd"}
    assert len(ours.text) >= 200 - most_held


def test_negative_id_in_the_prompt_is_passed_over(gpt2):
    request = (gpt2, [*encode(gpt2, "Hello"), -1], one_by_one(encode(gpt2, " there")))
    with stock_vllm(), pytest.raises(OverflowError):
        run(*request)
    assert run(*request).text == " there"


def test_negative_id_in_logprobs_has_an_empty_string(gpt2):
    request = (gpt2, [0], [Update([64], FinishReason.LENGTH, [[-1]])])
    with stock_vllm(), pytest.raises(OverflowError):
        run(*request, logprobs=1)
    assert run(*request, logprobs=1).outputs[0].logprobs[0][-1].decoded_token == ""


def test_stop_string_that_is_a_skipped_special_token_fires(gpt2):
    ids = encode(gpt2, "one<|endoftext|> two")
    stock, ours = both(gpt2, [0], one_by_one(ids), stop=["<|endoftext|>"])
    assert (stock.text, stock.outputs[-1].stop_reason) == ("one two", None)
    assert (ours.text, ours.outputs[-1].stop_reason) == ("one", "<|endoftext|>")


def test_one_bad_byte_does_not_blank_the_byte_tokens_around_it():
    llama = served_tokenizer(real.LLAMA_STYLE)
    ids = llama.convert_tokens_to_ids(["<0x80>", "<0xC3>", "<0xA9>", "▁end"])
    stock, ours = both(llama, encode(llama, "a"), one_by_one(ids))
    assert (stock.text, ours.text) == ("\ufffd\ufffd\ufffd end", "\ufffdé end")


def test_tekken_keeps_a_split_character_when_special_tokens_show():
    tekken = served_tokenizer(TEKKEN)
    updates = one_by_one(encode(tekken, " 龘 end"))
    stock, ours = both(tekken, encode(tekken, "a"), updates, skip_special_tokens=False)
    assert ours.text == " 龘 end"
    assert ("龘" not in stock.text) == BEFORE_0_35
