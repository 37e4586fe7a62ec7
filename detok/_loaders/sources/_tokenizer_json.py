"""`tokenizer.json`: checked, parsed by `tokenizers` itself, and given its config's tokens."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

from detok._loaders._config import ModelConfig, Token
from detok._loaders._content import JSON_START, TokenizerFile, parse_json
from detok._loaders._decodes import HuggingFaceDecode
from detok._loaders._errors import LoadError, attempt, check_id, check_spread, is_failure, summary
from detok._loaders._growth import growth
from detok._loaders._plan import Plan
from detok._loaders.sources import _tokenizers
from detok._loaders.sources._abridged import abridge

SMALL_FILE, MOST_NORMALIZED, NORMALIZED_FOR_EACH_CHARACTER = 2**20, 2**20, 16
# An id past the limit has 8 digits or more. Only a file with such a number is parsed to check it.
LONG_INTEGER = re.compile(r":\s*[0-9]{8,}\s*[,}]")
OTHER_FILES = {
    "a tokenizer's settings (tokenizer_config.json)": {"tokenizer_class", "added_tokens_decoder"},
    "a model's config.json": {"architectures", "model_type", "hidden_size", "transformers_version"},
    "a model's generation_config.json": {"bos_token_id", "eos_token_id", "pad_token_id"},
}


def reads(file: TokenizerFile) -> bool:
    return bool(JSON_START.match(file.head_text))


def file_plan(file: TokenizerFile, config: ModelConfig) -> Plan:
    import tokenizers

    if LONG_INTEGER.search(file.text):
        _check_ids(file.json)
    description = f"tokenizers {tokenizers.__version__}, tokenizer.json"

    def whole() -> Plan:
        tokenizer = _configured(file.text, config)[1]
        found = _tokenizers.plan(tokenizer, private=True, from_file=True)
        return replace(found, description=description, eos_ids=config.eos_of(tokenizer.token_to_id))

    if len(file.text) < SMALL_FILE:
        _check_normalizer(file, config)
        return whole()
    found = attempt(_abridged_plan, file.text, config)
    if not isinstance(found, Plan) or found.table is None:
        return whole()  # which also says what is wrong with a damaged file
    return replace(
        found,
        description=description,
        window=lambda: cast("Any", whole()).window(),
        library=whole,
        missing_library="tokenizers",
    )


def _abridged_plan(text: str, config: ModelConfig) -> Plan | None:
    """A big file's plan. Its table is compared with the library only on the ids of the copy."""
    if (abridged := abridge(text, config)) is None:
        return None
    editable, copy = _configured(abridged.text, abridged.config)
    in_copy = _tokenizers.added_tokens(copy)
    added = {abridged.real_id(id): token for id, token in in_copy.items()}
    copy_ids = {abridged.real_id(id): id for id in (*range(len(abridged.kept)), *in_copy)}
    check_spread(max(copy_ids), len(abridged.tokens) + len(added))
    tokens = [*abridged.tokens, *[None] * (max(copy_ids) + 1 - len(abridged.tokens))]
    for id, copy_id in copy_ids.items():
        tokens[id] = copy.id_to_token(copy_id)

    def decode(ids: Sequence[int], skip: bool) -> str:
        return HuggingFaceDecode(copy)([copy_ids[id] for id in ids], skip)

    found = _tokenizers.plan_of_tokens(tokens, added, decode, editable, from_file=True)
    return replace(
        found,
        eos_ids=frozenset(map(abridged.real_id, abridged.config.eos_of(copy.token_to_id))),
        is_exception=lambda ids, skip: (
            not copy_ids.keys() >= {*ids} or found.is_exception(ids, skip)
        ),
    )


def _parse(text: str) -> tuple[Any, Any]:
    """The object that takes new tokens, and the one that decodes. Before 1.0 they are one."""
    import tokenizers

    try:
        editable = tokenizers.Tokenizer.from_str(text)
        return editable, _tokenizers.compiled(editable)
    except BaseException as error:
        if not is_failure(error):
            raise
        if "recursion limit" in str(error):
            raise LoadError("the JSON is nested too deeply") from error
        raise LoadError(_diagnose(parse_json(text), tokenizers.__version__, error)) from error


