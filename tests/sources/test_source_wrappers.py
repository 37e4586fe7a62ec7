"""A wrapper gives the tokenizer inside it, unless it decodes in its own way."""

import functools
from types import SimpleNamespace

import pytest
import real_tokenizers as real
from differential import streamed

import detok

pytestmark = pytest.mark.needs("transformers")
IDS, END = [15496, 995, 50256], 50256


@functools.cache
def tokenizer():
    import transformers

    path = str(real.tokenizer_file(real.GPT2))
    return transformers.PreTrainedTokenizerFast(tokenizer_file=path, eos_token="<|endoftext|>")


def processor_class():
    import transformers

    return transformers.LlavaProcessor


def processor(cls):
    import transformers

    return cls(transformers.CLIPImageProcessor(), tokenizer())


def outcome(source):
    vocab = detok.load(source)
    return vocab.kernel, streamed(vocab, IDS, True), len(vocab), vocab.eos_ids


@pytest.mark.needs("PIL")
def test_a_processor():
    class Forwarding(processor_class()):
        def decode(self, *args, **kwargs):
            return self.tokenizer.decode(*args, **kwargs)

    for cls in (processor_class(), Forwarding):
        assert outcome(processor(cls)) == ("table", "Hello world", END + 1, {END})


@pytest.mark.needs("PIL")
def test_a_processor_with_its_own_decode():
    class Loud(processor_class()):
        def decode(self, *args, **kwargs):
            return super().decode(*args, **kwargs).upper()

    assert outcome(processor(Loud)) == ("window", "HELLO WORLD", END + 1, {END})


def test_a_proxy_such_as_mlx_lms():
    class Proxy:
        def __getattr__(self, name):
            return {7} if name == "eos_token_ids" else getattr(tokenizer(), name)

    assert outcome(Proxy()) == ("table", "Hello world", END + 1, {7, END})


@pytest.mark.parametrize(
    ("stated", "eos_ids"), [(3, {3}), ([3, 4], {3, 4}), (None, set()), (-1, set()), (2**40, set())]
)
def test_the_end_tokens_of_any_object(stated, eos_ids):
    source = SimpleNamespace(decode=lambda ids, skip_special_tokens: "", eos_token_id=stated)
    assert detok.load(source).eos_ids == eos_ids


class Adapter:
    """A tokenizer class of another library, which holds one of transformers."""

    def __init__(self):
        self.inner = tokenizer()
        self.convert_ids_to_tokens = self.inner.convert_ids_to_tokens

    def decode(self, ids, skip_special_tokens=False):
        return self.inner.decode(ids, skip_special_tokens=skip_special_tokens)


class Cutting(Adapter):
    def decode(self, ids, skip_special_tokens=False):
        return self.inner.decode(ids, skip_special_tokens=skip_special_tokens)[:10_000]


class Showing(Adapter):
    def decode(self, ids, skip_special_tokens=False):
        return self.inner.decode(ids, skip_special_tokens=False)


@pytest.mark.parametrize(
    ("cls", "kernel", "text"),
    [
        (Adapter, "table", "Hello world"),
        (Cutting, "window", "Hello world"),
        (Showing, "window", "Hello world<|endoftext|>"),
    ],
)
def test_an_adapter_counts_only_if_it_hands_the_call_on_unchanged(cls, kernel, text):
    assert outcome(cls())[:2] == (kernel, text)
