"""GGUF, the format of llama.cpp. Only the metadata at the file's start is read.

After a header come typed values, each under a key. A string and an array open with their length.
"""

import re
import struct
from collections.abc import Sequence
from typing import Any

from detok._describe import describe
from detok._limits import MAX_FILE_BYTES, MAX_TOKEN_BYTES, MAX_TOKEN_ID
from detok._loaders._byte_level import byte_level_pieces
from detok._loaders._config import ModelConfig
from detok._loaders._content import TokenizerFile, check_size
from detok._loaders._errors import LoadError
from detok._loaders._plan import Plan
from detok._spec import TableSpec

START = re.compile(rb"GGUF[\0-\x08]")
VERSIONS = (2, 3)
# The value types, as `struct` writes them.
NUMBERS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
STRING, ARRAY = 8, 9
# The fewest bytes that each can take in a file.
STRING_BYTES, ARRAY_BYTES, ENTRY_BYTES, TENSOR_BYTES = 8, 12, 13, 24
MOST_ENTRIES, MOST_ITEMS, DEEPEST_ARRAY = 2**16, MAX_TOKEN_ID + 1, 8

PREFIX = b"tokenizer.ggml."
END_KEYS = ("eos_token_id", "eot_token_id", "eom_token_id")
KEYS = ("model", "pre", "tokens", "token_type", "add_space_prefix", *END_KEYS)
WANTED = {PREFIX + key.encode(): key for key in KEYS}
NORMAL, UNKNOWN, CONTROL, USER_DEFINED, BYTE = 1, 2, 3, 4, 6
BYTE_TOKEN = re.compile(rb"<0x([0-9a-fA-F]{2})>")
SPACE = "▁".encode()
SPACE_MARK_MODELS = ("llama", "t5", "bert", "gemma4")
# With these values of `pre`, the model "gpt2" does not use GPT-2's alphabet.
SPACE_MARK_PRES = ("gemma4", "granite-embed-multi-311m", "mmbert", "sarvam-moe", "domyn-small")
PLAIN_TEXT_PRES = ("soprano",)


def reads(file: TokenizerFile) -> bool:
    return bool(START.match(file.head))


def file_plan(file: TokenizerFile, config: ModelConfig) -> Plan:
    values = Reader(file).metadata()
    if "tokens" not in values:
        raise LoadError(
            "this GGUF file has no tokenizer: of a split model, only the first shard has it"
        )
    tokens = _list_of(bytes, values, "tokens", [])
    types = _list_of(int, values, "token_type", [NORMAL] * len(tokens))
    if not 0 < len(tokens) <= len(types):
        raise LoadError(f"this GGUF file has {len(tokens)} tokens and {len(types)} token types")
    model, pre = (_value(bytes, values, key, b"").decode(errors="replace") for key in KEYS[:2])
    pieces = _normal_pieces(tokens, model, pre)
    added, specials = {}, {}
    for id in [id for id, kind in enumerate(types[: len(tokens)]) if kind != NORMAL]:
        pieces[id] = _other_piece(id, tokens[id], types[id])
        if types[id] in (UNKNOWN, CONTROL, USER_DEFINED):
            added[id] = tokens[id].decode(errors="replace")
        if types[id] in (UNKNOWN, CONTROL):
            specials[id] = added[id]
    first_forms, empty = {}, []
    if _value(int, values, "add_space_prefix", model == "llama"):
        first_forms = {id: p[1:] for id, p in enumerate(pieces) if p and p.startswith(b" ")}
        empty = [id for id, piece in enumerate(pieces) if piece == b""]
    eos_ids = {_value(int, values, key, -1) for key in END_KEYS}
    eos_ids |= config.eos_of({text: id for id, text in added.items()}.get)
    return Plan(
        description=f"GGUF, {model} vocabulary",
        reason="each of its tokens has fixed bytes",
        table=TableSpec(pieces, specials, first_forms, keeps_start=empty),
        special_ids=frozenset(specials),
        added=added,
        eos_ids=frozenset(id for id in eos_ids if 0 <= id < len(tokens)),
    )


def _value(kind: type, values: dict[str, Any], key: str, default: object) -> Any:
    value = values.get(key, default)
    if not isinstance(value, kind):
        raise LoadError(f"this GGUF file is damaged: its tokenizer's {key} is {describe(value)}")
    return value


def _list_of(kind: type, values: dict[str, Any], key: str, default: list[Any]) -> list[Any]:
    items: list[Any] = _value(list, values, key, default)
    if items:  # all of one type
        _value(kind, {}, f"first item of {key}", items[0])
    return items


