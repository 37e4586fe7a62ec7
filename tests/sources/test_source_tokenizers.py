"""Hugging Face tokenizers, as object and as file, against its own decode."""

import gc
import json
import logging
import pickle
import weakref

import pytest
import real_tokenizers as real
import small_tokenizers as small
import tokenizers
from differential import (
    TEXT,
    added_tokens,
    assert_same,
    ids_of,
    spec_of,
    streamed,
    tokenizers_decode,
    with_library,
)
from small_tokenizers import BYTE_FALLBACK, BYTE_LEVEL, FUSE, REPLACE, sequence, strip

import detok

BUILT = [real.LLAMA_STYLE, real.GEMMA_STYLE]
REAL = [
    *(real.GPT2, real.SMOLLM, real.T5, real.BERT, real.WHISPER),
    *(pytest.param(n, marks=pytest.mark.needs("mistral_common", "sentencepiece")) for n in BUILT),
]
LLAMA = sequence(REPLACE, BYTE_FALLBACK, FUSE, strip())
COMPILABLE = {
    "none": None,
    "empty": sequence(),
    "byte-level": BYTE_LEVEL,
    "byte-level-strip": sequence(BYTE_LEVEL, strip()),
    "metaspace": small.metaspace(),
    "metaspace-first": small.metaspace("first"),
    "metaspace-never": small.metaspace("never"),
    "metaspace-bytes": sequence(small.metaspace(), BYTE_FALLBACK),
    "wordpiece": small.wordpiece(),
    "wordpiece-plain": small.wordpiece(cleanup=False),
    "llama": LLAMA,
    "gemma": sequence(REPLACE, BYTE_FALLBACK, FUSE),
    "nested": sequence(sequence(REPLACE), sequence(FUSE, strip())),
    "strip-each-token": sequence(REPLACE, strip()),
}
NOT_COMPILABLE = {
    "bpe": {"type": "BPEDecoder", "suffix": "</w>"},
    "ctc": {"type": "CTC", "pad_token": "a", "word_delimiter_token": "b", "cleanup": True},
    "regex": {"type": "Replace", "pattern": {"Regex": "▁+"}, "content": " "},
    "replace-after-fuse": sequence(FUSE, REPLACE),
    "replace-after-bytes": sequence(BYTE_FALLBACK, REPLACE),
    "strip-each-run": sequence(BYTE_FALLBACK, strip()),
    "strip-two": sequence(REPLACE, FUSE, strip(start=2)),
    "strip-twice": sequence(REPLACE, FUSE, strip(), strip()),
    "strip-end": sequence(REPLACE, FUSE, strip(stop=1)),
    "strip-wide": sequence(BYTE_FALLBACK, FUSE, strip(content="▁")),
    "first-splits-characters": sequence(small.wordpiece(), BYTE_LEVEL),
    "two-firsts": sequence(small.metaspace(), FUSE, strip()),
}


def check(vocab, tokenizer, byte_fallback=False, **options):
    decode = tokenizers_decode(tokenizer, byte_fallback=byte_fallback)
    assert_same(vocab, decode, ids_of(tokenizer), special_ids=added_tokens(tokenizer), **options)


@pytest.mark.parametrize("form", ["object", "file"])
@pytest.mark.parametrize("name", REAL)
def test_real_vocabulary(name, form):
    tokenizer = real.live_tokenizer(name)
    vocab = detok.load(tokenizer if form == "object" else real.tokenizer_file(name))
    check(vocab, tokenizer, name in BUILT, text_ids=list(tokenizer.encode(TEXT).ids))


@pytest.mark.parametrize("name", COMPILABLE)
def test_decoder_compiles(name):
    tokenizer = real.ready(small.tokenizer(COMPILABLE[name]))
    byte_fallback = "ByteFallback" in json.dumps(COMPILABLE[name])
    check(detok.load(tokenizer), tokenizer, byte_fallback)


