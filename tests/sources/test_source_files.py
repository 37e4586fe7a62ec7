"""Files as people bring them: ordinary ones load, and broken ones get a clear LoadError."""

import codecs
import gzip
import json
import pickle
import re
import subprocess
import sys
import tracemalloc

import pytest
import small_tokenizers as small
import tokenizers

import detok

JSON = json.dumps(small.document(small.BYTE_LEVEL), indent=1, ensure_ascii=False).encode()
RANKS = small.rank_file([b"a", b"b", b" c"])
HUGE_ID = json.dumps(small.document(None, {"a": 0, "b": 4_000_000_000})).encode()
SAVED_AS = {
    "plain": lambda content: content,
    "byte-order mark": lambda content: codecs.BOM_UTF8 + content,
    "CRLF": lambda content: content.replace(b"\n", b"\r\n"),
    "CR": lambda content: content.replace(b"\n", b"\r"),
    "blank lines": lambda content: b"\n\n\n" + content.replace(b"\n", b"\n \n"),
    "trailing spaces": lambda content: content.replace(b"\n", b" \t\n"),
    "no last newline": bytes.rstrip,
    "UTF-16": lambda content: content.decode().encode("utf-16"),
    "UTF-16 with no mark": lambda content: ("\n\n" + content.decode()).encode("utf-16-le"),
    "big-endian UTF-16": lambda content: content.decode().encode("utf-16-be"),
    "UTF-32": lambda content: content.decode().encode("utf-32"),
}
NO_MODEL = 'has no "model": give a tokenizer.json, .*folder, or .*AutoTokenizer'
BROKEN = {
    "empty": (b"", "is empty"),
    "blank": (codecs.BOM_UTF8 + b" \r\n", "is empty"),
    "cut JSON": (JSON[: len(JSON) // 2], "cut short"),
    "cut UTF-16": (JSON.decode().encode("utf-16")[:101], "cut short"),
    "cut ranks": (RANKS[:-4], "line 3.*cut short"),
    "LFS": (b"version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 9\n", "Git LFS"),
    "HTML": (b"\n<!DOCTYPE html>\n<html><title>404</title></html>", "HTML"),
    "HTML in UTF-16": ("<html></html>".encode("utf-16"), "HTML"),
    "binary": (bytes(range(256)), "not a tokenizer.json"),
    "config": (b'{"model_type": "llama", "max_length": 100000000}', NO_MODEL),
    "settings": (b'{"tokenizer_class": "GPT2Tokenizer"}', NO_MODEL),
    "bare vocabulary": (b'{"a": 0, "model": 1}', NO_MODEL),
    "generation settings": (b'{"bos_token_id": 1, "eos_token_id": 2}', NO_MODEL),
    "ids": (b"3198 11\n1212 318\n", "nothing but numbers"),
    "array": (b"[1, 2]", "not a tokenizer"),
    "bad JSON": (b'{"model": oops, "a": "a longer tail"}', "not valid at line 1, column 11"),
    "bad model": (b'{"model": {"type": "Nope"}}', "cannot read it"),
    "id as text": (JSON.replace(b'"b": 1', b'"b": "1"'), "cannot read it"),
    "no added id": (JSON.replace(b'"id":', b'"ID":'), 'needs a whole "id"'),
    "Latin-1": (JSON.replace("é".encode(), b"\xe9"), "is not UTF-8"),
    "GGUF": (b"GGUF\x03\0\0\0" + bytes(64), "GGUF file has no tokenizer"),
    "gzip": (gzip.compress(JSON), "compressed"),
    "weights": (b'\x02\0\0\0\0\0\0\0{"a":1}', "safetensors"),
    "vocab.txt": (b"[PAD]\n[UNK]\nthe\n", "not a tokenizer.json"),
    "deep": (b'{"decoder":' + b"[" * 200_000 + b"]" * 200_000 + b"}", "nested too deeply"),
    "deep tekken": (b'{"default_vocab_size":' + b"[" * 2_000_000, "nested too deeply"),
    "huge rank": (b"YQ== 0\nYg== 4000000000\n", "line 2.*4000000000 is past the limit"),
    "huge id": (HUGE_ID, "4000000000 is past the limit"),
    "negative rank": (b"YQ== -1\n", "line 1"),
    "id twice": (b"YQ== 0\nYg== 0\n", "line 2: id 0 is given to two tokens"),
    "bad base64": (b"YQ== 0\nY*== 1\n", "line 2.*not base64"),
    "long token": (small.rank_file([b"a", bytes(2**16 + 1)]), "limit"),
}


@pytest.mark.parametrize("way", SAVED_AS)
@pytest.mark.parametrize("content", [JSON, RANKS], ids=["json", "ranks"])
def test_ordinary_files_load_whatever_their_name(tmp_path, content, way):
    path = tmp_path / "mes modèles" / "Vocab été.MODEL"
    path.parent.mkdir()
    path.write_bytes(SAVED_AS[way](content))
    assert detok.load(path).decode([0, 1]) == detok.load(str(path)).decode([0, 1]) == "ab"


@pytest.mark.parametrize("case", BROKEN)
def test_a_broken_file_is_named_with_its_cause(tmp_path, case):
    content, cause = BROKEN[case]
    path = tmp_path / "the-file"
    path.write_bytes(content)
    with pytest.raises(detok.LoadError) as caught:
        detok.load(path)
    name, _, message = str(caught.value).partition(": ")
    assert name == str(path)
    assert "\n" not in message
    assert re.search(cause, message)


@pytest.mark.parametrize("pattern", [r"(?:\s|_)+", "(ab)+c*d*e*", "q?" * 9 + "(?:q|j)"])
@pytest.mark.parametrize("place", ["normalizer", "decoder"])
def test_a_small_file_may_have_any_regex(tmp_path, place, pattern):
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "special"], False)
    added = {"id": 1, "content": "<|averylongaddedtokenthatisnormalized|>", "normalized": True}
    document = small.document(small.FUSE, {"x": 0}) | {"added_tokens": [added | flags]}
    document[place] = {"type": "Replace", "pattern": {"Regex": pattern}, "content": " "}
    (tmp_path / "tokenizer.json").write_text(json.dumps(document))
    assert detok.load(tmp_path).decode([0, 1]) == "x" + added["content"]


