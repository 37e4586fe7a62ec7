import functools

import pytest
from generation import WAYS, pretrained, run


@pytest.fixture
def tokenizer():
    return pretrained()[1]


@pytest.fixture(params=WAYS)
def stream(request):
    return functools.partial(run, request.param)
