"""Compiles the settings of a `tokenizers` decoder into a table.

A chain compiles if it has this shape, each part optional: steps that rewrite one token at a time;
ByteLevel or ByteFallback; Fuse; a Strip of one character from the start of the whole text.
"""

import re
from collections.abc import Callable, Collection, Sequence
from operator import methodcaller
from typing import Any

from detok._loaders._byte_level import byte_level_pieces
from detok._spec import TableSpec

Settings = dict[str, Any]
Rewrite = Callable[[str], str]
Tokens = Sequence[str | None]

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
    """The message names the part of the decoder that has no table form."""


def steps_of(decoder: Settings | None) -> list[Settings]:
    if decoder is None:
        return [{"type": "space-joining"}]
    if "decoders" not in decoder:
        return [decoder]
    return [step for inner in decoder["decoders"] for step in steps_of(inner)]


def compile_chain(steps: list[Settings], tokens: Tokens, plain: Collection[int] = ()) -> TableSpec:
    """Raises `NotCompilable` if a token's text can depend on its neighbours.

    ByteLevel leaves the tokens of `plain` as they are.
    """
    middle: list[Rewrite] = []
    first: list[Rewrite] = []  # for a text's first token
    to_bytes, is_fused, strip = None, False, b""
    for step in steps:
        kind, works_on_tokens = step["type"], not (is_fused or to_bytes)
        if kind == "Fuse":
            is_fused = True
        elif works_on_tokens and kind in ("ByteLevel", "ByteFallback"):
            to_bytes, is_fused = kind, kind == "ByteLevel"
        elif works_on_tokens and (rewrites := _rewrites(step)):
            middle.append(rewrites[0])
            first.append(rewrites[-1])
        elif is_fused and _is_short_strip(step) and not strip and first == middle:
            strip = step["content"].encode() * step["start"]
            if len(strip) > 1:  # the character could span several tokens
                raise NotCompilable("the Strip of a character that is not ASCII")
        else:
            raise NotCompilable(f"the {kind} step")

    def pieces_after(rewrites: list[Rewrite]) -> list[bytes | None]:
        texts = tokens
        for rewrite in rewrites:
            texts = [None if text is None else rewrite(text) for text in texts]
        if to_bytes == "ByteFallback":
            return [None if text is None else byte_of(text) or text.encode() for text in texts]
        if to_bytes is None:
            return [None if text is None else text.encode() for text in texts]
        pieces = byte_level_pieces(texts)
        for id in plain:
            pieces[id] = str(tokens[id]).encode()
        return pieces

    pieces = pieces_after(middle)
    if strip:
        firsts = [piece and piece.removeprefix(strip) for piece in pieces]
    else:
        firsts = [] if first == middle else pieces_after(first)
    forms = {id: form for id, form in enumerate(firsts) if form is not None and form != pieces[id]}
    if to_bytes and strip != b" " and not all(_can_differ(pieces[id], forms[id]) for id in forms):
        raise NotCompilable("a first token that differs and splits a character")
    has_fallback = to_bytes == "ByteFallback"
    empty = [id for id, piece in enumerate(pieces if has_fallback or strip else ()) if piece == b""]
    return TableSpec(
        pieces,
        first_forms=forms,
        # An empty token cuts an unfinished character off, as any other's first byte would.
        ends_character=empty if has_fallback else (),
        keeps_start=empty if strip else (),
        replace_each_byte=has_fallback,
    )


def _can_differ(piece: Any, first_form: bytes) -> bool:
    """Whether a table can hold both: they differ by a leading space, or are whole characters."""
    return piece == b" " + first_form or all(
        form.decode(errors="ignore").encode() == form for form in (piece, first_form)
    )


def _is_short_strip(step: Settings) -> bool:
    return bool(step["type"] == "Strip" and step["start"] <= 1 and step["stop"] == 0)


def _rewrites(step: Settings) -> list[Rewrite]:
    """The step's rewrite of a token, then that of the first token if it differs."""
    kind = step["type"]
    if kind == "space-joining":
        return [" ".__add__, str]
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


def byte_of(token: str) -> bytes:
    """The byte that a token such as <0x0A> stands for. Empty for any other token."""
    match = BYTE_TOKEN.fullmatch(token) if len(token) == 6 else None
    return bytes([int(match[1], 16)]) if match else b""
