"""The stored form of a request, which `Detokenizer.state` gives and `resume` takes.

Format 3 is, in order:

    b"detok", and the format's number in one byte
    8 bytes that tell the vocabulary
    4 bytes for each of its OPTIONS: the CRC-32 of its value as JSON
    a record (`_record.py`) of the stream, the counts, the marker stage and the stop stage
    4 bytes: the CRC-32 of all that

Format 2 has another form of a format's stage (see `reply.py`). Format 1 has other options too, and
no count of calls.

A released format never changes: a new one gets the next number, and the old is still read.
"""

import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from detok._describe import describe
from detok._record import Field, Reader, pack

MAGIC = b"detok"
FORMAT = 3
_IN_BOTH = (
    *("skip_special_tokens", "keep_special", "stop", "stop_token_ids", "stop_after"),
    *("include_stop_str_in_output", "min_tokens"),
)
OPTIONS = {
    1: (*_IN_BOTH, "max_tokens", "sections", "start_in", "stop_in"),
    2: (*_IN_BOTH, "sections", "start_in", "stop_in", "format", "tools"),
}
OPTIONS[3] = OPTIONS[2]
DAMAGED = "the data to resume from is damaged"


def sealed(vocabulary: bytes, options: Mapping[str, object], fields: list[Field]) -> bytes:
    digests = [_digest(options.get(name)) for name in OPTIONS[FORMAT]]
    data = b"".join([MAGIC, bytes([FORMAT]), vocabulary, *digests, pack(fields)])
    return data + _crc(data)


@contextmanager
def opened(data: Any, vocabulary: bytes, options: Mapping[str, object]) -> Iterator[Reader]:
    """The record, once `data` is known to be whole and to fit."""
    if not isinstance(data, (bytes, bytearray, memoryview)):
        raise TypeError(f"resume must be the bytes that state() gave, not {describe(data)}")
    data = bytes(data)
    at = len(MAGIC) + 1
    if not data.startswith(MAGIC) or len(data) < at + 4 or data[-4:] != _crc(data[:-4]):
        raise ValueError(f"{DAMAGED}, or did not come from state()")
    number = data[at - 1]
    if number not in OPTIONS:
        raise ValueError(
            f"the data to resume from has format {number}, and this detok reads up to "
            f"format {FORMAT}: upgrade detok"
        )
    if data[at : at + 8] != vocabulary:
        raise ValueError("the data to resume from is of a request on another vocabulary")
    at += 8
    stored = {name: data[at + 4 * n : at + 4 * n + 4] for n, name in enumerate(OPTIONS[number])}
    differing = [
        name for name in OPTIONS[FORMAT] if stored.get(name, _OF_NONE) != _digest(options.get(name))
    ]
    if differing:
        raise ValueError(
            f"the data to resume from is of a request with other options: {', '.join(differing)}"
        )
    record = Reader(data[at + 4 * len(stored) : -4], number)
    try:
        yield record
        record.close()
    except ValueError as error:
        raise ValueError(f"{DAMAGED}: {error}") from None


def _crc(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4, "big")


_OF_NONE = _crc(b"null")


def _digest(option: object) -> bytes:
    return _OF_NONE if option is None else _crc(json.dumps(_canonical(option)).encode())


def _canonical(value: object) -> object:
    """Ids in hexadecimal, which has no limit on its digits, and sets in order."""
    if isinstance(value, (set, frozenset)):
        return sorted(json.dumps(_canonical(item)) for item in value)
    if isinstance(value, (list, tuple)):
        return [_canonical(item) for item in value]
    return {"id": hex(value)} if isinstance(value, int) else value
