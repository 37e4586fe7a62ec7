"""Compiles the settings of a `tokenizers` decoder into a table.

A chain compiles if it has this shape, each part optional: steps that rewrite one token at a time;
ByteLevel or ByteFallback; Fuse; a Strip of one character from the start of the whole text.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import starmap
from operator import methodcaller
from typing import Any

from detok._loaders._byte_level import byte_level_pieces
from detok._spec import TableSpec

Settings = dict[str, Any]
Rewrite = Callable[[str], str]

# Rust's integer parser takes a plus sign, so <0x+9> is a byte too.
BYTE_TOKEN = re.compile(r"<0x([0-9a-fA-F+][0-9a-fA-F])>")
WORDPIECE_CLEANUP = [
    *((" " + mark, mark) for mark in ".?!,"),
    (" ' ", "'"),
    (" n't", "n't"),
    (" 'm", "'m"),
    (" do not", " don't"),
    *((" " + ending, ending) for ending in ("'s", "'ve", "'re")),
]
NEEDS_CLEANUP = re.compile("|".join(re.escape(old) for old, _ in WORDPIECE_CLEANUP))


class NotCompilable(Exception):
    """The message says why, as a clause."""


@dataclass
class Chain:
    name: str
    middle: list[Rewrite] = field(default_factory=list)
    first: list[Rewrite] = field(default_factory=list)
    """The rewrites of a text's first token."""

    byte_level: bool = False
    byte_fallback: bool = False
    fused: bool = False
    strip: bytes = b""

    def table(self, tokens: Sequence[str | None]) -> TableSpec:
        pieces = self._pieces(tokens, self.middle)
        firsts = pieces if self.first == self.middle else self._pieces(tokens, self.first)
        if self.strip:
            firsts = [piece and piece.removeprefix(self.strip) for piece in pieces]
        others = () if firsts is pieces else enumerate(firsts)
        first_forms = {id: form for id, form in others if form is not None and form != pieces[id]}
        forms = ((pieces[id] or b"", form) for id, form in first_forms.items())
        may_clash = (self.byte_level or self.byte_fallback) and self.strip != b" "
        if may_clash and not all(starmap(_can_differ, forms)):
            raise NotCompilable(
                f"its {self.name} decoder, which splits characters and treats the first token "
                "apart, has no table form"
            )
        empty = []
        if (self.byte_fallback or self.strip) and b"" in pieces:
            empty = [id for id, piece in enumerate(pieces) if piece == b""]
        return TableSpec(
            pieces,
            first_forms=first_forms,
            # An empty token cuts an unfinished character off, as any other's first byte would.
            ends_character=empty if self.byte_fallback else (),
            keeps_start=empty if self.strip else (),
            replace_each_byte=self.byte_fallback,
        )

    def fallback_byte(self, token: str) -> int | None:
        """The byte that a token stands for in the middle of a text, if it is a byte token."""
        for rewrite in self.middle:
            token = rewrite(token)
        match = BYTE_TOKEN.fullmatch(token)
        return int(match[1], 16) if match and self.byte_fallback else None

    def _pieces(self, tokens: Sequence[str | None], rewrites: list[Rewrite]) -> list[bytes | None]:
        for rewrite in rewrites:
            tokens = [None if token is None else rewrite(token) for token in tokens]
        if self.byte_level:
            return byte_level_pieces(tokens)
        to_bytes = _byte_or_text if self.byte_fallback else str.encode
        return [None if token is None else to_bytes(token) for token in tokens]


def compile_chain(decoder: Settings | None) -> Chain:
    """Raises `NotCompilable` if a token's text can depend on its neighbours."""
    if decoder is None:
        return Chain("space-joining", middle=[" ".__add__])
    steps = list(_flatten(decoder))
    chain = Chain(" + ".join(step["type"] for step in steps) or "empty")
    for step in steps:
        works_on_tokens = not (chain.fused or chain.byte_fallback)
        if step["type"] == "Fuse":
            chain.fused = True
        elif chain.fused and _strips_start(chain, step):
            chain.strip = step["content"].encode() * step["start"]
        elif works_on_tokens and step["type"] == "ByteLevel":
            chain.byte_level = chain.fused = True
        elif works_on_tokens and step["type"] == "ByteFallback":
            chain.byte_fallback = True
        elif works_on_tokens and (rewrites := _rewrites(step)):
            chain.middle.append(rewrites[0])
            chain.first.append(rewrites[-1])
        else:
            raise NotCompilable(
                f"the {step['type']} step of its {chain.name} decoder has no table form"
            )
    return chain


def _flatten(settings: Settings) -> Iterator[Settings]:
    if "decoders" not in settings:
        yield settings
    for step in settings.get("decoders", ()):
        yield from _flatten(step)


def _can_differ(piece: bytes, first_form: bytes) -> bool:
    """Whether a table can hold both: they differ by a leading space, or are whole characters."""
    return piece == b" " + first_form or all(
        form.decode(errors="ignore").encode() == form for form in (piece, first_form)
    )


def _is_short_strip(step: Settings) -> bool:
    return bool(step["type"] == "Strip" and step["start"] <= 1 and step["stop"] == 0)


def _strips_start(chain: Chain, step: Settings) -> bool:
    # Only an ASCII character can be stripped by a table: a wider one could span several tokens.
    return (
        _is_short_strip(step)
        and step["content"].isascii()
        and not chain.strip
        and chain.first == chain.middle
    )


def _rewrites(step: Settings) -> list[Rewrite]:
    """The step's rewrite of a token, then that of the first token if it differs."""
    kind = step["type"]
    if kind == "Replace" and step["pattern"].get("String"):
        return [methodcaller("replace", step["pattern"]["String"], step["content"])]
    if kind == "Metaspace":
        forms = [" "] if step["prepend_scheme"] == "never" else [" ", ""]
        return [methodcaller("replace", step["replacement"], form) for form in forms]
    if kind == "WordPiece":
        prefix, tidy = step["prefix"], _clean_up if step["cleanup"] else str

        def join(token: str) -> str:
            return tidy(token.removeprefix(prefix) if token.startswith(prefix) else " " + token)

        return [join, tidy]
    if _is_short_strip(step):
        return [lambda token: token.removeprefix(step["content"] * step["start"])]
    return []


def _clean_up(token: str) -> str:
    for old, new in WORDPIECE_CLEANUP if NEEDS_CLEANUP.search(token) else ():
        token = token.replace(old, new)
    return token


def _byte_or_text(token: str) -> bytes:
    match = BYTE_TOKEN.fullmatch(token) if len(token) == 6 else None
    return bytes([int(match[1], 16)]) if match else token.encode()
