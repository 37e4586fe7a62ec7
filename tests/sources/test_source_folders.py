"""A folder or a hub name has the tokens, special flags and end tokens of all its files."""

import functools
import json
import pickle
import shutil

import model_folders as folders
import pytest
import real_tokenizers as real
import small_tokenizers as small
from differential import assert_same, streamed, with_library
from model_folders import PIECES, listed, write

import detok

GENERIC, GPT2_CLASS = "PreTrainedTokenizerFast", "GPT2Tokenizer"
SENTENCEPIECE = pytest.mark.needs("sentencepiece")
LAYOUTS = [
    *((name, cls) for name in folders.JSON_LAYOUTS for cls in (GENERIC, GPT2_CLASS)),
    *((name, GPT2_CLASS) for name in folders.CLASS_LAYOUTS),
    *((name, cls) for name in folders.GENERIC_LAYOUTS for cls in (GENERIC, None)),
    *((name, "Qwen2Tokenizer") for name in folders.QWEN2_LAYOUTS),
    *(pytest.param(name, GENERIC, marks=SENTENCEPIECE) for name in folders.SENTENCEPIECE_LAYOUTS),
    pytest.param("added_tokens.json", "LlamaTokenizer", marks=SENTENCEPIECE),
]


@functools.cache
def sentencepiece_model(**options):
    return small.train_sentencepiece(vocab_size=PIECES, hard_vocab_limit=True, **options)


def folder_of(path, layout, cls, **options):
    layouts = folders.JSON_LAYOUTS | folders.CLASS_LAYOUTS | folders.QWEN2_LAYOUTS
    files, expected = (layouts | folders.GENERIC_LAYOUTS | folders.SENTENCEPIECE_LAYOUTS)[layout]
    files = files | {
        "tokenizer_config": files.get("tokenizer_config", {}) | {"tokenizer_class": cls}
    }
    if layout in folders.SENTENCEPIECE_LAYOUTS:
        return write(path, files | {"tokenizer.model": sentencepiece_model(**options)}), expected
    return write(path, files | {"tokenizer": folders.tokenizer_json()}), expected


def text_and_flag(vocab, id):
    return vocab.decode([id], False), vocab.decode([id], False) != vocab.decode([id], True)


def assert_as_auto_tokenizer(source):
    import transformers

    vocab, reference = detok.load(source), transformers.AutoTokenizer.from_pretrained(source)
    assert len(vocab) == len(reference)
    word = reference.convert_tokens_to_ids("a")  # a text's start follows the file's own library
    rows = [[word, id] for id in range(len(vocab))]
    for skip in (False, True):
        expected = reference.backend_tokenizer.decode_batch(rows, skip_special_tokens=skip)
        assert [vocab.decode(row, skip) for row in rows] == expected
    assert vocab.eos_ids >= {reference.eos_token_id} - {None}


@pytest.mark.parametrize(("layout", "cls"), LAYOUTS)
def test_layout(tmp_path, layout, cls):
    folder, expected = folder_of(tmp_path, layout, cls)
    vocab = detok.load(folder)
    assert vocab.kernel == "table"
    assert {id: text_and_flag(vocab, id) for id in expected} == expected


@pytest.mark.needs("transformers")
@pytest.mark.transformers_5
@pytest.mark.parametrize(("layout", "cls"), LAYOUTS)
def test_layout_against_auto_tokenizer(tmp_path, layout, cls):
    assert_as_auto_tokenizer(folder_of(tmp_path, layout, cls)[0])


@pytest.mark.needs("transformers")
@pytest.mark.transformers_5
@pytest.mark.parametrize("model_type", ["qwen2", "qwen3", "qwen3_5", "gpt_neo"])
@pytest.mark.parametrize("cls", [None, GENERIC, "Qwen2Tokenizer"])
def test_the_model_type_picks_the_class(tmp_path, model_type, cls):
    folder, _ = folder_of(tmp_path, "additional tokens beside the list", cls)
    assert_as_auto_tokenizer(write(folder, {"config": {"model_type": model_type}}))


@pytest.mark.needs("transformers")
@pytest.mark.parametrize("name", [real.GPT2, real.SMOLLM, real.T5, real.BERT, real.WHISPER])
def test_hub_model_against_auto_tokenizer(name):
    real.hub_file(name)
    assert_as_auto_tokenizer(name)


