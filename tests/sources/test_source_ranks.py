"""tiktoken and Mistral's tekken, as object and as file, against their own decode."""

import base64
import functools
import json
import pickle

import pytest
import real_tokenizers as real
from differential import TEXT, assert_same, streamed, with_library
from small_tokenizers import rank_file

import detok

TEKKEN = "tekken_240911.json"
SPECIALS = {"<|begin|>": 30002, "<|é|>": 30010}
BYTES = [bytes([byte]) for byte in range(256)]


@functools.cache
def real_pieces():
    entries = json.loads(real.mistral_file(TEKKEN).read_bytes())["vocab"]
    return [base64.b64decode(entry["token_bytes"]) for entry in entries[:30000]] + [b""]


@functools.cache
def mistral_tokenizer():
    from mistral_common.tokens.tokenizers.mistral import MistralTokenizer

    return MistralTokenizer.from_file(real.mistral_file(TEKKEN))


def encoding_of(pieces, specials, cls=None):
    import tiktoken

    ranks = {piece: id for id, piece in enumerate(pieces)}
    return (cls or tiktoken.Encoding)(
        "test", pat_str=r" ?\S+|\s+", mergeable_ranks=ranks, special_tokens=specials
    )


@pytest.mark.needs("tiktoken", "mistral_common")
@pytest.mark.parametrize("form", ["object", "file", "folder"])
def test_tiktoken(form, tmp_path):
    encoding = encoding_of(real_pieces(), SPECIALS)
    path = tmp_path / "tokenizer.model"
    path.write_bytes(rank_file(real_pieces()).replace(b"\n 30000", b"\n= 30000"))
    if form == "folder":
        added = {id: {"content": text, "special": True} for text, id in SPECIALS.items()}
        (tmp_path / "tokenizer_config.json").write_text(json.dumps({"added_tokens_decoder": added}))
        vocab = detok.load(tmp_path)
    else:
        vocab = (
            detok.load(path, special_tokens=SPECIALS) if form == "file" else detok.load(encoding)
        )

    def decode(ids, skip):
        return encoding.decode([id for id in ids if not (skip and id in SPECIALS.values())])

    known = {*range(len(real_pieces())), *SPECIALS.values()}
    odd_ids = [30000, *SPECIALS.values()]
    assert_same(vocab, decode, known, special_ids=odd_ids, text_ids=encoding.encode(TEXT))


@pytest.mark.needs("tiktoken")
def test_an_encoding_with_its_own_decode_gets_the_window_kernel():
    import tiktoken

    class Loud(tiktoken.Encoding):
        def decode(self, tokens):
            return super().decode(tokens).upper()

    vocab = detok.load(encoding_of(BYTES, {"<s>": 300}, Loud))
    assert (vocab.kernel, streamed(vocab, [97, 280, 300, 98], True)) == ("window", "AB")


@pytest.mark.needs("tiktoken")
def test_an_encoding_past_the_id_limit():
    with pytest.raises(detok.LoadError, match="4000000000 is past the limit"):
        detok.load(encoding_of(BYTES, {"<s>": 4_000_000_000}))


@pytest.mark.needs("tiktoken")
def test_added_tokens_of_a_config_need_not_be_special(tmp_path):
    (tmp_path / "tiktoken.model").write_bytes(rank_file(BYTES))
    added = {256: {"content": "<s>", "special": True}, 258: {"content": "<call>", "special": False}}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"added_tokens_decoder": added}))
    source = with_library(tmp_path)
    ids = [256, 257, 258, *source.encode("é")]
    assert source.vocab.decode(ids) == source.decode(ids, True) == "<call>é"
    assert source.vocab.decode(ids, False) == source.decode(ids, False) == "<s><call>é"
    assert detok.load(tmp_path, special_tokens={"<x>": 257}).decode(ids, False) == "<x>é"


def test_special_tokens_of_a_config_may_share_a_text(tmp_path):
    (tmp_path / "tiktoken.model").write_bytes(rank_file(BYTES))
    added = {id: {"content": "<reserved>", "special": True} for id in (256, 257)}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"added_tokens_decoder": added}))
    assert detok.load(tmp_path).decode([256, 65, 257]) == "A"


