"""The streamers that are read from outside `generate`'s thread."""

import asyncio
import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from generation import (
    WAYS,
    before_step,
    by_row,
    dictate,
    endings,
    generate_with,
    out_of_memory,
    pretrained,
    thin_model,
)

from detok.integrations.transformers import AsyncTextIteratorStreamer, TextIteratorStreamer

TIMEOUT = 60  # turns a hang into a failure


@pytest.fixture(params=[TextIteratorStreamer, AsyncTextIteratorStreamer])
def streamer(request):
    return request.param(pretrained()[1], skip_prompt=True, timeout=TIMEOUT, stop=".")


@pytest.fixture
def pool():
    """Its thread outlives a call that raises."""
    with ThreadPoolExecutor(1) as executor:
        yield executor


def read(streamer, on_piece):
    async def read_async():
        async for piece in streamer:
            on_piece(piece)

    if isinstance(streamer, AsyncTextIteratorStreamer):
        asyncio.run(read_async())
    else:
        for piece in streamer:
            on_piece(piece)


def read_all(streamer):
    pieces = []
    read(streamer, pieces.append)
    return pieces


def test_batch_and_then_a_second_call(streamer, pool):
    for outputs in (["one two. three", "中文"], ["again. No"]):
        pool.submit(streamer.generate, thin_model(), **dictate(["Hi"] * len(outputs), outputs))
        pieces = read_all(streamer)
        assert by_row(pieces)[0] == outputs[0].split(".")[0]
        assert sum(piece.finish_reason is not None for piece in pieces) == len(outputs)


def test_text_arrives_while_a_slow_generate_runs(streamer, pool):
    seen = threading.Event()
    pieces = []

    def wait_for_reader():
        assert seen.wait(TIMEOUT)

    pool.submit(thin_model().generate, **before_step(1, wait_for_reader), streamer=streamer)
    read(streamer, lambda piece: (pieces.append(piece), seen.set()))
    assert "".join(pieces) == "a b c d"


def test_reader_gets_the_text_so_far_and_then_the_exception(streamer, pool):
    pieces = []
    call = pool.submit(streamer.generate, thin_model(), **before_step(2, out_of_memory))
    with pytest.raises(MemoryError, match="no room"):
        read(streamer, pieces.append)
    assert pieces == ["a", " b"]
    assert isinstance(call.exception(), MemoryError)


def test_exception_before_the_first_put(streamer, pool):
    pool.submit(streamer.generate, thin_model(), **dictate(["Hi"], ["a"]), no_such_option=1)
    with pytest.raises(ValueError, match="no_such_option"):
        read_all(streamer)


def test_after_a_plain_generate_raises_the_reader_waits_as_in_stock(streamer, pool):
    pieces = []
    call = pool.submit(thin_model().generate, **before_step(2, out_of_memory), streamer=streamer)
    assert isinstance(call.exception(), MemoryError)
    streamer.timeout = 0.01
    with pytest.raises((queue.Empty, TimeoutError)):
        read(streamer, pieces.append)
    assert pieces == ["a", " b"]
    streamer.generate(thin_model(), **dictate(["Hi"], ["again"]))
    assert "".join(read_all(streamer)) == "again"


def test_a_reader_waits_for_a_generate_that_starts_much_later(streamer, pool, monkeypatch):
    streamer.timeout, clock = None, time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: clock() * 1000)  # 0.3 s look like 5 minutes
    pool.submit(after, 0.3, generate_with, WAYS[0], streamer, dictate(["Hi"], ["late"]))
    assert "".join(read_all(streamer)) == "late"


class Leaving(Exception):
    pass


def read_one_and_leave(streamer):
    def leave(piece):
        raise Leaving(piece)

    with pytest.raises(Leaving) as left:
        read(streamer, leave)
    return str(left.value)


def after(seconds, function, *arguments):
    time.sleep(seconds)
    return function(*arguments)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("reader_is_early", [False, True])
def test_after_a_reader_leaves_the_next_gets_only_the_new_call(
    streamer, pool, way, reader_is_early
):
    pool.submit(generate_with, way, streamer, dictate(["Hi"], ["a b c d"])).result()
    assert read_one_and_leave(streamer) == "a"
    if reader_is_early:  # otherwise the new call has begun, which says as much
        streamer.cancel()
    call = pool.submit(after, 0.05, generate_with, way, streamer, dictate(["Hi"], ["new text"]))
    if not reader_is_early:
        call.result()
    assert "".join(read_all(streamer)) == "new text"


