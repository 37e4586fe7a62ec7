"""The fixed sample on which a new table must agree with its library's decode.

It holds a few ids of every kind that a rule treats apart, alone, in pairs and inside a character,
and every added token.
"""

import re
from collections.abc import Collection, Iterator
from itertools import compress, product

from detok._spec import TableSpec

# Everything that the clean-ups of WordPiece and transformers rewrite.
PHRASES = [
    phrase.encode()
    for phrase in ("a . b ? c ! d , e", "a ' b ' c", "a n't i 'm b 's c 've d 're", "i do not")
]
CHARACTERS = [character.encode() for character in "é中😀\ufffd▁"]
ODD_PIECES = [b"", b" ", b"  ", b"\n", b"\0", b"a", b" a", b"\x80", b"\xe4", b"\xff"]
LONGEST_WANTED = 4
WANTED = frozenset(ODD_PIECES).union(
    text[start : start + length]
    for text in PHRASES + CHARACTERS
    for start in range(len(text))
    for length in range(1, LONGEST_WANTED + 1)
)


def sample(table: TableSpec) -> Iterator[list[int]]:
    pieces = table.pieces
    found = compress(range(len(pieces)), map(WANTED.__contains__, pieces))
    wanted = [(pieces[id] or b"", id) for id in found]
    # A byte token and an ordinary one may have the same piece, and follow different rules.
    last_id, first_id = dict(wanted), dict(reversed(wanted))
    spread = [id for id in _spread(range(len(pieces)), 64) if pieces[id] is not None]
    kinds = {
        *(ids[piece] for ids in (first_id, last_id) for piece in ODD_PIECES if piece in ids),
        *_spread(spread, 3),
        *_spread(table.special_texts, 3),
        *_spread(table.first_forms, 3),
        *_spread(table.ends_character, 2),
        *_spread(table.keeps_start, 2),
    }
    yield from ([id] for id in sorted({*kinds, *spread}))
    yield from map(list, product(sorted(kinds), repeat=2))
    yield spread
    added = [id for id in (*table.special_texts, *table.added_texts) if pieces[id] is not None]
    yield from (added[at : at + 16] for at in range(0, len(added), 16))
    longest_piece = b"|".join(map(re.escape, sorted(last_id, key=len, reverse=True)))
    for phrase in PHRASES:
        yield [last_id[piece] for piece in re.findall(longest_piece, phrase) if piece]
    for character in CHARACTERS:
        run = [first_id[piece] for byte in character if (piece := bytes([byte])) in first_id]
        yield from (run, run[:-1], run[1:], run + run, run[:-1] + run)
        yield from ([*run[:1], id, *run[1:]] for id in sorted(kinds))


def _spread(ids: Collection[int], count: int) -> list[int]:
    """`count` of the ids, if there are any, evenly spaced from the first to the last."""
    ordered = ids if isinstance(ids, range) else list(ids)
    return [ordered[step * (len(ids) - 1) // (count - 1)] for step in range(count) if ids]
