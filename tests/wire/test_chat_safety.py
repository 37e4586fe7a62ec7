"""A ChatStream under errors, re-entry, threads and long streams."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from both_kernels import BytesDecoder
from chunks import CALL, HERMES, PIECES, calls_of, encode, entries_of, finish_of, message_of, opened
from counted_memory import traced

import detok
from detok.integrations.openai import ChatStream

IDS = encode(f"<think>b</think>a{CALL}d{CALL}f")
LOGPROBS = ([[id, 0] for id in IDS], [[-1.0, -2.0]] * len(IDS))


def undisturbed(**options):
    return opened(**options)[1].update(IDS, "length", LOGPROBS)


@pytest.mark.parametrize(
    ("ids", "reason", "error"),
    [(["a"] * len(IDS), None, TypeError), (None, None, TypeError), (IDS, "done", ValueError)],
)
def test_a_refused_update_changes_nothing(ids, reason, error):
    _, chat = opened(**HERMES)
    with pytest.raises(error):
        chat.update(ids, reason, LOGPROBS)
    assert chat.update(IDS, "length", LOGPROBS) == undisturbed(**HERMES)


@pytest.mark.parametrize("failing_call", range(8))
def test_a_decode_that_raises_changes_nothing(failing_call):
    class Decoder(BytesDecoder):
        calls_left = -1

        def decode(self, ids, skip_special_tokens=True):
            self.calls_left -= 1
            if self.calls_left == -1:
                raise OSError("once")
            return super().decode(ids, skip_special_tokens)

    decoder = Decoder(PIECES)
    chat = ChatStream(detok.Detokenizer(detok.load(decoder)))
    ids = list(b"abcdefgh")
    logprobs = [[97]] * 8, [[0.0]] * 8
    decoder.calls_left = failing_call
    with pytest.raises(OSError, match="once"):
        chat.update(ids, None, logprobs)
    data = chat.update(ids, None, logprobs)
    assert (message_of(data), len(entries_of(data))) == ([("content", "abcdefgh")], 8)


@pytest.mark.needs("_testcapi")
@pytest.mark.parametrize("options", [{}, HERMES])
def test_a_failed_allocation_loses_nothing(options):
    import _testcapi

    expected, moved = undisturbed(**options), set()
    for number in range(1000):  # with no GIL, the update makes over 600 allocations
        request, chat = opened(**options)
        _testcapi.set_nomemory(number, number + 1)
        try:
            data = chat.update(IDS, "length", LOGPROBS)
        except MemoryError:
            data = None
        finally:
            _testcapi.remove_mem_hooks()
        if data is None:
            moved.add(request.finished)
            data = chat.update(IDS, "length", LOGPROBS)
        assert data == expected
    assert moved == {False, True}


def test_a_value_cannot_enter_its_own_stream():
    refusals = []

    def enter():
        with pytest.raises(RuntimeError, match="middle of another call") as refusal:
            chat.update([97])
        refusals.append(refusal)

    class Value:
        def __float__(self):
            enter()
            values.clear()
            return -1.0

    _, chat = opened(**HERMES)
    values = [[Value(), -2.0], *LOGPROBS[1][1:]]
    assert chat.update(IDS, "length", (LOGPROBS[0], values)) == undisturbed(**HERMES)
    assert len(refusals) == 1


def test_a_stream_in_a_cycle_is_freed():
    request, chat = opened(**HERMES)
    chat.itself, alive = chat, weakref.ref(request)
    del chat, request
    gc.collect()
    assert alive() is None


def test_threads_share_a_vocab_and_its_cache():
    pieces = [b"%d," % id for id in range(2**16)]
    vocab = detok.Vocab(pieces)

    def stream(seed):
        ids = np.random.default_rng(seed).choice([0, 1, 2**15, 2**15 + 1], (300, 1, 4))
        chat = ChatStream(detok.Detokenizer(vocab))
        data = b"".join(chat.update(row[:, 0], None, (row, np.zeros((1, 4)))) for row in ids)
        found = [each for entry in entries_of(data) for each in (entry, *entry["top_logprobs"])]
        return [bytes(each["bytes"]) for each in found] == [pieces[id] for id in ids.ravel()]

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(stream, range(8)))


def test_threads_that_share_a_stream_lose_no_update():
    _, chat = opened(**HERMES)

    def feed(_):
        while True:
            try:
                return chat.update(IDS, None, LOGPROBS)
            except RuntimeError:
                continue

    with ThreadPoolExecutor(4) as pool:
        data = b"".join(pool.map(feed, range(200))) + chat.update([], "length")
    assert sorted(call["index"] for call in calls_of(data)) == list(range(400))
    assert (len(entries_of(data)), finish_of(data)) == (200 * len(IDS), "length")


def test_a_stream_keeps_nothing_that_it_has_sent():
    _, chat = opened(**HERMES)
    chat.update(IDS, None, LOGPROBS)
    with traced() as in_use:
        for _ in range(500):
            chat.update(IDS, None, LOGPROBS)
        chat.update([97] * 5000, None, ([[97]] * 5000, [[0.0]] * 5000))
        assert in_use() < 32 * 2**10
