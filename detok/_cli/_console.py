"""Standard output and standard error, and the failures that are reported there."""

import io
import os
import sys
import unicodedata

_LONGEST_EXCERPT = 40


class CommandError(Exception):
    """The command cannot go on. The user gets the message as one line, with no traceback."""


def set_up_streams() -> None:
    """UTF-8 whatever the locale, and the model's own line ends on Windows too."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
        sys.stdout.reconfigure(write_through=False)  # whatever PYTHONUNBUFFERED says
    if sys.stderr is not None and sys.stderr is sys.__stderr__:
        # Rust prints a panic to descriptor 2 before it becomes an error, so Python gets its own.
        sys.stderr = open(os.dup(2), "w", 1, "utf-8", "backslashreplace", "\n")  # noqa: SIM115
        silence(2)
    if sys.stderr is None or not sys.stderr.isatty():  # nobody is watching the hub client's retries
        os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    if sys.stdout is None:
        raise CommandError("standard output is closed")


def silence(descriptor: int) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)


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
