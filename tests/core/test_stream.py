"""`DecodeStream`: its calls, and the window that it retains."""

import copy

import pytest
from both_kernels import (
    END,
    HOLE,
    KERNELS,
    LONG,
    NAMES,
    REAL_MARK,
    STRADDLE,
    WORD,
    WORD_AND_LEAD,
    encode,
    small_vocab,
    vocab_of,
)
from real_tokenizers import live_tokenizer

import detok

OWL = list("🦉".encode())


@pytest.fixture(params=KERNELS)
def vocab(request):
    return small_vocab(request.param)


def window(stream):
    return stream.tokens(), stream.prefix_offset, stream.read_offset


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("name", NAMES)
def test_a_thousand_steps_retain_at_most_six_ids(name, kernel):
    text = " ".join(f"Gauge {n} read {n * 37 % 101} cm, so we waited." for n in range(200))
    prompt, ids = encode(name, text)[:20], encode(name, text)[20:1020]
    assert len(ids) == 1000
    stream = detok.DecodeStream(vocab_of(name, kernel), prompt)
    output = ""
    for id in ids:
        output += stream.step(id) or ""
        assert len(stream.tokens()) <= 6
    decode = live_tokenizer(name).decode
    assert decode(prompt) + output == decode(prompt + ids)


def test_the_window_drains_and_rebases(vocab):
    stream = detok.DecodeStream(vocab, list(b"abcdefg"))
    assert window(stream) == (list(b"cdefg"), 0, 5)
    assert stream.step(WORD) == " word"
    assert window(stream) == ([WORD], 0, 1)
    assert [stream.step(id) for id in OWL[:3]] == [None] * 3
    assert window(stream) == ([WORD, *OWL[:3]], 0, 1)
    assert stream.step(OWL[3]) == "🦉"
    assert window(stream) == (OWL, 0, 4)


def test_the_window_starts_from_ids_that_have_text(vocab):
    prompt = [*b"abc", END, -1, *b"de", HOLE, *b"f", *[END] * 300]
    assert detok.DecodeStream(vocab, prompt, True).tokens() == list(b"bcdef")


def test_the_window_reaches_back_to_the_start_of_a_character(vocab):
    assert detok.DecodeStream(vocab, [*b"xyz", *OWL, *OWL]).tokens() == OWL * 2


def test_a_character_spans_any_number_of_skipped_ids_in_the_prompt(vocab):
    stream = detok.DecodeStream(vocab, [*OWL[:2], *[END, -1] * 5000, OWL[2]], True)
    assert stream.step(OWL[3]) == "🦉"
    assert stream.unknown_ids == 0


def test_whole_text_in_a_token_is_not_held_with_its_unfinished_end(vocab):
    stream = detok.DecodeStream(vocab)
    assert [stream.step(id) for id in (WORD_AND_LEAD, STRADDLE, STRADDLE)] == [" sky", "雲", "雲"]
    assert stream.flush() == "\ufffd"


def test_the_table_holds_neither_a_real_mark_nor_a_hopeless_byte():
    stream = detok.DecodeStream(small_vocab())
    assert [stream.step(id) for id in (REAL_MARK, 0x80, 0xFF, 0xC0)] == ["\ufffd"] * 4
    assert [stream.step(0xED), stream.step(0xA0)] == [None, "\ufffd\ufffd"]


def test_push_token_counts_bytes_and_next_chunk_takes_them(vocab):
    stream = detok.DecodeStream(vocab)
    assert [stream.push_token(id) for id in (WORD, *OWL, LONG, -1)] == [5, 0, 0, 0, 4, 200, 0]
    assert stream.next_chunk() == " word🦉" + "long " * 40
    assert stream.next_chunk() is None


def test_step_and_flush_bring_what_was_pushed_before(vocab):
    stream = detok.DecodeStream(vocab, [WORD])
    stream.push_token(ord("a"))
    assert stream.step(WORD) == "a word"
    stream.push_token(ord("b"))
    assert [stream.flush(), stream.flush()] == ["b", None]


def test_a_stream_goes_on_after_a_flush_has_cut_a_character(vocab):
    stream = detok.DecodeStream(vocab)
    assert [stream.step(OWL[:2]), stream.flush()] == [None, "\ufffd"]
    assert stream.step([*OWL[2:], WORD, *OWL]) == "\ufffd\ufffd word🦉"


def test_specials_are_shown_unless_skipped(vocab):
    assert detok.DecodeStream(vocab).step(id=END) == "<end>"
    assert detok.DecodeStream(vocab, ids=[], skip_special_tokens=True).step(END) is None


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy])
def test_a_copy_is_independent(vocab, clone):
    stream = detok.DecodeStream(vocab)
    for id in (LONG, -1, *OWL[:3]):
        stream.push_token(id)
    other = clone(stream)
    assert (window(other), other.unknown_ids) == (window(stream), 1)
    assert stream.step(OWL[3]) == "long " * 40 + "🦉"
    assert other.step(0x80) == "long " * 40 + "🦀"


@pytest.mark.parametrize("name", ["prefix_offset", "read_offset", "unknown_ids"])
def test_state_is_read_only(name):
    with pytest.raises(AttributeError):
        setattr(detok.DecodeStream(small_vocab()), name, 1)


@pytest.mark.parametrize("make", [detok.DecodeStream, detok.Detokenizer])
@pytest.mark.parametrize("wrong", [None, "gpt2", object()])
def test_anything_but_a_vocab_points_to_load(make, wrong):
    with pytest.raises(TypeError, match=r"detok\.load"):
        make(wrong)