def test_json_cut_anywhere_is_called_cut_short(tmp_path):
    path = tmp_path / "tokenizer.json"
    for length in range(1, 900):
        path.write_bytes(JSON[:length])
        with pytest.raises(detok.LoadError, match="cut short"):
            detok.load(path)


@pytest.mark.parametrize("case", ["huge rank", "huge id", "huge file"])
def test_limits_are_checked_before_a_big_allocation(tmp_path, case):
    path = tmp_path / "tokenizer.json"
    with path.open("wb") as file:
        file.write(BROKEN.get(case, [JSON])[0])
        if case == "huge file":
            file.truncate(2**30 + 1)
    tracemalloc.start()
    try:
        with pytest.raises(detok.LoadError, match="past the limit"):
            detok.load(path)
        assert tracemalloc.get_traced_memory()[1] < 2**21
    finally:
        tracemalloc.stop()


def test_version_2_needs_tokenizers_1(tmp_path):
    path = tmp_path / "tokenizer.json"
    if tokenizers.__version__.startswith("0."):
        path.write_bytes(JSON.replace(b'"1.0"', b'"2.0"'))
        with pytest.raises(detok.LoadError, match=r"version 2\.0.*pip install -U tokenizers"):
            detok.load(path)
    else:
        small.tokenizer(small.BYTE_LEVEL).save(str(path))
        assert json.loads(path.read_bytes())["version"] == "2.0"
        assert detok.load(path).decode([0, 1]) == "ab"


