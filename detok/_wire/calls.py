"""The ids of calls that the model gave none."""

import string
from collections.abc import Callable
from functools import partial
from hashlib import blake2b
from typing import Any

_LETTERS_AND_DIGITS = string.ascii_letters + string.digits


def made_id(prefix: str, seed: bytes, number: int) -> str:
    """The same for the same seed and number, so that a reply which moves needs no list of them."""
    return prefix + blake2b(b"%b%d" % (seed, number), digest_size=12).hexdigest()


def call_ids(prefix: str, seed: bytes, format: Any = None) -> Callable[[int], str]:
    """Names a reply's calls by their numbers, in the form of the format's `id` if it has one."""
    for example in format.id if format else ():
        if "$" not in example:
            return partial(_id_like, example, seed)
    return partial(made_id, prefix, seed)


def _id_like(example: str, seed: bytes, number: int) -> str:
    """The example, with other letters or digits at its end. They count up from a hash."""
    start = int(made_id("", seed, 0), 16)
    head = example.rstrip(_LETTERS_AND_DIGITS)
    symbols = string.digits if example[len(head) :].isdigit() else _LETTERS_AND_DIGITS
    base, width = len(symbols), len(example) - len(head)
    while number >= base**width:
        width += 1
    return head + "".join(symbols[(start + number) // base**at % base] for at in range(width))
