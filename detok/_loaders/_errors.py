"""The errors of `load`, and the translation of other libraries' failures into them."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from detok._limits import MAX_TOKEN_ID

logger = logging.getLogger("detok")
T = TypeVar("T")

# A table costs memory for every id up to the highest, so a small file may not name a very high one.
MOST_HOLES, HOLES_FOR_EACH_TOKEN = 2**20, 8


class LoadError(Exception):
    """A source could not be turned into a `Vocab`. The message names it and the cause."""

    __module__ = "detok"


class SourceTypeError(LoadError, TypeError):
    """An argument of `load` has the wrong type."""


def is_panic(error: BaseException) -> bool:
    # Each Rust extension makes its own PanicException class, and none can be imported.
    return type(error).__name__ == "PanicException"


def is_failure(error: BaseException) -> bool:
    """Whether a library failed, as opposed to the process being interrupted or out of memory."""
    return is_panic(error) or (isinstance(error, Exception) and not isinstance(error, MemoryError))


def attempt(call: Callable[..., T], *arguments: object) -> T | BaseException:
    """The call's result, or its error. Ctrl-C and running out of memory are still raised."""
    try:
        return call(*arguments)
    except BaseException as error:
        if not is_failure(error):
            raise
        return error


def summary(error: BaseException) -> str:
    """The first line of an error, short enough to quote."""
    lines = str(error).strip().splitlines()
    return lines[0][:300] if lines else type(error).__name__


@contextmanager
def naming(name: object) -> Iterator[None]:
    """Turn any failure inside into a `LoadError` that starts with the source's name."""
    try:
        yield
    except LoadError as error:
        error.args = (f"{name}: {error}",)
        raise
    except BaseException as error:
        if not is_failure(error):
            raise
        raise LoadError(f"{name}: {_cause(error)}") from error


def _cause(error: BaseException) -> str:
    match error:
        case ModuleNotFoundError(name=str(module)):
            package = module.partition(".")[0].replace("_", "-")
            return f"it needs {package}: pip install {package}"
        case OSError(strerror=str(why)):
            return f"the file cannot be read: {why}"
        case RecursionError():
            return "it is nested too deeply"
        case KeyError():
            return f"it lacks {error}"
        case ValueError():
            return summary(error)
    return f"{type(error).__name__}: {summary(error)}"


def check_id(id: int, count: int | None = None) -> None:
    """With `count`, also refuses an id that is far above a file's number of tokens."""
    if id > MAX_TOKEN_ID:
        raise LoadError(f"token id {id} is past the limit of {MAX_TOKEN_ID} (2**24 - 1)")
    if count is not None and id > (most := MOST_HOLES + HOLES_FOR_EACH_TOKEN * count):
        raise LoadError(f"token id {id} is past the limit of {most} for a file of {count} tokens")
