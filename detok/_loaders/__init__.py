"""`load`: from a name, a path or a live tokenizer to a `Vocab`.

Each library has a module that turns its source into a `Plan`; `_plan` then picks the kernel.
No tokenizer library is imported until a source needs it.
"""

import os
from collections.abc import Callable, Mapping
from typing import TypeVar

from detok._loaders import _files, _objects
from detok._loaders._errors import LoadError, SourceTypeError, naming
from detok._loaders._plan import Plan, as_source, settle
from detok._loaders._source import Source
from detok._vocab import Vocab

__all__ = ["LoadError", "Source", "load", "open_source"]

T = TypeVar("T")


def load(
    source: object,
    *,
    revision: str | None = None,
    special_tokens: Mapping[str, int] | None = None,
) -> Vocab:
    """Compile a tokenizer into a `Vocab`. Do it once, and share the result.

    `source` is a hub name, a model folder, a tokenizer file, a live tokenizer or a `Vocab`.
    `revision` is a branch, tag or commit of a hub model. `special_tokens` maps texts to ids for
    a tiktoken rank file, which lists none. Raises `LoadError`, naming the source and the cause.
    """
    if isinstance(source, Vocab):
        _refuse_options(revision, special_tokens)
        return source
    return _open(source, revision, special_tokens, lambda plan: settle(plan)[0])


def open_source(
    source: object,
    *,
    revision: str | None = None,
    special_tokens: Mapping[str, int] | None = None,
) -> Source:
    """As `load`, but the result also has the library's own decode to compare with."""
    if isinstance(source, Vocab):
        _refuse_options(revision, special_tokens)
        return Source(source, "a Vocab", "it was made with it", decode=None)
    return _open(source, revision, special_tokens, as_source)


def _open(
    source: object,
    revision: str | None,
    special_tokens: Mapping[str, int] | None,
    finish: Callable[[Plan], T],
) -> T:
    if not isinstance(revision, str | None):
        raise SourceTypeError(f"revision must be a string, not {revision!r}")
    if not isinstance(source, str | os.PathLike):
        with naming(f"{type(source).__name__} object"):
            _refuse_options(revision, special_tokens)
            return finish(_objects.plan(source))
    with naming(os.fsdecode(source) or "''"):
        path, find_config = _files.locate(source, revision)
    with naming(path):
        return finish(_files.plan(path, find_config, special_tokens))


def _refuse_options(revision: str | None, special_tokens: Mapping[str, int] | None) -> None:
    if revision is not None:
        raise LoadError(_files.ONLY_FOR_THE_HUB)
    if special_tokens:
        raise LoadError(_files.ONLY_FOR_RANK_FILES)
