"""Logprobs, from lists and arrays."""

import gc
import math
import weakref

import numpy as np
import pytest
from both_kernels import KERNELS, UNKNOWN_IDS, encode
from both_kernels import vocab_of as real_vocab
from chunks import HERMES, choices_of, entries_of, message_of, opened
from real_tokenizers import GPT2

import detok
from detok.integrations.openai import ChatStream

IDS = [[97, 256, 0xE2], [34, 10, 0]]
VALUES = [[-0.1, -1e-12, -30.25], [0.0, -2.7, -1234.5]]


def expected(vocab, ids, values):
    def entry(id, value):
        logprob = value if math.isfinite(value) else -9999.0
        token, raw = vocab.token_texts([id])[0], list(vocab.token_bytes(id))
        return {"token": token, "logprob": logprob, "bytes": raw}

    rows = [list(map(entry, *row)) for row in zip(ids, values, strict=True)]
    return [{**first, "top_logprobs": others} for first, *others in rows]


def entries(vocab, sampled, logprobs):
    return entries_of(ChatStream(detok.Detokenizer(vocab)).update(sampled, logprobs=logprobs))


@pytest.fixture(scope="module")
def vocab():
    return detok.Vocab([*(bytes([byte]) for byte in range(256)), b"<end>"], [256])


def test_an_entry_has_the_token_its_raw_bytes_and_the_alternatives(vocab):
    assert entries(vocab, 97, (IDS[:1], VALUES[:1])) == [
        {
            "token": "a",
            "logprob": -0.1,
            "bytes": [97],
            "top_logprobs": [
                {"token": "<end>", "logprob": -1e-12, "bytes": list(b"<end>")},
                {"token": "\ufffd", "logprob": -30.25, "bytes": [0xE2]},
            ],
        }
    ]


@pytest.mark.parametrize("id_type", ["int16", "int32", "int64", "uint32", ">i8", object])
@pytest.mark.parametrize("value_type", ["float16", "float32", "float64", ">f4", "int64"])
def test_arrays_give_what_their_lists_do(vocab, id_type, value_type):
    ids, values = np.array(IDS, id_type), np.array(VALUES, value_type)
    assert entries(vocab, ids[:, 0], (ids, values)) == expected(vocab, IDS, values.tolist())


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        lambda table: np.array(table)[::-1, ::-1].copy()[::-1, ::-1],
        lambda table: np.repeat(table, 2, axis=1)[:, ::2],
        lambda table: np.broadcast_to(table, (2, 3)),
        lambda table: memoryview(np.array(table)),
        lambda table: list(np.array(table)),
        lambda table: [list(row) for row in np.array(table)],
        lambda table: tuple(map(tuple, table)),
    ],
)
def test_any_layout_is_read(vocab, form):
    assert entries(vocab, [97, 34], (form(IDS), form(VALUES))) == expected(vocab, IDS, VALUES)
    assert entries(vocab, [97, 34], [form(IDS), VALUES]) == expected(vocab, IDS, VALUES)


def test_rows_of_lists_may_differ_in_length(vocab):
    ids, values = [[97], [98, 99]], [[-1.0], [-2.0, -3.0]]
    assert entries(vocab, [97, 98], (ids, values)) == expected(vocab, ids, values)


@pytest.mark.parametrize("form", [list, np.array])
def test_a_value_that_is_not_finite_and_an_unknown_id(vocab, form):
    ids, values = [[97, -1, 2**32 + 97]], [[-math.inf, math.nan, math.inf]]
    (entry,) = entries(vocab, [97], (form(ids), form(values)))
    assert entry["logprob"] == -9999.0
    assert entry["top_logprobs"] == [{"token": "", "logprob": -9999.0, "bytes": []}] * 2


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_real_vocabulary_with_a_cold_and_a_warm_cache(kernel):
    vocab, sampled = real_vocab(GPT2, kernel), encode(GPT2, "潮が引いた 🦉, and it's late." * 3)
    ids = [[id, id ^ 2**15, 35496, *UNKNOWN_IDS] for id in sampled]
    values = (-np.random.default_rng(0).exponential(3, (len(ids), len(ids[0])))).tolist()
    for _ in range(2):
        assert entries(vocab, sampled, (ids, values)) == expected(vocab, ids, values)


@pytest.mark.parametrize("form", [list, np.array])
@pytest.mark.parametrize("options", [{"stop": "bc"}, {"stop_token_ids": [99]}, {"max_tokens": 3}])
def test_rows_after_the_end_are_left_out(options, form):
    _, chat = opened(**options)
    ids = list(b"abcde")
    data = chat.update(ids, None, (form([[id, 10] for id in ids]), form([[-1.0, -2.0]] * 5)))
    assert [entry["token"] for entry in entries_of(data)] == ["a", "b", "c"]


@pytest.mark.parametrize("ids", [[0xE2], [97], [256], [258, 123]])
def test_an_update_with_no_text_still_sends_its_logprobs(ids):
    _, chat = opened(stop="ab", **HERMES)
    chat.update([], None, ([], []))
    data = chat.update(ids, None, ([[id] for id in ids], [[-1.0]] * len(ids)))
    assert [choice["delta"] for choice in choices_of(data)] == [{}]
    assert len(entries_of(data)) == len(ids)


@pytest.mark.parametrize(
    ("logprobs", "error", "words"),
    [
        (IDS + VALUES, TypeError, "a pair"),
        (np.zeros((2, 2, 3)), TypeError, "a pair"),
        ((IDS[:1], VALUES[:1]), ValueError, "a row for each of the update's 2 ids"),
        ((np.array(IDS * 2), np.array(VALUES * 2)), ValueError, "4 rows of ids"),
        ((IDS, VALUES[:1]), ValueError, "1 of values"),
        ((IDS, [VALUES[0], [0.0]]), ValueError, "3 ids and 1 values"),
        ((np.array(IDS), np.zeros((2, 2))), ValueError, "3 ids and 2 values"),
        ((np.zeros((2, 0), int), np.zeros((2, 0))), ValueError, "at least one"),
        (([97, 34], [0.0, 0.0]), TypeError, "2-D"),
        ((np.array([97, 34]), np.zeros(2)), TypeError, "2-D"),
        ((IDS, None), TypeError, "2-D"),
        ((np.array(VALUES), np.array(IDS)), TypeError, "must be an integer"),
        ((np.zeros((2, 3, 1), int), np.zeros((2, 3, 1))), TypeError, "must be an integer"),
        ((IDS, [VALUES[0], [0.0, 0.0, "1"]]), TypeError, "real number"),
        ((np.array(IDS), np.zeros((2, 3), "datetime64[s]")), TypeError, "real number"),
    ],
)
def test_bad_logprobs_change_nothing(logprobs, error, words):
    request, chat = opened()
    with pytest.raises(error, match=words):
        chat.update([97, 34], None, logprobs)
    assert request.num_tokens == 0
    data = chat.update([97, 34], None, (IDS, VALUES))
    assert data == opened()[1].update([97, 34], None, (IDS, VALUES))
    assert message_of(data) == [("content", 'a"')]


def test_the_cache_does_not_keep_its_vocab_alive():
    vocab = detok.Vocab([b"a"])
    assert entries(vocab, 0, ([[0]], [[0.0]]))
    alive = weakref.ref(vocab)
    del vocab
    gc.collect()
    assert alive() is None
