"""What a loader hands to `Vocab`: a description of one of the two kernels."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from detok._formats._format import Format
from detok._record import pack


@dataclass(frozen=True)
class Clues:
    """What a `Vocab` keeps of a model's files, to find its format when that is first asked for."""

    template: str | None = None

    model_types: Sequence[str] = ()
    """As `model_type` in config.json spells them."""

    tokens: Mapping[str, str] = field(default_factory=dict)
    """The template's variables for special tokens, such as `eos_token`."""


class Finding(NamedTuple):
    format: str | Format | None
    why: str
    """How it was found, or why there is none."""


@dataclass(frozen=True, kw_only=True)
class _Spec:
    added_texts: Mapping[int, str] = field(default_factory=dict)
    """The added tokens that are not special, with the text that a marker names them by."""

    eos_ids: Collection[int] = ()
    """The end tokens that the source names."""

    format: str | Format | Clues | None = None
    """How the model writes reasoning and tool calls: a name in `detok.FORMATS`, if it has one."""


@dataclass(frozen=True)
class TableSpec(_Spec):
    """A vocabulary whose text is its tokens' bytes, joined and read as UTF-8.

    Holes and skipped special tokens are transparent: a character may span them, and the start
    of the text survives them.
    """

    pieces: Sequence[bytes | None]
    """Each id's bytes in the middle of a text; None for a hole."""

    special_texts: Mapping[int, str] = field(default_factory=dict)
    """The ids that `skip_special_tokens` hides, with the text that a stop string names them by."""

    first_forms: Mapping[int, bytes] = field(default_factory=dict)
    """An id's bytes as the first token of a text, where they differ from its piece."""

    ends_character: Collection[int] = ()
    """Ids that cut an unfinished character off even when they are empty or skipped."""

    keeps_start: Collection[int] = ()
    """Ids with an empty first form, after which the next token still counts as the first."""

    replace_each_byte: bool = False
    """One U+FFFD for each bad byte, in place of one for each broken sequence."""

    clean_up_spaces: bool = False
    """Pass the text through transformers' `clean_up_tokenization_spaces` replacements."""


@dataclass(frozen=True)
class WindowSpec(_Spec):
    """A vocabulary known only through its `decode`."""

    decode: Callable[..., str]
    """Called as `decode(ids, skip_special_tokens=flag)` with a list that is never empty."""

    size: int = 0
    """The highest id + 1, or 0 if the source does not say."""

    holes: frozenset[int] = frozenset()
    """Ids below `size` that have no token. They never reach `decode`."""

    special_texts: Mapping[int, str] | None = None
    """Special ids that are known to be transparent, so that a skipped one never reaches `decode`.

    With None, the kernel finds out from `decode` which ids are special.
    """


def sample_contents(spec: WindowSpec) -> bytes:
    """What can be known of a window's vocabulary: its shape, and the text of a few hundred ids."""
    size = spec.size or 2**18
    texts = []
    for id in sorted({*range(min(size, 256)), *range(0, size, size // 256 + 1)} - spec.holes):
        try:
            texts.append(str(spec.decode([id], skip_special_tokens=False)))
        except Exception:
            if spec.size:  # with no size, the sample may pass the tokenizer's last id
                raise
    return pack(["window", spec.size, sorted(spec.holes), texts])
