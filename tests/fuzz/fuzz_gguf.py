"""Fuzzes the GGUF reader. Takes libFuzzer's flags: python fuzz_gguf.py -runs=100000

Any input must load as a vocabulary no larger than the file, or get a LoadError.
"""

import io
import struct
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["detok"]):
    from detok import LoadError
    from detok._loaders._config import ModelConfig
    from detok._loaders._content import TokenizerFile
    from detok._loaders._plan import settle
    from detok._loaders.sources import _gguf


def string(data):
    return struct.pack("<Q", len(data)) + data


def entry(key, kind, value):
    return string(b"tokenizer.ggml." + key) + struct.pack("<I", kind) + value


def written(model, tokens, types):
    count = len(tokens)
    return b"".join(
        [
            b"GGUF" + struct.pack("<IQQ", 3, 0, 4),
            entry(b"model", 8, string(model)),
            entry(b"tokens", 9, struct.pack("<IQ", 8, count) + b"".join(map(string, tokens))),
            entry(b"token_type", 9, struct.pack(f"<IQ{count}i", 5, count, *types)),
            entry(b"eos_token_id", 4, bytes(4)),
        ]
    )


VALID = written(b"llama", [b"<s>", "▁a".encode(), b"<0x0A>"], [3, 1, 6])


def load(content):
    """Unlike `detok.load`, this lets any error but a LoadError out as it is."""
    file = TokenizerFile(io.BytesIO(content), Path("fuzzed.gguf"))
    try:
        if not file.starts_with(_gguf.START):
            return None
        vocab = settle(_gguf.file_plan(file, ModelConfig())).vocab
    except (LoadError, RecursionError):  # `load` reports arrays that are nested too deeply
        return None
    assert len(vocab.decode(range(len(vocab)), False)) + 8 * len(vocab) < len(content)
    return vocab


def one_input(data):
    load(b"GGUF" + data)
    load(VALID[:16] + data)
    damaged = bytearray(VALID)
    for place, byte in zip(data[::2], data[1::2], strict=False):
        damaged[4 + place % (len(VALID) - 4)] = byte
    load(bytes(damaged))
    tokens = data.split(b"\n")
    types = [1 + len(token) % 4 for token in tokens]
    vocab = load(written(b"gpt2" if len(data) % 2 else b"llama", tokens, types))
    assert len(vocab) == len(tokens)
    for id, kind in enumerate(types):
        assert kind == 1 or vocab.token_bytes(id) == tokens[id]


if __name__ == "__main__":
    atheris.Setup(sys.argv, one_input)
    atheris.Fuzz()
