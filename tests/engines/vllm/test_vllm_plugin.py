"""The plugin as a whole: its tables, what it leaves to stock, and bad input."""

import copy
import gc
import logging
import weakref

import pytest
import real_tokenizers as real
import vllm
from tokenizers import decoders
from vllm.v1.engine.output_processor import OutputProcessor
from vllm_driver import (
    DELTA,
    MISTRAL_SENTENCEPIECE,
    OUTCOME,
    PYTHON_BACKEND,
    TEKKEN,
    FinishReason,
    SamplingParams,
    TokenizersBackend,
    Update,
    as_served,
    both,
    encode,
    new_processor,
    one_by_one,
    run,
    served_tokenizer,
)

import detok
from detok.integrations.vllm import _install, _tables
from detok.integrations.vllm._tables import log


@pytest.fixture
def logged(caplog, monkeypatch):
    """The plugin's log from here on."""
    caplog.set_level(logging.INFO, "vllm.detok")
    monkeypatch.setattr(log, "_said", set())
    monkeypatch.setattr(logging.getLogger("vllm.detok"), "handlers", [caplog.handler])
    monkeypatch.setattr(logging.getLogger("vllm.detok"), "propagate", False)
    return lambda: [each.getMessage() for each in caplog.records if each.name == "vllm.detok"]


def fresh_gpt2():
    return TokenizersBackend(tokenizer_file=str(real.tokenizer_file(real.GPT2)))


def test_tables_are_built_before_traffic_and_once(monkeypatch):
    built = []
    load = detok.load
    monkeypatch.setattr(detok, "load", lambda each: built.append(each) or load(each))
    tokenizer = fresh_gpt2()
    tokenizer.add_tokens(["<only here>"])
    tokenizer = as_served(tokenizer)
    new_processor(tokenizer)
    assert len(built) == 1
    assert run(tokenizer, [0], one_by_one([50257])).text == "<only here>"
    assert len(built) == 1


@pytest.mark.parametrize("name", [real.GPT2, real.T5, TEKKEN])
def test_logprobs_are_corrected_without_the_tokenizers_own_decode(name):
    assert _tables.tables_for(served_tokenizer(name))._whole.kernel == "table"


def test_tokenizers_that_differ_in_one_token_share_nothing_and_are_freed():
    tokenizers = [fresh_gpt2(), fresh_gpt2()]
    for tokenizer, token in zip(tokenizers, ["<a>", "<b>"], strict=True):
        tokenizer.add_tokens([token])
        assert run(tokenizer, [0], one_by_one([50257])).text == token
    tables = weakref.ref(_tables.tables_for(tokenizer))
    del tokenizer, tokenizers
    gc.collect()
    assert tables() is None


def assert_left_to_stock(logged, reason, *request, **options):
    for _ in range(2):
        stock, ours = both(*request, **options)
        assert ours == stock
    [line] = logged()
    assert reason in line
    assert len(line) < 400
    return ours


@pytest.mark.parametrize("name", [MISTRAL_SENTENCEPIECE, PYTHON_BACKEND])
def test_tokenizer_that_vllm_decodes_in_python(name, logged):
    tokenizer = copy.copy(served_tokenizer(name))  # which has no tables yet
    updates = one_by_one(encode(tokenizer, "one two"))
    assert "one two" in assert_left_to_stock(logged, "in Python", tokenizer, [5], updates).text


def test_decoder_that_does_not_compile(logged):
    tokenizer = fresh_gpt2()
    tokenizer.backend_tokenizer.decoder = decoders.CTC()
    assert_left_to_stock(logged, "does not compile", tokenizer, [5], one_by_one([64, 64, 65]))


def test_spaces_that_the_decoder_puts_between_special_tokens(logged):
    bert = served_tokenizer(real.BERT)
    updates = one_by_one([bert.sep_token_id, bert.cls_token_id])
    options = {"skip_special_tokens": False, "spaces_between_special_tokens": False}
    ours = assert_left_to_stock(logged, "spaces_between", bert, [2000], updates, **options)
    assert ours.text == " [SEP][CLS]"


@pytest.mark.parametrize("stop", ["", "x" * (2**20 + 1)], ids=["empty", "too long"])
def test_stop_strings_that_the_core_refuses(stop, logged):
    params = SamplingParams(output_kind=DELTA)
    params.stop = [stop, " two"]  # past the check in its constructor
    gpt2 = served_tokenizer(real.GPT2)
    updates = one_by_one(encode(gpt2, "one two three"))
    assert_left_to_stock(logged, "ValueError", gpt2, [0], updates, params=params)


