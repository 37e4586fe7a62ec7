"""Threads, which matter most on a free-threaded Python."""

import copy
import os
import random
import subprocess
import sys
import sysconfig
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from both_kernels import END, KERNELS, LONG, SMALL_PIECES, THINK, WORD, BytesDecoder, small_vocab

import detok

THREADS = 4
pytestmark = pytest.mark.usefixtures("eager_switching")


@pytest.fixture
def eager_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


def together(work):
    start = threading.Barrier(THREADS)

    def run(number):
        start.wait()
        return work(number)

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(run, range(THREADS)))


def test_importing_detok_leaves_the_gil_as_it_was():
    code = "import sys, detok; print(getattr(sys, '_is_gil_enabled', lambda: True)())"
    # PYTHON_GIL=0 would keep it off even for a module that asks for it.
    variables = {name: value for name, value in os.environ.items() if name != "PYTHON_GIL"}
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, capture_output=True, text=True, env=variables)
    assert done.stdout.strip() == str(not sysconfig.get_config_var("Py_GIL_DISABLED"))


@pytest.mark.parametrize("kernel", KERNELS)
def test_one_vocab_serves_many_threads(kernel):
    vocab, source = small_vocab(kernel), BytesDecoder(SMALL_PIECES, [END, THINK])

    def work(number):
        rng = random.Random(number)
        for _ in range(300):
            ids = rng.choices(range(len(SMALL_PIECES)), k=30)
            request = detok.Detokenizer(vocab, stop=[f"never {rng.randrange(900)}"])
            assert "".join(map(request.update, ids)) + request.finish() == source.decode(ids)

    together(work)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("kind", ["stream", "request"])
def test_threads_that_share_a_stream_get_an_error_or_some_order(kernel, kind):
    vocab = small_vocab(kernel)
    stream, request = detok.DecodeStream(vocab), detok.Detokenizer(vocab, stop="long word!")
    call = stream.step if kind == "stream" else request.update
    updates = [WORD, [LONG], [*"🦉".encode(), LONG] * 10]

    def work(number):
        accepted, received = [], []
        for turn in range(1500 if kernel == "table" else 200):
            ids = updates[(turn + number) % len(updates)]
            try:
                copy.copy(stream).flush()
                received.append(call(ids))
            except RuntimeError as error:
                assert "another call" in str(error)
            else:
                accepted.append(vocab.decode(ids))
        return "".join(accepted), "".join(received)

    accepted, received = map("".join, zip(*together(work), strict=True))
    assert accepted
    assert Counter(received + request.finish()) == Counter(accepted)


def test_a_list_may_change_while_another_thread_decodes_it():
    ids = [WORD]

    def work(number):
        stream = detok.DecodeStream(small_vocab())
        for _ in range(3000):
            if number % 2:
                ids.extend([WORD] * 50)
                del ids[1:]
            else:
                assert stream.step(ids).replace(" word", "") == ""

    together(work)


@pytest.mark.parametrize("kernel", KERNELS)
def test_batches_that_share_requests_get_an_error_or_some_order(kernel):
    vocab, options = small_vocab(kernel), {"sections": {"r": ("<end>", "</think>")}, "stop": "d!"}
    requests = [detok.Detokenizer(vocab, [WORD], **options) for _ in range(20)]
    rows = [[WORD], [LONG, WORD], [END, WORD, THINK, *"🦉".encode()]]

    def work(number):
        rng, accepted, received = random.Random(number), [], ""
        for _ in range(400 if kernel == "table" else 60):
            batch, ids = rng.choices(requests, k=3), rng.choices(rows, k=3)
            try:
                detok.Detokenizer(vocab, resume=batch[0].state(), **options).finish()
                if number:
                    received += "".join(detok.update_batch(batch, ids)[0])
                else:
                    ids = ids[:1]
                    received += batch[0].update(ids[0])
            except RuntimeError as error:
                assert "another call" in str(error)
            else:
                accepted += ids
        return accepted, received

    accepted, received = zip(*together(work), strict=True)
    accepted = [row for each in accepted for row in each]
    content = "".join("🦉" if END in row else vocab.decode(row) for row in accepted)
    assert accepted
    assert Counter("".join([*received, *(each.finish() for each in requests)])) == Counter(content)
    assert sum(each.num_tokens for each in requests) == sum(map(len, accepted))


def test_threads_decode_large_batches_with_one_vocab():
    vocab = small_vocab()

    def work(number):
        rng = random.Random(number)
        rows = [rng.choices(range(len(SMALL_PIECES)), k=500) for _ in range(60)]
        for _ in range(5):
            assert vocab.decode_batch(rows) == [*map(vocab.decode, rows)]

    together(work)
