"""`detok check` on a model's folder: its configs, a subfolder, and GGUF."""

import importlib.util
import json
import shutil

import pytest
from command_line import byte_tokenizer, run_here
from gguf_files import write_gguf

import detok
from detok._cli._check._auto_tokenizer import check_model


@pytest.fixture
def model(tmp_path):
    (tmp_path / "text").mkdir()
    shutil.copy(byte_tokenizer(), tmp_path / "text")
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<stop>"}
    (tmp_path / "text/tokenizer_config.json").write_text(json.dumps(config))
    return tmp_path


def test_a_subfolder_is_compared_with_auto_tokenizer_if_that_is_there(model):
    result = run_here("check", "-t", model, "--subfolder", "text", "--cases", 10)
    assert result.status == 0 and ", 258 ids" in result.out
    installed = importlib.util.find_spec("transformers")
    assert ("configs    each id has" if installed else "pip install transformers") in result.out


@pytest.mark.needs("transformers")
@pytest.mark.parametrize("last", [[], [b"<stop>"], [b"<other>"]], ids=["lost", "leaked", "renamed"])
def test_a_token_that_differs_is_reported(model, capsys, last):
    right = detok.load(model / "text")
    wrong = detok.Vocab([*map(right.token_bytes, range(257)), *last], [256])
    options = {"revision": None, "subfolder": "text", "special_tokens": None}
    assert not check_model(wrong, str(model), options)
    out = capsys.readouterr().out
    assert "first differing id    257" in out and "differs on 1 id\n" in out


@pytest.mark.needs("transformers")
def test_a_models_own_code_is_not_run(model):
    config = {"tokenizer_class": "Own", "auto_map": {"AutoTokenizer": ["own.Own", None]}}
    (model / "text/tokenizer_config.json").write_text(json.dumps(config))
    (model / "text/own.py").write_text("raise SystemExit('it was run')")
    result = run_here("check", "-t", model / "text", "--cases", 10)
    assert result.status == 0 and "it was run" not in result.out + result.err


def test_the_format_is_printed(model):
    assert "\nformat     none\n" in run_here("check", "-t", byte_tokenizer(), "--cases", 1).out
    (model / "text/chat_template.jinja").write_text("<tool_call>{{ name }}<arg_key>")
    assert "\nformat     glm\n" in run_here("check", "-t", model / "text", "--cases", 1).out


CALLS = (
    "{% for m in messages %}{{ m.content }}{% for c in m.tool_calls %}CALL{% endfor %}{% endfor %}"
)


def test_a_derived_format_is_printed_as_a_file_that_decode_takes(model):
    call = "<go {{ c.function.name }}>{{ c.function.arguments|tojson }}</go>"
    (model / "text/chat_template.jinja").write_text(CALLS.replace("CALL", call))
    report = run_here("check", "-t", model / "text", "--cases", 1).out
    assert "\nformat     derived\n" in report
    (model / "format.json").write_text(report[report.index("{") : report.index("\nseed")])
    (model / "tools.json").write_text('[{"name": "tide"}]')
    (model / "ids.json").write_text(str([*b'<go tide>{"a":1}</go>']))
    options = "--format", model / "format.json", "--tools", model / "tools.json"
    result = run_here("decode", "-t", byte_tokenizer(), *options, model / "ids.json")
    assert result.status == 0 and "tide" in result.out and "<go" not in result.out


def test_with_no_format_it_says_which_probe_failed(model):
    call = "<go {{ c.function.name }}>{{ c.function.arguments|tojson|replace('47', '') }}</go>"
    (model / "text/chat_template.jinja").write_text(CALLS.replace("CALL", call))
    report = run_here("check", "-t", model / "text", "--cases", 1).out
    assert "\nformat     none\n" in report
    assert "the probe 'numbers' is written" in report and "{'zkey_c': 11," in report


def test_one_file_is_not_compared_with_auto_tokenizer(model):
    result = run_here("check", "-t", model / "text/tokenizer.json", "--cases", 10)
    assert result.status == 0 and "configs " not in result.out and ", 257 ids" in result.out


@pytest.mark.needs("gguf")
def test_a_gguf_file_has_no_library_to_compare_with(tmp_path):
    result = run_here("check", "-t", write_gguf(tmp_path / "a.gguf", "llama", ["a"]))
    assert result.status == 1 and "source     GGUF, llama vocabulary, 1 id" in result.out
    assert "nothing to compare" in result.err