def _normal_pieces(tokens: Sequence[bytes], model: str, pre: str) -> list[bytes | None]:
    if model in SPACE_MARK_MODELS or (model == "gpt2" and pre in SPACE_MARK_PRES):
        return [token.replace(SPACE, b" ") for token in tokens]
    if model != "gpt2":
        known = ", ".join(("gpt2", *SPACE_MARK_MODELS))
        raise LoadError(
            f"the tokenizer model {model[:60]!r} of this GGUF file is not supported, only {known}: "
            "give the original model's tokenizer"
        )
    if pre in PLAIN_TEXT_PRES:
        return list(tokens)
    return byte_level_pieces([token.decode("utf-8", "surrogateescape") for token in tokens])


def _other_piece(id: int, token: bytes, kind: int) -> bytes | None:
    if kind != BYTE:
        return token if kind in (UNKNOWN, CONTROL, USER_DEFINED) else None
    if match := BYTE_TOKEN.fullmatch(token):
        return bytes([int(match[1], 16)])
    raise LoadError(f"this GGUF file is damaged: its byte token {id} is {describe(token)}")


class Reader:
    """Checks each length against the file's size and the limit before it reads or allocates."""

    def __init__(self, file: TokenizerFile) -> None:
        if not file.stream.seekable():
            raise LoadError("a GGUF file cannot be read from a pipe: give its path")
        self._stream = file.stream
        self._left = self._stream.seek(0, 2)
        self._bytes_read = self._stream.seek(0)
        self._order = "<" if file.head[4] else ">"

    def metadata(self) -> dict[str, Any]:
        """The values of `KEYS` that the file has."""
        _, version = self._numbers("I", 2)
        if version not in VERSIONS:
            raise LoadError(f"this GGUF file has version {version}; only 2 and 3 are supported")
        tensors, entries = self._numbers("Q", 2)
        self._check_count(entries, ENTRY_BYTES, MOST_ENTRIES)
        values = {}
        for _ in range(entries):
            key = WANTED.get(self._strings(1, keep=True)[0])
            items = self._items(self._numbers("I", 1)[0], 1, key is not None, depth=0)
            if key:
                values[key] = items[0]
        self._check_left(tensors * TENSOR_BYTES)
        return values

    def _items(self, kind: int, count: int, keep: bool, depth: int) -> list[Any]:
        """`count` values of one type. Without `keep` they are only passed over."""
        if kind == STRING:
            return self._strings(count, keep)
        if kind == ARRAY and depth < DEEPEST_ARRAY:
            self._check_count(count, ARRAY_BYTES, MOST_ENTRIES)
            return [
                self._items(self._numbers("I", 1)[0], self._numbers("Q", 1)[0], keep, depth + 1)
                for _ in range(count)
            ]
        if kind not in NUMBERS:
            cause = "arrays nested too deeply" if kind == ARRAY else f"a value of type {kind}"
            raise LoadError(f"this GGUF file is damaged: it has {cause}")
        if keep:
            return self._numbers(NUMBERS[kind], count)
        size = count * struct.calcsize(NUMBERS[kind])
        self._check_left(size)
        self._left -= size
        self._stream.seek(size, 1)
        return []

    def _numbers(self, code: str, count: int) -> list[Any]:
        width = struct.calcsize(code)
        self._check_count(count, width, MOST_ITEMS)
        self._spend(count * width)
        return list(struct.unpack(f"{self._order}{count}{code}", self._stream.read(count * width)))

    def _strings(self, count: int, keep: bool) -> list[bytes]:
        self._check_count(count, STRING_BYTES, MOST_ITEMS)
        self._spend(count * STRING_BYTES)
        read = self._stream.read
        unpack = struct.Struct(self._order + "Q").unpack
        strings, total, room = [], 0, min(self._left, MAX_FILE_BYTES - self._bytes_read)
        for _ in range(count):
            (length,) = unpack(read(STRING_BYTES))
            total += length
            if total > room:
                break  # `_spend` says why
            if keep:
                strings.append(read(length))
            elif length <= MAX_TOKEN_BYTES:
                read(length)  # quicker than a seek
            else:
                self._stream.seek(length, 1)
        self._spend(total)
        return strings

    def _spend(self, size: int) -> None:
        self._check_left(size)
        self._left -= size
        self._bytes_read += size
        check_size(self._bytes_read)

    def _check_count(self, count: int, item_bytes: int, most: int) -> None:
        self._check_left(count * item_bytes)
        if count > most:
            raise LoadError(f"this GGUF file has a list of {count} items, past the limit of {most}")

    def _check_left(self, size: int) -> None:
        if size > self._left:
            raise LoadError(
                f"this GGUF file is cut short or damaged: it needs {size} more bytes "
                f"where {self._left} are left"
            )
