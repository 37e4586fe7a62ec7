"""`load`: from a name, a path or a live tokenizer to a `Vocab`.

`_files` finds a model's files, a module in `sources/` turns a file or an object into a `Plan`,
and `_plan` picks the kernel. No tokenizer library is imported until a source needs it.
"""

import os
from collections.abc import Mapping
from typing import Any

from detok._core import Vocab
from detok._loaders._errors import LoadError, SourceTypeError, naming
from detok._loaders._plan import Plan, settle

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
    return _open(source, **options).for_comparing()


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
    if isinstance(source, str | os.PathLike):
        with naming(os.fsdecode(source) or "''"):
            path, config = _files.locate(source, revision, os.fsdecode(subfolder or ""))
        config.special_tokens = special_tokens
        with naming(path):
            return settle(sources.file_plan(path, config))
    with naming(f"{type(source).__name__} object"):
        _files.refuse_options(revision, subfolder)
        if special_tokens:
            raise LoadError(sources.ONLY_FOR_RANK_FILES)
        if isinstance(source, Vocab):
            return Plan("a Vocab", reason="it was made with it", vocab=source)
        return settle(sources.object_plan(source))