def test_a_folder_prefers_tokenizer_json(tmp_path):
    (tmp_path / "tokenizer.model").write_bytes(small.rank_file([b"ranks"]))
    assert detok.load(tmp_path).decode([0]) == "ranks"
    (tmp_path / "Tokenizer.JSON").write_bytes(JSON)
    assert detok.load(tmp_path).decode([0]) == "a"


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (["config.json"], "no tokenizer file"),
        (["vocab.json", "merges.txt"], "vocab.json.*AutoTokenizer"),
        (["vocab.txt"], "vocab.txt.*AutoTokenizer"),
        (["model-00002-of-00002.gguf", "mmproj-F16.gguf"], "GGUF.*first shard"),
        (["Q4.gguf", "Q8.gguf"], "several tokenizers"),
        (["a.tiktoken", "b.tiktoken"], "several tokenizers"),
    ],
)
def test_a_folder_with_no_clear_tokenizer(tmp_path, files, cause):
    for name in files:
        (tmp_path / name).write_bytes(RANKS)
    with pytest.raises(detok.LoadError, match=cause):
        detok.load(tmp_path)


def test_a_broken_config_beside_a_rank_file(tmp_path):
    (tmp_path / "tokenizer.model").write_bytes(RANKS)
    (tmp_path / "tokenizer_config.json").write_text('{"added_tokens_decoder": {"3": ')
    with pytest.raises(detok.LoadError, match=r"tokenizer_config\.json: the file is cut short"):
        detok.load(tmp_path)


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (RANKS, {"special_tokens": {"<s>": 1}}, "has id 1, which is b'b'"),
        (RANKS, {"special_tokens": {"<s>": -1}}, "negative"),
        (RANKS, {"special_tokens": {"<s>": 2**24}}, "past the limit"),
        (RANKS, {"special_tokens": {5: "<s>"}}, "each text to its id"),
        (RANKS, {"special_tokens": ["<s>"]}, "each text to its id"),
        (JSON, {"special_tokens": {"<s>": 999}}, "only for a tiktoken rank file"),
        (JSON, {"revision": "main"}, "only for a hub name"),
        (JSON, {"subfolder": "tokenizer"}, "only for a hub name or a folder"),
        (JSON, {"subfolder": 1}, "subfolder must be"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_options_are_never_passed_over(tmp_path, content, options, cause):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(detok.LoadError, match=cause):
        detok.load(tmp_path / "file", **options)


class Letters:
    calls = 0

    def decode(self, ids, skip_special_tokens=True):
        self.calls += 1
        return "".join(chr(97 + id) for id in ids)


def test_an_object_with_only_decode():
    source = Letters()
    vocab = detok.load(source)
    assert (vocab.kernel, len(vocab), source.calls) == ("window", 0, 0)
    assert pickle.loads(pickle.dumps(vocab)).decode([0, 1]) == "ab"
    assert detok.load(vocab) is vocab
    source.vocab_size = 2
    assert detok.load(source).decode([0, 2, 1]) == "ab"


@pytest.mark.parametrize("source", [None, 7, b"gpt2", ["a"], Letters, json.JSONDecoder()])
def test_a_source_of_the_wrong_type(source):
    with pytest.raises(detok.LoadError, match="expected a hub name") as caught:
        detok.load(source)
    assert isinstance(caught.value, TypeError)


def test_files_need_no_more_libraries_than_they_must(tmp_path):
    (tmp_path / "ranks").write_bytes(RANKS)
    (tmp_path / "model").write_bytes(b"\n\x05\n\x01a\x18\x02\x12\0")
    script = """if True:
        import sys
        for name in "tokenizers huggingface_hub tiktoken sentencepiece mistral_common".split():
            sys.modules[name] = None  # makes its import fail
        import detok._cli
        print(detok.load("ranks").decode([0, 2]))
        for file in ("ranks", "model"):
            detok._cli.main(["check", "-t", file])
    """
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert result.stdout.startswith(b"a c\n") and b"kernel     table" in result.stdout
    assert result.stderr.decode().splitlines() == [
        "detok: error: loading with its own library: it needs tiktoken: pip install tiktoken",
        "detok: error: model: it needs sentencepiece: pip install sentencepiece",
    ]