def test_stop_string_with_a_lone_surrogate_never_matches():
    gpt2 = served_tokenizer(real.GPT2)
    updates = one_by_one(encode(gpt2, "one 🦜 two three"))
    stock, ours = both(gpt2, [0], updates, stop=["\ud83e", " three"])
    assert ours.text == stock.text == "one 🦜 two"


def test_streaming_input_with_stop_strings(logged):
    gpt2 = served_tokenizer(real.GPT2)
    updates = [Update([id], FinishReason.LENGTH) for id in encode(gpt2, "one two three")]
    assert_left_to_stock(logged, "streaming", gpt2, [0], updates, resumable=True, stop=["e t"])


def test_prompt_embeddings_with_tekken(logged):
    tekken = served_tokenizer(TEKKEN)
    assert_left_to_stock(logged, "embeddings", tekken, None, one_by_one(encode(tekken, "one two")))


def test_every_hook_is_on():
    assert (OUTCOME.off, len(OUTCOME.on)) == ({}, 9)


def test_too_old_a_release(logged, monkeypatch):
    monkeypatch.setattr(vllm, "__version__", "0.33.2")
    before = OutputProcessor.__init__
    _install.install.__wrapped__()
    assert OutputProcessor.__init__ is before
    assert logged() == [
        "detok leaves everything to stock vLLM: it needs vLLM 0.34, and this is 0.33.2"
    ]


def test_log_says_that_the_rust_frontend_leaves_it_idle(logged, monkeypatch):
    monkeypatch.setenv("VLLM_USE_RUST_FRONTEND", "1")
    monkeypatch.setattr(OutputProcessor, "__init__", OutputProcessor.__init__)
    _install.install.__wrapped__()
    [line] = logged()
    assert "VLLM_USE_RUST_FRONTEND" in line and "idle" in line


def test_a_release_with_no_switch_for_the_rust_frontend(logged, monkeypatch):
    monkeypatch.delitem(vllm.envs.environment_variables, "VLLM_USE_RUST_FRONTEND")
    assert not hasattr(vllm.envs, "VLLM_USE_RUST_FRONTEND")
    before = OutputProcessor.__init__
    monkeypatch.setattr(OutputProcessor, "__init__", before)
    _install.install.__wrapped__()
    assert OutputProcessor.__init__ is not before
    assert logged() == []


def test_second_load_patches_nothing_more():
    before = OutputProcessor.__init__
    _install.install()
    assert OutputProcessor.__init__ is before


def test_no_tokenizer_and_no_detokenizing():
    updates = [Update([5, 6], FinishReason.LENGTH, [[7], [8]])]
    for tokenizer, options in [(None, {}), (served_tokenizer(real.GPT2), {"detokenize": False})]:
        stock, ours = both(tokenizer, [0], updates, logprobs=1, **options)
        assert ours == stock
        assert ours.text == ""


@pytest.mark.parametrize("stop", [[], ["never"]])
@pytest.mark.parametrize("name", [real.GPT2, TEKKEN])
def test_wild_ids_give_no_text_and_raise_nothing(name, stop):
    tokenizer = served_tokenizer(name)
    one, two = encode(tokenizer, "one two")
    ids = [one, -1, len(tokenizer), 2**32 + one, 2**80, None, 1.5, two]
    for updates in (one_by_one(ids), [Update(ids, FinishReason.LENGTH)]):
        ours = run(tokenizer, [one], updates, stop=stop)
        assert ours.text == "one two"
        assert [id for output in ours.outputs for id in output.token_ids] == ids


@pytest.mark.parametrize("name", [real.GPT2, real.WHISPER, TEKKEN])
def test_wild_ids_in_logprobs_have_empty_strings(name):
    tokenizer = served_tokenizer(name)
    ids = [-1, *encode(tokenizer, "龘")]
    wild = [-7, len(tokenizer) + 5, 2**40]
    ours = run(tokenizer, [5], [Update(ids, FinishReason.LENGTH, [wild] * len(ids))], logprobs=3)
    strings = [[each.decoded_token for each in row.values()] for row in ours.outputs[0].logprobs]
    assert strings == [["", "", "", ""]] * (len(ids) - 1) + [["龘", "", "", ""]]
