"""GGUF files. tests/sources/llama_cpp compares real vocabularies with llama.cpp's own library."""

import struct
import tracemalloc

import pytest
import real_tokenizers as real
from differential import TEXT, assert_same, streamed, tokenizers_decode
from gguf_files import BYTE, CONTROL, END_CASES, NORMAL, UNKNOWN, UNUSED, USER_DEFINED, write_gguf

import detok

pytestmark = pytest.mark.needs("gguf")
TOKENS = {
    "<unk>": UNKNOWN,
    "<s>": CONTROL,
    "▁aĠ": NORMAL,
    "Ġb": NORMAL,
    "▁<Ġ>": USER_DEFINED,
    "[PAD5]": UNUSED,
    "<0xC3>": BYTE,
    "<0xa9>": BYTE,
    "<odd>": 99,
}
OTHER_VALUES = {
    "a.float": 0.5,
    "a.list": [1.0, 2.0],
    "a.nested": [["x"], ["y", "z"]],
    "a.text": "é",
}


def small_file(path, model="llama", **settings):
    return write_gguf(path, model, list(TOKENS), list(TOKENS.values()), **settings)


def header(entries, tensors=0, version=3):
    return b"GGUF" + struct.pack("<IQQ", version, tensors, entries)


def entry(key, kind, value):
    return struct.pack("<Q", len(key)) + key + struct.pack("<I", kind) + value


@pytest.mark.parametrize(
    ("model", "settings", "normal"),
    [
        ("llama", {}, [" aĠ", "Ġb"]),
        ("llama", {"big_endian": True, "other": OTHER_VALUES}, [" aĠ", "Ġb"]),
        ("gpt2", {"pre": "qwen2"}, ["▁aĠ", " b"]),
        ("gpt2", {"pre": "mmbert"}, [" aĠ", "Ġb"]),
        ("gpt2", {"pre": "soprano"}, ["▁aĠ", "Ġb"]),
    ],
)
def test_each_type_of_token(tmp_path, model, settings, normal):
    vocab = detok.load(small_file(tmp_path / "any name", model, **settings))
    expected = [b"<unk>", b"<s>", *map(str.encode, [*normal, "▁<Ġ>"]), b"", b"\xc3", b"\xa9", b""]
    assert list(map(vocab.token_bytes, range(len(vocab)))) == expected
    assert streamed(vocab, [0, 4, 6, 1, 5, 7], True) == "▁<Ġ>é"


@pytest.mark.parametrize(
    ("model", "setting", "text"),
    [
        ("llama", None, "aĠ aĠ"),
        ("llama", False, " aĠ aĠ"),
        ("t5", None, " aĠ aĠ"),
        ("t5", True, "aĠ aĠ"),
    ],
)
def test_the_first_space(tmp_path, model, setting, text):
    vocab = detok.load(small_file(tmp_path / "a.gguf", model, add_space_prefix=setting))
    assert streamed(vocab, [1, 5, 2, 2], True) == text
    assert streamed(vocab, [1, 2], False) == "<s> aĠ"


def test_a_real_vocabulary_decodes_as_its_tokenizer_json(tmp_path):
    tokenizer = real.live_tokenizer(real.GPT2)
    tokens = list(map(tokenizer.id_to_token, range(50257)))
    path = write_gguf(tmp_path / "a.gguf", "gpt2", tokens, [NORMAL] * 50256 + [CONTROL])
    options = {"special_ids": [50256], "text_ids": list(tokenizer.encode(TEXT).ids)}
    assert_same(detok.load(path), tokenizers_decode(tokenizer), range(50257), **options)


def test_tokens_are_normal_by_default_and_need_not_be_text(tmp_path):
    vocab = detok.load(write_gguf(tmp_path / "a.gguf", "gpt2", [b"<s>", b"\xff", "Ā?".encode()]))
    assert list(map(vocab.token_bytes, range(3))) == [b"<s>", b"\xff", b"\0?"]
    assert (vocab.decode([0]), vocab.eos_ids) == ("<s>", set())


