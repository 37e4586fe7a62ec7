"""Which hooks go in, what is left to stock, and what the log says."""

from importlib.metadata import entry_points

import pytest
from real_tokenizers import GPT2, WHISPER
from sglang_driver import OUTCOME, Engine, both, new_manager, side
from sglang_tokenizers import encode, folder, in_steps, spell

# isort: split
from sglang.srt.hf_transformers import get_tokenizer
from sglang.srt.managers.detokenizer_manager import DetokenizerManager
from sglang.srt.managers.req import Req
from sglang.srt.managers.req_types import FINISH_MATCHED_TOKEN
from sglang.srt.managers.scheduler_components import output_streamer
from sglang.srt.managers.tokenizer_manager import TokenizerManager
from transformers import AutoTokenizer

import detok
from detok.integrations._common._hooks import apply
from detok.integrations.sglang import _hooks, _vocabs, register

ALL = ["output text", "stop strings", "logprob strings"]


@pytest.fixture
def warnings(caplog, monkeypatch):
    """Gives detok's warnings in this test."""
    monkeypatch.setattr(_vocabs.log, "_said", set())
    return lambda: [r.message for r in caplog.records if r.name == "sglang.detok"]


@pytest.fixture
def install(monkeypatch):
    """Installs the plugin as a new process would. It is taken out before `monkeypatch` ends."""
    outcomes = []
    yield lambda: outcomes.append(_hooks.install.__wrapped__()) or outcomes[-1]
    for outcome in outcomes:
        apply(outcome.stock)


def test_sglang_finds_the_plugin_and_every_hook_passes_its_trial():
    assert entry_points(group="sglang.srt.plugins")["detok"].load() is register
    assert (OUTCOME.on, OUTCOME.off) == (ALL, {})


def test_with_the_plugin_on_the_tokenizer_decodes_nothing(monkeypatch):
    steps = in_steps(encode(GPT2, "one two three four"), 2)
    with side(plugin=True):
        engine = Engine(folder(GPT2))
        assert _vocabs.vocab_for(engine.tokenizer) is not None
        monkeypatch.setattr(engine.tokenizer, "_decode", None)
        answers = engine.run([(steps, {"stop": " three"}), (steps, {"stop_regex": "e{2}"})])
    assert [answer.completion_tokens for answer in answers] == [3, 3]


@pytest.mark.parametrize(
    ("owner", "name", "hook"),
    [
        (Req, "check_match_stop_str_prefix", "stop strings"),
        (TokenizerManager, "detokenize_logprob_tokens", "logprob strings"),
    ],
)
def test_a_release_that_lacks_a_method(owner, name, hook, monkeypatch, install, warnings):
    stock = Req._check_str_based_finish, output_streamer._GenerationStreamAccumulator.accept
    monkeypatch.delattr(owner, name)
    assert hook in install().off
    now = Req._check_str_based_finish, output_streamer._GenerationStreamAccumulator.accept
    assert (now == stock) == (hook == "stop strings")
    (warning,) = warnings()
    assert hook in warning.partition("left to stock")[2] and name in warning


@pytest.mark.parametrize(
    ("owner", "name", "change", "hook"),
    [
        (DetokenizerManager, "_decode_batch_token_id_output", lambda t: [t[0] + "!"], ALL[0]),
        (Req, "_check_str_based_finish", lambda found: False, ALL[1]),
        (Req, "tail_str", str.upper, ALL[1]),
        (TokenizerManager, "detokenize_logprob_tokens", lambda entries: entries[1:], ALL[2]),
    ],
)
def test_a_release_that_answers_differently(owner, name, change, hook, monkeypatch, install):
    stock = getattr(owner, name)

    def changed(self, *args):
        result = change(stock(self, *args))
        if result is False:
            self.finished_reason = self.finished_len = None
        return result

    monkeypatch.setattr(owner, name, changed)
    assert install().off[hook] == "its results differ from stock's"
    assert getattr(owner, name) is changed


def test_a_release_with_another_kind_of_stop_token(monkeypatch):
    def check(req, ids):
        req.finished_reason = FINISH_MATCHED_TOKEN(matched=ids[-1])
        return True

    monkeypatch.setattr(Req, "_check_token_based_finish", check)
    stock, ours = both(folder(GPT2), in_steps(encode(GPT2, "one two")))
    assert ours == stock and ours.completion_tokens == 1


