"""A big tokenizer.json is read from an abridged copy, and gives what the whole file gives."""

import json
from unittest import mock

import pytest
import real_tokenizers as real
import tokenizers
from differential import spec_of, with_library

import detok
from detok._loaders.sources import _tokenizer_json

MIDDLE, END_OF_TEXT = 25_000, 50_256
FLAGS = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized", "special"], False)


@pytest.fixture
def gpt2():
    return json.loads(real.hub_file(real.GPT2).read_bytes())


def token_of(document, id):
    return next(token for token, each in document["model"]["vocab"].items() if each == id)


def save(folder, document, config=None, **layout):
    text = json.dumps(document, ensure_ascii=False, **layout)
    (folder / "tokenizer.json").write_text(text, encoding="utf-8")
    if config:
        (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


def load_both_ways(folder):
    """Checks that the library never sees the whole file, and that this changes nothing."""
    with mock.patch.object(_tokenizer_json, "_parse", wraps=_tokenizer_json._parse) as parse:
        vocab = detok.load(folder)
    assert max(len(call.args[0]) for call in parse.call_args_list) < 500_000
    with mock.patch.object(_tokenizer_json, "abridge", return_value=None):
        assert spec_of(vocab) == spec_of(detok.load(folder))
    return vocab


@pytest.mark.parametrize("layout", [{}, {"indent": 1}, {"sort_keys": True}], ids=str)
def test_any_layout_of_the_json(gpt2, tmp_path, layout):
    if layout.get("sort_keys"):  # the merges come before the vocabulary, and the model is not last
        gpt2["model"]["merges"] = [merge.split(" ") for merge in gpt2["model"]["merges"]]
    assert load_both_ways(save(tmp_path, gpt2, **layout)).decode([15496, 995]) == "Hello world"


@pytest.mark.parametrize("name", [real.T5, real.BERT])
def test_other_kinds_of_model(name, tmp_path):
    document = json.loads(real.hub_file(name).read_bytes())
    assert load_both_ways(save(tmp_path, document, indent=12)).kernel == "table"


def test_added_tokens_anywhere_keep_their_ids(gpt2, tmp_path):
    word, other = token_of(gpt2, MIDDLE), token_of(gpt2, MIDDLE + 7)
    gpt2["added_tokens"] += [
        {**FLAGS, "id": MIDDLE, "content": word, "special": True},
        {**FLAGS, "id": END_OF_TEXT + 1, "content": "<reserved>"},
    ]
    listed = {END_OF_TEXT + 1: {"content": "<think>"}, END_OF_TEXT + 9: {"content": "<new é>"}}
    config = {
        "tokenizer_class": "GPT2Tokenizer",
        "added_tokens_decoder": listed,
        "eos_token": other,
    }
    vocab = load_both_ways(save(tmp_path, gpt2, config))
    assert vocab.eos_ids == {MIDDLE + 7}
    assert vocab.decode([MIDDLE, END_OF_TEXT + 1, MIDDLE + 7]) == "<think>"
    assert len(vocab) == END_OF_TEXT + 3


def test_no_word_among_the_first_tokens(gpt2, tmp_path):
    reserved = [f"<|audio_{number}|>" for number in range(3000)]
    tokens = [*reserved, *sorted(gpt2["model"]["vocab"], key=gpt2["model"]["vocab"].get)]
    gpt2["model"]["vocab"] = {token: id for id, token in enumerate(tokens)}
    gpt2["added_tokens"][0]["id"] += 3000
    vocab = load_both_ways(save(tmp_path, gpt2))
    assert vocab.decode([3000 + id for id in (15496, 995, END_OF_TEXT)]) == "Hello world"


def test_a_token_outside_the_alphabet(gpt2, tmp_path):
    model, token = gpt2["model"], token_of(gpt2, MIDDLE)
    model["vocab"]["Ġ中 a"] = model["vocab"].pop(token)
    model["merges"] = [each for each in model["merges"] if token not in each.replace(" ", "")]
    load_both_ways(save(tmp_path, gpt2))


@pytest.mark.needs("mistral_common", "sentencepiece")
def test_a_model_with_byte_fallback(tmp_path):
    document = json.loads(real.tokenizer_file(real.LLAMA_STYLE).read_bytes())
    vocab = {piece: id for id, (piece, _) in enumerate(document["model"]["vocab"])}
    document["model"] = {"type": "BPE", "byte_fallback": True, "vocab": vocab, "merges": []}
    assert load_both_ways(save(tmp_path, document, indent=8)).kernel == "table"


def test_the_library_gets_the_whole_file_for_a_check_or_a_window(gpt2, tmp_path):
    source = with_library(save(tmp_path, gpt2))
    assert source.encode("Hello world") == [15496, 995]
    assert not source.is_exception([MIDDLE], False)
    assert source.decode([MIDDLE], False) == source.vocab.decode([MIDDLE])

    step = {"type": "Replace", "pattern": {"Regex": "o+"}, "content": "0"}
    gpt2["decoder"] = {"type": "Sequence", "decoders": [gpt2["decoder"], step]}
    vocab = detok.load(save(tmp_path, gpt2))
    whole = real.ready(tokenizers.Tokenizer.from_str(json.dumps(gpt2)))
    assert (vocab.kernel, vocab.decode([15496, MIDDLE])) == (
        "window",
        whole.decode([15496, MIDDLE]),
    )


@pytest.mark.parametrize("kept", [0.3, 0.9, 0.9999])
def test_a_file_that_is_cut_short_is_refused(gpt2, tmp_path, kept):
    text = json.dumps(gpt2, indent=8)
    (tmp_path / "tokenizer.json").write_text(text[: int(kept * len(text))])
    with pytest.raises(detok.LoadError, match="cut short"):
        detok.load(tmp_path)
