"""Ctrl-C during a long call raises early in it, and changes nothing."""

import _thread
import operator
import signal
from functools import partial

import numpy as np
import pytest
from both_kernels import WORD, small_vocab

import detok

IDS = np.full(1_000_000, WORD)


def interrupted(call, look):
    """What `look` gives at the moment that a Ctrl-C, pending since `call` began, is handled."""
    seen = []

    def handler(number, frame):
        seen.append(look())
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGINT, handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            # No bytecode runs between the two, so the interpreter cannot handle it first.
            list(map(operator.call, [_thread.interrupt_main, call]))
    finally:
        signal.signal(signal.SIGINT, previous)
    return seen[0]


@pytest.mark.parametrize(
    "options",
    [{}, {"stop": "d!"}, {"stop_token_ids": [0]}, {"sections": {"r": ("d!", None)}}],
    ids=str,
)
@pytest.mark.parametrize("method", ["update", "update_parts", "update_batch"])
def test_a_request(method, options):
    request = detok.Detokenizer(small_vocab(), **options)
    request.update([WORD, 0xC3])
    before = request.state()
    if method == "update_batch":
        call = partial(detok.update_batch, [request], IDS.reshape(1, -1))
    else:
        call = partial(getattr(request, method), IDS)
    assert interrupted(call, lambda: request.num_tokens) < len(IDS) / 10
    assert request.state() == before


def test_a_stream():
    stream = detok.DecodeStream(small_vocab(), [0xC3])
    assert interrupted(partial(stream.step, IDS + 999), lambda: stream.unknown_ids) < len(IDS) / 10
    assert (stream.step(0xA9), stream.unknown_ids) == ("é", 0)
