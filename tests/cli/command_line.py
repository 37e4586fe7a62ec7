"""Runs the `detok` command, and makes small tokenizer files that need no network."""

import contextlib
import functools
import io
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from real_tokenizers import scratch_folder

import detok
from detok._cli import main

COMMAND = [sys.executable, "-m", "detok"]
END_OF_TEXT = 256
PATIENCE_SECONDS = 60  # only a hang takes this long

_BYTE_LEVEL = {
    "type": "ByteLevel",
    "add_prefix_space": False,
    "trim_offsets": True,
    "use_regex": True,
}


class Result(NamedTuple):
    status: int
    out: str
    err: str


def environment(**changes):
    """Makes a child process import the detok under test. None removes a variable."""
    paths = [str(Path(detok.__file__).parents[1]), os.environ.get("PYTHONPATH")]
    variables = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, paths)), **changes}
    return {name: value for name, value in variables.items() if value is not None}


def run_here(*arguments):
    """Runs the command in this process, which is quick."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as exit:
            status = exit.code
    return Result(status, out.getvalue(), err.getvalue())


def run_process(*arguments, input=b"", **variables):
    done = subprocess.run(
        [*COMMAND, *arguments],
        input=input,
        capture_output=True,
        env=environment(**variables),
        timeout=PATIENCE_SECONDS,
    )
    return Result(done.returncode, done.stdout.decode(), done.stderr.decode())


def ids_of(text):
    """One line of input that spells the text in `byte_tokenizer`."""
    return " ".join(map(str, text.encode())) + "\n"


def write_tokenizer(tokens, decoder, special=()):
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    vocab = {token: id for id, token in enumerate([*tokens, *special])}
    document = {
        "version": "1.0",
        "added_tokens": [
            {"id": vocab[token], "content": token, "special": True, **flags} for token in special
        ],
        # With a ByteLevel pre-tokenizer, tokenizers 1.0 ignores any other decoder.
        "pre_tokenizer": _BYTE_LEVEL if decoder == _BYTE_LEVEL else None,
        "normalizer": None if decoder == _BYTE_LEVEL else {"type": "ByteLevel"},
        "decoder": decoder,
        "model": {"type": "BPE", "vocab": vocab, "merges": []},
    }
    path = Path(tempfile.mkdtemp(dir=scratch_folder()), "tokenizer.json")
    path.write_text(json.dumps(document), encoding="utf-8")
    return str(path)


@functools.cache
def byte_tokenizer(pattern=None, replacement=""):
    """A ByteLevel tokenizer.json whose ids are the bytes, then `END_OF_TEXT`.

    A pattern is replaced in the whole decoded text, which puts the file on the window kernel.
    """
    as_themselves = {*range(33, 127), *range(161, 173), *range(174, 256)}
    shifted = map(chr, range(256, 512))
    tokens = [chr(byte) if byte in as_themselves else next(shifted) for byte in range(256)]
    decoder = _BYTE_LEVEL
    if pattern:
        replace = {"type": "Replace", "pattern": {"Regex": pattern}, "content": replacement}
        decoder = {"type": "Sequence", "decoders": [decoder, replace]}
    return write_tokenizer(tokens, decoder, special=["<|end|>"])
