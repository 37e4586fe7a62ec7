"""Streamers for transformers' `generate`, with batches and stop strings."""

from detok.integrations.transformers._iterators import (
    AsyncTextIteratorStreamer,
    TextIteratorStreamer,
)
from detok.integrations.transformers._rows import RowText
from detok.integrations.transformers._streamer import TextStreamer

__all__ = ["AsyncTextIteratorStreamer", "RowText", "TextIteratorStreamer", "TextStreamer"]
