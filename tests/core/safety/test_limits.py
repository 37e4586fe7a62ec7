"""Each limit gives a quick refusal that names it, in a process with capped memory and time."""

import json
import pickle
import re
import struct
import subprocess
import sys
import zlib

import pytest

import detok

pytestmark = [
    pytest.mark.memory_cap,
    pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's"),
]

CAPPED = """
import itertools, resource, sys
import detok, detok._cli
with open("/proc/self/statm") as statm:
    cap = int(statm.read().split()[0]) * resource.getpagesize() + 2**29
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
vocab = detok.Vocab([b"a" * 2**16])
try:
    eval(sys.argv[1])
except (ValueError, MemoryError, detok.LoadError) as error:
    print(type(error).__name__, error)
"""


def capped(call, **options):
    command = [sys.executable, "-c", CAPPED, call]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    return done.stdout + done.stderr


@pytest.mark.parametrize(
    ("call", "refusal"),
    [
        ("detok.Vocab(itertools.repeat(b'a'))", "highest token id is 16777215"),
        ("detok.Vocab([b'a' * 2**20] * 10**5)", "64 KiB"),
        ("detok.Detokenizer(vocab, stop='a' * 2**27)", "1 MiB"),
        ("detok.Detokenizer(vocab, stop=['a' * 2**20] * 10**6)", "1 MiB"),
        ("detok.Detokenizer(vocab, stop=map(str, itertools.count()))", "1 MiB"),
        ("detok.Detokenizer(vocab, stop=('a' * 2**20 + str(n) for n in range(9999)))", "1 MiB"),
        ("detok.Vocab([b'a' * 2**16] * 10**5)", "MemoryError"),
        ("vocab.decode([0] * 10**5)", "MemoryError"),
        ("vocab.decode(range(10**18))", "MemoryError"),
    ],
)
def test_too_much_in_a_call(call, refusal):
    output = capped(call)
    assert refusal in output and "Traceback" not in output


def word_level(vocab):
    return json.dumps({"model": {"type": "WordLevel", "vocab": vocab, "unk_token": "a"}})


@pytest.mark.parametrize(
    ("content", "refusal"),
    [
        ("YQ== 0\nYg== 4000000000\n", "4000000000 is past the limit"),
        (word_level({"a": 0, "b": 4_000_000_000}), "4000000000 is past the limit"),
        ("YWFh" * 30_000 + " 0\n", "64 KiB"),
        (word_level({"a": 0, "b" * 70_000: 1}), "64 KiB"),
    ],
    ids=["rank", "id", "ranked token", "token"],
)
def test_too_much_in_a_file(tmp_path, content, refusal):
    (tmp_path / "tokenizer.model").write_text(content)
    output = capped("detok.load('tokenizer.model')", cwd=tmp_path)
    assert output.startswith("LoadError") and refusal in output


# A CPU limit, unlike a clock, does not depend on how busy the machine is.
SMALL_FILE_CAPS = """
import pickle, resource, signal
import detok, tokenizers
with open("/proc/self/statm") as statm:
    cap = int(statm.read().split()[0]) * resource.getpagesize() + 500 * 10**6
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
signal.setitimer(signal.ITIMER_PROF, 2)
try:
    with open("tokenizer.json", "rb") as file:
        vocab = pickle.load(file) if file.peek()[0] == 0x80 else detok.load(".")
    print(len(vocab), "ids")
except (detok.LoadError, pickle.UnpicklingError) as error:
    print(error)
"""
GROWING = {"type": "Replace", "pattern": {"String": "a"}, "content": "a" * 1000}
LIGATURE = {"type": "Replace", "pattern": {"String": " "}, "content": "\ufdfa"}
DOUBLING = [
    {"type": "Replace", "pattern": {"Regex": "(?=)"}, "content": "a"},
    {"type": "BPEDecoder", "suffix": ""},
]
FLAGS = dict.fromkeys(["single_word", "lstrip", "rstrip", "special"], False)
ADDED = [{"id": 1, "content": "aa", "normalized": True, **FLAGS}]


def tokenizer_json(id=0, **fields):
    model = {"type": "WordLevel", "vocab": {"a": id}, "unk_token": "a"}
    return json.dumps({"version": "1.0", "added_tokens": [], "model": model, **fields}).encode()


def decoders(steps):
    return tokenizer_json(decoder={"type": "Sequence", "decoders": steps})


def normalizers(steps, *texts, **fields):
    added = [{**ADDED[0], "id": id, "content": text} for id, text in enumerate(texts, 1)]
    normalizer = {"type": "Sequence", "normalizers": steps}
    return tokenizer_json(normalizer=normalizer, added_tokens=added, **fields)


def replacing(pattern):
    return {"type": "Replace", "pattern": {"Regex": pattern}, "content": "x"}


def decoding(step, *texts):
    added = [{**ADDED[0], "id": id, "content": text} for id, text in enumerate(texts, 1)]
    return tokenizer_json(decoder=step, added_tokens=added)


def tekken(size):
    config = {"default_vocab_size": size, "default_num_special_tokens": size, "version": "v3"}
    return json.dumps({"config": config, "vocab": []}).encode()


def inflating_pickle(level, count):
    """Some tens of kB that inflate to `count` lists, the costliest JSON for its length."""
    unpickle, (number, kind, _) = detok.Vocab([]).__reduce__()
    data = zlib.compress(b'{"pieces":[' + b"[]," * count + b"[]]}", level)

    class Stored:
        def __reduce__(self):
            return unpickle, (number, kind, data)

    return pickle.dumps(Stored())


