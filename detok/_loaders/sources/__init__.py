"""One module for each library or file format, and the list of them.

A module that takes live objects has `recognises(source)` and `plan(source)`. One that takes files
has `reads(file)`, which tells the format by the content, and `file_plan(file, config)`.
"""

import importlib
from dataclasses import replace
from typing import Any

from detok._loaders._config import ModelConfig
from detok._loaders._content import UNKNOWN_FORMAT, TokenizerFile
from detok._loaders._errors import LoadError, SourceTypeError, is_failure, summary
from detok._loaders._plan import Plan
from detok._loaders.sources import _opaque

# The first that takes a source gets it. Those after "_gguf" may read a whole file to tell.
NAMES = (
    "_wrappers",
    "_transformers",
    "_tokenizers",
    "_tiktoken",
    "_gguf",
    "_rank_file",
    "_sentencepiece",
    "_mistral",
    "_tokenizer_json",
)
SOURCES = [importlib.import_module(f"{__name__}.{name}") for name in NAMES]
ONLY_FOR_RANK_FILES = "special_tokens is only for a tiktoken rank file; other sources list theirs"
EXPECTED = (
    "expected a hub name, a path, a tokenizer, or an object with "
    "decode(ids, skip_special_tokens=...)"
)


def file_plan(file: TokenizerFile, config: ModelConfig) -> Plan:
    for module in SOURCES:
        if hasattr(module, "reads") and module.reads(file):
            if config.special_tokens and not hasattr(module, "TAKES_SPECIAL_TOKENS"):
                raise LoadError(ONLY_FOR_RANK_FILES)
            found: Plan = module.file_plan(file, config)
            return found
    start = file.head[:30].decode(errors="replace")
    raise LoadError(f"{UNKNOWN_FORMAT}: it starts with {start!r}")


def object_plan(source: Any) -> Plan:
    if isinstance(source, type):
        raise SourceTypeError(f"{EXPECTED}, not the class {source.__name__}")
    for module in SOURCES:
        try:
            if hasattr(module, "recognises") and module.recognises(source):
                found: Plan = module.plan(source)
                return found
        except LoadError:
            raise
        except BaseException as error:
            # Subclasses and other versions need not have all that the loader asks for.
            if not is_failure(error) or not _opaque.has_decode(source):
                raise
            reason = f"its vocabulary cannot be read ({summary(error)})"
            return replace(_opaque.plan(source), reason=reason, is_unexpected=True)
    if isinstance(source, bytes | bytearray) or not _opaque.has_decode(source):
        raise SourceTypeError(EXPECTED)
    return _opaque.plan(source)
