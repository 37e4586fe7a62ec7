"""`text_deltas` and `atext_deltas`: one delta for each update, and the source closed."""

import asyncio
import collections
import gc

import numpy as np
import pytest
from both_kernels import END, WORD, small_vocab

import detok
from detok import EngineUpdate, TextDelta


class Source:
    """An iterable, plain and async, that logs being closed."""

    def __init__(self, updates, log):
        self.updates, self.log = updates, log

    def __iter__(self):
        return iter(self.updates)

    async def __aiter__(self):
        for update in self.updates:
            yield update

    def close(self):
        self.log.append("closed")

    async def aclose(self):
        self.close()


def read_plain(request, source, log, most, offsets):
    deltas = detok.text_deltas(request, source, offsets=offsets)
    for delta in deltas:
        log.append(delta)
        if len(log) == most:
            deltas.close()


def read_async(request, source, log, most, offsets):
    async def read():
        deltas = detok.atext_deltas(request, source, offsets=offsets)
        async for delta in deltas:
            log.append(delta)
            if len(log) == most:
                await deltas.aclose()

    asyncio.run(read())


@pytest.fixture(params=[read_plain, read_async])
def events(request):
    def run(updates, most=None, offsets=False, log=None, **options):
        log = [] if log is None else log
        detokenizer = detok.Detokenizer(small_vocab(), **options)
        request.param(detokenizer, Source(updates, log), log, most, offsets)
        return log

    return run


def test_a_source_that_just_ends_gets_a_last_delta(events):
    assert events([WORD, [], np.array([0xE4])], stop="d!") == [
        TextDelta(" wor", [WORD]),
        TextDelta("", []),
        TextDelta("", [0xE4]),
        "closed",
        TextDelta("d\ufffd", [], finish_reason="length"),
    ]


def test_a_terminal_update_is_the_last(events):
    updates = [EngineUpdate([WORD, END], "stop", [-1.0, -2.0]), [WORD]]
    assert events(updates) == ["closed", TextDelta(" word", [WORD, END], [-1.0, -2.0], "stop", END)]


@pytest.mark.parametrize("sequence", [list, tuple, np.array, collections.deque])
def test_ids_and_logprobs_are_cut_at_a_stop(events, sequence):
    update = EngineUpdate(list(b"ab;cd"), logprobs=sequence([1, 2, 3, 4, 5]))
    closed, delta = events([update, [WORD]], stop=";")
    assert closed == "closed"
    assert (delta.text, delta.token_ids, list(delta.logprobs)) == ("ab", list(b"ab;"), [1, 2, 3])
    assert update.token_ids == list(b"ab;cd")


def test_a_reader_that_leaves_closes_the_source(events):
    assert events([WORD, WORD], most=1) == [TextDelta(" word", [WORD]), "closed"]


def test_a_bad_update_closes_the_source(events):
    log = []
    with pytest.raises(ValueError, match="2 ids but 1 logprobs"):
        events([EngineUpdate([WORD, WORD], logprobs=[0.0])], log=log)
    assert log == ["closed"]


def test_offsets_count_whole_characters(events):
    log = events([[WORD, 0xC3], [0xA9, END, WORD]], offsets=True, stop="d!", prompt_ids=[WORD])
    assert [delta.text_offsets for delta in log if delta != "closed"] == [[0, 5], [5, 6, 6], []]


def test_offsets_count_earlier_updates_too():
    request = detok.Detokenizer(small_vocab(), stop="é!")
    request.update(WORD)
    request.update(WORD)
    request.update([0xC3, 0xA9])
    assert next(detok.text_deltas(request, [WORD], offsets=True)).text_offsets == [11]


def test_a_generator_is_closed():
    source = (id for id in b"a;b")
    list(detok.text_deltas(detok.Detokenizer(small_vocab(), stop=";"), source))
    assert source.gi_frame is None


def test_closing_before_the_first_item_closes_the_source():
    log = []
    detok.text_deltas(detok.Detokenizer(small_vocab()), Source([WORD], log)).close()
    assert log == ["closed"]

    async def close_at_once():
        await detok.atext_deltas(detok.Detokenizer(small_vocab()), Source([WORD], log)).aclose()

    asyncio.run(close_at_once())
    assert log == ["closed"] * 2


@pytest.mark.parametrize("made_in_the_loop", [True, False])
def test_async_deltas_that_are_dropped_close_a_source_that_must_wait(made_in_the_loop):
    closed = asyncio.Event()

    class Slow(Source):
        async def aclose(self):
            await asyncio.sleep(0)
            closed.set()

    def make():
        return detok.atext_deltas(detok.Detokenizer(small_vocab()), Slow([WORD] * 2, []))

    async def read_one(made):
        assert (await anext(made.pop() if made else make())).text == " word"
        gc.collect()
        await asyncio.wait_for(closed.wait(), 10)

    asyncio.run(read_one([] if made_in_the_loop else [make()]))


def test_a_stop_iteration_inside_an_update_is_not_the_sources_end(events):
    class Exhausted:
        def __index__(self):
            return next(iter(()))

    with pytest.raises(RuntimeError, match="StopIteration"):
        events([WORD, [Exhausted()], WORD])


def test_ids_logprobs_and_offsets_are_cut_at_max_tokens(events):
    update = EngineUpdate(list(b"abc"), logprobs=[1, 2, 3])
    assert events([update], offsets=True, max_tokens=2) == [
        "closed",
        TextDelta("ab", list(b"ab"), [1, 2], "length", None, [0, 1]),
    ]