def _configured(text: str, config: ModelConfig) -> tuple[Any, Any]:
    """`_parse`, with the config's tokens. As in transformers, a new text gets the next free id."""
    import tokenizers

    editable, tokenizer = _parse(text)
    if not config.is_present:
        return editable, tokenizer
    own = _added_tokens(tokenizer)
    additions = config.additions(own, tokenizer.token_to_id)
    if not config.is_generic:
        # Such a class replaces the file's normalizer, which must not change a special token's text.
        additions = [
            (id, token._replace(normalized=token.normalized and not token.special))
            for id, token in additions
        ]
        edits = {
            id: token
            for id, token in additions
            if id is not None and id in own and _replaces(tokenizer, id, own[id], token)
        }
        if edits:
            document = json.loads(text)
            for entry in document["added_tokens"]:
                entry.update(edits[entry["id"]]._asdict() if entry["id"] in edits else {})
            editable, tokenizer = _parse(json.dumps(document))
            own = _added_tokens(tokenizer)
    present = {token[:2] for token in own.values()}
    if missing := [token for _, token in additions if token[:2] not in present]:
        editable.add_tokens([tokenizers.AddedToken(**token._asdict()) for token in missing])
        tokenizer = _tokenizers.compiled(editable)
    return editable, tokenizer


def _added_tokens(tokenizer: Any) -> dict[int, Token]:
    return {
        id: Token(*(getattr(token, name) for name in Token._fields))
        for id, token in _tokenizers.added_tokens(tokenizer).items()
    }


def _replaces(tokenizer: Any, id: int, old: Token, token: Token) -> bool:
    """Whether the config changes one of the file's added tokens in a way that adding cannot."""
    if token.content == old.content:
        return old.special and (not token.special or tokenizer.id_to_token(id) != old.content)
    is_reserved = id >= tokenizer.get_vocab_size(with_added_tokens=False)
    return bool(is_reserved and tokenizer.token_to_id(token.content) is None)


def _check_normalizer(file: TokenizerFile, config: ModelConfig) -> None:
    """The library normalizes added tokens while it parses, and aborts if memory runs out."""
    document = file.json
    added = [token._asdict() for _, token in config.additions({}, lambda text: None)]
    try:
        added += document.get("added_tokens") or ()
        lengths = [len(token["content"]) for token in added if token.get("normalized", True)]
    except (AttributeError, KeyError, TypeError):
        return  # the library says what is wrong
    if not sum(lengths) or not document.get("normalizer"):
        return
    grown = sum(lengths) * growth(_normalizer_as_run(document))
    if grown > (most := MOST_NORMALIZED + NORMALIZED_FOR_EACH_CHARACTER * len(file.text)):
        raise LoadError(
            f"its normalizer can lengthen its added tokens past the limit of {most} characters"
        )


def _normalizer_as_run(document: dict[str, Any]) -> object:
    """The normalizer as the library writes it back, since it reads many spellings of a step."""
    alone = {key: document[key] for key in ("version", "normalizer") if key in document}
    model = {"type": "WordLevel", "vocab": {"a": 0}, "unk_token": "a"}
    editable, _ = _parse(json.dumps({**alone, "model": model}))
    return json.loads(editable.to_str())["normalizer"]


def _check_ids(document: Any) -> None:
    match document:
        case {"model": {"vocab": dict(vocab)}}:
            check_id(max((id for id in vocab.values() if isinstance(id, int)), default=0))
    match document:
        case {"added_tokens": list(added)}:
            for token in added:
                if isinstance(token, dict) and isinstance(token.get("id"), int):
                    check_id(token["id"])


def _diagnose(document: Any, version: str, error: BaseException) -> str:
    if not isinstance(document, dict):
        return "this is JSON, but not a tokenizer"
    if not isinstance(document.get("model"), dict):
        for kind, keys in OTHER_FILES.items():
            if keys & document.keys():
                return f"this is {kind}, not a tokenizer: give tokenizer.json or its folder"
        if document and all(type(id) is int for id in document.values()):
            return (
                "this is a bare vocabulary (vocab.json), which does not say how to decode: "
                "give tokenizer.json, or the tokenizer that transformers' AutoTokenizer loads"
            )
        return 'this is JSON, but not a tokenizer: it has no "model"'
    if document.get("version") == "2.0" and version.startswith("0."):
        return (
            f"this tokenizer.json has version 2.0, which tokenizers {version} cannot read: "
            "upgrade with pip install -U tokenizers"
        )
    return f"tokenizers {version} cannot read it: {summary(error)}"
