"""Standard output and standard error, and the failures that are reported there."""

import contextlib
import io
import os
import sys
import unicodedata
from collections.abc import Iterator

_LONGEST_EXCERPT = 40


class CommandError(Exception):
    """The command cannot go on. The user gets the message as one line, with no traceback."""


def set_up_streams() -> None:
    """UTF-8 whatever the locale, and the model's own line ends on Windows too."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
            stream.reconfigure(write_through=stream is sys.stderr)  # whatever PYTHONUNBUFFERED says
    if sys.stderr is None or not sys.stderr.isatty():  # nobody is watching the hub client's retries
        os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    if sys.stdout is None:
        raise CommandError("standard output is closed")


@contextlib.contextmanager
def quiet_panics() -> Iterator[None]:
    """Hides what Rust prints for a panic, which becomes a LoadError. Python's lines still show."""
    if sys.stderr is None or sys.stderr is not sys.__stderr__:
        yield
        return
    # Never closed, because a logger that is set up during the load keeps this file object.
    sys.stderr = open(os.dup(2), "w", 1, "utf-8", "backslashreplace")  # noqa: SIM115
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(sys.stderr.fileno(), 2)


def report(message: str) -> None:
    """Writes one line to standard error."""
    if sys.stderr is not None:
        print("detok:", *message.splitlines(), file=sys.stderr, flush=True)


def shorten(text: str) -> str:
    """As much of the user's input as a one-line message can hold."""
    return text if len(text) <= _LONGEST_EXCERPT else text[:_LONGEST_EXCERPT] + "…"


def pad(text: str, columns: int) -> str:
    """`ljust` for a terminal, where CJK and emoji take two columns."""
    wide = 0 if text.isascii() else sum(unicodedata.east_asian_width(char) in "WF" for char in text)
    return text.ljust(columns - wide)


def count_of(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")
