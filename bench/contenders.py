"""Each library behind one shape, so that all of them run in the same loops.

No wrapper stands between a loop and a library's per-token method.
"""

import functools
import itertools
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import detok
from workload import shared_tokenizer

TABLE, WINDOW, EMPTY = "detok", "detok, window kernel", "empty call"
OLD, NEW, SPLINTR, FASTOKENS = "tokenizers 0.23", "tokenizers 1.0", "splintr", "fastokens"
IREE = "iree"
PEERS = {
    OLD: "tokenizers==0.23.3",
    NEW: "tokenizers==1.0.0",
    SPLINTR: "splintr-rs==0.22.0",
    FASTOKENS: "fastokens==0.3.5",
    IREE: "iree-tokenizer==0.3.0",
}
KERNELS = {TABLE: "table", WINDOW: "window"}
# A splintr stream copies the vocabulary: tens of milliseconds and megabytes on a large one.
SPLINTR_STREAMS = 16

Step = Callable[..., str | None]


class Contender(NamedTuple):
    # begin(batched) gives a new stream's step, and its flush if it has one.
    begin: Callable[[bool], tuple[Step, Step | None]]
    decode: Callable[[list[int]], str]
    decode_batch: Callable[[Any], list[str]] | None = None
    first_argument: Any = None  # for a step that wants the tokenizer with every call
    needs_sequence: bool = False  # for a step that takes no bare id
    most_streams: int | None = None


@functools.cache
def _opened(opener: Callable[[str], Any], path: Path) -> Any:
    return opener(str(path))


def window_vocab(decode: Callable[..., str]) -> detok.Vocab:
    vocab = detok.load(SimpleNamespace(decode=decode))
    assert vocab.kernel == "window"
    return vocab


@functools.cache
def vocab(kernel: str, path: Path) -> detok.Vocab:
    tokenizer = shared_tokenizer(path)
    return window_vocab(tokenizer.decode) if kernel == WINDOW else detok.load(tokenizer)


@functools.cache
def contender(name: str, path: Path, skip: bool = False, streams: int = 1) -> Contender:
    """A library, ready to keep `streams` streams alive. `skip` is skip_special_tokens."""
    if name in (TABLE, WINDOW):
        return _detok(vocab(name, path), skip)
    if name == SPLINTR:
        return _splintr(path, skip, min(streams, SPLINTR_STREAMS))
    makers = {OLD: _old, NEW: _new, FASTOKENS: _fastokens, IREE: _iree, EMPTY: _empty}
    return makers[name](path, skip)


def _detok(loaded: detok.Vocab, skip: bool) -> Contender:
    def begin(batched: bool) -> tuple[Step, Step]:
        stream = detok.DecodeStream(loaded, None, skip)
        return stream.step, stream.flush

    return Contender(
        begin, lambda ids: loaded.decode(ids, skip), lambda rows: loaded.decode_batch(rows, skip)
    )


def _old(path: Path, skip: bool) -> Contender:
    from tokenizers.decoders import DecodeStream

    return _stream_beside(shared_tokenizer(path), DecodeStream, skip)


def _fastokens(path: Path, skip: bool) -> Contender:
    from fastokens._native import DecodeStream, Tokenizer

    return _stream_beside(_opened(Tokenizer.from_file, path), DecodeStream, skip)


def _stream_beside(tokenizer: Any, stream_class: Any, skip: bool) -> Contender:
    return Contender(
        lambda batched: (stream_class(None, skip).step, None),
        lambda ids: tokenizer.decode(ids, skip),
        lambda rows: tokenizer.decode_batch(rows, skip),
        first_argument=tokenizer,
    )


def _new(path: Path, skip: bool) -> Contender:
    tokenizer = shared_tokenizer(path)
    return Contender(
        lambda batched: (tokenizer.decode_stream(None, skip).step, None),
        lambda ids: tokenizer.decode(ids, skip_special_tokens=skip),
    )


def _splintr(path: Path, skip: bool, streams: int) -> Contender:
    import splintr

    tokenizer = _opened(splintr.from_json, path)
    make = tokenizer.streaming_decoder if skip else tokenizer.streaming_decoder_with_special
    pool = itertools.cycle([make() for _ in range(streams)])

    def begin(batched: bool) -> tuple[Step, Step]:
        stream = next(pool)
        stream.reset()
        return stream.add_tokens if batched else stream.add_token, stream.flush

    decode = tokenizer.decode if skip else tokenizer.decode_with_special
    return Contender(begin, lambda ids: decode(ids), tokenizer.decode_batch, most_streams=streams)


def _iree(path: Path, skip: bool) -> Contender:
    from iree.tokenizer import Tokenizer

    tokenizer = _opened(Tokenizer.from_file, path)

    def begin(batched: bool) -> tuple[Step, Step]:
        stream = tokenizer.decode_stream(skip)
        return stream.feed, stream.finalize

    return Contender(
        begin,
        lambda ids: tokenizer.decode(ids, skip),
        lambda rows: tokenizer.decode_batch(rows, skip),
        needs_sequence=True,
    )


def _empty(path: Path, skip: bool) -> Contender:
    import probe

    empty = probe.extension().Empty
    call = empty().call
    return Contender(lambda batched: (empty().call, None), lambda ids: call(ids))
