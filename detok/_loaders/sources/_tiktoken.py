"""tiktoken: a live `Encoding`, or a rank file, with a token in base64 and its id on each line."""

import binascii
import operator
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from detok._loaders import _config
from detok._loaders._config import ModelConfig, Token
from detok._loaders._content import TokenizerFile
from detok._loaders._decodes import TiktokenDecode
from detok._loaders._errors import LoadError, SourceTypeError, check_id
from detok._loaders._plan import Plan, loaded_class
from detok._spec import TableSpec

START = rb"\s*+[A-Za-z0-9+/=]++[ \t]++-?[0-9]++[ \t]*+([\r\n]|\Z)"
# A rank file has no split pattern. `detok check` needs one to encode, and any will do.
SPLIT_PATTERN = r" ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+"


def recognises(source: Any) -> bool:
    return isinstance(source, loaded_class("tiktoken", "Encoding"))


def plan(encoding: Any) -> Plan:
    # tiktoken's own README reads these two attributes, and nothing public lists the ids.
    ranks, specials = encoding._mergeable_ranks, encoding._special_tokens
    ids = [*ranks.values(), *specials.values()]
    tokens = {id: encoding.decode_single_token_bytes(id) for id in ids}
    found = _plan_of(f"{type(encoding).__name__} {encoding.name!r}", tokens, specials)
    found.decode = TiktokenDecode(encoding, frozenset(found.special_ids))
    if all(bytes([byte]) in ranks for byte in range(256)):  # or else the encoder may panic
        found.encode = encoding.encode_ordinary
    found.drop_table_if_overridden(encoding, loaded_class("tiktoken", "Encoding"), "decode")
    return found


def _plan_of(name: str, tokens: Mapping[int, bytes], specials: Mapping[str, int]) -> Plan:
    check_id(highest := max(tokens, default=-1))
    pieces = list(map(tokens.get, range(highest + 1)))
    added = {id: tokens[id].decode(errors="replace") for id in specials.values()}
    eos_ids = [id for text, id in specials.items() if text == "<|endoftext|>"]
    table = TableSpec(pieces)
    return Plan(f"tiktoken, {name}", table, pieces, added=added, special_ids=added, eos_ids=eos_ids)


def file_plan(file: TokenizerFile, config: ModelConfig) -> Plan:
    if not re.search(r"[^\s0-9]", file.text):  # a list of ids can pass for base64 and ranks
        raise LoadError("this file has nothing but numbers: it is not a tokenizer")
    ranks = parse_ranks(file.text.encode())
    check_id(max(ranks.values()), len(ranks))
    if config.special_tokens is None:
        added = _added_by_config(file, ranks, config)
        origin = _config.TOKENIZER_CONFIG if config.is_complete else _config.ADDED_TOKENS
        specials = {token.content: id for id, token in added.items() if token.special}
    else:
        specials, origin = _checked(config.special_tokens), "special_tokens"
        added = {id: Token(text, special=True) for id, text in _one_text_each(specials).items()}
    tokens = {id: piece for piece, id in ranks.items()}
    for id, (text, *_) in added.items():
        if (piece := tokens.setdefault(id, text.encode())) != text.encode():
            raise LoadError(f"{origin}: the added token {text!r} has id {id}, which is {piece!r}")
    plain = {token.content.encode(): id for id, token in added.items() if not token.special}
    found = _plan_of("rank file", tokens, specials)
    found.added = {id: token.content for id, token in added.items()}
    found.special_ids = {id for id, token in added.items() if token.special}
    found.library = lambda: plan(_encoding(plain | ranks, specials))
    return found


def parse_ranks(content: bytes) -> dict[bytes, int]:
    """As in tiktoken, a token that is listed twice keeps its last id."""
    tokens: dict[int, bytes] = {}
    lines = content.splitlines()
    for number, words in enumerate(map(bytes.split, lines), 1):
        try:
            if len(words) == 2 and words[1].isdigit():
                check_id(id := int(words[1]))
                # Whisper writes its empty token as a lone "=".
                piece = b"" if words[0] == b"=" else binascii.a2b_base64(words[0], strict_mode=True)
                if tokens.setdefault(id, piece) != piece:
                    raise LoadError(f"id {id} is given to two tokens")
            elif words:
                raise LoadError(f"expected a base64 token and its id: {b' '.join(words)[:60]!r}")
        except (LoadError, ValueError) as error:
            cause = f"{words[0][:60]!r} is not base64" if type(error) is binascii.Error else error
            cut = number == len(lines) > 1 and not content.endswith((b"\n", b"\r"))
            hint = "; the file may be cut short" if cut else ""
            raise LoadError(f"line {number}: {cause}{hint}") from None
    return {piece: id for id, piece in tokens.items()}


def _encoding(ranks: dict[bytes, int], specials: dict[str, int]) -> Any:
    from tiktoken import Encoding

    return Encoding("file", pat_str=SPLIT_PATTERN, mergeable_ranks=ranks, special_tokens=specials)


def _checked(special_tokens: Mapping[str, int]) -> dict[str, int]:
    expected = "special_tokens must map each text to its id"
    if not isinstance(special_tokens, Mapping):
        raise SourceTypeError(f"{expected}, not be a {type(special_tokens).__name__}")
    for text, id in special_tokens.items():
        if not isinstance(text, str) or not hasattr(id, "__index__"):
            raise SourceTypeError(f"{expected}, not {text!r} to {id!r}")
        check_id(id)
        if id < 0:
            raise LoadError(f"the added token {text!r} has the negative id {id}")
    return {text: operator.index(id) for text, id in special_tokens.items()}


def _one_text_each(ids: dict[str, int]) -> dict[int, str]:
    """Of an id's several texts, the one that tiktoken shows; the first if it is not installed."""
    texts = {id: text for text, id in reversed(ids.items())}
    if len(texts) < len(ids):
        with suppress(ImportError):  # tiktoken's choice follows the order of a hash table, so ask
            encoding = _encoding({b"a": max(texts) + 1}, ids)
            return {id: encoding.decode([id]) for id in texts}
    return texts


def _added_by_config(
    file: TokenizerFile, ranks: Mapping[bytes, int], config: ModelConfig
) -> dict[int, Token]:
    if not config.is_present:  # a rank file is incomplete alone, so look beside it
        path = _config.find_in(file.path.parent, _config.TOKENIZER_CONFIG)
        with _config.reading(path) as settings:
            config.listed, config.is_complete = _config.listed_tokens(settings), True
    added: dict[int, Token] = {}
    end = max([*ranks.values(), *config.listed]) + 1
    for id, token in config.additions({}, lambda text: text.encode() in ranks):
        if id is None and (id := ranks.get(token.content.encode())) is None:
            if config.has_own_class:
                continue  # the id is set in the model's own code, as in Qwen's first models
            id, end = end, end + 1
        added[id] = token
    check_id(end - 1, len(ranks) + len(added))
    return added
