"""One module for each library or file format, and the lists of them.

A module that takes live objects has `recognises(source)` and `plan(source)`. One that takes files
has `reads(file)`, which tells the format by the content, and `file_plan(file, config)`.
"""

from dataclasses import replace
from typing import Any

from detok._loaders._config import ModelConfig
from detok._loaders._content import TokenizerFile
from detok._loaders._errors import LoadError, SourceTypeError, is_failure, summary
from detok._loaders._plan import Plan
from detok._loaders.sources import (
    _gguf,
    _mistral,
    _opaque,
    _rank_file,
    _sentencepiece,
    _tiktoken,
    _tokenizer_json,
    _tokenizers,
    _transformers,
    _wrappers,
)

# The first that takes a source gets it.
FOR_OBJECTS = (_wrappers, _transformers, _tokenizers, _tiktoken, _sentencepiece, _mistral)
FOR_FILES = (_gguf, _rank_file, _sentencepiece, _mistral, _tokenizer_json)
ONLY_FOR_RANK_FILES = "special_tokens is only for a tiktoken rank file; other sources list theirs"
EXPECTED = (
    "expected a hub name, a path, a tokenizer, or an object with "
    "decode(ids, skip_special_tokens=...)"
)


def file_plan(file: TokenizerFile, config: ModelConfig) -> Plan:
    for module in FOR_FILES:
        if module.reads(file):
            if config.special_tokens and module is not _rank_file:
                raise LoadError(ONLY_FOR_RANK_FILES)
            found: Plan = module.file_plan(file, config)
            return found
    if not file.head_text.strip():
        raise LoadError("the file is empty")
    raise LoadError(
        "this is not a tokenizer.json, a tekken.json, a sentencepiece model, a tiktoken rank file "
        f"or a GGUF file: it starts with {file.head_text[:30]!r}"
    )


def object_plan(source: Any) -> Plan:
    if isinstance(source, type):
        raise SourceTypeError(f"{EXPECTED}, not the class {source.__name__}")
    for module in FOR_OBJECTS:
        try:
            if module.recognises(source):
                found: Plan = module.plan(source)
                return found
        except LoadError:
            raise
        except BaseException as error:
            # A subclass or another version of the library may lack what the loader asks for.
            if not is_failure(error) or not _opaque.has_decode(source):
                raise
            reason = f"its vocabulary cannot be read ({summary(error)})"
            return replace(_opaque.plan(source), reason=reason, is_unexpected=True)
    if isinstance(source, bytes | bytearray) or not _opaque.has_decode(source):
        raise SourceTypeError(EXPECTED)
    return _opaque.plan(source)
