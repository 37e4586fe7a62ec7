"""A streaming detokenizer for LLM serving: token ids in, text deltas out."""

from detok._core import DecodeStream, Vocab, update_batch
from detok._detokenizer import Detokenizer
from detok._events import EngineUpdate, TextDelta, atext_deltas, text_deltas
from detok._formats import FORMATS
from detok._loaders import LoadError, load
from detok._parse import parse
from detok._parts import Part

__all__ = [
    "FORMATS",
    "DecodeStream",
    "Detokenizer",
    "EngineUpdate",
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
