"""Which format a template gets, when it is found, and that none is wrong."""

import pickle
import subprocess
import sys
from dataclasses import replace

import pytest
from template_models import model, template_for

import detok
from detok import FORMATS, Format
from detok._templates import format_of
from detok._templates._signs import _SIGNS

MINE = Format(
    reasoning="<mull>$text</mull>",
    calls="<ops>$calls</ops>",
    call='<op kind="$name">$arguments</op>',
    argument='<slot key="$key">$value</slot>',
    end="<|done|>",
)
HERMES = FORMATS["hermes"]
PLAIN = "{% for m in messages %}{{ m.content }}{{ eos_token }}{% endfor %}"
TOOLS = [{"name": "tide", "parameters": {"properties": {"days": {"type": "integer"}}}}]


def found(folder, template, ends=("<|im_end|>",), tags=()):
    return model(folder, template, ends, tags)[0].format


# `template_for` writes no headers, nested tags, CDATA or ids that hold a name.
UNWRITTEN = {"harmony", "inkling", "muse", "minimax_m3", "minicpm5", "kimi_k2"}


@pytest.mark.parametrize("name", sorted(FORMATS.keys() - UNWRITTEN))
def test_a_built_in_format_is_not_taken_for_one_that_tolerates_it(tmp_path, name):
    assert found(tmp_path, template_for(FORMATS[name]), FORMATS[name].end) == name


def test_each_family_has_signs():
    assert _SIGNS.keys() == {name for name, format in FORMATS.items() if format.call}


def test_a_derived_format_is_spelled_as_a_person_would(tmp_path):
    format = found(tmp_path, template_for(MINE), MINE.end)
    assert format == MINE


OP = MINE.call[0]
TYPE = "{{ 'list' if v is iterable else 'flag' if v is boolean else 'number' }}"
AS_JSON = {"call": '<op kind="$name">$json</op>', "argument": ()}


@pytest.mark.parametrize(
    ("fields", "old", "new", "derived"),
    [
        ({}, "{{ '\\n' }}", ";", {"call": [OP, ";" + OP]}),
        ({}, "{{ '<op kind", "<to {{ c.function.name }}>{{ '<op kind", {"call": "<to $skip>" + OP}),
        (AS_JSON, "arguments|tojson", "arguments|tojson|tojson", {}),
        ({}, "{{ m.content }}{{ '' }}", " {{ m.content }} ", {"content": " $text "}),
        ({}, "'assistant' %}", "'assistant' %}{{ '' + m.reasoning_content[:0] }}", {}),
        (
            {"argument": ["<v $key text>$string</v>", "<v $key TYPE>$json</v>"]},
            "TYPE",
            "' }}" + TYPE + "{{ '",
            {"argument": ["<v $key text>$string</v>", "<v $key $skip>$json</v>"]},
        ),
    ],
    ids=["a separator", "a name twice", "JSON in a string", "spaces", "reasoning always", "types"],
)
def test_habits_of_templates(tmp_path, fields, old, new, derived):
    format = replace(MINE, **fields)
    template = template_for(format)
    assert old in template
    assert found(tmp_path, template.replace(old, new), MINE.end) == replace(format, **derived)


def test_tags_in_its_prose_do_not_count_if_it_renders_calls(tmp_path):
    prose = 'Never write <tool_call>{"name": ..., "arguments": ...}</tool_call>.'
    assert found(tmp_path, prose + template_for(MINE), MINE.end) == MINE


def test_a_known_call_with_other_reasoning_is_derived(tmp_path):
    mixed = replace(HERMES, reasoning=MINE.reasoning, end="<|im_end|>")
    assert found(tmp_path, template_for(mixed)) == mixed


@pytest.mark.parametrize("content", ["$text\n\n", " $text"])
def test_a_built_in_format_gains_the_white_space_around_content(tmp_path, content):
    vocab, encode = model(tmp_path, template_for(replace(HERMES, content=content)), HERMES.end)
    assert vocab.format == replace(HERMES, content=content)
    output = content.replace("$text", "Ok.") + "<|im_end|>"
    assert detok.parse(vocab, encode(output)).content == "Ok."


def test_reasoning_that_past_turns_leave_out(tmp_path):
    template = "{# drops [/THOUGHT] #}" + template_for(replace(HERMES, reasoning=()))
    assert found(tmp_path, template).reasoning == ("[THOUGHT]$text[/THOUGHT]",)


@pytest.mark.parametrize("past", ["", "{{ '<mull>' if m.content and loop.last }}"])
def test_reasoning_that_only_the_prompt_opens(tmp_path, past):
    """A past turn has none, or has the opener and expects the rest in its content."""
    mine = replace(MINE, reasoning="<think>$text</think>") if past else MINE
    template = template_for(replace(mine, reasoning=()))
    template = template.replace("'assistant' %}", "'assistant' %}" + past)
    template += "{{ '<mull>' if add_generation_prompt }}{# drops </mull> #}"
    assert (
        found(tmp_path, template.replace("mull", "think") if past else template, MINE.end) == mine
    )


