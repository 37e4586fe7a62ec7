"""The stored form of a request, which `Detokenizer.state` gives and `resume` takes.

Format 1 is, in order:

    b"detok", and the format's number in one byte
    8 bytes that tell the vocabulary
    4 bytes for each of OPTIONS: the CRC-32 of its value as JSON
    a record (`_parts/_record.py`) of the stream, the counts, the marker stage and the stop stage
    4 bytes: the CRC-32 of all that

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
FORMAT = 1
OPTIONS = (
    *("skip_special_tokens", "keep_special", "stop", "stop_token_ids", "stop_after"),
    *("include_stop_str_in_output", "min_tokens", "max_tokens", "sections", "start_in", "stop_in"),
)
DAMAGED = "the data to resume from is damaged"


def sealed(vocabulary: bytes, options: Mapping[str, object], fields: list[Field]) -> bytes:
    data = b"".join([MAGIC, bytes([FORMAT]), vocabulary, *_digests(options), pack(fields)])
    return data + _crc(data)


@contextmanager
def opened(data: Any, vocabulary: bytes, options: Mapping[str, object]) -> Iterator[Reader]:
    """The record in `data`, once that is known to be whole and for this kind of request."""
    if not isinstance(data, (bytes, bytearray, memoryview)):
        raise TypeError(f"resume must be the bytes that state() gave, not {describe(data)}")
    data = bytes(data)
    at = len(MAGIC) + 1
    if not data.startswith(MAGIC) or len(data) < at + 4 or data[-4:] != _crc(data[:-4]):
        raise ValueError(f"{DAMAGED}, or did not come from state()")
    if data[at - 1] != FORMAT:
        raise ValueError(
            f"the data to resume from has format {data[at - 1]}, and this detok reads up to "
            f"format {FORMAT}: upgrade detok"
        )
    if data[at : at + 8] != vocabulary:
        raise ValueError("the data to resume from is of a request on another vocabulary")
    stored = [data[start : start + 4] for start in range(at + 8, at + 8 + 4 * len(OPTIONS), 4)]
    given = _digests(options)
    differing = [name for name, a, b in zip(OPTIONS, stored, given, strict=True) if a != b]
    if differing:
        raise ValueError(
            f"the data to resume from is of a request with other options: {', '.join(differing)}"
        )
    record = Reader(data[at + 8 + 4 * len(OPTIONS) : -4])
    try:
        yield record
        record.close()
    except ValueError as error:
        raise ValueError(f"{DAMAGED}: {error}") from None


def _crc(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4, "big")


def _digests(options: Mapping[str, object]) -> list[bytes]:
    return [_crc(json.dumps(_canonical(options.get(name))).encode()) for name in OPTIONS]


def _canonical(value: object) -> object:
    """Ids in hexadecimal, which has no limit on its digits, and sets in order."""
    if isinstance(value, (set, frozenset)):
        return sorted(json.dumps(_canonical(item)) for item in value)
    if isinstance(value, (list, tuple)):
        return [_canonical(item) for item in value]
    return {"id": hex(value)} if isinstance(value, int) else value