@pytest.mark.parametrize("name", NOT_COMPILABLE)
def test_other_decoders_get_the_window_kernel_and_a_log_line(name, caplog):
    tokenizer = small.tokenizer(NOT_COMPILABLE[name])
    with caplog.at_level(logging.INFO, "detok"):
        vocab = pickle.loads(pickle.dumps(detok.load(tokenizer)))
    assert vocab.kernel == "window"
    assert "has no table form" in caplog.text
    ids = [small.WORDS.index(word) for word in ("▁a", "▁b▁c", "s", "x</w>")]
    assert streamed(vocab, ids, True) == real.ready(tokenizer).decode(ids)


def test_a_panic_does_not_get_out():
    vocab = detok.load(small.tokenizer(sequence(REPLACE, strip(start=0, stop=1))))
    a, empty, b = map(small.WORDS.index, ("a", "", "b"))
    assert streamed(vocab, [empty, a, empty, b], True) == "ab"


def test_added_tokens_on_a_real_byte_level_model():
    editable = tokenizers.Tokenizer.from_file(str(real.tokenizer_file(real.GPT2)))
    editable.add_tokens(["café", "Ġné", "中 文", "twice"])
    editable.add_special_tokens(["<é>", "twice", tokenizers.AddedToken("Norm", normalized=True)])
    check(detok.load(editable), real.ready(editable))


def test_model_tokens_outside_the_byte_level_alphabet():
    document = json.loads(real.tokenizer_file(real.GPT2).read_bytes())
    document["model"]["vocab"] |= {"中Ġ": 50257, "é b": 50258, "": 50259, "Ā?中": 50260}
    tokenizer = real.ready(tokenizers.Tokenizer.from_str(json.dumps(document)))
    check(detok.load(tokenizer), tokenizer)


def test_normalized_added_tokens():
    document = small.document(LLAMA) | {"normalizer": {"type": "Prepend", "prepend": "▁"}}
    for token in document["added_tokens"]:
        token["normalized"] = True
    tokenizer = real.ready(tokenizers.Tokenizer.from_str(json.dumps(document)))
    vocab = detok.load(tokenizer)
    assert vocab.kernel == "table"
    for id in added_tokens(tokenizer):
        for skip in (False, True):
            expected = tokenizer.decode([id, 0, id], skip_special_tokens=skip)
            assert vocab.decode([id, 0, id], skip) == expected


@pytest.mark.parametrize("decoder", [BYTE_LEVEL, NOT_COMPILABLE["regex"]], ids=["table", "window"])
def test_holes_and_ids_past_the_count(decoder):
    vocab = detok.load(small.tokenizer(decoder, {"a": 0, "b": 2, "far": 900}))
    assert len(vocab) == 901
    stream = detok.DecodeStream(vocab)
    assert stream.step([0, 1, 900, 500, 2]) == "afarb"
    assert stream.unknown_ids == 2


def test_ids_with_equal_strings():
    model = {"type": "Unigram", "unk_id": 0, "vocab": [["a", 0], ["b", 0], ["a", 0]]}
    document = {"version": "1.0", "added_tokens": [], "decoder": FUSE, "model": model}
    tokenizer = real.ready(tokenizers.Tokenizer.from_str(json.dumps(document)))
    assert detok.load(tokenizer).decode([0, 1, 2]) == tokenizer.decode([0, 1, 2]) == "aba"


@pytest.mark.parametrize("decoder", [REPLACE, NOT_COMPILABLE["regex"]], ids=["table", "window"])
def test_vocab_is_a_snapshot(decoder):
    tokenizer = small.tokenizer(decoder)
    vocab = detok.load(tokenizer)
    tokenizer.decoder = tokenizers.decoders.Fuse()
    assert vocab.decode([0, small.WORDS.index("▁a")]) == "a a"


class StandIn:
    """Another library's take on `Tokenizer`: the same JSON, but no subclass."""

    def __init__(self, decoder, change=lambda text, ids, skip: text):
        self._editable = small.tokenizer(decoder)
        self._tokenizer = real.ready(self._editable)
        self._change = change

    def to_str(self):
        return self._editable.to_str()

    def decode(self, ids, skip_special_tokens=True):
        text = self._tokenizer.decode(ids, skip_special_tokens=skip_special_tokens)
        return self._change(text, ids, skip_special_tokens)


