"""Ids that make other detokenizers slow, found in the vocabulary under test."""

import functools
import itertools
import json
from dataclasses import dataclass, replace
from pathlib import Path

from contenders import TABLE, vocab
from corpus import BUILD, store
from workload import STOPS, Sample, shared_tokenizer

STRAY_BYTES = "Stray continuation bytes"
LONG_STOP = 100_000
CHARACTER = "中".encode()


@dataclass(frozen=True)
class Input:
    path: Path  # of the vocabulary
    cycle: list[int]
    head: tuple[int, ...] = ()
    tail: tuple[int, ...] = ()
    stops: tuple[str, ...] = ()
    one_update: bool = False

    def sample(self, count: int, length: int) -> Sample:
        """Each stream ends with a word, so that a peer with no flush lets go of its text."""
        tokenizer, cycle = shared_tokenizer(self.path), itertools.cycle(self.cycle)
        end = [*self.tail, *tokenizer.encode(" end", add_special_tokens=False).ids]
        streams = [[*self.head, *itertools.islice(cycle, length), *end] for _ in range(count)]
        texts = [tokenizer.decode(ids, skip_special_tokens=True) for ids in streams]
        return Sample(streams, texts, self.path)


def inputs(path: Path, prose: list[int]) -> dict[str, Input]:
    """An input that the vocabulary has no tokens for comes from `byte_vocabulary`."""
    ordinary = Input(path, prose)
    found = {
        "Prose": ordinary,
        # Two vocabularies, because fastokens refuses any that has an empty token.
        **_odd_tokens(byte_vocabulary(b"")),
        **_odd_tokens(byte_vocabulary(CHARACTER[1:] + CHARACTER[:1])),
        **_odd_tokens(path),
        "One update": replace(ordinary, one_update=True),
        f"Prose, {len(STOPS)} stop strings": replace(ordinary, stops=STOPS),
    }
    # Prose matches up to the stop's last character and falls back to nothing, again and again.
    # One repeated word stays a character short of a match throughout.
    word = shared_tokenizer(path).encode("the the", add_special_tokens=False).ids[-1:]
    for name, cycle in (("prose", prose), ("one word", word)):
        ids = list(itertools.islice(itertools.cycle(cycle), LONG_STOP))
        text = vocab(TABLE, path).decode(ids)
        ids_for_stop = next(
            count
            for count in range(1000, LONG_STOP + 1, 1000)
            if len(vocab(TABLE, path).decode(ids[:count])) >= LONG_STOP
        )
        found[f"Near matches of a long stop: {name}"] = Input(
            path, ids[:ids_for_stop], stops=(text[: LONG_STOP - 1] + "\0",)
        )
    return found


@functools.cache
def token_ids(path: Path) -> dict[bytes, int]:
    """The id for the bytes of each token."""
    loaded, tokenizer = vocab(TABLE, path), shared_tokenizer(path)
    known = (id for id in range(len(loaded)) if tokenizer.id_to_token(id) is not None)
    return {loaded.token_bytes(id): id for id in known}


def _odd_tokens(path: Path) -> dict[str, Input]:
    loaded, ids = vocab(TABLE, path), token_ids(path)

    def spell(piece: bytes) -> list[int]:
        parts = [piece] if piece in ids else [bytes([byte]) for byte in piece]
        return [ids[part] for part in parts] if all(part in ids for part in parts) else []

    specials = (id for id in ids.values() if not loaded.decode([id]) and loaded.decode([id], False))
    cycles = {
        STRAY_BYTES: spell(CHARACTER[1:2]),
        "Lead bytes that never finish": spell(CHARACTER[:1]),
        "Real U+FFFD": spell("\ufffd".encode()),
        "Skipped special tokens": list(itertools.islice(specials, 1)),
        "Empty tokens": spell(b""),
        "Unknown ids": [2**24],
    }
    found = {name: Input(path, cycle) for name, cycle in cycles.items() if cycle}
    for piece, id in ids.items():
        end = piece[: len(piece) - len(piece.lstrip(bytes(range(0x80, 0xC0))))]
        start = piece[len(end) :]
        if end and spell(start) and spell(end) and _is_one_character(start + end):
            straddling = Input(path, [id], tuple(spell(start)), tuple(spell(end)))
            return found | {"Tokens that end inside a character": straddling}
    return found


def _is_one_character(piece: bytes) -> bool:
    text = piece.decode(errors="ignore")
    return len(text) == 1 and text.encode() == piece


@functools.cache
def byte_vocabulary(extra: bytes) -> Path:
    """A ByteLevel tokenizer.json with every byte, the `extra` token and a special one."""
    shown = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in shown]
    letter = {byte: chr(byte) for byte in shown} | {b: chr(256 + n) for n, b in enumerate(hidden)}
    pieces = [*(bytes([byte]) for byte in range(256)), extra]
    tokens = ["".join(map(letter.__getitem__, piece)) for piece in pieces]
    options = dict.fromkeys(["add_prefix_space", "trim_offsets"], False) | {"use_regex": True}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    document = {
        "version": "1.0",
        "added_tokens": [{"id": len(tokens), "content": "<|end|>", "special": True, **flags}],
        "pre_tokenizer": {"type": "ByteLevel", **options},
        "decoder": {"type": "ByteLevel", **options},
        "model": {"type": "BPE", "vocab": {t: id for id, t in enumerate(tokens)}, "merges": []},
    }
    path = BUILD / f"bytes-{extra.hex()}.json"
    store(path, json.dumps(document).encode())
    return path
