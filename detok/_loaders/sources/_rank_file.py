"""tiktoken rank files: a line for each token, with its bytes in base64 and its id."""

import binascii
import operator
import os
import re
from collections.abc import Mapping

from detok._loaders._config import (
    ADDED_TOKENS,
    TOKENIZER_CONFIG,
    ModelConfig,
    Token,
    listed_tokens,
    read_object,
)
from detok._loaders._content import TokenizerFile
from detok._loaders._errors import LoadError, SourceTypeError, check_id, check_spread
from detok._loaders._plan import Plan
from detok._loaders.sources import _tiktoken
from detok._spec import TableSpec

FIRST_LINE = re.compile(r"\s*+[A-Za-z0-9+/=]++[ \t]++-?[0-9]++[ \t]*+([\r\n]|\Z)")
# A rank file has no split pattern. `detok check` needs one to encode, and any will do.
SPLIT_PATTERN = r" ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+"


def reads(file: TokenizerFile) -> bool:
    return bool(FIRST_LINE.match(file.head_text))


def file_plan(file: TokenizerFile, config: ModelConfig) -> Plan:
    if not re.search(r"[^\s0-9]", file.text):  # a list of ids can pass for base64 and ranks
        raise LoadError("this file has nothing but numbers: it is not a tokenizer")
    ranks = parse_ranks(file.text.encode())
    check_spread(max(ranks.values()), len(ranks))
    if config.special_tokens is None:
        config = config if config.is_present else _config_beside(file)
        added = _added_from_model(ranks, config)
        origin = TOKENIZER_CONFIG if config.is_complete else ADDED_TOKENS
        named = {token.content: id for id, token in added.items() if token.special}
    else:
        added, origin = _added_from_argument(config.special_tokens), "special_tokens"
        named = dict(config.special_tokens)
    tokens = {id: piece for piece, id in ranks.items()}
    extra = {id: token.content for id, token in added.items() if id not in tokens}
    for id, token in added.items():
        if tokens.setdefault(id, token.content.encode()) != token.content.encode():
            raise LoadError(
                f"{origin}: the added token {token.content!r} has id {id}, which is {tokens[id]!r}"
            )
    specials = {id: token.content for id, token in added.items() if token.special}
    id_of = {token.content: id for id, token in added.items()}.get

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
        added={id: token.content for id, token in added.items()},
        eos_ids=config.eos_of(id_of) or _tiktoken.eos_among(named),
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


def _added_from_argument(special_tokens: Mapping[str, int]) -> dict[int, Token]:
    expected = "special_tokens must map each text to its id"
    if not isinstance(special_tokens, Mapping):
        raise SourceTypeError(f"{expected}, not be a {type(special_tokens).__name__}")
    for text, id in special_tokens.items():
        if not isinstance(text, str) or not hasattr(id, "__index__"):
            raise SourceTypeError(f"{expected}, not {text!r} to {id!r}")
        check_id(id)
        if id < 0:
            raise LoadError(f"the added token {text!r} has the negative id {id}")
    ids = {text: operator.index(id) for text, id in special_tokens.items()}
    return {id: Token(text, special=True) for id, text in _one_text_each(ids).items()}


def _one_text_each(ids: dict[str, int]) -> dict[int, str]:
    """Of an id's several texts, the one that tiktoken shows; the first if it is not installed."""
    texts = {id: text for text, id in reversed(ids.items())}
    if len(texts) == len(ids):
        return texts
    try:
        import tiktoken
    except ImportError:
        return texts
    # tiktoken's choice follows the order of a hash table, so ask it.
    spare = {b"a": max(texts) + 1}
    encoding = tiktoken.Encoding("names", pat_str=".", mergeable_ranks=spare, special_tokens=ids)
    return {id: encoding.decode([id]) for id in texts}


def _config_beside(file: TokenizerFile) -> ModelConfig:
    """A rank file is incomplete alone, so even one given by its path gets these added tokens."""
    for path in (file.path.with_name(TOKENIZER_CONFIG), *file.path.parent.glob("*")):
        if path.name.lower() == TOKENIZER_CONFIG and os.path.lexists(path):
            return ModelConfig(listed=read_object(path, listed_tokens), is_complete=True)
    return ModelConfig()


def _added_from_model(ranks: Mapping[bytes, int], config: ModelConfig) -> dict[int, Token]:
    added: dict[int, Token] = {}
    end = max([*ranks.values(), *config.listed]) + 1
    for id, token in config.additions({}, lambda text: ranks.get(text.encode())):
        if id is None and (id := ranks.get(token.content.encode())) is None:
            if config.has_own_class:
                continue  # the id is set in the model's own code, as in Qwen's first models
            id, end = end, end + 1
        added[id] = token
    check_spread(end - 1, len(ranks) + len(added))
    return added
