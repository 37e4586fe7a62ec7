"""Ids in torch tensors. The `meta` device stands for a GPU."""

import pytest
import torch

import detok

VOCAB = detok.Vocab([bytes([byte]) for byte in range(256)])
A, B, C = b"abc"


class Unlisted(torch.Tensor):
    """A CPU tensor that refuses to be read item by item."""

    def tolist(self, *_):
        raise AssertionError("it was not read as a buffer")

    __iter__ = __getitem__ = item = tolist


class OnTheGpu(torch.Tensor):
    """Has numbers, unlike a `meta` tensor, but lends them only through `tolist`."""

    is_cpu, device = False, torch.device("cuda")

    def numpy(self):
        raise TypeError("can't convert cuda:0 device type tensor to numpy")


def new_requests(count):
    return [detok.Detokenizer(VOCAB) for _ in range(count)]


@pytest.mark.parametrize("dtype", [torch.int64, torch.int32, torch.int16])
def test_a_cpu_tensor_is_read_as_a_buffer(dtype):
    def tensor(values):
        return torch.tensor(values, dtype=dtype).as_subclass(Unlisted)

    requests, rows = new_requests(2), tensor([[A, B], [C, -1]])
    assert detok.update_batch(requests, tensor([A, -1])) == (["a", ""], [])
    assert detok.update_batch(requests, rows) == (["ab", "c"], [])
    assert detok.update_batch(requests, rows.T) == (["ac", "b"], [])
    assert detok.update_batch(requests, [tensor([A]), tensor([B, C])]) == (["a", "bc"], [])
    assert detok.update_batch(requests, tensor([A, B, C]), tensor([0, 2, 3])) == (["ab", "c"], [])
    assert [request.num_tokens for request in requests] == [8, 5]
    assert VOCAB.decode_batch(rows) == ["ab", "c"]
    assert VOCAB.decode_batch(tensor([A]).expand(2, 3)) == ["aaa"] * 2
    assert requests[0].update(tensor([A, B])) == VOCAB.decode(tensor([A, B])) == "ab"


def test_a_list_of_scalar_tensors_has_one_id_for_each_request():
    assert detok.update_batch(new_requests(2), list(torch.tensor([A, -1]))) == (["a", ""], [])


def test_the_batch_calls_say_to_copy_a_gpu_tensor():
    requests, away = new_requests(2), torch.zeros(3, dtype=torch.int64, device="meta")
    for call in [
        lambda: detok.update_batch(requests, away[:2]),
        lambda: detok.update_batch(requests, [[A], away]),
        lambda: detok.update_batch(requests, away, [0, 1, 2]),
        lambda: detok.update_batch(requests, [A, B], away),
        lambda: VOCAB.decode_batch(away.reshape(1, 3)),
        lambda: VOCAB.decode_batch(torch.tensor([[A]]).as_subclass(OnTheGpu)),
    ]:
        with pytest.raises(TypeError, match="copy it to the CPU"):
            call()
    assert [request.num_tokens for request in requests] == [0, 0]


def test_the_calls_for_one_request_read_a_gpu_tensor():
    ids = torch.tensor([A, B]).as_subclass(OnTheGpu)
    assert detok.Detokenizer(VOCAB, ids).update(ids) == "ab"
    assert detok.DecodeStream(VOCAB, ids).step(ids) == VOCAB.decode(ids) == "ab"


@pytest.mark.parametrize(
    "ids",
    [
        torch.ones(2),
        torch.ones(2, dtype=torch.bool),
        torch.ones(2, dtype=torch.bfloat16),
        torch.ones(2, requires_grad=True),
        torch.ones(2, 1, 1, dtype=torch.int64),
        torch.tensor(A),
    ],
    ids=["float", "bool", "bfloat16", "with a gradient", "3-D", "0-D"],
)
def test_a_tensor_of_another_type_or_shape_is_refused(ids):
    with pytest.raises(TypeError):
        detok.update_batch(new_requests(2), ids)
