"""Streamers for transformers' `generate`, with batches and stop strings."""

import importlib.util

for _library in ("torch", "transformers"):
    if importlib.util.find_spec(_library) is None:
        raise ImportError(f"{__name__} needs {_library}: pip install {_library}", name=_library)

from detok.integrations.transformers._iterators import (  # noqa: E402
    AsyncTextIteratorStreamer,
    TextIteratorStreamer,
)
from detok.integrations.transformers._rows import RowText  # noqa: E402
from detok.integrations.transformers._streamer import TextStreamer  # noqa: E402

__all__ = ["AsyncTextIteratorStreamer", "RowText", "TextIteratorStreamer", "TextStreamer"]
