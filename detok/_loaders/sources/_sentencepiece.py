"""sentencepiece: a `SentencePieceProcessor`, or the content of a `tokenizer.model`."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

from detok._loaders._config import ModelConfig, Token
from detok._loaders._content import TokenizerFile
from detok._loaders._decodes import AddedTokensDecode, SentencePieceDecode
from detok._loaders._errors import LoadError, check_id, check_spread, summary
from detok._loaders._plan import Plan, holes_in, known_only, loaded_class, overridden, snapshot
from detok._spec import TableSpec, WindowSpec

SPACE = "▁"
# A model is a protocol buffer that opens with a piece (field 1), which opens with its text.
MODEL_START = re.compile(rb"\n[\x80-\xff]{0,2}[\x01-\x7f]\n")
# Field numbers in sentencepiece_model.proto.
PIECE, TRAINER_SPEC, NORMALIZER_SPEC, DENORMALIZER_SPEC = 1, 2, 3, 5
PIECE_TYPE, USER_DEFINED = 3, b"\x04"
CHARACTER_MAP = 2
VARINT, LENGTH_DELIMITED, FIXED_WIDTHS = 0, 2, {1: 8, 5: 4}
NO_LIBRARY = "a sentencepiece model needs sentencepiece: pip install sentencepiece"
DAMAGED = "this sentencepiece model is cut short or damaged"


def recognises(source: Any) -> bool:
    return isinstance(source, loaded_class("sentencepiece", "SentencePieceProcessor"))


def reads(file: TokenizerFile) -> bool:
    # JSON that opens with blank lines can match MODEL_START too, but has no control bytes.
    return bool(MODEL_START.match(file.head) and re.search(rb"[\0-\x08]", file.head[:512]))


def file_plan(file: TokenizerFile, config: ModelConfig) -> Plan:
    content = file.content
    # The library would load a file that is cut between two pieces, as a smaller model.
    if not {TRAINER_SPEC, NORMALIZER_SPEC} & {number for number, _ in fields(content)}:
        raise LoadError(f"{DAMAGED}: it ends before its settings")
    try:
        import sentencepiece as library
    except ImportError as error:
        raise LoadError(NO_LIBRARY) from error
    try:
        processor = library.SentencePieceProcessor(model_proto=content)
    except (RuntimeError, OSError, ValueError) as error:
        if "null character" in str(error):
            raise LoadError(
                f"sentencepiece {library.__version__} cannot read a model with a NUL piece: "
                f"pip install 'sentencepiece!={library.__version__}'"
            ) from error
        raise LoadError(f"{DAMAGED}: {summary(error)}") from error
    found = replace(plan(processor), description=f"sentencepiece {library.__version__}, model file")
    return _with_config(found, processor, config) if config.is_present else found


def plan(processor: Any) -> Plan:
    import sentencepiece

    model = processor.serialized_model_proto()
    if not model:
        raise LoadError("the processor has no model loaded")
    size = processor.get_piece_size()
    check_id(size - 1)
    tokens: list[str] = processor.id_to_piece(list(range(size)))
    controls = {id: token for id, token in enumerate(tokens) if processor.is_control(id)}
    unknown = processor.unk_id()
    words = {
        id: token
        for id, token in enumerate(tokens)
        if not (id in controls or id == unknown or (token[:3] == "<0x" and processor.is_byte(id)))
    }
    user_defined, has_denormalizer = _scan(model)
    anchor = _anchor(words, unknown)
    found = Plan(
        description=f"sentencepiece {sentencepiece.__version__}, {type(processor).__name__}",
        reason="each of its pieces has a fixed text",
        table=None,
        # Even a skipped special token cuts a character, so none is kept from `decode`.
        window=lambda: WindowSpec(SentencePieceDecode(snapshot(processor), anchor), size),
        decode=known_only(SentencePieceDecode(processor, anchor), tokens),
        encode=lambda text: list(processor.encode_as_ids(text, add_bos=False, add_eos=False)),
        special_ids=frozenset(controls),
        added=controls | {id: tokens[id] for id in user_defined},
        eos_ids=frozenset(id for id in [processor.eos_id()] if id >= 0),
    )
    if reason := overridden(processor, sentencepiece.SentencePieceProcessor, "decode", "Decode"):
        return found.without_table(reason)
    if has_denormalizer:
        return found.without_table("its denormalizer rewrites the decoded text")
    return replace(found, table=_table(processor, tokens, controls, words))


def _anchor(words: dict[int, str], unknown_id: int) -> int:
    """A plain word, with a leading space if there is such a one."""
    spaced = (id for id, word in words.items() if word[:1] == SPACE and word[1:].isalnum())
    return next(chain(spaced, (id for id, word in words.items() if word.isalnum())), unknown_id)


def _added_by_config(processor: Any, config: ModelConfig) -> dict[int, Token]:
    def id_of(text: str) -> int | None:
        id: int = processor.piece_to_id(text)
        return id if processor.id_to_piece(id) == text else None

    size = end = processor.get_piece_size()
    unknown = processor.unk_id()
    added = {unknown: Token(processor.id_to_piece(unknown), special=True)}
    for listed_id, token in config.additions({}, id_of):
        id = id_of(token.content)
        # A config may rename a reserved piece. Only a model's own class leaves gaps between ids.
        if listed_id is not None and config.is_complete and listed_id < size:
            id = listed_id if id is None else id
        elif id is None:
            id = listed_id if listed_id is not None and config.has_own_class else end
        added[id] = token
        end = max(end, id + 1)
    check_spread(end - 1, size + len(added))
    return added


def _with_config(found: Plan, processor: Any, config: ModelConfig) -> Plan:
    assert found.window is not None
    base, size = found.window().decode, processor.get_piece_size()
    assert isinstance(base, SentencePieceDecode)
    added = _added_by_config(processor, config)

    def keeps_rule(id: int, token: Token) -> bool:
        if id >= size or processor.is_unknown(id) or processor.id_to_piece(id) != token.content:
            return False
        return token.special or not processor.is_control(id)

    changed = {id: token for id, token in added.items() if not keeps_rule(id, token)}
    texts = {id: token.content.replace(SPACE, " ") for id, token in changed.items()}
    controls = found.special_ids - texts.keys()
    special_ids = controls.union(id for id, token in added.items() if token.special)
    names = {**found.added, **{id: token.content for id, token in added.items()}}
    known = [id if id < size or id in texts else None for id in range(max(size - 1, *added) + 1)]
    decode = AddedTokensDecode(base, texts, special_ids - controls)
    table = found.table and _with_texts(found.table, texts, len(known))
    return replace(
        found,
        table=table and replace(table, special_texts={id: names[id] for id in special_ids}),
        window=lambda: WindowSpec(decode, len(known), holes_in(known)),
        special_ids=special_ids,
        added=names,
        eos_ids=config.eos_of({text: id for id, text in names.items()}.get) or found.eos_ids,
        decode=known_only(decode, known),
    )


def _with_texts(table: TableSpec, texts: dict[int, str], size: int) -> TableSpec:
    pieces = [*table.pieces, *[None] * (size - len(table.pieces))]
    first_forms = {id: form for id, form in table.first_forms.items() if id not in texts}
    for id, text in texts.items():
        pieces[id] = text.encode()
        if table.first_forms and text.startswith(" "):
            first_forms[id] = text[1:].encode()
    return replace(
        table,
        pieces=pieces,
        first_forms=first_forms,
        ends_character=[id for id in table.ends_character if id not in texts],
        keeps_start=[id for id in table.keeps_start if id not in texts],
    )


def _table(
    processor: Any, tokens: list[str], controls: dict[int, str], words: dict[int, str]
) -> TableSpec:
    def piece(id: int, token: str) -> bytes:
        if id in words:
            return token.replace(SPACE, " ").encode()
        if id in controls:
            return token.encode()
        if processor.is_byte(id):
            return bytes([int(token[3:5], 16)])
        return str(processor.decode([id])).encode()

    pieces = [piece(id, token) for id, token in enumerate(tokens)]
    empty = [id for id, piece in enumerate(pieces) if not piece]
    spaced = [id for id, word in words.items() if word.startswith(SPACE)]
    # Versions read the whitespace settings differently, so ask the library what it does.
    strips = bool(spaced) and processor.decode(spaced[:1]).encode() != pieces[spaced[0]]
    bare = [id for id in spaced if words[id] == SPACE and not processor.decode([id, id])]
    return TableSpec(
        pieces,
        special_texts=controls,
        first_forms={id: pieces[id][1:] for id in spaced} if strips else {},
        ends_character=[*controls, *empty],
        keeps_start=[*bare, *empty],
        replace_each_byte=True,
    )


def _scan(model: bytes) -> tuple[list[int], bool]:
    """What the library does not tell: the user-defined ids, and whether it denormalizes."""
    user_defined, has_denormalizer = [], False
    # The library writes the pieces first, and a piece's type last.
    for id, (number, value) in enumerate(fields(model)):
        if number == PIECE and value[-1:] == USER_DEFINED:
            if dict(fields(value)).get(PIECE_TYPE) == USER_DEFINED:
                user_defined.append(id)
        elif number == DENORMALIZER_SPEC and dict(fields(value)).get(CHARACTER_MAP):
            has_denormalizer = True
    return user_defined, has_denormalizer


def fields(message: bytes) -> Iterator[tuple[int, bytes]]:
    """The numbers and raw values of a message's fields: too little to need protobuf for."""
    position = 0
    while position < len(message):
        key, position = _varint(message, position)
        wire_type = key & 7
        if wire_type == LENGTH_DELIMITED:
            length, position = _varint(message, position)
        elif wire_type == VARINT:
            length = _varint(message, position)[1] - position
        elif wire_type in FIXED_WIDTHS:
            length = FIXED_WIDTHS[wire_type]
        else:
            raise LoadError(DAMAGED)
        if position + length > len(message):
            raise LoadError(DAMAGED)
        yield key >> 3, message[position : position + length]
        position += length


def _varint(message: bytes, position: int) -> tuple[int, int]:
    if position < len(message) and message[position] < 0x80:  # nearly all are of one byte
        return message[position], position + 1
    value = 0
    for index, byte in enumerate(message[position : position + 10]):
        value |= (byte & 0x7F) << (7 * index)
        if byte < 0x80:
            return value, position + index + 1
    raise LoadError(DAMAGED)
