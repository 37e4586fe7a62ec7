"""Stored pickles of a `Vocab` name this module's `_unpickle`."""

from detok._core import _unpickle

__all__ = ["_unpickle"]
