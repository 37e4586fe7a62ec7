"""A pickled `Vocab` or stored state: in another process, from an earlier release, and damaged."""

import json
import multiprocessing
import pickle
import zlib
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest
from both_kernels import END, KERNELS, LLAMA, PHRASES, WORD, encode, small_vocab, vocab_of
from marked_requests import standing
from real_tokenizers import BERT, GPT2, T5

import detok
from detok._loaders import _decodes
from detok._spec import TableSpec, WindowSpec

# Each was written by the first release with its format. These files never change.
DATA = Path(__file__).parents[1] / "data"
TABLE_PICKLE = (DATA / "vocab-format-1-table.pickle").read_bytes()
STATES = json.loads((DATA / "states-format-1.json").read_text("utf-8"))


@pytest.fixture(scope="module")
def worker():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield pool


@pytest.mark.parametrize("name", [GPT2, T5, BERT, LLAMA])
def test_a_spawned_worker_decodes_the_same(name, worker):
    vocab = vocab_of(name, "table")
    ids = [*encode(name, " ".join(PHRASES)), *range(len(vocab) + 1)]
    for skip in (True, False):
        assert worker.submit(vocab.decode, ids, skip).result() == vocab.decode(ids, skip)
    copied = pickle.loads(pickle.dumps(vocab))
    assert [copied.decode(id) for id in ids] == [vocab.decode(id) for id in ids]


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_every_protocol_and_kernel_comes_back(kernel, protocol):
    vocab = pickle.loads(pickle.dumps(small_vocab(kernel), protocol))
    assert (vocab.kernel, vocab.decode([WORD, END, 0xFF])) == (kernel, " word\ufffd")


def test_a_stored_table_of_format_1_opens_whole():
    vocab = pickle.loads(TABLE_PICKLE)
    control, space, word, suffix, hole, lead, middle, last, dot, long = range(10)
    assert len(vocab) == 10
    assert vocab.decode([control, space, word, suffix, dot, long]) == "tides." + "é" * 20
    assert vocab.decode([suffix, hole, lead, middle, last]) == "##s雲"
    assert vocab.decode([lead, middle, control, last]) == "\ufffd" * 3
    assert vocab.decode([word, control], skip_special_tokens=False) == "tide<s>"
    request = detok.Detokenizer(vocab, stop="<start>")
    request.update([hole, control])
    assert (request.stop_reason, request.unknown_ids) == ("<start>", 1)


def test_a_stored_window_of_format_1_opens_whole():
    vocab = pickle.loads((DATA / "vocab-format-1-window.pickle").read_bytes())
    request = detok.Detokenizer(vocab, stop="<s>")
    assert (vocab.kernel, len(vocab), request.update([1, 2, 3, 4, 0])) == ("window", 4, "ac")
    assert (request.stop_reason, request.unknown_ids) == ("<s>", 2)


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_special_tokens_of_format_1_are_its_added_ones(kernel):
    vocab = pickle.loads((DATA / f"vocab-format-1-{kernel}.pickle").read_bytes())
    request = detok.Detokenizer(
        vocab, sections={"r": ("<start>" if kernel == "table" else "<s>", None)}
    )
    request.update(0)
    assert (request.section, vocab.eos_ids) == ("r", frozenset())


def check_added_and_end_tokens(vocab):
    end, think, less, rest, word = range(5)
    request = detok.Detokenizer(vocab, sections={"r": ("<think>", "<end>")})
    assert request.update_parts([less, rest, think, word, end, word]) == [
        ("content", 0, "<think>"),
        ("r", 0, "tide"),
        ("content", 0, "tide"),
    ]
    assert vocab.eos_ids == frozenset([end, word])


@pytest.mark.parametrize("kernel", KERNELS)
def test_added_and_end_tokens_survive_a_pickle(kernel):
    names = {"special_texts": {0: "<end>"}, "added_texts": {1: "<think>"}, "eos_ids": [0, 4]}
    vocab = detok.Vocab(TableSpec([b"<end>", b"<think>", b"<", b"think>", b"tide"], **names))
    vocab = vocab if kernel == "table" else detok.Vocab(WindowSpec(vocab.decode, 5, **names))
    check_added_and_end_tokens(pickle.loads(pickle.dumps(vocab)))


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_stored_vocab_of_format_2_opens_whole(kernel):
    vocab = pickle.loads((DATA / f"vocab-format-2-{kernel}.pickle").read_bytes())
    assert (vocab.kernel, len(vocab), vocab.decode(range(4, 9))) == (kernel, 9, "tide雲")
    check_added_and_end_tokens(vocab)


