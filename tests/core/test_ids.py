"""The forms that ids come in, and those that are refused."""

import array
import collections
import ctypes
import enum

import numpy as np
import pytest
from both_kernels import HOLE, KERNELS, UNKNOWN_IDS, small_vocab

import detok

IDS = list(b"tide")


class Index:
    def __init__(self, value):
        self.value = value

    def __index__(self):
        return self.value


class Tensor:
    """Has what a torch tensor has, and like it no buffer. The engine tests use real ones."""

    def __init__(self, values):
        self.values, self.ndim = np.asarray(values), np.ndim(values)

    def __len__(self):
        return len(self.values)

    def __getitem__(self, key):
        return Tensor(self.values[key])

    def __index__(self):
        return self.values.item()

    def tolist(self):
        return self.values.tolist()


FORMS = {
    "list": list,
    "tuple": tuple,
    "deque": collections.deque,
    "bytes": bytes,
    "list of indexes": lambda ids: [Index(id) for id in ids],
    "list of numpy ints": lambda ids: list(np.array(ids)),
    "array": lambda ids: array.array("H", ids),
    "ctypes": lambda ids: (ctypes.c_int32 * len(ids))(*ids),
    "strided": lambda ids: np.repeat(ids, 3)[::3],
    "reversed": lambda ids: np.array(ids[::-1])[::-1],
    "unaligned": lambda ids: np.frombuffer(b"\0" + np.array(ids, "i8").tobytes(), "i8", offset=1),
    "objects": lambda ids: np.array(ids, dtype=object),
    "tensor": Tensor,
} | {
    dtype: lambda ids, dtype=dtype: np.array(ids, dtype)
    for dtype in ["u1", "<i2", ">i2", "<u4", ">i4", "<i8", ">i8", ">u8"]
}
REFUSED = [
    None,
    1.0,
    "7",
    "",
    {1: 2},
    {1},
    iter(IDS),
    [65, 1.5],
    [65, None],
    [65, "x"],
    [[65]],
    np.float32(65),
    np.array([65.0]),
    np.array([True]),
    np.array([[65]]),
    np.array(["a"]),
    np.array([1], "M8[s]"),
    array.array("d", [65]),
    Tensor([[65]]),
    Tensor([65.0]),
    Tensor([True]),
]


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_is_the_same_ids(form, kernel):
    vocab, make = small_vocab(kernel), FORMS[form]
    assert vocab.decode(make(IDS * 20)) == "tide" * 20
    assert vocab.token_texts(make(IDS)) == list("tide")
    assert detok.DecodeStream(vocab).step(make(IDS[:1])) == "t"
    assert detok.Detokenizer(vocab).update(make(IDS)) == "tide"
    assert detok.DecodeStream(vocab, make([*IDS * 20, 0xC3])).step(0xA9) == "é"


@pytest.mark.parametrize(
    "id",
    [65, Index(65), np.uint8(65), np.array(65), Tensor(65), enum.IntEnum("Id", {"A": 65}).A],
    ids=lambda id: type(id).__name__,
)
def test_a_lone_id_is_anything_with_an_index(id):
    stream = detok.DecodeStream(small_vocab())
    assert [stream.push_token(id), stream.step(id)] == [1, "AA"]
    assert detok.Detokenizer(small_vocab()).update(id) == "A"
    assert small_vocab().token_bytes(id) == b"A"


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("id", [*UNKNOWN_IDS, HOLE, pytest.param(10**5000, id="huge")])
def test_an_unknown_id_gives_no_text_and_is_counted(id, kernel):
    vocab = small_vocab(kernel)
    stream = detok.DecodeStream(vocab, [0xC3, id])
    assert [stream.step(id), stream.push_token(id), stream.step([id, 0xA9])] == [None, 0, "é"]
    assert stream.unknown_ids == 3
    assert (vocab.token_bytes(id), vocab.token_texts([id])) == (b"", [""])


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        *[("i1", -65), (">i2", -65), ("i4", -(2**31)), ("u4", 2**32 - 1)],
        *[("i8", -(2**63)), ("i8", 2**32 + 65), ("u8", 2**64 - 1)],
    ],
)
def test_an_unknown_id_in_a_buffer_keeps_its_value(dtype, value):
    request = detok.Detokenizer(small_vocab(), stop_token_ids=[value])
    assert request.update(np.array([65, value, 66], dtype)) == "A"
    assert (request.stop_reason, request.unknown_ids) == (value, 1)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("ids", REFUSED, ids=lambda ids: type(ids).__name__)
def test_a_refused_update_consumes_nothing(ids, kernel):
    vocab = small_vocab(kernel)
    stream, request = detok.DecodeStream(vocab, [0xC3]), detok.Detokenizer(vocab, [0xC3])
    calls = [stream.step, request.update, vocab.decode, vocab.token_texts]
    for call in calls if isinstance(ids, Tensor) else [*calls, stream.push_token]:
        with pytest.raises(TypeError):
            call(ids)
    assert [stream.step(0xA9), request.update(0xA9), request.num_tokens] == ["é", "é", 1]


@pytest.mark.parametrize("dtype", ["i2", ">i4", "i4", "i8"])
def test_a_batch_with_padding_and_a_huge_id_in_a_later_row(dtype):
    rows = np.array([[65, -1], [np.iinfo(dtype).max, 66]], dtype)
    assert small_vocab().decode_batch(rows) == ["A", "B"]


def test_the_error_names_the_value():
    with pytest.raises(TypeError, match=r"7\.5 \(float\)"):
        small_vocab().decode([1, 7.5])


def test_an_index_that_changes_its_list_changes_nothing():
    class Clearing:
        def __index__(self):
            ids.clear()
            return 66

    ids = [65, Clearing(), *[67] * 100]
    assert small_vocab().decode(ids) == "AB" + "C" * 100


@pytest.mark.parametrize("kernel", KERNELS)
def test_only_the_tail_of_a_prompt_is_read(kernel):
    class Endless:
        reads = 0

        def __len__(self):
            return 10**15

        def __getitem__(self, index):
            self.reads += 1
            return 0xC3 if index == len(self) - 1 else 65

    prompt = Endless()
    assert detok.DecodeStream(small_vocab(kernel), prompt).step(0xA9) == "é"
    assert prompt.reads <= 8
