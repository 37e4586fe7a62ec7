"""What every loader returns: a `Vocab`, and its library's own behaviour to compare it with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from detok._vocab import Vocab

Decode = Callable[[Sequence[int], bool], str]
Step = Callable[[int], str | None]


@dataclass(frozen=True)
class Source:
    """An opened tokenizer. It keeps the library's object alive; a table `vocab` alone does not."""

    vocab: Vocab

    description: str
    """The library and the format, such as "tokenizers 0.23.3, tokenizer.json"."""

    reason: str
    """Why `vocab` has its kernel, as a clause: "its ByteLevel decoder compiles"."""

    decode: Decode | None
    """The library's one-shot `decode(ids, skip_special_tokens)`, less the ids it does not know.

    None if the file loaded without its library; `missing_library` then names the package.
    """

    encode: Callable[[str], list[int]] | None = None
    """Text to ids, with no special tokens put around it. None if the source cannot encode."""

    special_ids: frozenset[int] = frozenset()

    is_exception: Callable[[Sequence[int], bool], bool] = lambda ids, skip_special_tokens: False
    """Whether the ids hold a byte-fallback run that is not UTF-8, which `tokenizers` blanks."""

    new_stream: Callable[[bool], Step] | None = None
    """Given `skip_special_tokens`, the `step(id)` of a new stream of the library's own."""

    missing_library: str | None = None
    """The package to install to get `decode` and `encode`."""
