"""Picks the module that reads a source. There is one for each library or file format.

A module that takes live objects has `recognises(source)` and `plan(source)`. One that takes files
has `START`, a regex for their first bytes, and `file_plan(file, config)`.
"""

import logging
import os
from collections.abc import Mapping
from typing import Any

from detok._core import Vocab
from detok._loaders import _files
from detok._loaders._config import ModelConfig
from detok._loaders._content import TokenizerFile, opened
from detok._loaders._errors import LoadError, SourceTypeError, attempt, naming, summary
from detok._loaders._plan import Plan, settle
from detok._loaders.sources import (
    _gguf,
    _mistral,
    _opaque,
    _sentencepiece,
    _tiktoken,
    _tokenizer_json,
    _tokenizers,
    _transformers,
)
from detok._spec import Clues

# The first that takes a source gets it, so `_opaque`, which takes any `decode`, stays last.
FOR_OBJECTS = (_transformers, _tokenizers, _tiktoken, _sentencepiece, _mistral, _opaque)
FOR_FILES = (_gguf, _tiktoken, _sentencepiece, _tokenizer_json)
ONLY_FOR_RANK_FILES = "special_tokens is only for a tiktoken rank file; other sources list theirs"
EXPECTED = "a hub name, a path, a tokenizer, or an object with decode(ids, skip_special_tokens=...)"


def open_source(
    source: object,
    revision: str | None = None,
    subfolder: str | os.PathLike[str] | None = None,
    special_tokens: Mapping[str, int] | None = None,
) -> Plan:
    """What `load` does, with all that was found out on the way."""
    if not isinstance(revision, str | None):
        raise SourceTypeError(f"revision must be a string, not {revision!r}")
    if not isinstance(subfolder, str | os.PathLike | None):
        raise SourceTypeError(f"subfolder must be a string or a path, not {subfolder!r}")
    name = os.fsdecode(source) if isinstance(source, str | os.PathLike) else None
    subfolder = os.fsdecode(subfolder or "")
    with naming(f"{type(source).__name__} object" if name is None else name or "''"):
        if _files.is_hub_name(source):
            from detok._loaders._hub import Repository  # the hub client is slow to import

            path, config = Repository(str(name), revision, subfolder).locate()
        elif revision is not None:
            raise LoadError("revision is only for a hub name, not for a local path or an object")
        elif name is not None:
            path, config = _files.locate(name, subfolder)
        elif subfolder or special_tokens:
            raise LoadError(_files.ONLY_FOR_MODELS if subfolder else ONLY_FOR_RANK_FILES)
        else:
            return _open_object(source)
    config.special_tokens = special_tokens
    with opened(path, path) as file:
        return settle(_file_plan(file, config))


def _file_plan(file: TokenizerFile, config: ModelConfig) -> Plan:
    if not file.head_text.strip():
        raise LoadError("the file is empty")
    module = next((module for module in FOR_FILES if file.starts_with(module.START)), None)
    if module is None:
        raise LoadError(
            "this is not a tokenizer.json, a tekken.json, a sentencepiece model, a tiktoken "
            f"rank file or a GGUF file: it starts with {file.head_text[:30]!r}"
        )
    if config.special_tokens and module is not _tiktoken:
        raise LoadError(ONLY_FOR_RANK_FILES)
    if module is _tokenizer_json and _mistral.is_tekken(file):
        module = _mistral
    plan: Plan = module.file_plan(file, config)
    named = [id for id, text in plan.added.items() if text == config.eos_token][-1:]
    own = plan.eos_ids if module is _gguf or not named else ()
    plan.eos_ids = {*named, *own, *config.eos_ids}
    types = (*plan.clues.model_types, *config.model_types)
    plan.clues = Clues(plan.clues.template or config.template, types, config.role_texts)
    return plan


def _open_object(source: Any) -> Plan:
    if isinstance(source, Vocab):
        return Plan("a Vocab", vocab=source)
    if isinstance(source, type):
        raise SourceTypeError(f"expected {EXPECTED}, not the class {source.__name__}")
    plans = (module.plan(source) for module in FOR_OBJECTS if module.recognises(source))
    if isinstance(plan := attempt(next, plans, None), Plan):
        return settle(plan)
    if isinstance(plan, LoadError) or not _opaque.recognises(source):
        raise plan or SourceTypeError(f"expected {EXPECTED}")
    # A subclass, or another version of a library, may lack what its module asks for.
    reason = f"its vocabulary cannot be read ({summary(plan)})"
    return settle(_opaque.plan(source, reason), logging.WARNING)
