"""transformers tokenizers against their own decode."""

import copy
import logging
import pickle
import random

import pytest
import real_tokenizers as real
from differential import TEXT, assert_same, ids_of, spec_of, streamed

import detok

pytestmark = pytest.mark.needs("transformers")
FORCE = "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output"


def fast(name, **options):
    import transformers

    return transformers.PreTrainedTokenizerFast(
        tokenizer_file=str(real.tokenizer_file(name)), **options
    )


def check(tokenizer, known, **options):
    assert_same(
        detok.load(tokenizer),
        lambda ids, skip: tokenizer.decode(ids, skip_special_tokens=skip) if ids else "",
        known,
        special_ids=tokenizer.all_special_ids,
        text_ids=tokenizer.encode(TEXT),
        **options,
    )


@pytest.mark.parametrize(
    ("name", "options"),
    [
        (real.SMOLLM, {}),
        (real.T5, {"clean_up_tokenization_spaces": False}),
        (real.T5, {"clean_up_tokenization_spaces": True}),
        (real.BERT, {"clean_up_tokenization_spaces": True}),
        (real.GPT2, {"clean_up_tokenization_spaces": True}),
        (real.GPT2, {"clean_up_tokenization_spaces": True, FORCE: True}),
    ],
)
def test_stock_decode(name, options):
    tokenizer = fast(name, **options)
    tokenizer.add_tokens(["café"])
    check(tokenizer, ids_of(tokenizer.backend_tokenizer))


@pytest.mark.transformers_5
def test_a_class_that_overrides_decoding_gets_the_window_kernel(caplog):
    import transformers

    tokenizer = transformers.WhisperTokenizerFast.from_pretrained(
        real.hub_file(real.WHISPER).parent
    )
    with caplog.at_level(logging.INFO, "detok"):
        vocab = pickle.loads(pickle.dumps(detok.load(tokenizer)))
    assert vocab.kernel == "window"
    assert "WhisperTokenizer" in caplog.text
    assert "overrides decode" in caplog.text
    ids = tokenizer.encode(TEXT)
    for skip in (False, True):
        assert streamed(vocab, ids, skip) == tokenizer.decode(ids, skip_special_tokens=skip)


def test_subclasses_are_judged_by_their_methods():
    stock = fast(real.GPT2)

    class Cached(type(stock)):
        def __len__(self):
            return 50257

    class Pool(Cached):
        def decode(self, *args, **kwargs):
            return stock.decode(*args, **kwargs)

        def __reduce__(self):
            return copy.copy, (stock,)

    class Censor(Cached):
        def decode(self, *args, **kwargs):
            return super().decode(*args, **kwargs).replace("secret", "******")

    class StoredCensor(Cached):
        def decode(self, *args, **kwargs):
            return super().decode(*args, **kwargs).replace("top secret", "******")

        def __reduce__(self):
            return copy.copy, (stock,)

    kernels = {}
    for cls in (Cached, Pool, Censor, StoredCensor):
        tokenizer = copy.copy(stock)
        tokenizer.__class__ = cls
        kernels[cls] = detok.load(tokenizer).kernel
    assert kernels == {Cached: "table", Pool: "table", Censor: "window", StoredCensor: "window"}


def test_a_python_tokenizer_with_the_stock_join(tmp_path):
    import transformers

    path = tmp_path / "vocab.txt"
    path.write_text("\n".join(["<cls>", "<pad>", "<eos>", "<unk>", *"LAé.'s", "<mask>"]), "utf-8")
    tokenizer = transformers.EsmTokenizer(str(path), clean_up_tokenization_spaces=True)
    check(tokenizer, range(len(tokenizer)))


