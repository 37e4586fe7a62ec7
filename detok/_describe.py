"""Words for error messages."""

import reprlib

_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 60


def describe(value: object) -> str:
    """A value and its type, short whatever its size."""
    try:
        shown = _SHORT.repr(value)
    except ValueError:  # an int with more digits than Python will print
        shown = "a huge value"
    return f"{shown} ({type(value).__name__})"
