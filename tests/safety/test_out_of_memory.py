"""Each allocation of a call fails in turn. That is a MemoryError, and the call can be repeated."""

import copy
import itertools

import pytest
from both_kernels import END, LONG, SMALL_PIECES, WORD, small_vocab

import detok

pytestmark = pytest.mark.needs("_testcapi")
IDS = [WORD, LONG, 0xA9, END, 2**70, *"🦉".encode()] * 10


def with_one_failure(number, call):
    """The result of `call`, or MemoryError, when its `number`th allocation fails."""
    import _testcapi

    _testcapi.set_nomemory(number, number + 1)
    try:
        return call()
    except MemoryError:
        return MemoryError
    finally:
        _testcapi.remove_mem_hooks()


def outcomes(prepare):
    """What the call from `prepare()` gives, repeated if it fails, for each failing allocation."""
    results, failures = set(), 0
    for number in range(80):
        call = prepare()
        result = with_one_failure(number, call)
        failures += result is MemoryError
        results.add(call() if result is MemoryError else result)
    assert failures
    return results


def test_a_step_is_all_or_nothing():
    def prepare():
        stream = detok.DecodeStream(small_vocab(), [0xC3])
        stream.push_token(LONG)
        return lambda: stream.step(IDS)

    assert outcomes(prepare) == {prepare()()}


def test_an_update_is_all_or_nothing():
    def prepare():
        request = detok.Detokenizer(small_vocab(), stop=["a word!", "🦉 wo"], min_tokens=50)
        request.update(list(b"a"))
        return lambda: request.update(IDS, "length")

    assert outcomes(prepare) == {prepare()()}


def test_a_copy_may_fail():
    stream = detok.DecodeStream(small_vocab())
    stream.push_token(LONG)
    assert outcomes(lambda: lambda: copy.copy(stream).flush()) == {"long " * 40}


def test_setting_up_stops_may_fail():
    numbers = itertools.count()

    def prepare():
        stops = ["or", f"never cached {next(numbers)}"]
        return lambda: detok.Detokenizer(small_vocab(), IDS, stop=stops).update(IDS)

    assert outcomes(prepare) == {" w"}


def test_building_a_table_may_fail():
    expected = small_vocab().decode(IDS)
    assert outcomes(lambda: lambda: detok.Vocab(SMALL_PIECES, [END]).decode(IDS)) == {expected}
