"""A streaming detokenizer for LLM serving: token ids in, text deltas out."""

from detok._batch import update_batch
from detok._detokenizer import Detokenizer
from detok._events import EngineUpdate, TextDelta, atext_deltas, text_deltas
from detok._loaders import LoadError, load
from detok._sections import Part
from detok._stream import DecodeStream
from detok._vocab import Vocab

__all__ = [
    "DecodeStream",
    "Detokenizer",
    "EngineUpdate",
    "LoadError",
    "Part",
    "TextDelta",
    "Vocab",
    "atext_deltas",
    "load",
    "text_deltas",
    "update_batch",
]
