"""mistral-common: `Tekkenizer`, its sentencepiece sibling, their wrappers, and `tekken.json`."""

import binascii
from dataclasses import replace
from pathlib import Path
from typing import Any

from detok._describe import describe
from detok._loaders._config import ModelConfig
from detok._loaders._content import JSON_START, TokenizerFile
from detok._loaders._decodes import MistralDecode
from detok._loaders._errors import LoadError, check_id
from detok._loaders._plan import Plan, known_only, loaded_class, overridden
from detok._loaders.sources import _sentencepiece
from detok._spec import TableSpec, WindowSpec

PACKAGE = "mistral_common.tokens.tokenizers"
REASON = "its tokens are plain bytes"
COUNTS = ("default_vocab_size", "default_num_special_tokens")
MOST_UNNAMED_TOKENS = 2**16
# Files up to version 7 may leave their special tokens out, and then have these.
LAST_VERSION_WITH_DEFAULTS = 7
DEFAULT_SPECIALS = [
    *("<unk>", "<s>", "</s>", "[INST]", "[/INST]", "[AVAILABLE_TOOLS]", "[/AVAILABLE_TOOLS]"),
    *("[TOOL_RESULTS]", "[/TOOL_RESULTS]", "[TOOL_CALLS]", "[IMG]", "<pad>", "[IMG_BREAK]"),
    *("[IMG_END]", "[PREFIX]", "[MIDDLE]", "[SUFFIX]", "[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]"),
    "[TOOL_CONTENT]",
]
# Each class's module and name, and the attribute to which it hands `decode`.
CLASSES = [
    ("mistral", "MistralTokenizer", "instruct_tokenizer"),
    ("instruct", "InstructTokenizerBase", "tokenizer"),
    ("sentencepiece", "SentencePieceTokenizer", "_model"),
    ("tekken", "Tekkenizer", None),
]


def _stock_class(source: Any) -> tuple[type, str | None] | None:
    for module, name, inner in CLASSES:
        if isinstance(source, stock := loaded_class(f"{PACKAGE}.{module}", name)):
            return stock, inner
    return None


def recognises(source: Any) -> bool:
    return _stock_class(source) is not None


def plan(source: Any) -> Plan:
    import mistral_common
    from mistral_common.tokens.tokenizers.base import SpecialTokenPolicy

    core, reason = source, None
    while known := _stock_class(core):
        stock, inner = known
        reason = reason or overridden(core, stock, "decode", "_decode_all")
        if inner is None:
            break
        core = getattr(core, inner)
    description = f"mistral-common {mistral_common.__version__}, {type(source).__name__}"
    decode = MistralDecode(source, SpecialTokenPolicy.IGNORE, SpecialTokenPolicy.KEEP)
    if _sentencepiece.recognises(core):
        # With special tokens shown, mistral-common returns raw pieces, so ask sentencepiece.
        found = replace(_sentencepiece.plan(core), description=description)
        if reason is None:
            return found
        size = core.get_piece_size()
    else:
        size = core.n_words
        check_id(size - 1)
        keep = SpecialTokenPolicy.KEEP
        specials = [core.id_to_piece(id) for id in range(core.num_special_tokens)]
        pieces = [core.id_to_byte_piece(id, keep) for id in range(len(specials), size)]
        found = replace(
            _tekken_plan(description, specials, pieces),
            encode=lambda text: list(core.encode(text, bos=False, eos=False)),
        )
    # Even a skipped special token cuts a character, so the window keeps none from `decode`.
    found = replace(
        found, window=lambda: WindowSpec(decode, size), decode=known_only(decode, range(size))
    )
    return found.without_table(reason) if reason else found


def _tekken_plan(description: str, specials: list[str], pieces: list[bytes]) -> Plan:
    special_ids = range(len(specials))
    table = TableSpec(
        [*map(str.encode, specials), *pieces],
        special_texts=dict(enumerate(specials)),
        ends_character=special_ids,
    )
    return Plan(
        description,
        REASON,
        table,
        special_ids=frozenset(special_ids),
        added=table.special_texts,
        eos_ids=frozenset(id for id in special_ids if specials[id] == "</s>"),
    )


def reads(file: TokenizerFile) -> bool:
    if not JSON_START.match(file.head_text) or '"default_vocab_size"' not in file.text:
        return False
    return isinstance(file.json, dict) and "model" not in file.json and "config" in file.json


def file_plan(file: TokenizerFile, config: ModelConfig) -> Plan:
    """As for transformers' Mistral backend, the config changes none of its tokens."""

    def library() -> Plan:
        import tempfile

        from mistral_common.tokens.tokenizers.tekken import Tekkenizer

        # The library reads only from a path, and only plain UTF-8.
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "tekken.json")
            path.write_bytes(file.text.encode())
            return plan(Tekkenizer.from_file(path))

    try:
        specials, pieces = _read_tekken(file.json)
    except KeyError as error:
        raise LoadError(f"this tekken.json lacks the field {error}") from error
    except (TypeError, ValueError, AttributeError) as error:
        raise LoadError(f"this tekken.json is damaged: {error}") from error
    found = _tekken_plan("mistral-common, tekken.json", specials, pieces)
    eos_ids = config.eos_of({text: id for id, text in enumerate(specials)}.get) or found.eos_ids
    return replace(found, eos_ids=eos_ids, missing_library="mistral-common", library=library)


def _read_tekken(document: Any) -> tuple[list[str], list[bytes]]:
    config, entries = document["config"], document["vocab"]
    for name in COUNTS:
        if not isinstance(config[name], int):
            raise ValueError(f"{name} is {describe(config[name])}, not a whole number")
    size, reserved = (config[name] for name in COUNTS)
    check_id(size - 1)
    if not 0 <= reserved <= size <= reserved + len(entries):
        raise ValueError(f"{len(entries)} tokens and {reserved} special ones do not make {size}")
    if document.get("special_tokens") is not None:
        named = [token["token_str"] for token in document["special_tokens"]]
    elif int(config["version"].removeprefix("v")) <= LAST_VERSION_WITH_DEFAULTS:
        named = DEFAULT_SPECIALS
    else:
        raise KeyError("special_tokens")
    if len(named) > reserved or not all(isinstance(text, str) for text in named):
        raise ValueError(f"its special tokens are not at most {reserved} strings")
    if reserved - len(named) > MOST_UNNAMED_TOKENS:
        raise LoadError(
            f"its {reserved - len(named)} special tokens with no name "
            f"are past the limit of {MOST_UNNAMED_TOKENS}"
        )
    pieces = []
    for rank, entry in enumerate(entries[: size - reserved]):
        if entry["rank"] != rank:
            raise ValueError(f"token {rank} has the rank {entry['rank']!r}")
        pieces.append(binascii.a2b_base64(entry["token_bytes"], strict_mode=True))
    return [*named, *(f"<SPECIAL_{id}>" for id in range(len(named), reserved))], pieces
