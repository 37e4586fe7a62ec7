"""Each limit gives a quick refusal that names it, in a process with capped memory and time."""

import json
import subprocess
import sys

import pytest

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
