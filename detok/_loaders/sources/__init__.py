"""One module for each library or file format, and the lists of them.

A module that takes live objects has `recognises(source)` and `plan(source)`. One that takes files
has `START`, a regex for their first bytes, and `file_plan(file, config)`.
"""

import logging
from pathlib import Path
from typing import Any

from detok._loaders._config import ModelConfig
from detok._loaders._content import TokenizerFile
from detok._loaders._errors import LoadError, SourceTypeError, attempt, summary
from detok._loaders._plan import Plan
from detok._loaders.sources import (
    _gguf,
    _mistral,
    _opaque,
    _sentencepiece,
    _tiktoken,
    _tokenizer_json,
    _tokenizers,
    _transformers,
    _wrappers,
)
from detok._spec import Clues

# The first that takes a source gets it.
FOR_OBJECTS = (_wrappers, _transformers, _tokenizers, _tiktoken, _sentencepiece, _mistral)
FOR_FILES = (_gguf, _tiktoken, _sentencepiece, _tokenizer_json)
ONLY_FOR_RANK_FILES = "special_tokens is only for a tiktoken rank file; other sources list theirs"
EXPECTED = (
    "expected a hub name, a path, a tokenizer, or an object with "
    "decode(ids, skip_special_tokens=...)"
)


def file_plan(path: Path, config: ModelConfig) -> Plan:
    with TokenizerFile.open(path) as file:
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


def object_plan(source: Any) -> Plan:
    if isinstance(source, type):
        raise SourceTypeError(f"{EXPECTED}, not the class {source.__name__}")
    plan = attempt(_library_plan, source)
    if isinstance(plan, Plan):
        return plan
    if isinstance(plan, LoadError) or not _opaque.has_decode(source):
        raise plan or SourceTypeError(EXPECTED)
    opaque = _opaque.plan(source)
    if plan is not None:  # a subclass or another version may lack what the loader asks for
        opaque.reason = f"its vocabulary cannot be read ({summary(plan)})"
        opaque.log_level = logging.WARNING
    return opaque


def _library_plan(source: Any) -> Plan | None:
    return next((module.plan(source) for module in FOR_OBJECTS if module.recognises(source)), None)
