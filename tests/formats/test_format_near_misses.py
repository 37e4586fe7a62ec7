"""Output that is close to a call, where a wrong reading would make a client run something."""

import pytest
from formats.outcomes import NOW, TOOLS, Broken, check
from formats.stand_ins import stand_in

import detok

NOW_JSON = '{"name": "now", "arguments": {}}'
OBAN = ("tide", {"port": "Oban"})


def tagged(key, value):
    return f"<function=tide>\n<parameter={key}>\n{value}\n</parameter>\n</function>"


def parsed(format, output, prompt="", finish="stop", **options):
    vocab, encode = stand_in(format)
    options = {"format": format, "tools": TOOLS, **options}
    return detok.parse(vocab, encode(output), encode(prompt), finish, **options)


@pytest.mark.parametrize(
    ("format", "call"),
    [("mistral", f"[TOOL_CALLS][{NOW_JSON}]"), ("llama3", f"<|python_tag|>{NOW_JSON}")],
)
def test_an_object_after_a_call_needs_a_known_name(format, call):
    answer = '{"name": "Oban", "boats": 3}'
    check(format, f"{call}\n{answer}", NOW, content=answer)


def test_arguments_under_another_key_make_no_whole_call():
    output = '<tool_call>{"name": "tide", "args": {"port": "Oban"}}</tool_call>'
    check("hermes", output, Broken("tide", "{"), content='"args": {"port": "Oban"}')


def test_a_tag_quoted_as_code_is_text():
    answer = "Write `<function=now></function>` for that."
    check("qwen3_xml", answer, content=answer)


def test_a_harmony_answer_with_no_body_token_may_start_like_a_recipient():
    check("harmony", "<|channel|>final to=functions.now {}", content="to=functions.now {}")


def test_a_value_may_have_the_calls_closer_on_a_line():
    xml = "<taglib>\n<function>\n</function>\n</taglib>"
    output = f"<tool_call>\n{tagged('port', xml)}\n</tool_call>"
    check("qwen3_xml", output, ("tide", {"port": xml}))


def test_a_cut_envelope_with_no_opener_is_a_call_once_its_arguments_are_named():
    check("llama3", '{"name": "tide", "parameters":', Broken("tide", "{"), finish="length")


@pytest.mark.parametrize(
    ("format", "output"),
    [
        ("qwen3_xml", '<tool_call>\n{"name": "tide", "arguments": {"port": "Oban"}}\n</tool_call>'),
        ("qwen3_xml", tagged("port", "Oban").replace("tide", '"tide"')),
        ("minimax_m2", "<invoke name=tide><parameter name=port>Oban</parameter></invoke>"),
        ("gemma4", '<|tool_call>call:tide{port :<|"|>Oban<|"|>}<tool_call|>'),
    ],
)
def test_a_slip_in_the_spelling_still_makes_the_call(format, output):
    check(format, output, OBAN)


DAYS = {"properties": {"days": {"type": "integer"}}}


@pytest.mark.parametrize(
    "tool",
    [
        {"name": "tide", "parameters": {"allOf": [DAYS, {"properties": {"days": {"title": "x"}}}]}},
        {"name": "tide", "parameters": {**DAYS, "oneOf": [{"properties": {"days": {}}}]}},
        {"type": "namespace", "name": "sea", "tools": [{"name": "tide", "parameters": DAYS}]},
    ],
)
def test_a_type_is_found_wherever_it_is_declared(tool):
    (call,) = parsed("qwen3_xml", tagged("days", 2), tools=[tool]).tool_calls
    assert call.arguments == '{"days": 2}'


@pytest.mark.parametrize("prompt", ["", "<think>"])
def test_an_end_token_that_shows_is_no_part_of_a_call(prompt):
    output = "<tool_call>\n<function=tide>\n<parameter=port>\nOban\n</parameter>\n<|im_end|>"
    shown = {"include_stop_str_in_output": True, "skip_special_tokens": False}
    message = parsed("qwen3_xml", output, prompt, **shown)
    assert [(call.arguments, call.whole) for call in message.tool_calls] == [
        ('{"port": "Oban"}', True)
    ]
    assert message.content.strip() == "<|im_end|>"
