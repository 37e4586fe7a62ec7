"""Fuzzes the loaders' own parsers. Takes libFuzzer's flags: python fuzz_rank_file.py -runs=100000

Any input must be read correctly or get a LoadError.
"""

import base64
import contextlib
import json
import sys

import atheris

with atheris.instrument_imports(include=["detok"]):
    from detok import LoadError
    from detok._loaders import _config
    from detok._loaders._byte_level import ALPHABET, byte_level_pieces
    from detok._loaders.sources import _tiktoken


def rank_file(data):
    for piece, id in _tiktoken.parse_ranks(data).items():
        assert 0 <= id < 2**24
        assert len(piece) < len(data)


def written_rank_file(data):
    ranks = {piece: id for id, piece in enumerate(data.split(b"\0"))}
    lines = [b"%s %d" % (base64.b64encode(piece) or b"=", id) for piece, id in ranks.items()]
    try:
        assert _tiktoken.parse_ranks(b"\r\n".join(lines)) == ranks
    except LoadError as error:
        raise AssertionError("a valid file was refused") from error


def config(data):
    try:
        settings = {"added_tokens_decoder": json.loads(data)}
    except (ValueError, RecursionError):
        return
    for id, token in _config.listed_tokens(settings).items():
        assert 0 <= id < 2**24
        assert isinstance(token.content, str)


def byte_level(data):
    tokens = data.decode(errors="ignore").split("\n")
    for token, piece in zip(tokens, byte_level_pieces(tokens), strict=True):
        in_alphabet = set(token) <= set(ALPHABET)
        assert piece == (bytes(map(ALPHABET.index, token)) if in_alphabet else token.encode())


def one_input(data):
    for target in (rank_file, written_rank_file, config, byte_level):
        with contextlib.suppress(LoadError):
            target(data)


if __name__ == "__main__":
    atheris.Setup(sys.argv, one_input)
    atheris.Fuzz()
