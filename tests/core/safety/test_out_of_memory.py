"""Each allocation of a call fails in turn. That is a MemoryError, and the call can be repeated."""

import copy
import itertools

import pytest
from both_kernels import END, LONG, SMALL_PIECES, THINK, WORD, small_vocab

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


def outcomes(prepare, allocations=80):
    """What the call from `prepare()` gives, repeated if it fails, for each failing allocation."""
    results, failures = set(), 0
    for number in range(allocations):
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


OPTIONS = {"sections": {"r": ("</think>", "<end>a")}, "stop": "word!", "keep_special": [END]}
MARKED = [WORD, THINK, LONG, END, *b"a\n", LONG, THINK, END, WORD, END, *b"a", WORD, 0xC3]


def marked_request():
    request = detok.Detokenizer(small_vocab(), [WORD], **OPTIONS)
    request.update(MARKED[:-1])
    return request


ROWS = [WORD, MARKED, [WORD, LONG], list(b"!"), MARKED]


@pytest.mark.parametrize(
    "call",
    [
        lambda batch: batch[0].update_parts(WORD),
        lambda batch: batch[0].update_parts(MARKED, "length"),
        lambda batch: detok.update_batch(batch, ROWS),
    ],
    ids=["one id", "several sections", "a batch"],
)
def test_parts_and_batches_are_all_or_nothing(call):
    def outcome(number):
        batch = [marked_request() for _ in range(4)]
        batch.append(batch[2])
        result = with_one_failure(number, lambda: call(batch))
        failed.append(result is MemoryError)
        return call(batch) if failed[-1] else result, [request.state() for request in batch]

    failed = []
    *others, last = map(outcome, range(200))
    assert any(failed) and not failed[-1]
    assert all(other == last for other in others)


def test_resuming_may_fail():
    data = marked_request().state()

    def resume():
        return detok.Detokenizer(small_vocab(), resume=data, **OPTIONS).finish()

    assert outcomes(lambda: resume, 500) == {"word"}


def test_a_copy_of_a_request_may_fail():
    request = marked_request()
    assert outcomes(lambda: lambda: copy.copy(request).finish()) == {"word"}


def test_decoding_a_batch_or_spans_may_fail():
    vocab, rows = small_vocab(), [IDS * 30] * 10
    assert outcomes(lambda: lambda: tuple(vocab.decode_batch(rows))) == {
        (vocab.decode(rows[0]),) * 10
    }
    text, spans = vocab.decode_with_spans(IDS)

    def with_spans():
        return vocab.decode_with_spans(IDS) == (text, spans)

    assert outcomes(lambda: with_spans, 400) == {True}
