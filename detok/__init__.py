"""A streaming detokenizer for LLM serving: token ids in, text deltas out."""

from typing import TYPE_CHECKING

from detok import _core
from detok._core import DecodeStream, Vocab, update_batch
from detok._detokenizer import Detokenizer
from detok._events import EngineUpdate, TextDelta, atext_deltas, text_deltas
from detok._formats import FORMATS
from detok._formats._format import Format
from detok._loaders import LoadError, load
from detok._parse import parse
from detok._parts import Part

__all__ = [
    "FORMATS",
    "TEXT",
    "DecodeStream",
    "Detokenizer",
    "EngineUpdate",
    "Format",
    "LoadError",
    "Part",
    "TextDelta",
    "Vocab",
    "atext_deltas",
    "load",
    "parse",
    "text_deltas",
    "update_batch",
]

if TYPE_CHECKING:
    TEXT: Vocab
else:

    def __getattr__(name: str) -> Vocab:
        """`TEXT` is made when it is first used, because its table takes 17 MiB."""
        if name != "TEXT":
            raise AttributeError(f"module 'detok' has no attribute {name!r}")
        return globals().setdefault(name, Vocab(_core.EVERY_CHARACTER))
