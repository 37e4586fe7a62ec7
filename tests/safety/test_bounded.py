"""Hostile input costs bounded memory and a bounded number of calls. Times are in bench/."""

import contextlib
import gc
import itertools
import sys
import tracemalloc

import numpy as np
import pytest
from both_kernels import (
    EMPTY,
    END,
    HOLE,
    KERNELS,
    LONG,
    REAL_MARK,
    SMALL_PIECES,
    STRADDLE,
    THINK,
    WORD,
    BytesDecoder,
    small_vocab,
)
from interpreter_caches import clear_caches
from real_tokenizers import DecodeOnly

import detok

HOSTILE = {
    "prose": [WORD, *b", and"],
    "stray continuation bytes": [0x80],
    "lead bytes that never finish": [0xF0],
    "characters that are always cut": [0xF0, 0x9F, 0xA6],
    "real marks": [REAL_MARK],
    "real marks in bytes": list("\ufffd".encode()),
    "skipped specials": [END, THINK],
    "empty tokens": [EMPTY],
    "unknown ids": [-1, HOLE, 999_999, 2**70],
    "tokens that end inside a character": [STRADDLE],
}


@contextlib.contextmanager
def traced():
    """Yields a function that gives the bytes allocated, and not freed, since the start."""

    def in_use():
        gc.collect()
        # Without the GIL, the collector allocates for itself.
        own = tracemalloc.Filter(False, __file__, in_use.__code__.co_firstlineno + 1)
        return sum(trace.size for trace in tracemalloc.take_snapshot().filter_traces([own]).traces)

    gc.collect()
    tracemalloc.start()
    try:
        yield in_use
    finally:
        tracemalloc.stop()


def live_blocks():
    clear_caches()
    gc.collect()
    return sys.getallocatedblocks()


@pytest.mark.parametrize("lead", [[], [WORD], [0xE9]], ids=["start", "word", "lead byte"])
@pytest.mark.parametrize("kind", HOSTILE)
def test_the_window_and_the_calls_stay_small(kind, lead):
    plain = BytesDecoder(SMALL_PIECES, [END, THINK])
    source = DecodeOnly(plain)
    ids = [*lead, *HOSTILE[kind] * 500, WORD]
    for vocab in (small_vocab(), detok.load(source)):
        stream, text = detok.DecodeStream(vocab, skip_special_tokens=True), ""
        for id in ids:
            source.calls = 0
            text += stream.step(id) or ""
            assert len(stream.tokens()) <= 6
            assert source.calls <= 6
        assert text == plain.decode([id for id in ids if id >= 0])
    assert source.longest <= 8


@pytest.mark.parametrize("form", [list, np.array])
@pytest.mark.parametrize("ending", [[WORD], [WORD, 0xF0, 0x9F], [0x80] * 8], ids=str)
@pytest.mark.parametrize("filler", [WORD, 0x80, END])
def test_a_long_prompt_costs_no_more_than_a_short_one(form, ending, filler):
    def cost(length):
        source = DecodeOnly(BytesDecoder(SMALL_PIECES, [END]))
        vocabs, prompt = [small_vocab(), detok.load(source)], form([filler] * length + ending)
        with traced():
            for vocab in vocabs:
                detok.Detokenizer(vocab, prompt)
            return source.calls, tracemalloc.get_traced_memory()[1]

    (short_calls, short_peak), (long_calls, long_peak) = cost(1000), cost(1_000_000)
    assert long_calls == short_calls
    assert long_peak < short_peak + 16_000