@pytest.mark.needs("mistral_common")
@pytest.mark.parametrize("form", ["Tekkenizer", "MistralTokenizer", "file"])
def test_tekken(form):
    from mistral_common.tokens.tokenizers.base import SpecialTokenPolicy as Policy

    tekken = mistral_tokenizer().instruct_tokenizer.tokenizer
    sources = {"Tekkenizer": tekken, "MistralTokenizer": mistral_tokenizer()}
    vocab = detok.load(sources.get(form, real.mistral_file(TEKKEN)))
    assert vocab.eos_ids == {tekken.eos_id}
    assert_same(
        vocab,
        lambda ids, skip: tekken.decode(ids, Policy.IGNORE if skip else Policy.KEEP),
        range(tekken.n_words),
        special_ids=range(30),
        text_ids=tekken.encode(TEXT, bos=True, eos=True),
    )


def small_tekken(**changes):
    vocab = [
        {"rank": rank, "token_bytes": base64.b64encode(piece).decode(), "token_str": None}
        for rank, piece in enumerate([*BYTES, b"past the end"])
    ]
    config = {"default_vocab_size": 260, "default_num_special_tokens": 4, "version": "v11"}
    named = [{"rank": id, "token_str": f"[{id}]", "is_control": True} for id in range(2)]
    return {"config": config | {"pattern": "."} | changes, "vocab": vocab, "special_tokens": named}


@pytest.mark.needs("mistral_common")
def test_a_tekken_file_that_lists_its_special_tokens(tmp_path):
    path = tmp_path / "tekken.json"
    path.write_text(json.dumps(small_tekken()))
    source = with_library(path)
    ids = [1, 3, 4 + 0xC3, 0, 4 + 0xA9, 260]
    assert source.vocab.decode(ids, False) == "[1]<SPECIAL_3>\ufffd[0]\ufffd"
    assert source.vocab.decode(ids) == source.decode(ids, True) == "\ufffd\ufffd"


@pytest.mark.needs("mistral_common")
def test_a_replaced_tekken_decode_gets_the_window_kernel(tmp_path):
    from mistral_common.tokens.tokenizers.tekken import Tekkenizer

    path = tmp_path / "tekken.json"
    path.write_text(json.dumps(small_tekken()))
    tekken = Tekkenizer.from_file(path)
    tekken._decode_all = functools.partial(Tekkenizer._decode_all, tekken)
    vocab = pickle.loads(pickle.dumps(detok.load(tekken)))
    assert (vocab.kernel, streamed(vocab, [1, 4 + 97], False)) == ("window", "[1]a")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"default_vocab_size": 4_000_000_000}, "past the limit"),
        ({"default_num_special_tokens": 4_000_000_000}, "damaged"),
        ({"default_vocab_size": 999}, "do not make 999"),
        ({"default_vocab_size": "many"}, "default_vocab_size is 'many'"),
    ],
)
def test_a_damaged_tekken_file(tmp_path, changes, cause):
    path = tmp_path / "tekken.json"
    path.write_text(json.dumps(small_tekken(**changes)))
    with pytest.raises(detok.LoadError, match=cause):
        detok.load(path)


@pytest.mark.needs("mistral_common", "sentencepiece")
def test_mistral_around_sentencepiece():
    from mistral_common.tokens.tokenizers.mistral import MistralTokenizer

    tokenizer = MistralTokenizer.from_file(real.mistral_file("tokenizer.model.v1"))
    vocab = detok.load(tokenizer)
    ids = tokenizer.instruct_tokenizer.tokenizer.encode("a 🧑‍🚀 b", bos=True, eos=False)
    assert vocab.kernel == "table"
    assert streamed(vocab, ids, True) == tokenizer.decode(ids) == "a 🧑‍🚀 b"
    assert streamed(vocab, ids, False) == "<s> a 🧑‍🚀 b"


@pytest.mark.needs("tiktoken")
@pytest.mark.parametrize("reserved", [1, 1075])
def test_an_id_with_two_names_shows_the_one_that_tiktoken_does(tmp_path, reserved):
    specials = {"<|endoftext|>": 199999, "<|endofprompt|>": 200018}
    specials |= {f"<|reserved_{id}|>": id for id in range(200018, 200018 + reserved)}
    (tmp_path / "ranks").write_bytes(rank_file(BYTES))
    source = with_library(tmp_path / "ranks", special_tokens=specials)
    encoding, ids = encoding_of(BYTES, specials), [97, 200018, 199999]
    assert source.vocab.decode(ids, False) == source.decode(ids, False) == encoding.decode(ids)
    assert source.vocab.decode(ids) == "a"
    assert source.vocab.eos_ids == detok.load(encoding).eos_ids == {encoding.eot_token}
