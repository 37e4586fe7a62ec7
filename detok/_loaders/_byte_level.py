"""The ByteLevel alphabet, which writes each byte as one printable character."""

import codecs
from collections.abc import Sequence

_UNPRINTABLE = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
ALPHABET = "".join(
    chr(256 + _UNPRINTABLE.index(byte) if byte in _UNPRINTABLE else byte) for byte in range(256)
)
_BYTES = {ord(character): byte for byte, character in enumerate(ALPHABET)}
# NUL separates the joined tokens, so this map leaves out the character for byte 0.
_JOINED = codecs.charmap_build("\0" + ALPHABET[1:])
_QUESTION_MARK = ord("?")


def byte_level_pieces(tokens: Sequence[str | None]) -> list[bytes | None]:
    """Each token's bytes; its own UTF-8 if it has a character outside the alphabet."""
    # For speed, one call converts them all. It writes "?" for a character that it cannot map,
    # so each token with a "?" is then converted alone.
    joined = "\0".join(["?" if token is None else token for token in tokens])
    pieces = codecs.charmap_encode(joined, "replace", _JOINED)[0].split(b"\0")
    if len(pieces) != len(tokens):
        return list(map(_piece, tokens))
    pairs = zip(tokens, pieces, strict=True)
    return [_piece(token) if _QUESTION_MARK in piece else piece for token, piece in pairs]


def _piece(token: str | None) -> bytes | None:
    if token is None:
        return None
    try:
        return codecs.charmap_encode(token, "strict", _BYTES)[0]
    except UnicodeEncodeError:
        return token.encode(errors="surrogateescape")
