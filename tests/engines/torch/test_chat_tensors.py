"""ChatStream's logprobs from torch tensors."""

import pytest

import detok
from detok.integrations.openai import ChatStream

pytestmark = pytest.mark.needs("torch")
IDS = [[0, 1], [1, 2]]


def events(ids, logprobs):
    request = detok.Detokenizer(detok.Vocab([b"a", b"b", b"c"]))
    return ChatStream(request, "chatcmpl-1", "m", 1).update(ids, None, logprobs)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_tensors_give_what_their_lists_do(dtype):
    import torch

    ids = torch.tensor(IDS)
    values = torch.tensor([[-0.1, -2.3], [-4.5, -torch.inf]], dtype=getattr(torch, dtype)).T
    expected = events([0, 1], (IDS, values.tolist()))
    assert events(ids[:, 0], (ids, values.requires_grad_())) == expected


def test_a_tensor_on_another_device_is_refused():
    import torch

    with pytest.raises(TypeError, match="copy it to the CPU"):
        events([0, 1], (IDS, torch.zeros(2, 2, device="meta")))
