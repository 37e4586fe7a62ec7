"""tiktoken: a live `Encoding`."""

from collections.abc import Mapping
from typing import Any

from detok._loaders._decodes import TiktokenDecode
from detok._loaders._errors import check_id
from detok._loaders._plan import Plan, holes_in, known_only, loaded_class, overridden
from detok._spec import TableSpec, WindowSpec

REASON = "its tokens are plain bytes"


def recognises(source: Any) -> bool:
    return isinstance(source, loaded_class("tiktoken", "Encoding"))


def plan(encoding: Any) -> Plan:
    import tiktoken

    # tiktoken's own README reads these two attributes, and nothing public lists the ids.
    special_ids = frozenset(encoding._special_tokens.values())
    ids = [*encoding._mergeable_ranks.values(), *special_ids]
    pieces = as_pieces({id: encoding.decode_single_token_bytes(id) for id in ids})
    specials = {id: (pieces[id] or b"").decode(errors="replace") for id in sorted(special_ids)}
    decode = TiktokenDecode(encoding, special_ids)
    # The encoder panics on a byte that has no token.
    can_encode = all(bytes([byte]) in encoding._mergeable_ranks for byte in range(256))
    found = Plan(
        description=f"tiktoken, {type(encoding).__name__} {encoding.name!r}",
        reason=REASON,
        table=TableSpec(pieces, specials),
        window=lambda: WindowSpec(decode, len(pieces), holes_in(pieces), specials),
        decode=known_only(decode, pieces),
        encode=encoding.encode_ordinary if can_encode else None,
        special_ids=special_ids,
        added=specials,
        eos_ids=eos_among(encoding._special_tokens),
    )
    reason = overridden(encoding, tiktoken.Encoding, "decode")
    return found.without_table(reason) if reason else found


def eos_among(special_tokens: Mapping[str, int]) -> frozenset[int]:
    """The one that tiktoken gives as `eot_token`."""
    return frozenset(int(id) for text, id in special_tokens.items() if text == "<|endoftext|>")


def as_pieces(tokens: Mapping[int, bytes]) -> list[bytes | None]:
    highest = max(tokens, default=-1)
    check_id(highest)
    pieces: list[bytes | None] = [None] * (highest + 1)
    for id, piece in tokens.items():
        pieces[id] = piece
    return pieces