def test_a_stand_in_compiles_and_is_not_kept():
    source = StandIn(LLAMA)
    vocab, alive = detok.load(source), weakref.ref(source)
    del source
    gc.collect()
    assert vocab.kernel == "table"
    assert alive() is None


def test_a_stand_in_that_cannot_describe_itself_gets_the_window_kernel(caplog):
    source = StandIn(LLAMA)
    source.to_str = lambda: "{}"
    vocab = detok.load(source)
    assert [record.levelname for record in caplog.records] == ["WARNING"]
    assert (vocab.kernel, vocab.decode([0, 1])) == ("window", "ab")


def test_a_subclass_with_its_own_decode_is_not_trusted():
    class Censor(StandIn):
        def decode(self, ids, skip_special_tokens=True):
            return super().decode(ids, skip_special_tokens).replace("abba", "****")

    assert detok.load(Censor(LLAMA)).kernel == "window"


EMPTY, SPACED = small.WORDS.index(""), small.WORDS.index("▁a")
SPECIAL = len(small.WORDS) + 256
PLAIN = real.ready(small.tokenizer(LLAMA))
CHANGED_RULES = {
    "first form": lambda text, ids, skip: text.lstrip() if len(ids) > 1 else text,
    "shown special": lambda text, ids, skip: text.replace("<s>", "<s> "),
    "skipped special": lambda text, ids, skip: PLAIN.decode(
        [EMPTY if skip and id == SPECIAL else id for id in ids], skip_special_tokens=skip
    ),
    "added token": lambda text, ids, skip: text.replace("café", "cafe"),
    "broken run": lambda text, ids, skip: text.replace("\ufffd\ufffd", "\ufffd"),
    "whole run": lambda text, ids, skip: text.replace("😀", "?"),
    "empty token": lambda text, ids, skip: PLAIN.decode(
        [id for id in ids if id != EMPTY], skip_special_tokens=skip
    ),
}


@pytest.mark.parametrize("rule", CHANGED_RULES)
def test_a_changed_rule_is_caught_at_load(rule):
    source = with_library(StandIn(LLAMA, CHANGED_RULES[rule]))
    assert source.vocab.kernel == "window"
    assert "where the table gives" in source.reason or "unknown rule" in source.reason


def test_source_tells_the_documented_exception():
    source = with_library(small.tokenizer(LLAMA))
    letter, bad = (len(small.WORDS) + byte for byte in (0x41, 0xFF))
    assert source.vocab.decode([letter, bad]) == "A\ufffd"
    assert source.decode([letter, -1, bad], True) == "\ufffd\ufffd"
    assert source.is_exception([letter, SPECIAL, bad], True)
    assert not source.is_exception([letter, SPECIAL, bad], False)
    assert not source.is_exception([letter, SPACED, bad, bad], True)


def test_source_has_the_library_to_compare_with():
    source = with_library(real.tokenizer_file(real.GPT2))
    ids = source.encode(TEXT)
    step = source.new_stream(False)
    assert "".join(step(id) or "" for id in ids) == source.decode(ids, False) == TEXT
    assert source.special_ids == {50256}
    assert "ByteLevel" in source.reason


def test_a_python_decoder_gets_the_window_kernel():
    class Upper:
        def decode_chain(self, tokens):
            return [token.upper() for token in tokens]

    if not tokenizers.__version__.startswith("0."):
        assert not hasattr(tokenizers.decoders.Decoder, "custom")  # 1.0 has no Python decoders
        return
    tokenizer = small.tokenizer(None)
    tokenizer.decoder = tokenizers.decoders.Decoder.custom(Upper())
    vocab = detok.load(tokenizer)
    assert (vocab.kernel, streamed(vocab, [0, 1], True)) == ("window", "AB")


@pytest.mark.parametrize("decoder", [FUSE, NOT_COMPILABLE["regex"]], ids=["table", "window"])
def test_added_tokens_are_known_by_their_texts(decoder):
    spec = spec_of(detok.load(small.tokenizer(decoder)))
    assert spec.added_texts == {SPECIAL + 1: "café", SPECIAL + 2: "▁né"}
    assert spec.special_texts == {SPECIAL: "<s>", SPECIAL + 3: "<é>"}