@pytest.mark.parametrize("name", ["_update_detokenize_states", "_decode_batch_token_id_output"])
def test_output_text_that_another_plugin_hooks_too(name, monkeypatch, warnings):
    with side(plugin=True), monkeypatch.context() as patch:
        inner = getattr(DetokenizerManager, name)
        patch.setattr(DetokenizerManager, name, lambda *args: inner(*args))
        (answer,) = Engine(folder(GPT2)).run([(in_steps(encode(GPT2, "one two")), {})])
    assert answer.text == "one two"
    assert warnings() == [
        "detok leaves output text to stock SGLang: another plugin or a subclass hooks it too"
    ]


def test_the_log_says_when_the_rust_server_goes_around_it(monkeypatch, install, warnings):
    monkeypatch.setenv("SGLANG_RUST_SERVER", "1")
    install()
    assert ["Rust server" in warning for warning in warnings()] == [True]


def overriding_decode():
    return AutoTokenizer.from_pretrained(WHISPER)


def cleaning_up():
    force = "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output"
    options = {"clean_up_tokenization_spaces": True, force: True}
    return AutoTokenizer.from_pretrained(folder(GPT2), **options)


def overriding_batch_decode():
    tokenizer = get_tokenizer(str(folder(GPT2)))
    decode = tokenizer.batch_decode
    tokenizer.batch_decode = lambda *args, **kwargs: [t.upper() for t in decode(*args, **kwargs)]
    return tokenizer


@pytest.mark.parametrize(
    ("make", "why"),
    [
        (overriding_decode, "its decoder does not compile to a table"),
        (cleaning_up, "it cleans up spaces"),
        (overriding_batch_decode, "SGLang decodes it in a way of its own"),
    ],
)
def test_a_tokenizer_that_is_left_to_stock(make, why, warnings):
    tokenizer = make()
    tokenizer.additional_stop_token_ids = None
    steps = in_steps(tokenizer.encode("one , two three four", add_special_tokens=False))
    jobs = [(steps, {"stop": " three"}), (steps, {"stop_regex": "e{2}"}), (steps, {})]
    answers = []
    for plugin in (False, True):
        with side(plugin):
            engine = Engine(folder(GPT2))
            engine.tokenizer = engine.manager.tokenizer = tokenizer
            answers.append(engine.run(jobs))
    assert answers[0] == answers[1] and answers[1][0].matched == " three"
    assert warnings() == [f"detok leaves {type(tokenizer).__name__} to stock SGLang: {why}"]


@pytest.mark.parametrize(
    "stops",
    [["", "x"], ["x" * 4093, " two"], ["x " * 2**19, " two"]],
    ids=["empty", "long", "huge"],
)
def test_stop_strings_that_are_left_to_stock(stops, warnings):
    stock, ours = both(folder(GPT2), in_steps(encode(GPT2, "one two three")), stop=stops)
    assert ours == stock and ours.matched in stops
    (warning,) = warnings()
    assert warning.startswith("detok leaves some requests' stop strings to stock SGLang: ")


@pytest.mark.parametrize("options", [{}, {"stop": "a"}, {"stop_regex": "a"}])
def test_a_request_with_no_tokenizer_raises_nothing(options):
    with side(plugin=True):
        engine = Engine(folder(GPT2))
        req = engine.add(max_new_tokens=2, **options)
        req.tokenizer = None
        for ids in in_steps(spell(GPT2, "ab")):
            engine.step({req: ids})
    assert engine.answers[req.rid].text == "ab"


def test_placeholders_in_the_prompt():
    steps = in_steps(encode(GPT2, "one two"))
    stock, ours = both(folder(GPT2), steps, prompt=[-101, 2**40], stop=" two")
    assert ours == stock and ours.text == "one"


def test_the_vocabulary_is_loaded_before_the_first_request(monkeypatch):
    with side(plugin=True):
        manager, _ = new_manager(folder(GPT2))
    monkeypatch.delattr(detok, "load")
    assert _vocabs.vocab_for(manager.tokenizer) is not None


def test_the_scheduler_loads_it_as_it_starts(monkeypatch, install):
    from sglang.srt.managers.scheduler import Scheduler

    def init_tokenizer(scheduler):
        scheduler.tokenizer = get_tokenizer(str(folder(GPT2)))

    monkeypatch.setattr(Scheduler, "init_tokenizer", init_tokenizer)
    install()
    scheduler = object.__new__(Scheduler)
    scheduler.init_tokenizer()
    monkeypatch.delattr(detok, "load")
    assert _vocabs.vocab_for(scheduler.tokenizer) is not None
