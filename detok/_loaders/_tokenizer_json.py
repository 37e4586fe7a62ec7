"""`tokenizer.json`: checked, then parsed by `tokenizers` itself."""

import re
from dataclasses import replace
from typing import Any

from detok._loaders import _tokenizers
from detok._loaders._content import parse_json
from detok._loaders._errors import LoadError, check_id, is_failure, summary
from detok._loaders._plan import Plan

# Parsing twice would double the load time, so only a file with such a number is checked first.
LONG_INTEGER = re.compile(r":\s*[0-9]{8,}\s*[,}]")
OTHER_FILES = {
    "a tokenizer's settings (tokenizer_config.json)": {"tokenizer_class", "added_tokens_decoder"},
    "a model's config.json": {"architectures", "model_type", "hidden_size", "transformers_version"},
    "a model's generation_config.json": {"bos_token_id", "eos_token_id", "pad_token_id"},
}


def plan(text: str) -> Plan:
    import tokenizers

    if LONG_INTEGER.search(text):
        _check_ids(parse_json(text))
    try:
        tokenizer: Any = tokenizers.Tokenizer.from_str(text)
        if hasattr(tokenizer, "compile"):
            tokenizer = tokenizer.compile()
    except BaseException as error:
        if not is_failure(error):
            raise
        if "recursion limit" in str(error):
            raise LoadError("the JSON is nested too deeply") from error
        raise LoadError(_diagnose(parse_json(text), tokenizers.__version__, error)) from error
    found = _tokenizers.plan(tokenizer, private=True)
    return replace(found, description=f"tokenizers {tokenizers.__version__}, tokenizer.json")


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
