"""How each model family writes reasoning and tool calls.

Every module here whose name has no underscore in front is one family. Its `FAMILY` is the data, and
its name is the format's. `_family.py` says what that data means.
"""

import functools
import importlib
import pkgutil
from collections.abc import Collection, Container, Iterator, Mapping
from typing import Any

from detok._describe import describe
from detok._formats._built_in import FIELDS
from detok._formats._family import Family, Signs
from detok._formats._format import Format
from detok._limits import MAX_FORMAT_FILE_BYTES

_READ = sorted(module.name for module in pkgutil.iter_modules(__path__) if module.name[0] != "_")


class _BuiltIn(Mapping[str, Format]):
    """Makes each format when it is first asked for, which keeps `import detok` quick."""

    def __getitem__(self, name: str) -> Format:
        return _built_in(name)

    def __iter__(self) -> Iterator[str]:
        return iter(_READ)

    def __len__(self) -> int:
        return len(_READ)

    def __repr__(self) -> str:
        return f"<detok.FORMATS: {', '.join(self)}>"


FORMATS: Mapping[str, Format] = _BuiltIn()


@functools.cache
def _built_in(name: str) -> Format:
    return Format(**FIELDS[name])


def chosen(format: object, vocab: Any) -> str | Format:
    """The built-in name or the `Format` that the `format` option means for this vocabulary."""
    if not isinstance(format, (str, Format)):
        raise TypeError(f'format must be "auto", a name or a detok.Format, not {describe(format)}')
    found = vocab.format if format == "auto" else format
    if isinstance(found, Format):
        return found
    if found not in FIELDS:
        cause = "this vocabulary's format is not known"
        if format != "auto":
            cause = f"there is no format {describe(format)}"
        raise ValueError(f"{cause}: give a detok.Format, or name one of {', '.join(FORMATS)}")
    return str.__str__(found)


def resolved(format: object, vocab: Any) -> Format:
    found = chosen(format, vocab)
    return found if isinstance(found, Format) else FORMATS[found]


def format_from(text: str) -> str | Format:
    """What `format=` takes, for a setting that is "auto", a name or the path of a JSON file."""
    if text == "auto" or text in FIELDS:
        return text
    try:
        with open(text, "rb") as file:
            data = file.read(MAX_FORMAT_FILE_BYTES + 1)
        if len(data) > MAX_FORMAT_FILE_BYTES:
            raise ValueError(f"it passes the limit of {MAX_FORMAT_FILE_BYTES} bytes")
        return Format.from_json(data)
    except OSError as error:
        raise ValueError(
            f"{describe(text)} is no format's file ({error.strerror}), "
            f"and none of auto, {', '.join(FORMATS)}"
        ) from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the format in {describe(text)} cannot be used: {error}") from None


# Families that detok cannot read yet, and that would otherwise be taken for one that it can.
_UNREAD = (
    Signs(rank=0, templates=[["]<]minimax[>["]], model_types=["minimax_m3", "minimax_m3_vl"]),
    Signs(rank=15, templates=[["<atem:invoke"]], model_types=["muse_glimmer", "muse_spark"]),
    Signs(rank=15, templates=[["<|open|>", "<|sep|>"]], model_types=["kimi_k3"]),
    Signs(rank=115, templates=[["<|tool_call_start|>"]], model_types=["lfm2"]),
)


@functools.cache
def family_of(name: str) -> Family:
    family: Family = importlib.import_module(f"{__name__}.{name}").FAMILY
    return family


def format_named(format: object, of_vocab: str | None) -> str:
    """The name in FORMATS that the `format` option means."""
    if not isinstance(format, str):
        raise TypeError(f'format must be "auto" or a format\'s name, not {describe(format)}')
    name = of_vocab if format == "auto" else format
    if name not in _READ:
        cause = "this vocabulary's format is not known"
        if format != "auto":
            cause = f"there is no format {describe(format)}"
        raise ValueError(f"{cause}: name one of {', '.join(FORMATS)}")
    return _READ[_READ.index(name)]


def recognise(template: str | None, types: Collection[str], tokens: Container[str]) -> str | None:
    """The format that a chat template writes. With none, that of the tokens or a model type."""
    families: list[tuple[str | None, Signs]] = [(None, signs) for signs in _UNREAD]
    families += [(name, family_of(name).signs) for name in FORMATS]
    for name, signs in sorted(families, key=lambda family: family[1].rank):
        if template:
            if any(all(text in template for text in texts) for texts in signs.templates):
                return name
        elif any(kind in signs.model_types for kind in types) or (
            signs.tokens and all(token in tokens for token in signs.tokens)
        ):
            return name
    return None
