"""Standard output and standard error."""

import contextlib
import io
import os
import sys
import unicodedata
from collections.abc import Iterator

from detok._cli._errors import CommandError


def use_utf8() -> None:
    """UTF-8 whatever the locale, and the model's own line ends on Windows too."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
        sys.stdout.reconfigure(write_through=False)  # buffered even under PYTHONUNBUFFERED
    if isinstance(sys.stderr, io.TextIOWrapper):
        sys.stderr.reconfigure(encoding="utf-8", errors="backslashreplace")


def quiet_hub_client() -> None:
    """Hides the hub client's retry messages, unless a person is watching the terminal."""
    if sys.stderr is None or not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_VERBOSITY", "error")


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


def is_terminal() -> bool:
    return sys.stdout is not None and sys.stdout.isatty()


def write(text: str = "", end: str = "\n", flush: bool = True) -> None:
    if sys.stdout is None:
        raise CommandError("standard output is closed")
    try:
        sys.stdout.write(text + end)
        if flush:
            sys.stdout.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        discard_output()
        raise CommandError(f"cannot write the output: {error.strerror}") from None


def report(message: str) -> None:
    """Writes one line to standard error."""
    if sys.stderr is not None:
        print("detok:", *message.splitlines(), file=sys.stderr, flush=True)


def discard_output() -> None:
    """Keeps Python from trying the failed write again at exit, and complaining."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def width(text: str) -> int:
    """Terminal columns: CJK and emoji take two."""
    if text.isascii():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)


def pad(text: str, columns: int) -> str:
    return text + " " * (columns - width(text))


def count_of(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")