@SENTENCEPIECE
@pytest.mark.parametrize("layout", folders.SENTENCEPIECE_LAYOUTS)
@pytest.mark.parametrize("setting", ["add_dummy_prefix", "remove_extra_whitespaces"])
def test_added_tokens_stream_between_pieces(tmp_path, layout, setting):
    folder, expected = folder_of(tmp_path, layout, GENERIC, **{setting: False})
    source = with_library(folder)
    assert_same(source.vocab, source.decode, range(len(source.vocab)), special_ids=expected)


@SENTENCEPIECE
def test_added_tokens_on_the_window_kernel(tmp_path):
    (tmp_path / "rules.tsv").write_text("E9\t45\n")
    rules = str(tmp_path / "rules.tsv")
    folder, _ = folder_of(tmp_path, "added_tokens.json", GENERIC, denormalization_rule_tsv=rules)
    source = with_library(folder)
    vocab = pickle.loads(pickle.dumps(source.vocab))
    ids = [*source.encode("the"), PIECES, *source.encode("café"), PIECES + 1]
    assert (vocab.kernel, vocab.eos_ids) == ("window", {PIECES + 1})
    assert streamed(vocab, ids, False) == "the<call> cafE <end>"
    assert streamed(vocab, ids, True) == "the<call> cafE"


@SENTENCEPIECE
def test_t5_counts_its_sentinels_down(tmp_path):
    shutil.copy(real.hub_file(real.T5, "spiece.model"), tmp_path)
    vocab = detok.load(write(tmp_path, {"config": {"model_type": "t5"}}))
    ids = range(32000, 32101)
    assert vocab.token_texts(ids) == detok.load(real.tokenizer_file(real.T5)).token_texts(ids)
    assert text_and_flag(vocab, 32099) == ("<extra_id_0>", True)


@pytest.mark.parametrize("special", [False, True])
def test_a_token_that_only_the_config_adds(tmp_path, special):
    path = shutil.copy(real.tokenizer_file(real.SMOLLM), tmp_path / "tokenizer.json")
    config = json.loads(real.hub_file(real.SMOLLM, "tokenizer_config.json").read_bytes())
    config["added_tokens_decoder"]["49152"] = {"content": "<call>", "special": special}
    source = with_library(write(tmp_path, {"tokenizer_config": config}))
    ids = source.encode("then<call>go")
    assert source.vocab.decode(ids) == ("thengo" if special else "then<call>go")
    request = detok.Detokenizer(source.vocab, stop="<call>")
    assert (request.update(ids), request.finish_reason) == ("then", "stop")
    assert detok.load(path).decode(ids, False) == "thengo"  # one file stays that file


def test_a_rank_file_takes_every_config(tmp_path):
    files = {"added_tokens": {"<x>": 3}, "special_tokens_map": {"eos_token": "<end>"}}
    vocab = detok.load(write(tmp_path, files | {"tiktoken.model": small.rank_file([b"a"])}))
    assert (vocab.decode([0, 3, 4], False), vocab.decode([0, 3, 4])) == ("a<x><end>", "a<x>")
    assert vocab.eos_ids == {4}


@pytest.mark.parametrize(("auto_class", "eos_ids"), [("AutoTokenizer", []), ("AutoProcessor", [1])])
def test_no_id_is_guessed_for_a_models_own_class(tmp_path, auto_class, eos_ids):
    config = {"auto_map": {auto_class: ["own.Own", None]}, "eos_token": "<|im_end|>"}
    write(tmp_path, {"qwen.tiktoken": small.rank_file([b"a"]), "tokenizer_config": config})
    vocab = detok.load(tmp_path)
    assert (len(vocab), list(vocab.eos_ids)) == (1 + len(eos_ids), eos_ids)


def test_a_rank_file_by_its_path_takes_only_the_listed_tokens(tmp_path):
    config = listed({1: ("<|endoftext|>", True)}) | {"pad_token": 0}
    write(tmp_path, {"ranks": small.rank_file([b"a"]), "tokenizer_config": config})
    vocab = detok.load(tmp_path / "ranks")
    assert (vocab.decode([0, 1], False), vocab.eos_ids) == ("a<|endoftext|>", {1})


def test_a_config_that_contradicts_a_rank_file_is_named(tmp_path):
    write(tmp_path, {"tokenizer.model": small.rank_file([b"a"]), "added_tokens": {"<x>": 0}})
    with pytest.raises(detok.LoadError, match=r"added_tokens\.json: the added token '<x>'"):
        detok.load(tmp_path)


