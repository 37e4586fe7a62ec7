"""The same real vocabularies on both kernels, and generated ids for them."""

import functools

import pytest
from hypothesis import strategies as st
from real_tokenizers import (
    BERT,
    GEMMA_STYLE,
    GPT2,
    LLAMA_STYLE,
    SMOLLM,
    T5,
    DecodeOnly,
    live_tokenizer,
)
from reference import model_of

import detok

KERNELS = ["table", "window"]
NEEDS_MISTRAL = pytest.mark.needs("mistral_common", "sentencepiece")
LLAMA = pytest.param(LLAMA_STYLE, marks=NEEDS_MISTRAL)
NAMES = [GPT2, SMOLLM, T5, BERT, LLAMA, pytest.param(GEMMA_STYLE, marks=NEEDS_MISTRAL)]
UNKNOWN_IDS = [-1, -100, 999_999, 2**24, 2**32 + 65, 2**63, 2**64 + 65, -(2**63), -(2**70)]
PHRASES = [
    "The tide turned, and it's late.",
    "a  b\n\n c",
    "潮が引いた雲",
    "🦉🦀 naïve café",
    "ฝนตก ωμέγα",
    "x = {1: 2};",
    "torn \ufffd page",
]
HOSTILE_BYTES = b"\x00 a\x80\x9f\xa0\xa6\xbf\xc0\xc3\xe0\xe4\xed\xf0\xf4\xff"


@functools.cache
def vocab_of(name, kernel):
    tokenizer = live_tokenizer(name)
    vocab = detok.load(tokenizer if kernel == "table" else DecodeOnly(tokenizer))
    assert vocab.kernel == kernel
    return vocab


class BytesDecoder:
    """The one-shot decode of a list of pieces, for tests that need no hub."""

    def __init__(self, pieces, special_ids=()):
        self.pieces, self.special_ids = pieces, special_ids

    def decode(self, ids, skip_special_tokens=True):
        shown = [id for id in ids if not (skip_special_tokens and id in self.special_ids)]
        data = b"".join(self.pieces[id] or b"" for id in shown if id < len(self.pieces))
        return data.decode(errors="replace")


# Ids below 256 are single bytes.
WORD, END, THINK, HOLE, EMPTY, STRADDLE, REAL_MARK, LONG, WORD_AND_LEAD = range(256, 265)
SMALL_PIECES = [
    *(bytes([byte]) for byte in range(256)),
    *(b" word", b"<end>", b"</think>", None, b"", b"\x9b\xb2\xe9", "\ufffd".encode()),
    *(b"long " * 40, b" sky\xe9"),
]


@functools.cache
def small_vocab(kernel="table"):
    if kernel == "table":
        return detok.Vocab(SMALL_PIECES, special_ids=[END, THINK])
    return detok.load(BytesDecoder(SMALL_PIECES, [END, THINK]))


def encode(name, text):
    return live_tokenizer(name).encode(text, add_special_tokens=False).ids


@functools.cache
def id_lists(name, max_runs=6):
    """Real text, cut anywhere, among specials, bad bytes, and random and unknown ids."""
    model = model_of(name)
    phrases = [encode(name, phrase) for phrase in PHRASES]
    by_bytes = {model.bytes_of(id): id for id in reversed(range(min(model.size, 1000)))}
    bytes_ids = [by_bytes[bytes([byte])] for byte in HOSTILE_BYTES if bytes([byte]) in by_bytes]
    bytes_ids = bytes_ids or [0]  # WordPiece has no bytes
    lone_space = model.tokenizer.token_to_id("▁")
    slices = st.builds(
        lambda ids, start, length: ids[start % len(ids) :][:length],
        st.sampled_from(phrases),
        st.integers(0, 12),
        st.integers(1, 12),
    )
    singles = st.one_of(
        st.sampled_from(bytes_ids),
        st.sampled_from(sorted(model.specials)[:4] + ([lone_space] if lone_space else [])),
        st.integers(0, model.size - 1),
        st.sampled_from(UNKNOWN_IDS),
    )
    runs = st.one_of(slices, st.lists(singles, max_size=4), st.lists(st.sampled_from(bytes_ids)))
    return st.lists(runs, max_size=max_runs).map(lambda lists: [id for ids in lists for id in ids])


@st.composite
def groupings(draw, ids):
    """`ids` split into updates, some of them empty, but never the last."""
    cuts = sorted(draw(st.lists(st.integers(0, max(len(ids) - 1, 0)), max_size=len(ids))))
    if draw(st.booleans()):
        cuts = range(1, len(ids))
    return [ids[start:end] for start, end in zip([0, *cuts], [*cuts, len(ids)], strict=True)]
