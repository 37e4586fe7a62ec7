"""A call that has lost its name or an opener, or is closed too early: repaired or refused."""

import json
import re

import pytest
from formats.model_output import tool
from formats.outcomes import NOW, STRING, TIDE, TOOLS, calls_text, check, read, refused

NUMBER = {"type": "number"}
BREST = json.dumps(TIDE[1])


def headless(*keys):
    values = "".join(f"<parameter={key}>\n2\n</parameter>\n" for key in keys)
    return f"<tool_call>\n{values}</function>\n</tool_call>"


def test_a_lost_name_is_that_of_the_only_tool_with_the_first_key():
    check("qwen3_xml", "Ok.\n" + headless("days"), ("tide", {"days": 2}), content="Ok.")
    twice = calls_text("qwen3_xml", TIDE) + headless("days", "port")
    check("qwen3_xml", twice, TIDE, ("tide", {"days": 2, "port": "2"}))
    spaced = [{"type": "namespace", "name": "sea", "tools": TOOLS}]
    check("qwen3_xml", headless("days"), ("tide", {"days": 2}), tools=spaced)


@pytest.mark.parametrize(
    ("keys", "tools"),
    [
        ([], TOOLS),
        (["hours"], TOOLS),
        (["days", "hours"], TOOLS),
        (["days"], [*TOOLS, tool("rent", {"days": NUMBER})]),
        (["days"], [*TOOLS, {"name": "any", "input_schema": {"type": "object"}}]),
        (
            ["days"],
            [
                {
                    "name": "f",
                    "input_schema": {"properties": {"days": {}, "port": {}}, "required": ["port"]},
                }
            ],
        ),
    ],
    ids=["no key", "unknown", "a later one is unknown", "shared", "free keys", "one is missing"],
)
def test_a_lost_name_is_never_guessed(keys, tools):
    check("qwen3_xml", headless(*keys), content=headless(*keys), tools=tools)


@pytest.mark.parametrize(
    ("format", "output"),
    [
        ("qwen3_xml", f"This is malformed:\n```\n{headless('days')}\n```"),
        ("qwen3_xml", "<tool_call>\n<parameter=days>\n2\n</parameter>\n<function=now>\n"),
        ("qwen3_xml", headless("port").replace("2", "<parameter=a>\n2")),
        (
            "muse",
            calls_text("muse", TIDE)
            .replace('<atem:invoke name="tide">', "")
            .replace("=tide", "=now"),
        ),
    ],
    ids=["quoted", "the name comes late", "a value has a tag", "a header names the tool"],
)
def test_a_lost_name_is_not_made_up_for_in_a_call_that_has_another_fault(format, output):
    assert "tide" not in [call.name for call in read(format, output).tool_calls]


def test_a_closer_that_comes_too_early_makes_no_second_call():
    late = '</invoke>\n<parameter name="days">2</parameter>\n</invoke>'
    output = calls_text("minimax_m2", ("tide", {"port": "Brest"})).replace("</invoke>", late)
    refused("minimax_m2", output)


def test_the_rest_of_a_broken_call_makes_no_call():
    output = "<tool_call>tide<arg_value>{}</arg_value><arg_key>a</arg_key><arg_value>{}</arg_value>"
    message = read("glm", output + "<arg_key>days</arg_key><arg_value>2</arg_value></tool_call>")
    assert message.tool_calls and not any(call.whole for call in message.tool_calls)


def xml(arguments):
    return f"<tool_call>\n<function=tide>\n{arguments}\n</function>\n</tool_call>"


PORT = "<parameter=port>\nBrest\n</parameter>\n"
ONE_KEY = [tool("tide", {"port": STRING})]


@pytest.mark.parametrize(
    "opener",
    [
        "<parameter=note",
        "<arameter=note>",
        "parameter=note>",
        '</parameter name="note">',
        "<note>",
        'parameter name="note">',
        "<parameter=noteat",
    ],
)
def test_a_misspelled_opener_never_joins_two_values(opener):
    refused("qwen3_xml", xml(f"{PORT}{opener}\nlow\n</parameter>"))