@SENTENCEPIECE
def test_an_empty_token_is_not_added(tmp_path):
    files = {"tokenizer.model": sentencepiece_model(), "added_tokens": {"": PIECES}}
    vocab = detok.load(write(tmp_path, files))
    assert (vocab.kernel, len(vocab)) == ("table", PIECES)


def test_a_tekken_file_takes_the_configs_end_token(tmp_path):
    sizes = {"default_vocab_size": 20, "default_num_special_tokens": 20, "version": "v3"}
    files = {"tekken": {"config": sizes, "vocab": []}, "tokenizer_config": {"eos_token": "[INST]"}}
    assert detok.load(write(tmp_path, files)).eos_ids == {3}


@pytest.mark.parametrize(
    ("files", "eos_ids"),
    [
        ({}, set()),
        ({"tokenizer_config": {"eos_token": "<eos>"}}, {3}),
        ({"tokenizer_config": {"tokenizer_class": GPT2_CLASS}}, {6}),
        ({"tokenizer_config": {"tokenizer_class": GPT2_CLASS, "eos_token": None}}, set()),
        ({"tokenizer_config": {"eos_token": {"content": ""}}}, set()),
        ({"config": {"model_type": "qwen3_moe"}}, {6}),
        ({"tokenizer_config": {"extra_special_tokens": {"image_token": None}}}, set()),
        ({"special_tokens_map": {"eos_token": {"content": "<new>"}}}, {9}),
        ({"generation_config": {"eos_token_id": [3, 4]}, "config": {"eos_token_id": 5}}, {3, 4, 5}),
        ({"config": {"text_config": {"eos_token_id": 0}}}, {0}),
        ({"config": {"eos_token_id": -1}, "generation_config": {"eos_token_id": None}}, set()),
    ],
)
def test_end_tokens(tmp_path, files, eos_ids):
    vocab = detok.load(write(tmp_path, files | {"tokenizer": folders.tokenizer_json()}))
    assert vocab.eos_ids == pickle.loads(pickle.dumps(vocab)).eos_ids == eos_ids
    assert detok.load(tmp_path / "tokenizer.json").eos_ids == set()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("tokenizer_config", b'{"eos_token": ', "cut short"),
        ("tokenizer_config", b"[]", "expected a JSON object"),
        ("tokenizer_config", b'{"eos_token": 3}', "eos_token is 3"),
        ("tokenizer_config", b'{"eos_token": "\\ud800"}', "surrogates not allowed"),
        ("tokenizer_config", b'{"extra_special_tokens": "<x>"}', "not a list"),
        ("tokenizer_config", b'{"added_tokens_decoder": {"9": "<x>"}}', "needs a whole id"),
        ("tokenizer_config", json.dumps(listed({2**24: ("<x>", True)})).encode(), "the limit"),
        pytest.param("added_tokens", b'{"%s": 9}' % (b"x" * 70_000), "64 KiB", id="long token"),
        ("special_tokens_map", b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
        ("added_tokens", b'{"<x>": "9"}', "not a whole number"),
        ("generation_config", b'{"eos_token_id": ["</s>"]}', "not an id"),
        ("config", b"", "is empty"),
    ],
)
def test_a_damaged_config_is_named(tmp_path, name, content, cause):
    write(tmp_path, {"tokenizer": folders.tokenizer_json(), f"{name}.json": content})
    with pytest.raises(detok.LoadError, match=rf": {name}\.json: .*{cause}"):
        detok.load(tmp_path)


def test_subfolder(tmp_path):
    write(tmp_path, {"tokenizer.model": small.rank_file([b"outer"]), "added_tokens": {"<o>": 1}})
    write(
        tmp_path / "a/b", {"tokenizer.model": small.rank_file([b"in"]), "added_tokens": {"<i>": 1}}
    )
    assert detok.load(tmp_path, subfolder="a/b").decode([0, 1]) == "in<i>"
    assert detok.load(tmp_path, subfolder="").decode([0, 1]) == "outer<o>"
    with pytest.raises(detok.LoadError, match="no subfolder 'c'"):
        detok.load(tmp_path, subfolder="c")
    with pytest.raises(detok.LoadError, match="subfolder is only for"):
        detok.load(small.tokenizer(None), subfolder="a")