@pytest.mark.parametrize("name", ["PerceiverTokenizer", "ByT5Tokenizer"])
def test_a_python_tokenizer_with_its_own_join(name):
    import transformers

    tokenizer = getattr(transformers, name)()
    vocab = detok.load(tokenizer)
    assert (vocab.kernel, len(vocab)) == ("window", len(tokenizer))
    assert spec_of(vocab).special_texts.keys() == set(tokenizer.all_special_ids)
    assert streamed(vocab, tokenizer.encode("a café\ufffd!"), True) == "a café\ufffd!"


@pytest.mark.needs("mistral_common")
@pytest.mark.transformers_5
def test_the_wrapper_around_tekken():
    import transformers

    tokenizer = transformers.MistralCommonBackend(real.mistral_file("tekken_240911.json"))
    check(tokenizer, range(len(tokenizer)))


@pytest.mark.needs("mistral_common", "sentencepiece")
@pytest.mark.transformers_5
def test_the_wrapper_around_mistrals_sentencepiece():
    import transformers

    tokenizer = transformers.MistralCommonBackend(real.mistral_file("tokenizer.model.v1"))
    vocab, ids = detok.load(tokenizer), tokenizer.encode(TEXT)
    assert vocab.kernel == "table"
    assert streamed(vocab, ids, True) == tokenizer.decode(ids, skip_special_tokens=True)


def test_whispers_prompt_is_kept():
    """The documented exception: its decode drops all from <|startofprev|> to the transcript."""
    import transformers

    folder = real.hub_file(real.WHISPER).parent
    tokenizer = transformers.WhisperTokenizerFast.from_pretrained(folder)
    prompt = tokenizer.get_prompt_ids("Mr. Quilter").tolist()
    ids, vocab = tokenizer.encode(" Hello there"), detok.load(tokenizer)
    assert vocab.decode(prompt + ids) == " Mr. Quilter Hello there"
    assert detok.Detokenizer(vocab, prompt).update(ids) == " Hello there"


def test_berts_python_tokenizer_gets_a_table():
    import transformers

    cls = getattr(transformers, "BertTokenizerLegacy", transformers.BertTokenizer)
    tokenizer = cls(str(real.hub_file(real.BERT, "vocab.txt")), clean_up_tokenization_spaces=True)
    assert not tokenizer.is_fast
    vocab, generator = detok.load(tokenizer), random.Random(0)
    pool = tokenizer.convert_tokens_to_ids([*"a.'nts", "##s", "#", "[CLS]", "[UNK]"])
    assert vocab.kernel == "table"
    for skip in (False, True) * 200:
        ids = generator.choices(pool, k=generator.randint(1, 6))
        assert streamed(vocab, ids, skip) == tokenizer.decode(ids, skip_special_tokens=skip)


def test_a_join_that_only_starts_as_berts_gets_the_window_kernel():
    import transformers

    class Tight(getattr(transformers, "BertTokenizerLegacy", transformers.BertTokenizer)):
        def convert_tokens_to_string(self, tokens):
            return super().convert_tokens_to_string(tokens).replace(" 中", "中")

    tokenizer = Tight(str(real.hub_file(real.BERT, "vocab.txt")))
    vocab = detok.load(tokenizer)
    assert (vocab.kernel, vocab.decode(tokenizer.encode("a 中"))) == ("window", "a中")


@pytest.mark.needs("sentencepiece")
@pytest.mark.parametrize("text", [".<unk> it", "<pad> a<unk><unk> b c"])
def test_t5_keeps_the_space_after_a_special_token(text):
    """In transformers 4 this class is written in Python, and adds that space only in hindsight."""
    import transformers

    tokenizer = transformers.T5Tokenizer.from_pretrained(
        real.hub_file(real.T5, "spiece.model").parent
    )
    vocab, ids = pickle.loads(pickle.dumps(detok.load(tokenizer))), tokenizer.encode(text)
    assert streamed(vocab, ids[:-1], False) + "</s>" == tokenizer.decode(ids)
    for skip in (False, True):
        assert streamed(vocab, ids, skip) == tokenizer.decode(ids, skip_special_tokens=skip)
