"""sentencepiece: a `SentencePieceProcessor`, or the content of a `tokenizer.model`."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from detok._loaders._config import ModelConfig, Token
from detok._loaders._content import TokenizerFile
from detok._loaders._decodes import AddedTokensDecode, SentencePieceDecode
from detok._loaders._errors import LoadError, check_id, summary
from detok._loaders._plan import Plan, loaded_class
from detok._spec import TableSpec

SPACE = "▁"
# A model is a protocol buffer that opens with a piece (field 1), which opens with its text.
# JSON that opens with blank lines can look so too, but has no control bytes.
START = rb"(?s)(?=.{,511}[\0-\x08])\n[\x80-\xff]{0,2}[\x01-\x7f]\n"
# Field numbers in sentencepiece_model.proto.
PIECE, TRAINER_SPEC, NORMALIZER_SPEC, DENORMALIZER_SPEC = 1, 2, 3, 5
CHARACTER_MAP = 2
USER_DEFINED = b"\x18\x04"  # a piece's last field, its type, with the value 4
DAMAGED = "this sentencepiece model is cut short or damaged"


def recognises(source: Any) -> bool:
    return isinstance(source, loaded_class("sentencepiece", "SentencePieceProcessor"))


def file_plan(file: TokenizerFile, config: ModelConfig) -> Plan:
    from sentencepiece import SentencePieceProcessor, __version__

    try:
        processor = SentencePieceProcessor(model_proto=file.content)
    except (RuntimeError, OSError, ValueError) as error:
        if "null character" in str(error):
            raise LoadError(
                f"sentencepiece {__version__} cannot read a model with a NUL piece: "
                f"pip install 'sentencepiece!={__version__}'"
            ) from error
        raise LoadError(f"{DAMAGED}: {summary(error)}") from error
    return plan(processor, config)


def plan(processor: Any, config: ModelConfig | None = None) -> Plan:
    """With a `config`, the processor was made from a file."""
    from sentencepiece import SentencePieceProcessor, __version__

    if not (model := processor.serialized_model_proto()):
        raise LoadError("the processor has no model loaded")
    # The library does not tell which pieces are user-defined, or whether it denormalizes.
    parts = list(_fields(model))
    settings, pieces = dict(parts), [value for number, value in parts if number == PIECE]
    user_defined = [id for id, piece in enumerate(pieces) if piece.endswith(USER_DEFINED)]
    # It also loads a file that is cut between two pieces, as a smaller model.
    if config and not settings.keys() & {TRAINER_SPEC, NORMALIZER_SPEC}:
        raise LoadError(f"{DAMAGED}: it ends before its settings")
    added = _added_by_config(processor, config) if config and config.is_present else {}
    tokens: list[str] = processor.id_to_piece(list(range(processor.get_piece_size())))
    controls, unknown = set(filter(processor.is_control, range(len(tokens)))), processor.unk_id()
    # Tokens that the config adds, renames or makes visible decode as their texts, as does <unk>.
    texts = {
        id: text.replace(SPACE, " ")
        for id, (text, special, _) in added.items()
        if tokens[id : id + 1] != [text] or id == unknown or (id in controls and not special)
    }
    names = {id: tokens[id] for id in (*sorted(controls), *user_defined)}
    controls -= texts.keys()
    others = frozenset(id for id, token in added.items() if token.special) - controls
    table = _table(processor, tokens, controls, texts)
    decode = SentencePieceDecode(processor, _anchor(processor, tokens))
    name = "model file" if config else type(processor).__name__
    found = Plan(
        description=f"sentencepiece {__version__}, {name}",
        table=table,
        tokens=table.pieces,
        decode=AddedTokensDecode(decode, texts, others) if added else decode,
        added=names | {id: token.content for id, token in added.items()},
        special_ids=controls | others,
        eos_ids=[id for id in [processor.eos_id()] if id >= 0],
        sees_skipped=True,  # even a skipped special token cuts a character
        needs_copy=True,
        encode=lambda text: list(processor.encode_as_ids(text, add_bos=False, add_eos=False)),
    )
    if dict(_fields(settings.get(DENORMALIZER_SPEC, b""))).get(CHARACTER_MAP):
        found.drop_table("its denormalizer rewrites the decoded text")
    found.drop_table_if_overridden(processor, SentencePieceProcessor, "decode", "Decode")
    return found


def _anchor(processor: Any, tokens: list[str]) -> int:
    """A plain word, with a leading space if there is such a one."""
    spaced = (id for id, token in enumerate(tokens) if token[:1] == SPACE and token[1:].isalnum())
    words = chain(spaced, (id for id, token in enumerate(tokens) if token.isalnum()))
    plain = (id for id in words if not (processor.is_control(id) or processor.is_unknown(id)))
    return next(plain, int(processor.unk_id()))


def _added_by_config(processor: Any, config: ModelConfig) -> dict[int, Token]:
    def has(text: str) -> bool:
        return bool(processor.id_to_piece(processor.piece_to_id(text)) == text)

    size = end = processor.get_piece_size()
    added = {processor.unk_id(): Token(processor.id_to_piece(processor.unk_id()), special=True)}
    for id, token in config.additions({}, has):
        if has(token.content):
            id = processor.piece_to_id(token.content)
        # A config may rename a reserved piece. Only a model's own class leaves gaps between ids.
        elif id is None or not (config.has_own_class or (config.is_complete and id < size)):
            id = end
        added[id] = token
        end = max(end, id + 1)
    check_id(end - 1, size + len(added))
    return added


def _table(
    processor: Any, tokens: list[str], controls: set[int], texts: dict[int, str]
) -> TableSpec:
    pieces: list[Any] = [token.replace(SPACE, " ").encode() for token in tokens]
    unknown, spaced = processor.unk_id(), []
    for id, token in enumerate(tokens):
        if id in controls:
            pieces[id] = token.encode()
        elif id == unknown:
            pieces[id] = processor.decode([id]).encode()
        elif token.startswith("<0x") and processor.is_byte(id):
            pieces[id] = bytes([int(token[3:5], 16)])
        elif token.startswith(SPACE) and id not in texts:
            spaced.append(id)
    # Versions read the whitespace settings differently, so ask the library what it does.
    strips = bool(spaced) and processor.decode(spaced[:1]).encode() != pieces[spaced[0]]
    bare = [id for id in spaced if tokens[id] == SPACE and not processor.decode([id, id])]
    pieces += [None] * (max(texts, default=0) + 1 - len(pieces))
    for id, text in texts.items():
        pieces[id] = text.encode()
    spaced += [id for id, text in texts.items() if text.startswith(" ")]
    empty = [id for id, piece in enumerate(pieces) if piece == b""]
    return TableSpec(
        pieces,
        first_forms={id: pieces[id][1:] for id in spaced} if strips else {},
        ends_character=[*controls, *empty],
        keeps_start=[*bare, *empty],
        replace_each_byte=True,
    )


def _fields(message: bytes) -> Iterator[tuple[int, bytes]]:
    """The leading strings and messages of a valid message, each with its field's number."""
    end = 0
    while end < len(message) and message[end] & 0x87 == 2:  # the key of such a field, in one byte
        number, length, start = message[end] >> 3, message[end + 1] & 0x7F, end + 2
        while message[start - 1] & 0x80:  # the length goes on, with seven bits in each byte
            length |= (message[start] & 0x7F) << 7 * (start - end - 1)
            start += 1
        end = start + length
        yield number, message[start:end]