def test_joining_the_iterator_waits_for_the_new_call_too(pool):
    streamer = TextIteratorStreamer(pretrained()[1], True, TIMEOUT)
    streamer.generate(thin_model(), **dictate(["Hi"], ["a b c d"]))
    assert read_one_and_leave(streamer) == "a"
    streamer.cancel()
    pool.submit(after, 0.6, generate_with, WAYS[1], streamer, dictate(["Hi"], ["new text"]))
    assert "".join(streamer) == "new text"


def test_a_loop_that_comes_back_while_its_call_runs_does_not_wait(streamer, pool):
    came_back = threading.Event()
    arguments = before_step(2, lambda: came_back.wait(TIMEOUT / 2))
    call = pool.submit(streamer.generate, thin_model(), **arguments)
    assert read_one_and_leave(streamer) == "a"
    assert read_one_and_leave(streamer) == " b" and not call.done()
    came_back.set()


def test_with_no_new_call_a_reader_that_comes_back_gets_the_rest(streamer):
    streamer.generate(thin_model(), **dictate(["Hi"], ["a b c d"]))
    assert read_one_and_leave(streamer) == "a"
    assert read_one_and_leave(streamer) == " b"
    assert "".join(read_all(streamer)) == " c d"


def test_a_slow_reader_gets_each_call_whole(streamer):
    pieces = []

    def start_another_call(piece):
        if not pieces:
            streamer.generate(thin_model(), **dictate(["Hi"], ["second"]))
        pieces.append(piece)

    streamer.generate(thin_model(), **dictate(["Hi"], ["a b c"]))
    read(streamer, start_another_call)
    assert ("".join(pieces), "".join(read_all(streamer))) == ("a b c", "second")


@pytest.mark.parametrize("first", WAYS)
@pytest.mark.parametrize("second", WAYS)
def test_a_new_call_may_start_while_a_cancelled_one_ends(streamer, first, second):
    in_step, left = threading.Event(), threading.Event()
    slow_step = before_step(1, lambda: (in_step.set(), left.wait(TIMEOUT), time.sleep(0.1)))
    with ThreadPoolExecutor(2) as pool:
        old = pool.submit(generate_with, first, streamer, slow_step)
        assert read_one_and_leave(streamer) == "a" and in_step.wait(TIMEOUT)
        streamer.cancel()
        pool.submit(generate_with, second, streamer, dictate(["Hi"], ["new text"]))
        left.set()
        pieces = read_all(streamer)
    assert ("".join(pieces), endings(pieces)) == ("new text", [(0, "length", None)])
    assert old.result().shape == (1, 3)


def test_a_reader_sees_the_end_of_a_cancelled_call(streamer, pool):
    pool.submit(streamer.generate, thin_model(), **before_step(1, streamer.cancel))
    pieces = read_all(streamer)
    assert "".join(pieces) == "a b"
    assert endings(pieces) == [(0, "abort", None)]


def test_a_first_loop_sees_the_end_of_a_call_that_was_cancelled_before_it(streamer):
    streamer.generate(thin_model(), **before_step(1, streamer.cancel))
    assert endings(read_all(streamer)) == [(0, "abort", None)]


def test_a_second_call_waits_for_the_first(streamer):
    in_step, is_queued = threading.Event(), threading.Event()
    slow_step = before_step(1, lambda: (in_step.set(), is_queued.wait(TIMEOUT), time.sleep(0.1)))
    with ThreadPoolExecutor(2) as pool:
        pool.submit(streamer.generate, thin_model(), **slow_step)
        assert in_step.wait(TIMEOUT)
        texts = []

        def queue_another(piece):
            if not texts:
                pool.submit(streamer.generate, thin_model(), **dictate(["Hi"], ["second"]))
                is_queued.set()
            texts.append(piece)

        read(streamer, queue_another)
        assert ("".join(texts), "".join(read_all(streamer))) == ("a b c d", "second")


def test_your_own_loop_may_put_from_several_threads(streamer, pool):
    prompt, *steps = (streamer.tokenizer.encode(t, return_tensors="pt") for t in ("Hi", "a", " b"))
    streamer.put(prompt)
    for step in steps:
        pool.submit(streamer.put, step).result(TIMEOUT)
    streamer.end()
    assert "".join(read_all(streamer)) == "a b"


def test_timeout_raises_what_the_stock_streamers_do(streamer):
    streamer.timeout = 0.01
    with pytest.raises(queue.Empty if isinstance(streamer, TextIteratorStreamer) else TimeoutError):
        read_all(streamer)
