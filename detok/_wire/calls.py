"""What the protocols say alike of tool calls: their ids, and when a reply ends in them."""

import string
from collections.abc import Callable
from hashlib import blake2b
from typing import Any

_LETTERS_AND_DIGITS = string.ascii_letters + string.digits


def made_id(prefix: str, seed: bytes, number: int) -> str:
    """The same for the same seed and number, so that a reply which moves needs no list of them."""
    return prefix + blake2b(b"%b%d" % (seed, number), digest_size=12).hexdigest()


def call_ids(prefix: str, seed: bytes, format: str | None = None) -> Callable[[int], str]:
    """Names a reply's calls by their numbers."""
    if format != "mistral":
        return lambda number: made_id(prefix, seed, number)

    def nine_characters(number: int) -> str:  # its template refuses any other id in the next turn
        digest = bytes.fromhex(made_id("", seed, number))
        return "".join(_LETTERS_AND_DIGITS[byte % len(_LETTERS_AND_DIGITS)] for byte in digest[:9])

    return nine_characters


def ends_in_calls(request: Any) -> bool:
    """Whether a finished request's client should run its calls."""
    if request.finish_reason != "stop" or not request._calls:
        return False
    return bool(request._calls_are_whole) and not isinstance(request.stop_reason, str)