@pytest.mark.parametrize("case", STATES, ids=lambda case: f"{case['why']}, {case['vocab']}")
def test_a_stored_state_of_format_1_goes_on(case):
    vocab = pickle.loads((DATA / case["vocab"]).read_bytes())
    unmoved = detok.Detokenizer(vocab, case["prompt"], **case["options"])
    unmoved.update(case["before"])
    resumed = detok.Detokenizer(vocab, resume=bytes.fromhex(case["state"]), **case["options"])
    assert standing(resumed) == standing(unmoved)
    for request in (resumed, unmoved):
        assert [*map(list, request.update_parts(case["after"], "length"))] == case["parts"]
    assert standing(resumed) == standing(unmoved)


def test_any_damaged_byte_of_the_table_is_noticed():
    unpickle, (*header, data) = pickle.loads(TABLE_PICKLE).__reduce__()
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 0x55]) + data[at + 1 :]):
            with pytest.raises(pickle.UnpicklingError, match="damaged"):
                unpickle(*header, damaged)


@pytest.mark.parametrize(
    "change",
    [
        {"pieces": 5},
        {"pieces": ["雲"]},
        {"pieces": []},
        {"special_texts": [[-1, "x"]]},
        {"special_texts": [[2**70, "x"]]},
        {"first_forms": [[5, "x"]]},
        {"first_forms": [[2, "\xe9"]]},
        {"ends_character": [10]},
        {"keeps_start": ["a"]},
        {"added_texts": [["a", "x"]]},
        {"eos_ids": [1.5]},
        {"format": 5},
        {"format": ["derived", '{"call": 5}']},
        {"format": ["clues", None, [], {"eos_token": 5}]},
    ],
    ids=str,
)
def test_wrong_fields_with_a_right_checksum_are_refused(change):
    unpickle, (*header, data) = pickle.loads(TABLE_PICKLE).__reduce__()
    fields = json.loads(zlib.decompress(data)) | change
    with pytest.raises(pickle.UnpicklingError, match="damaged"):
        unpickle(*header, zlib.compress(json.dumps(fields).encode()))


def test_a_later_format_asks_for_an_upgrade():
    unpickle, (newest, *rest) = small_vocab().__reduce__()
    with pytest.raises(pickle.UnpicklingError, match="upgrade"):
        unpickle(newest + 1, *rest)


@pytest.mark.parametrize("make", [detok.DecodeStream, detok.Detokenizer])
@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_requests_state_is_not_pickled(make, protocol):
    with pytest.raises(TypeError):
        pickle.dumps(make(small_vocab()), protocol)


def test_the_decode_classes_that_format_1_names_open_whole():
    stored = pickle.loads((DATA / "decodes-format-1.pickle").read_bytes())
    assert stored == [
        _decodes.HuggingFaceDecode("tokenizer"),
        _decodes.SentencePieceDecode("processor", 7),
        _decodes.TiktokenDecode("encoding", frozenset([7])),
        _decodes.MistralDecode("tokenizer", "skip", "show"),
    ]


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_stored_vocab_of_format_3_opens_whole(kernel):
    vocab = pickle.loads((DATA / f"vocab-format-3-{kernel}.pickle").read_bytes())
    assert (vocab.kernel, vocab.format) == (kernel, "hermes")
    check_added_and_end_tokens(vocab)
    assert pickle.loads(pickle.dumps(vocab)).format == "hermes"


@pytest.mark.parametrize("number", [1, 2])
@pytest.mark.parametrize("kernel", KERNELS)
def test_an_earlier_vocab_has_no_format(kernel, number):
    path = DATA / f"vocab-format-{number}-{kernel}.pickle"
    assert pickle.loads(path.read_bytes()).format is None


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_stored_vocab_of_format_4_opens_whole(kernel):
    """The pickle has the same `Vocab` from before its format was asked for, and from after."""
    for vocab in pickle.loads((DATA / f"vocab-format-4-{kernel}.pickle").read_bytes()):
        assert vocab.kernel == kernel
        assert vocab.format == detok.Format(call="<go $name>$json</go>", end="<end>")
        check_added_and_end_tokens(vocab)