SMALL_FILES = {
    "unnamed special tokens": (tekken(2**24), "past the limit"),
    "the most unnamed special tokens": (tekken(2**16), "65536 ids"),
    "growing decoder": (decoders([GROWING] * 4), "past the limit"),
    "doubling regex": (decoders(DOUBLING[:1] * 40), "past the limit"),
    "doubling suffix": (decoders(DOUBLING[1:] * 40), "past the limit"),
    "the most growth": (decoders([GROWING]), "1 ids"),
    "growing normalizer": (normalizers([GROWING] * 4, "aa"), "past the limit"),
    "many growing tokens": (
        normalizers([GROWING] * 2, *(f"aaa{n}" for n in range(10))),
        "lengthen",
    ),
    "the most normalized": (normalizers([GROWING], *(f"{n:a<60}" for n in range(17))), "18 ids"),
    "growing prefix": (
        normalizers([{"type": "Prepend", "prepend": "a" * 1000}, GROWING, GROWING], "b"),
        "lengthen",
    ),
    "growing ligature": (normalizers([LIGATURE, {"type": "NFKD"}] * 25, "b c"), "lengthen"),
    "growth with a stray field": (normalizers([GROWING | {"decoders": []}] * 3, "aa"), "lengthen"),
    # Each of these spellings is read by tokenizers 0.x or by 1.0, and refused by the other.
    "growing steps as lists": (
        normalizers([[{"String": "a"}, "a" * 1000]] * 4, "aa"),
        "lengthen|cannot read",
    ),
    "a type as an object": (
        normalizers([LIGATURE, {"type": {"NFKD": None}}] * 25, "b c"),
        "lengthen|cannot read",
    ),
    "a usual regex": (
        normalizers(
            [{"type": "NFKC"}, replacing(r"\s{2,}|[\n\r\t]")],
            *(f"<extra_id_{n}>" for n in range(100)),
        ),
        "101 ids",
    ),
    "a repeated group on short tokens": (decoding(replacing("(ab)+"), "<|endoftext|>"), "2 ids"),
    "one far id": (tokenizer_json(2**24 - 1), "past the limit"),
    "one far rank": (b"YQ== 16777215\n", "past the limit"),
    "the farthest id": (tokenizer_json(2**20, decoder={"type": "Fuse"}), "1048577 ids"),
    "the farthest id, with first forms": (tokenizer_json(2**20), "1048577 ids"),
    "the farthest id, in a window": (tokenizer_json(2**20, decoder=DOUBLING[0]), "1048577 ids"),
    "the farthest rank": (b"YQ== 1048576\n", "1048577 ids"),
    "GGUF entries": (b"GGUF" + struct.pack("<IQQ", 3, 0, 2**40) + bytes(4000), "cut short"),
    "inflating pickle": (lambda: inflating_pickle(9, 20_000_000), "damaged"),
    "the most inflation": (lambda: inflating_pickle(1, 2_000_000), "damaged"),
}


def load_under_caps(folder):
    command = [sys.executable, "-c", SMALL_FILE_CAPS]
    done = subprocess.run(command, capture_output=True, text=True, cwd=folder)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("case", SMALL_FILES)
def test_a_small_file_costs_little(tmp_path, case):
    content, outcome = SMALL_FILES[case]
    (tmp_path / "tokenizer.json").write_bytes(content() if callable(content) else content)
    assert re.search(outcome, load_under_caps(tmp_path))


RANKS, FAR_TOKEN = b"YQ== 0\n", {2**24 - 1: {"content": "<far>"}}


@pytest.mark.parametrize(
    ("content", "config", "outcome"),
    [
        (RANKS, {"added_tokens_decoder": FAR_TOKEN}, "past the limit"),
        (tokenizer_json(), {"added_tokens_decoder": FAR_TOKEN}, "2 ids"),
        (tokenizer_json(), {"tokenizer_class": "T5Tokenizer", "extra_ids": 2**24}, "not from 0 to"),
        (tokenizer_json(), {"tokenizer_class": "T5Tokenizer", "extra_ids": 4096}, "4097 ids"),
    ],
    ids=["far rank", "far id", "too many sentinels", "the most sentinels"],
)
def test_a_small_config_costs_little(tmp_path, content, config, outcome):
    (tmp_path / "tokenizer.json").write_bytes(content)
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    assert outcome in load_under_caps(tmp_path)


def test_too_big_a_file(tmp_path):
    with (tmp_path / "tokenizer.json").open("wb") as file:
        file.write(b'{"version": "1.0"' + b" " * 10_000)
        file.truncate(2**30 + 1)
    output = capped("detok.load('tokenizer.json')", cwd=tmp_path)
    assert output.startswith("LoadError") and "1 GiB" in output


def test_a_line_of_input_that_never_ends(tmp_path):
    (tmp_path / "ranks").write_text("YQ== 0\n")
    endless = [sys.executable, "-c", "while True: print('0 ' * 10**5, end='')"]
    with subprocess.Popen(endless, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as writer:
        call = "detok._cli.main(['decode', '-t', 'ranks'])"
        output = capped(call, cwd=tmp_path, stdin=writer.stdout)
    assert output.startswith("detok: error: line 1") and "64 MiB" in output


def test_too_much_metadata_in_a_gguf_file(tmp_path):
    with (tmp_path / "model.gguf").open("wb") as file:
        file.write(b"GGUF" + struct.pack("<IQQQ", 3, 0, 1, 2**30))
        file.truncate(2**31)
    output = capped("detok.load('model.gguf')", cwd=tmp_path)
    assert output.startswith("LoadError") and "1 GiB" in output
