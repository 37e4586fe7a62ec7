"""Hostile input costs bounded memory and a bounded number of calls. Times are in bench/."""

import collections
import contextlib
import copy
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
from counted_memory import clear_caches, traced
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


@pytest.fixture(autouse=True, scope="module")
def quick_collections():
    """Keeps the collector from walking what the tests before these have imported and cached."""
    gc.collect()
    gc.freeze()
    yield
    gc.unfreeze()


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


@pytest.mark.parametrize("kernel", KERNELS)
def test_sections_batches_and_moves_leak_nothing(kernel):
    vocab, prompt = small_vocab(kernel), [WORD, THINK]
    options = {"sections": {"r": ("</think>", "<end>a")}, "stop": "d!", "keep_special": [END]}
    ids = [LONG, END, *b"a", WORD, THINK, END, 2**70, 0xF0]

    def run(count):
        for _ in range(count):
            request = detok.Detokenizer(vocab, prompt, **options)
            request.update_parts(ids), request.update_parts(WORD), request.holds_text
            twin = detok.Detokenizer(vocab, resume=request.state(), **options)
            detok.update_batch([request, twin, request, copy.copy(twin)], [ids, WORD, WORD, ids])
            list(detok.text_deltas(twin, [WORD, [WORD], ids]))
            vocab.decode_batch([ids, prompt]), vocab.decode_with_spans(ids)
            with contextlib.suppress(TypeError):
                detok.update_batch([request, request, None], [ids] * 3)
            with contextlib.suppress(ValueError):
                detok.Detokenizer(vocab, resume=request.state())

    run(30)
    blocks, references = live_blocks(), [*map(sys.getrefcount, (vocab, prompt, ids))]
    run(200)
    assert live_blocks() - blocks < 50
    assert [*map(sys.getrefcount, (vocab, prompt, ids))] == references


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    ("marker", "ids", "most_held"),
    [
        ("a" * 1023 + "!", [*b"a"], 1023),
        ("<end>" * 200 + "!", [END], 0),
        ("a<end>" * 170 + "!", [*b"a", END], 170),
        ("a<end>!", [*b"a", THINK, EMPTY, HOLE], 1),
    ],
    ids=["text", "tokens", "both", "ids with no text"],
)
def test_nearly_matching_a_marker_holds_no_more_than_the_marker(kernel, marker, ids, most_held):
    request = detok.Detokenizer(small_vocab(kernel), sections={"r": (marker, None)})
    with traced() as in_use:
        sent = len(request.update(ids * 1100))
        early, state = in_use(), len(request.state())
        sent += sum(len(request.update(id)) for id in ids * 500) + len(request.update(ids * 1000))
        assert in_use() < early + 15_000
    assert len(request.state()) < state + 10
    assert (sent + most_held, len(request.finish())) == (2600 * ids.count(ord("a")), most_held)


def test_many_sections_leave_nothing_behind():
    request = detok.Detokenizer(small_vocab(), sections={"r": ("<end>", "</think>")})
    with traced() as in_use:
        assert request.update_parts([END, WORD, THINK, WORD] * 5000)[-2] == ("r", 4999, " word")
        assert in_use() < 2000


def test_the_cache_of_sections_is_bounded():
    with traced() as in_use:
        for number in range(600):
            detok.Detokenizer(small_vocab(), sections={"r": (f"{number}雲" * 100, None)})
        assert in_use() < 2**19 + 2**17


def test_stop_tokens_that_share_a_hash_are_kept_in_no_hash_table():
    ids = [k * (2**61 - 1) for k in range(20_000)]
    request = detok.Detokenizer(small_vocab(), stop_token_ids=ids)
    holders = {type(holder) for holder in gc.get_referrers(ids[-1])}
    assert not holders & {set, frozenset, dict}
    assert request.update([WORD, ids[-1] + 2**61 - 1, WORD, ids[777], WORD]) == " word word"
    assert request.stop_reason == ids[777]


class CountingDeque(collections.deque):
    """Counts the links that its reader makes it walk."""

    steps = 0

    def __getitem__(self, index):
        self.steps += 1 + min(index % len(self), -index % len(self))
        return super().__getitem__(index)

    def __iter__(self):
        return self._counted(super().__iter__())

    def __reversed__(self):
        return self._counted(super().__reversed__())

    def _counted(self, items):
        for item in items:
            self.steps += 1
            yield item


@pytest.mark.parametrize("options", [{}, {"sections": {"r": ("</think>", None)}}], ids=str)
@pytest.mark.parametrize("kernel", KERNELS)
def test_a_deque_prompt_of_ids_with_no_text_is_read_in_linear_time(kernel, options):
    prompt = CountingDeque([THINK, 0xC3, *[-1] * 20_000])
    request = detok.Detokenizer(small_vocab(kernel), prompt, **options)
    assert request.update(0xA9) == "é"
    assert len(prompt) <= prompt.steps <= 6 * len(prompt)
