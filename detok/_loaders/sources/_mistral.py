"""mistral-common: `Tekkenizer`, its sentencepiece sibling, their wrappers, and `tekken.json`."""

import binascii
from pathlib import Path
from typing import Any

from detok._describe import describe
from detok._loaders._config import ModelConfig
from detok._loaders._content import TokenizerFile
from detok._loaders._decodes import MistralDecode
from detok._loaders._errors import check_id, naming
from detok._loaders._plan import Plan, loaded_class
from detok._loaders.sources import _sentencepiece
from detok._spec import TableSpec

PACKAGE = "mistral_common.tokens.tokenizers"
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
# Each class's module and name, and the attribute to which it hands `decode`, from the outside in.
CLASSES = [
    ("mistral", "MistralTokenizer", "instruct_tokenizer"),
    ("instruct", "InstructTokenizerBase", "tokenizer"),
    ("sentencepiece", "SentencePieceTokenizer", "_model"),
    ("tekken", "Tekkenizer", None),
]


def recognises(source: Any) -> bool:
    classes = (loaded_class(f"{PACKAGE}.{module}", name) for module, name, _ in CLASSES)
    return isinstance(source, tuple(classes))


def plan(source: Any) -> Plan:
    from mistral_common import __version__
    from mistral_common.tokens.tokenizers.base import SpecialTokenPolicy as Policy

    core, layers = source, []
    for module, name, inner in CLASSES:
        if isinstance(core, stock := loaded_class(f"{PACKAGE}.{module}", name)):
            layers.append((core, stock))
            core = getattr(core, inner) if inner else core
    if _sentencepiece.recognises(core):
        # With special tokens shown, mistral-common returns raw pieces, so ask sentencepiece.
        found = _sentencepiece.plan(core)
    else:
        check_id(core.n_words - 1)
        specials = [core.id_to_piece(id) for id in range(core.num_special_tokens)]
        ids = range(len(specials), core.n_words)
        found = _tekken_plan(specials, [core.id_to_byte_piece(id, Policy.KEEP) for id in ids])
        found.encode = lambda text: list(core.encode(text, bos=False, eos=False))
    found.description = f"mistral-common {__version__}, {type(source).__name__}"
    overrides = (found.drop_table_if_overridden(*each, "decode", "_decode_all") for each in layers)
    if any(overrides) or found.decode is None:
        found.decode, found.needs_copy = MistralDecode(source, Policy.IGNORE, Policy.KEEP), False
    return found


def _tekken_plan(specials: list[str], pieces: list[bytes]) -> Plan:
    pieces, special_ids = [*map(str.encode, specials), *pieces], range(len(specials))
    return Plan(
        description="mistral-common, tekken.json",
        table=TableSpec(pieces, ends_character=special_ids),
        tokens=pieces,
        added=dict(enumerate(specials)),
        special_ids=special_ids,
        eos_ids=[id for id in special_ids if specials[id] == "</s>"],
        sees_skipped=True,  # even a skipped special token cuts a character
    )


def is_tekken(file: TokenizerFile) -> bool:
    if '"default_vocab_size"' not in file.text:  # saves parsing all of a tokenizer.json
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

    with naming("this tekken.json is damaged"):
        found = _tekken_plan(*_read_tekken(file.json))
    found.library = library
    return found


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
        raise ValueError(f"its unnamed special tokens are past the limit of {MOST_UNNAMED_TOKENS}")
    pieces = []
    for rank, entry in enumerate(entries[: size - reserved]):
        if entry["rank"] != rank:
            raise ValueError(f"token {rank} has the rank {entry['rank']!r}")
        pieces.append(binascii.a2b_base64(entry["token_bytes"], strict_mode=True))
    return [*named, *(f"<SPECIAL_{id}>" for id in range(len(named), reserved))], pieces
