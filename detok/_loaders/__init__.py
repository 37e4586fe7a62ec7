"""`load`: from a name, a path or a live tokenizer to a `Vocab`.

`_files` finds a model's files, a module in `sources/` turns a file or an object into a `Plan`,
and `_plan` picks the kernel. No tokenizer library is imported until a source needs it.
"""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from detok._core import Vocab
from detok._loaders._content import TokenizerFile
from detok._loaders._errors import LoadError, SourceTypeError, naming
from detok._loaders._plan import Plan, settle, with_library
from detok._spec import Clues

__all__ = ["LoadError", "Plan", "load", "open_source"]


def load(
    source: object,
    *,
    revision: str | None = None,
    subfolder: str | os.PathLike[str] | None = None,
    special_tokens: Mapping[str, int] | None = None,
) -> Vocab:
    """Compile a tokenizer into a `Vocab`. Do it once, and share the result.

    `source` is a hub name, a model folder, a tokenizer file, a live tokenizer or a `Vocab`.
    `revision` is a branch, tag or commit of a hub model. `subfolder` is where a hub model or a
    folder keeps its tokenizer. `special_tokens` maps texts to ids for a tiktoken rank file, which
    lists none. Raises `LoadError`, naming the source and the cause.
    """
    return _open(source, revision, subfolder, special_tokens).vocab


def open_source(source: object, **options: Any) -> Plan:
    """As `load`, but the result also has the library's own decode to compare with."""
    return with_library(_open(source, **options))


def _open(
    source: object,
    revision: str | None = None,
    subfolder: str | os.PathLike[str] | None = None,
    special_tokens: Mapping[str, int] | None = None,
) -> Plan:
    from detok._loaders import _files, sources  # they would add a quarter to `import detok`

    if not isinstance(revision, str | None):
        raise SourceTypeError(f"revision must be a string, not {revision!r}")
    if not isinstance(subfolder, str | os.PathLike | None):
        raise SourceTypeError(f"subfolder must be a string or a path, not {subfolder!r}")
    if not isinstance(source, str | os.PathLike):
        with naming(f"{type(source).__name__} object"):
            if revision is not None:
                raise LoadError(_files.ONLY_FOR_THE_HUB)
            if subfolder:
                raise LoadError(_files.ONLY_FOR_MODELS)
            if special_tokens:
                raise LoadError(sources.ONLY_FOR_RANK_FILES)
            if isinstance(source, Vocab):
                return Plan("a Vocab", "it was made with it", table=None, vocab=source)
            return settle(sources.object_plan(source))
    with naming(os.fsdecode(source) or "''"):
        path, config = _files.locate(source, revision, os.fsdecode(subfolder or ""))
    with naming(path), TokenizerFile.open(path) as file:
        plan = sources.file_plan(file, replace(config, special_tokens=special_tokens))
        own, beside = plan.clues, config.clues
        types = (*own.model_types, *beside.model_types)
        clues = Clues(own.template or beside.template, types, beside.tokens)
        return settle(replace(plan, eos_ids=plan.eos_ids | config.eos_ids, clues=clues))