@pytest.mark.parametrize(("kernel", "tokens"), [("table", 10_000_000), ("window", 50_000)])
def test_a_long_request_does_not_grow(kernel, tokens):
    update = [id for ids in HOSTILE.values() for id in ids] * 10
    request = detok.Detokenizer(small_vocab(kernel), stop=["and then", "\n\n"])
    with traced() as in_use:
        for _ in range(tokens // len(update) + 1):
            request.update(update)
        assert in_use() < 2000
    assert request.num_tokens >= tokens


def test_the_strs_that_a_vocab_keeps_are_bounded():
    vocab = detok.Vocab(
        (f"{id % 10**4:04}🦉" * (1 + id // 150_000)).encode() for id in range(200_000)
    )
    stream = detok.DecodeStream(vocab)
    with traced() as in_use:
        for id in range(len(vocab)):
            stream.step(id)
        assert in_use() < 2**20


def test_a_live_stream_takes_at_most_512_bytes():
    vocab, streams = small_vocab(), [None] * 1000
    with traced() as in_use:
        for index in range(len(streams)):
            streams[index] = detok.DecodeStream(vocab, [WORD] * 100)
            streams[index].step([LONG, WORD, 0xF0])
        assert in_use() <= 512 * len(streams)
    assert sys.getsizeof(streams[0]) <= 512


@pytest.mark.parametrize(("kernel", "count"), [("table", 1_000_000), ("window", 20_000)])
def test_what_a_huge_update_grew_is_given_back(kernel, count):
    vocab, ids = small_vocab(kernel), [WORD] * count
    stream, request = detok.DecodeStream(vocab), detok.Detokenizer(vocab, stop="word!")
    with pytest.raises(TypeError):  # Cython keeps a code object for each line that has raised
        request.update([WORD, None])
    with traced() as in_use:
        assert len(stream.step(ids)) == 5 * count
        assert len(request.update(ids)) == 5 * count - 4
        with pytest.raises(TypeError):
            request.update([*ids, None])
        assert in_use() < 4000


@pytest.mark.parametrize("kernel", KERNELS)
def test_nearly_matching_a_long_stop_holds_no_more_than_the_stop(kernel):
    request = detok.Detokenizer(small_vocab(kernel), stop=" word" * 20_000 + "!")
    with traced() as in_use:
        sent = sum(len(request.update(WORD)) for _ in range(70_000))
        assert (sent, in_use() < 2 * 100_000 + 2000) == (250_000, True)
        assert len(request.update(ord("?"))) == 100_001
        assert in_use() < 2000


@pytest.mark.parametrize("stop_length", [4, 100, 100_000])
@pytest.mark.parametrize("size", [100_000, 1_000_000])
def test_stops_take_memory_in_proportion(stop_length, size):
    letters = np.random.default_rng(0).integers(0x21, 0x7F, size, "u1").tobytes().decode()
    stops = [letters[at : at + stop_length] for at in range(0, size, stop_length)]
    with traced():
        detok.Detokenizer(small_vocab(), stop=stops)
        assert tracemalloc.get_traced_memory()[1] < 80 * size


def test_the_cache_of_stops_is_bounded():
    with traced() as in_use:
        for number in range(3000):
            detok.Detokenizer(small_vocab(), stop=[f"{number}雲" * (number % 200 + 1), "\n"])
            if number % 500 == 0:
                assert in_use() < 2**19


@pytest.mark.parametrize(("kernel", "count"), [("table", 1_000_000), ("window", 6000)])
def test_streams_that_are_dropped_leak_nothing(kernel, count):
    vocab, prompt = small_vocab(kernel), [WORD] * 40 + [0xF0]
    uses = [
        lambda: detok.DecodeStream(vocab, prompt).push_token(LONG),
        lambda: detok.Detokenizer(vocab, prompt, stop="long " * 41).update([LONG, 2**70]),
        lambda: detok.DecodeStream(vocab).step([*prompt, None]),
        lambda: detok.DecodeStream(vocab, 1.5),
        lambda: detok.Detokenizer(vocab, stop=["a", ""]),
        lambda: detok.Detokenizer(vocab).update(prompt, "done"),
    ]

    def run(count):
        for use in itertools.islice(itertools.cycle(uses), count):
            with contextlib.suppress(TypeError, ValueError):
                use()

    run(100)
    blocks, references = live_blocks(), (sys.getrefcount(vocab), sys.getrefcount(prompt))
    run(count)
    assert live_blocks() - blocks < 50
    assert (sys.getrefcount(vocab), sys.getrefcount(prompt)) == references