def test_an_end_that_is_no_token_does_not_show(tmp_path):
    vocab, encode = model(tmp_path, template_for(MINE) + "{{ eos_token }}", ["</s>"])
    assert detok.parse(vocab, encode("Ok.<|done|></s>")).content == "Ok."


def test_a_models_own_named_token_reaches_its_template(tmp_path):
    template = template_for(MINE).replace("'<ops>'", "calls_token")
    assert model(tmp_path, template, MINE.end, calls_token="<ops>")[0].format == MINE


@pytest.mark.parametrize(
    ("template", "tags", "format"),
    [
        (PLAIN, [], None),
        (PLAIN, ["<|tool_call_start|>"], None),
        ("{{ tools }}" + PLAIN, ["<|tool_call_start|>"], "lfm2"),
        ("Use <think> and </think>." + PLAIN, [], "think"),
        (PLAIN, ["<think>", "</think>"], "think"),
        ("", ["<think>", "</think>"], "think"),
        ("", ["◁think▷", "◁/think▷"], Format(reasoning="◁think▷$text◁/think▷")),
        ("", ["<arg_key>", "<think>", "</think>"], "glm"),
        ("", ["<arg_key>", "<tool_sep>"], "hunyuan"),
    ],
)
def test_with_no_calls_to_read_the_signs_count(tmp_path, caplog, template, tags, format):
    assert found(tmp_path, template, tags=tags) == format
    assert not caplog.records


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("v if v is string else v|tojson", "v|e if v is string else v|tojson"),
        ("v if v is string else v|tojson", "v|string|truncate(12, true, leeway=0)"),
        ("{{ k }}", "{{ loop.index }}"),
        ("c.function.name", "c.id"),
        ("c.function.name", "c.tool.name"),
        ("c.function.name", "c.function.name if loop.index < 3 else c.function.name ~ '_'"),
    ],
    ids=["escaped values", "cut values", "no keys", "no name", "an error", "a third differs"],
)
def test_calls_that_cannot_be_read_give_none_and_not_just_reasoning(tmp_path, caplog, old, new):
    template = template_for(MINE)
    assert old in template
    assert found(tmp_path, template.replace(old, new), MINE.end) is None
    assert len(caplog.records) == 1


@pytest.mark.parametrize(
    "output",
    [
        '<ops><op kind="tide"><slot key="days">2</op></ops>',
        '<op kind="tide"><slot key="days">2</slot></op>',
        '<ops><ops><op kind="tide"><slot key="days">2</slot></slot></op></ops>',
        '<ops><op kind="tide"><slot key="days">2</slot></op>',
    ],
)
def test_a_derived_format_repairs_as_a_built_in_one_of_its_shape(tmp_path, output):
    vocab, encode = model(tmp_path, template_for(MINE), MINE.end)
    as_minimax = output
    for mine, theirs in [("ops>", "minimax:tool_call>"), ("op kind", "invoke name")]:
        as_minimax = as_minimax.replace(mine, theirs)
    for mine, theirs in [
        ("/op>", "/invoke>"),
        ("slot key", "parameter name"),
        ("slot", "parameter"),
    ]:
        as_minimax = as_minimax.replace(mine, theirs)
    for text, format in [(output, "auto"), (as_minimax, "minimax_m2")]:
        message = detok.parse(vocab, encode(text), None, "stop", format=format, tools=TOOLS)
        (call,) = message.tool_calls
        assert (message.content, call.arguments, call.whole) == ("", '{"days": 2}', True)


def test_another_template_for_the_same_model(tmp_path):
    vocab, _ = model(tmp_path, template_for(HERMES), ["<|im_end|>", *MINE.end])
    assert (format_of(None, vocab), format_of(PLAIN, vocab)) == ("hermes", None)
    assert format_of(template_for(MINE), vocab).call == MINE.call
    assert format_of(template_for(MINE), detok.TEXT) == MINE


def test_a_pickle_runs_no_template_and_keeps_what_was_found(tmp_path, caplog):
    vocab, _ = model(tmp_path, "{% if %}")
    early = pickle.dumps(vocab)
    assert not caplog.records
    assert vocab.format is pickle.loads(pickle.dumps(vocab)).format is None
    assert len(caplog.records) == 1
    assert pickle.loads(early).format is None and len(caplog.records) == 2

    vocab, _ = model(tmp_path, template_for(MINE), MINE.end)
    early = pickle.dumps(vocab)
    assert vocab.format is vocab.format
    assert pickle.loads(early).format == pickle.loads(pickle.dumps(vocab)).format == MINE


def test_jinja2_is_imported_only_for_the_format(tmp_path):
    model(tmp_path, template_for(HERMES))
    script = """if True:
        import pickle, sys
        import detok

        vocab = pickle.loads(pickle.dumps(detok.load(sys.argv[1])))
        detok.Detokenizer(vocab).update([1])
        detok.parse(vocab, [1], format="glm")
        assert "jinja2" not in sys.modules and "detok._templates" not in sys.modules
        assert vocab.format == "hermes" and "jinja2" in sys.modules
    """
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
