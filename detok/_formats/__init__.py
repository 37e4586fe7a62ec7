"""How each model family writes reasoning and tool calls.

Every module here whose name has no underscore in front is one family. Its `FAMILY` is the data, and
its name is the format's. `_family.py` says what that data means.
"""

import functools
import importlib
import pkgutil
from collections.abc import Collection, Container

from detok._describe import describe
from detok._formats._family import Family, Signs

FORMATS: tuple[str, ...] = tuple(
    sorted(module.name for module in pkgutil.iter_modules(__path__) if module.name[0] != "_")
)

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
    if name not in FORMATS:
        cause = "this vocabulary's format is not known"
        if format != "auto":
            cause = f"there is no format {describe(format)}"
        raise ValueError(f"{cause}: name one of {', '.join(FORMATS)}")
    return FORMATS[FORMATS.index(name)]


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