def test_a_folder_gives_its_first_shard(tmp_path):
    small_file(tmp_path / "m-00001-of-00002.gguf", eos_token_id=1, eot_token_id=4, eom_token_id=0)
    for name in ("m-00002-of-00002.gguf", "mmproj-m.gguf", "m.mmproj-f16.gguf", "._m.gguf"):
        write_gguf(tmp_path / name, None, None)
    assert detok.load(tmp_path).eos_ids == {0, 1, 4}
    with pytest.raises(detok.LoadError, match="only the first shard"):
        detok.load(tmp_path / "m-00002-of-00002.gguf")


@pytest.mark.parametrize("case", END_CASES)
def test_end_tokens_are_those_of_llama_cpp(tmp_path, case):
    texts, settings, ends = END_CASES[case]
    vocab = detok.load(write_gguf(tmp_path / "a.gguf", "gpt2", texts.split(), **settings))
    assert vocab.eos_ids == set(map(texts.split().index, ends.split()))


def test_minimaxs_end_token(tmp_path):
    """Only newer releases of llama.cpp know it, so it is no case of tests/sources/llama_cpp."""
    assert detok.load(write_gguf(tmp_path / "a.gguf", "gpt2", ["a", "[e~["])).eos_ids == {1}


def test_a_config_adds_its_end_token(tmp_path):
    small_file(tmp_path / "a.gguf", eos_token_id=0)
    (tmp_path / "tokenizer_config.json").write_text('{"eos_token": "<s>"}')
    assert detok.load(tmp_path).eos_ids == {0, 1}


def test_weights_and_other_values_are_not_read(tmp_path):
    content = small_file(tmp_path / "a.gguf").read_bytes()
    (entries,) = struct.unpack_from("<Q", content, 16)
    with (tmp_path / "a.gguf").open("wb") as file:
        file.write(header(entries + 1) + entry(b"big", 9, struct.pack("<IQ", 0, 2**30)))
        file.seek(2**30, 1)
        file.write(content[24:])
        file.truncate(2**31)
    tracemalloc.start()
    try:
        assert detok.load(tmp_path).decode([2]) == "aĠ"
        assert tracemalloc.get_traced_memory()[1] < 2**21
    finally:
        tracemalloc.stop()


def test_a_file_cut_anywhere_in_its_metadata_is_refused(tmp_path):
    path = small_file(tmp_path / "a.gguf", other=OTHER_VALUES, chat_template="the end")
    content = path.read_bytes()
    for length in range(5, content.index(b"the end") + len("the end")):
        path.write_bytes(content[:length])
        with pytest.raises(detok.LoadError, match="cut short"):
            detok.load(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (header(0, version=1), "version 1"),
        (header(2**60), "cut short"),
        (header(0, tensors=2**60), "cut short"),
        (header(1) + struct.pack("<Q", 2**63), "cut short"),
        (header(1) + entry(b"a", 9, struct.pack("<IQ", 8, 2**62)), "cut short"),
        (header(1) + entry(b"a", 9, struct.pack("<IQ", 6, 2**62)), "cut short"),
        (header(1) + entry(b"a", 13, b""), "a value of type 13"),
        (header(1) + entry(b"a", 9, struct.pack("<IQ", 9, 1) * 2000), "nested too deeply"),
        (header(1) + entry(b"a", 9, struct.pack("<IQ", 9, 2**17) + bytes(12 << 17)), "limit of"),
        (header(1) + entry(b"tokenizer.ggml.tokens", 4, b""), "tokens is 0"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_a_damaged_file(tmp_path, content, cause):
    (tmp_path / "a.gguf").write_bytes(content + bytes(64))
    with pytest.raises(detok.LoadError, match=cause):
        detok.load(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("rwkv", ["a"]), "'rwkv' of this GGUF file is not supported"),
        (("llama", ["a", "b"], [NORMAL]), "2 tokens and 1 token types"),
        (("llama", ["a"], [BYTE]), "byte token 0"),
        (("llama", ["<0x+9>"], [BYTE]), "byte token 0"),
        (("llama", [1]), "first item of tokens"),
    ],
)
def test_a_vocabulary_that_cannot_be_followed(tmp_path, arguments, cause):
    with pytest.raises(detok.LoadError, match=cause):
        detok.load(write_gguf(tmp_path / "a.gguf", *arguments))
