"""`Vocab` made from a table of your own, and what it tells of single tokens."""

import itertools
import sys

import pytest
from both_kernels import (
    END,
    HOSTILE_BYTES,
    KERNELS,
    LLAMA,
    WORD,
    BytesDecoder,
    encode,
    small_vocab,
    vocab_of,
)
from hypothesis import example, given
from hypothesis import strategies as st
from real_tokenizers import BERT, GPT2, T5

import detok

PIECES = st.one_of(
    st.lists(st.sampled_from(HOSTILE_BYTES), max_size=5).map(bytes),
    st.text(max_size=20).map(str.encode),
    st.builds(lambda text, a, b: text.encode()[a:b], st.text(), st.integers(0, 3), st.integers()),
    st.none(),
)


@given(st.lists(PIECES, min_size=1, max_size=12), st.lists(st.integers(0, 12), max_size=80))
@example([b"\xf0", b"\x9f", b"", b"\xa6\x89\xf0"], [0, 2, 1, 2, 3, 1, 3])
def test_any_table_decodes_as_python_does(pieces, ids):
    source = BytesDecoder(pieces)
    for vocab in (detok.Vocab(pieces), detok.load(source)):
        stream = detok.DecodeStream(vocab)
        streamed = "".join(stream.step(id) or "" for id in ids) + (stream.flush() or "")
        assert streamed == vocab.decode(ids) == source.decode(ids)
    assert detok.Vocab(pieces).token_texts(ids) == [source.decode([id]) for id in ids]


@pytest.mark.parametrize("last", [0x7F, 0x80, 0xFF, 0x100, 0x7FF, 0x800, 0xFFFF, 0x10000, 0x10FFFF])
@pytest.mark.parametrize("padding", range(1, 20, 3))
def test_strings_have_the_width_that_python_gives_them(last, padding):
    text = "a" * padding + chr(last) + "z" * padding
    decoded = small_vocab().decode(list(text.encode()))
    assert (decoded, decoded.isascii(), sys.getsizeof(decoded)) == (
        text,
        text.isascii(),
        sys.getsizeof(text.encode().decode()),
    )


def test_every_character_survives():
    text = "".join(chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000)
    assert small_vocab().decode(text.encode()) == text


def test_ids_that_share_a_cache_entry_keep_their_own_text():
    vocab = detok.Vocab(f"<{id}>".encode() for id in range(70_000))
    ids = [*range(70_000), *range(0, 70_000, 2**10)]
    stream = detok.DecodeStream(vocab)
    assert [stream.step(id) for id in ids] == [f"<{id}>" for id in ids]


def test_a_vocab_is_a_snapshot():
    pieces = [b"a", None, b"b"]
    vocab = detok.Vocab(pieces, special_ids=[2])
    pieces[0] = b"z"
    assert (len(vocab), vocab.kernel) == (3, "table")
    assert [vocab.decode([0, 1, 2]), vocab.decode([0, 1, 2], False)] == ["a", "ab"]


def test_a_source_that_does_not_tell_its_size_has_length_zero():
    assert len(small_vocab("window")) == 0
    assert small_vocab("window")


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("name", [GPT2, T5, BERT, LLAMA])
def test_single_tokens_keep_their_leading_space(name, kernel):
    vocab, id = vocab_of(name, kernel), encode(name, "the river")[-1]
    assert (vocab.token_texts([id, id]), vocab.token_bytes(id)) == ([" river"] * 2, b" river")


def test_single_tokens_show_specials_and_raw_bytes():
    assert small_vocab().token_texts([END, 0xE4, WORD]) == ["<end>", "\ufffd", " word"]
    assert [small_vocab().token_bytes(id) for id in (END, 0xE4, 0)] == [b"<end>", b"\xe4", b"\0"]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (([b"a", "b"],), TypeError, "token 1 .*'b'"),
        (({b"a": 0},), TypeError, "in order"),
        ((None,), TypeError, "None"),
        (([b"a" * (2**16 + 1)],), ValueError, "token 0 .*64 KiB"),
        ((itertools.repeat(None),), ValueError, "16777215"),
        (([b"a"], [1]), ValueError, "special id 1"),
        (([b"a"], [-1]), ValueError, "special id -1"),
        (([None], [0]), ValueError, "special id 0"),
        (([b"a"], ["a"]), TypeError, "'a'"),
    ],
)
def test_a_bad_table_is_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        detok.Vocab(*arguments)


def test_the_longest_token_and_an_empty_table_are_taken():
    assert detok.Vocab([b"\xff" * 2**16]).decode([0, 0]) == "\ufffd" * 2**17
    assert detok.Vocab([]).decode([0]) == ""
