"""A streaming detokenizer for LLM serving: token ids in, text deltas out."""

from detok._core import TEXT_VOCAB as TEXT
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