@pytest.mark.parametrize(
    ("format", "output"),
    [
        ("qwen3_xml", xml("<parameter=port\nBrest\n</parameter>")),
        ("qwen3_xml", xml("</parameter>")),
        ("glm", "<tool_call>tide<arg_key>port</arg_key></arg_value>Brest</arg_value></tool_call>"),
        ("glm", "<tool_call>tide<arg_key>port\nBrest</arg_value></tool_call>"),
    ],
)
def test_what_is_left_of_an_opener_is_never_taken_for_the_value(format, output):
    refused(format, output, tools=ONE_KEY)


@pytest.mark.parametrize(
    ("format", "output"),
    [
        ("qwen3_xml", xml(f"</function>\n{PORT}")),
        ("glm", "<tool_call>tide</tool_call><arg_key>port</arg_key><arg_value>a</arg_value>"),
        (
            "deepseek_v31",
            calls_text("deepseek_v31", TIDE).replace("tide", "tide<｜tool▁call▁end｜>"),
        ),
    ],
)
def test_a_call_whose_arguments_follow_its_closer_is_not_whole(format, output):
    refused(format, output)


def test_a_calls_closer_before_that_of_a_number_drops_no_argument():
    output = xml(f"<parameter=days>\n2\n</function></parameter>\n{PORT}")
    check("qwen3_xml", output, ("tide", {"days": 2, "port": "Brest"}))


@pytest.mark.parametrize(
    ("format", "output"),
    [
        ("qwen3_xml", xml("<parameter=port>\na\n</function>\n<parameter=days>\n2\n</parameter>")),
        ("gemma4", '<|tool_call>call:tide{port:<|"|>a<|"|>},days:2}<tool_call|>'),
        ("lfm2", '<|tool_call_start|>[tide(port="a"), days=2)]<|tool_call_end|>'),
        ("olmo3", '<function_calls>tide(port="a"), days=2)</function_calls>'),
    ],
)
def test_a_call_that_is_closed_before_its_last_argument_is_not_whole(format, output):
    refused(format, output)


def test_a_string_may_mention_the_tag_of_an_unused_key_inside_a_line():
    call = "tide", {"port": "grep '<parameter=days>' log"}
    check("qwen3_xml", calls_text("qwen3_xml", call), call)


@pytest.mark.parametrize("format", ["qwen3_xml", "minimax_m2"])
def test_a_string_that_quotes_a_whole_argument_makes_no_other_arguments(format):
    argument = re.search(
        r"<parameter.*</parameter>\n", calls_text(format, ("tide", {"days": 2})), re.S
    )
    refused(format, calls_text(format, ("tide", {"port": f"Use `{argument[0]}` here."})))


def test_json_after_a_tagged_call_with_no_arguments_is_content():
    check("qwen3_xml", f"{xml('')}\n{BREST}", ("tide", {}), content=BREST)


def test_a_head_inside_nested_tags_leaves_no_whole_call_that_is_no_json():
    output = calls_text("minimax_m3", NOW, NOW).replace("</invoke>", "<invoke>", 1)
    assert not read("minimax_m3", output).tool_calls[0].whole


def test_a_closer_may_come_three_times():
    check("qwen3_xml", xml(PORT + "</parameter>\n</parameter>"), ("tide", {"port": "Brest"}))


def test_a_value_with_no_opener_has_the_schemas_type_where_tags_give_types():
    opener = '<|open|>argument key="days" type="number"<|sep|>'
    output = calls_text("kimi_k3", ("tide", {"days": 2}))
    tools = [tool("tide", {"days": NUMBER})]
    assert opener in output
    check("kimi_k3", output.replace(opener, ""), ("tide", {"days": 2}), tools=tools)
