"""The window kernel on decoders that no table can follow."""

import itertools
import re
from types import SimpleNamespace

import pytest
from both_kernels import LLAMA, PHRASES, encode
from hypothesis import assume, given
from hypothesis import strategies as st
from real_tokenizers import BERT, GPT2, T5, DecodeOnly, live_tokenizer

import detok


class Custom:
    """Joins tokens with `join`. The token `<pad>` is special."""

    def __init__(self, tokens, join):
        self.tokens, self.join = tokens, join

    def decode(self, ids, skip_special_tokens=True):
        tokens = [self.tokens[id] for id in ids if id < len(self.tokens)]
        return self.join([token for token in tokens if token != "<pad>" or not skip_special_tokens])


def collapse_repeats(tokens):
    kept = [token for at, token in enumerate(tokens) if tokens[at - 1 : at] != [token]]
    return "".join(token for token in kept if token != "_")


def end_words(tokens):
    return "".join(tokens).removesuffix("#").replace("#", " ")


def strip_two(tokens):
    return "".join(tokens).removeprefix(" ").removeprefix(" ")


DECODERS = {
    "end of word": Custom(["a", "b#", "#", "<pad>"], end_words),
    "strip all": Custom(["a", " b", " ", "c ", "<pad>"], lambda t: "".join(t).strip()),
    "strip two": Custom(["a", " b", " ", "  ", "<pad>"], strip_two),
    "repeats": Custom(["a", "b", "_", " "], collapse_repeats),
    "surrogates": Custom(["a", "\udc80", "\ud83e", "é"], "".join),
}


def streamed(source, ids, prompt=None):
    stream = detok.DecodeStream(detok.load(source), prompt, skip_special_tokens=True)
    return "".join(stream.step(id) or "" for id in ids) + (stream.flush() or "")


@pytest.mark.parametrize("name", DECODERS)
@given(prompt=st.lists(st.integers(0, 5), max_size=5), ids=st.lists(st.integers(0, 5), max_size=40))
def test_a_decoder_that_only_adds_text_is_followed_exactly(name, prompt, ids):
    source = DECODERS[name]
    assert source.decode(prompt) + streamed(source, ids, prompt) == source.decode(prompt + ids)


@given(st.lists(st.integers(0, 3), max_size=30))
def test_a_separator_between_stripped_spaces_keeps_both(ids):
    source = Custom(["a", "b", "_", " "], lambda tokens: collapse_repeats(tokens).strip())
    assert streamed(source, [0, *ids]) == source.decode([0, *ids])


def test_a_long_run_of_deferred_spaces_is_not_lost():
    source = DECODERS["strip all"]
    assert streamed(source, [0, *[2] * 500, 0]) == "a" + " " * 500 + "a"


@given(st.lists(st.integers(0, 5), max_size=40))
def test_a_rewriting_decoder_loses_and_repeats_nothing(ids):
    def tidy(tokens):
        text = "".join(tokens).strip().replace(" .", ".").replace("' ", "'")
        return text.upper() if text.endswith("!") else text

    source = Custom([" a", " b", " .", "'", "!", "c "], tidy)
    letters = "".join(source.tokens[id] for id in ids).replace(" ", "")
    assert streamed(source, ids).lower().replace(" ", "") == letters


@pytest.mark.parametrize("name", [GPT2, T5, BERT, LLAMA])
def test_ordinary_text_takes_at_most_two_calls_an_id(name):
    source = DecodeOnly(live_tokenizer(name))
    stream = detok.DecodeStream(detok.load(source))
    for phrase in PHRASES[:-1]:
        source.calls, ids = 0, encode(name, phrase)
        stream.step(ids)
        assert source.calls <= 2 * len(ids), phrase


@given(text=st.text("a é雲🦉\ufffd", max_size=12), data=st.data())
def test_a_decode_that_ignores_bad_bytes_loses_no_character(text, data):
    utf8 = text.encode()
    cuts = sorted(data.draw(st.sets(st.integers(0, len(utf8)))) | {0, len(utf8)})
    tokens = [utf8[start:end] for start, end in itertools.pairwise(cuts)]
    source = Custom(tokens, lambda pieces: b"".join(pieces).decode(errors="ignore"))
    ids = list(range(len(tokens)))
    prompt = ids[: data.draw(st.integers(0, len(ids)))]
    # The documented blind spot: a prompt that ends inside a real U+FFFD.
    assume(not b"".join(tokens[: len(prompt)]).endswith((b"\xef", b"\xef\xbf")))
    assert source.decode(prompt) + streamed(source, ids[len(prompt) :], prompt) == text


@pytest.mark.parametrize(
    "tokens", [[b"\xc3", *[b""] * 20, b"\xa9"], [b"a\xe2", b"\xff", *[b"\x80"] * 20]]
)
def test_a_long_run_of_silent_ids_neither_loses_nor_invents_a_character(tokens):
    source = Custom(tokens, lambda pieces: b"".join(pieces).decode(errors="ignore"))
    assert streamed(source, range(len(tokens))) == source.decode(range(len(tokens)))


@pytest.mark.parametrize("replace", ["replace", "each byte"])
@given(ids=st.lists(st.integers(0, 5), max_size=14))
def test_an_id_with_no_text_may_break_a_character(replace, ids):
    def join(tokens):
        runs = b"".join(tokens).split(b"|")
        if replace == "replace":
            return "".join(run.decode(errors="replace") for run in runs)
        escaped = "".join(run.decode(errors="surrogateescape") for run in runs)
        return re.sub("[\udc80-\udcff]", "\ufffd", escaped)

    source = Custom([b"\xe9", b"\x9b", b"\xf0\x9f", b"|", b"a", b"\xf1"], join)
    assert streamed(source, ids) == source.decode(ids)


def test_spaces_that_end_the_prompt_and_were_stripped_come_out():
    assert streamed(DECODERS["strip all"], [0], prompt=[0, *[2] * 40]) == " " * 40 + "a"


@pytest.mark.parametrize("misuse", [lambda ids: None, list.clear, list.reverse, list.pop])
@pytest.mark.parametrize("keeps", [False, True])
def test_a_decode_may_keep_or_change_its_list(misuse, keeps):
    kept = []

    def decode(ids, skip_special_tokens):
        text = "".join(map(chr, ids))
        misuse(ids)
        if keeps:
            kept.append((ids, ids[:]))
        return text

    assert streamed(SimpleNamespace(decode=decode), map(ord, "雲の上, ok")) == "雲の上, ok"
    assert all(ids == as_left for ids, as_left in kept)


def test_a_library_s_bound_decode_can_be_lent_to_any_object():
    source = SimpleNamespace(decode=live_tokenizer(GPT2).decode)
    assert streamed(source, encode(GPT2, PHRASES[3])) == PHRASES[3]


def test_real_marks_spelled_in_fallback_bytes_are_not_multiplied():
    def fallback(tokens):
        data = b"".join(tokens)
        return (
            data.decode() if data.decode(errors="ignore").encode() == data else "\ufffd" * len(data)
        )

    source = Custom([bytes([byte]) for byte in range(256)], fallback)
    text = "\ufffd" * 20 + "🦉\ufffdé"
    assert streamed(source, text.encode()) == text
