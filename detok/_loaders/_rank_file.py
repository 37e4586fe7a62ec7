"""tiktoken rank files: a line for each token, with its bytes in base64 and its id."""

import binascii
import operator
import re
from collections.abc import Mapping
from typing import Any

from detok._kernels._spec import TableSpec
from detok._loaders import _tiktoken
from detok._loaders._errors import LoadError, SourceTypeError, check_id
from detok._loaders._plan import Plan

FIRST_LINE = re.compile(rb"\s*+[A-Za-z0-9+/=]++[ \t]++-?[0-9]++[ \t]*+([\r\n]|\Z)")
# The file does not hold its pattern. Any one that covers all text gives ids to check with.
SPLIT_PATTERN = r" ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+"

AddedTokens = list[tuple[int, str, bool]]
"""The id, the text, and whether it is special."""


def plan(content: bytes, added: AddedTokens) -> Plan:
    if not re.search(rb"[^\s0-9]", content):  # four digits are valid base64
        raise LoadError("this file has nothing but numbers: it is not a tokenizer")
    ranks = parse_ranks(content)
    tokens = {id: piece for piece, id in ranks.items()}
    extra: dict[int, str] = {}
    for id, text, _ in added:
        check_id(id)
        if id < 0:
            raise LoadError(f"the added token {text!r} has the negative id {id}")
        if id not in tokens:
            tokens[id], extra[id] = text.encode(), text
        elif tokens[id] != text.encode():
            raise LoadError(f"the added token {text!r} has id {id}, which is {tokens[id]!r}")
    specials = {id: text for id, text, special in added if special}

    def library() -> Plan:
        import tiktoken

        plain = {text.encode(): id for id, text in extra.items() if id not in specials}
        encoding = tiktoken.Encoding(
            "rank file",
            pat_str=SPLIT_PATTERN,
            mergeable_ranks=plain | ranks,
            special_tokens={text: id for id, text in specials.items()},
        )
        return _tiktoken.plan(encoding)

    return Plan(
        description="tiktoken, rank file",
        reason=_tiktoken.REASON,
        table=TableSpec(_tiktoken.as_pieces(tokens), specials),
        special_ids=frozenset(specials),
        added={id: text for id, text, _ in added},
        missing_library="tiktoken",
        library=library,
    )


def parse_ranks(content: bytes) -> dict[bytes, int]:
    """As in tiktoken, a token that is listed twice keeps its last id."""
    tokens: dict[int, bytes] = {}
    lines = content.splitlines()
    for number, line in enumerate(lines, 1):
        try:
            if words := line.split():
                piece, id = _parse_line(words)
                if tokens.setdefault(id, piece) != piece:
                    raise LoadError(f"id {id} is given to two tokens")
        except LoadError as error:
            cut = number == len(lines) > 1 and not content.endswith((b"\n", b"\r"))
            hint = "; the file may be cut short" if cut else ""
            raise LoadError(f"line {number}: {error}{hint}") from None
    return {piece: id for id, piece in tokens.items()}


def _parse_line(words: list[bytes]) -> tuple[bytes, int]:
    if len(words) != 2 or not words[1].isdigit() or len(words[1]) > 40:
        shown = b" ".join(words[:4])[:60].decode(errors="replace")
        raise LoadError(f"expected a base64 token and its id, found {shown!r}")
    encoded, id = words[0], int(words[1])
    check_id(id)
    try:
        # Whisper writes its empty token as a lone "=".
        return b"" if encoded == b"=" else binascii.a2b_base64(encoded, strict_mode=True), id
    except binascii.Error:
        raise LoadError(f"{encoded[:60].decode(errors='replace')!r} is not base64") from None


def added_from_argument(special_tokens: Mapping[str, int]) -> AddedTokens:
    expected = "special_tokens must map each text to its id"
    if not isinstance(special_tokens, Mapping):
        raise SourceTypeError(f"{expected}, not be a {type(special_tokens).__name__}")
    for text, id in special_tokens.items():
        if not isinstance(text, str) or not hasattr(id, "__index__"):
            raise SourceTypeError(f"{expected}, not {text!r} to {id!r}")
    return [(operator.index(id), text, True) for text, id in special_tokens.items()]


def added_from_config(config: Any) -> AddedTokens:
    """The added tokens of a parsed tokenizer_config.json."""
    entries = (config.get("added_tokens_decoder") or {}) if isinstance(config, dict) else None
    if not isinstance(entries, dict):
        raise LoadError('expected an object in which "added_tokens_decoder" maps ids to tokens')
    added = []
    for key, entry in entries.items():
        text = entry.get("content") if isinstance(entry, dict) else None
        if not re.fullmatch("[0-9]{1,40}", key) or not isinstance(text, str):
            raise LoadError(f'the added token {key[:60]!r} needs a whole id and a "content"')
        added.append((int(key), text, bool(entry.get("special"))))
    return added
