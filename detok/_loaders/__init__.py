"""`load`: from a name, a path or a live tokenizer to a `Vocab`.

`_files` finds a model's files, a module in `sources/` turns a file or an object into a `Plan`,
and `_plan` picks the kernel. No tokenizer library is imported until a source needs it.
"""

import os
from collections.abc import Mapping

from detok._core import Vocab
from detok._loaders._errors import LoadError as LoadError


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
    from detok._loaders.sources import open_source  # it would add a quarter to `import detok`

    return open_source(source, revision, subfolder, special_tokens).vocab
