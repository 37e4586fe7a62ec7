"""Responses' custom, namespaced and search tools, and what becomes of a call that is not whole."""

import json

import pytest
from both_kernels import groupings
from chunks import AWKWARD
from formats.stand_ins import stand_in
from hypothesis import given
from hypothesis import strategies as st
from replies import AGENT_TOOLS, WRITERS, named_events, reply_of, written

import detok


def tagged(name, **arguments):
    values = "".join(f"<parameter={key}>\n{it}\n</parameter>\n" for key, it in arguments.items())
    return f"<tool_call>\n<function={name}>\n{values}</function>\n</tool_call>"


def enveloped(name, arguments):
    return f'<tool_call>{{"name": "{name}", "arguments": {arguments}}}</tool_call>'


def new_request(format, **options):
    return detok.Detokenizer(stand_in(format)[0], format=format, tools=AGENT_TOOLS, **options)


def items_of(format, output, split=list):
    """Without their ids, once the stream is seen to add up to the whole body."""
    groups = split(stand_in(format)[1](output))
    _, body = written("responses", lambda: new_request(format), groups, "stop")
    return [
        {k: v for k, v in item.items() if k not in ("id", "call_id")} for item in body["output"]
    ]


def sent(protocol, output, reason, stream, **options):
    writer = WRITERS[protocol](new_request("hermes", **options), stream=stream)
    return b"".join(map(writer.update, stand_in("hermes")[1](output))) + writer.update([], reason)


def custom(input, **more):
    item = {"type": "custom_tool_call", "status": "completed", "name": "run_sql", "input": input}
    return item | more


def test_a_custom_tools_input_is_raw_text():
    for text in (AWKWARD.strip(), "42", '{"a": [1]}'):
        assert items_of("qwen3_xml", tagged("run_sql", input=text)) == [custom(text)]


@given(
    st.text(st.sampled_from('a"\\/u\n\x01é\u2028🦉'), max_size=8),
    st.text('input"\\:', min_size=1, max_size=5),
    st.booleans(),
    st.sampled_from([None, 1]),
    st.data(),
)
def test_any_string_under_any_key_in_any_grouping(text, key, ensure_ascii, indent, data):
    arguments = json.dumps({key: text}, ensure_ascii=ensure_ascii, indent=indent)
    output, split = enveloped("run_sql", arguments), lambda ids: data.draw(groupings(ids))
    assert items_of("hermes", output, split) == items_of("hermes", output) == [custom(text)]


def test_a_custom_tools_input_streams():
    writer, encode = WRITERS["responses"](new_request("hermes")), stand_in("hermes")[1]
    writer.update(encode('<tool_call>{"name": "run_sql", "arguments": {"input": "'))
    pieces = ["a", "\\", "n", "\\ud83e", "\\udd89b"]
    deltas = [[e["delta"] for e in named_events(writer.update(encode(each)))] for each in pieces]
    assert deltas == [["a"], [], ["\n"], [], ["🦉b"]]


@pytest.mark.parametrize("spelling", ["read", "fs__read", "fs.read"])
def test_a_namespaced_tool_keeps_its_schema_and_gets_its_bare_name(spelling):
    (item,) = items_of("qwen3_xml", tagged(spelling, line=2))
    assert (item["type"], item["namespace"], item["name"]) == ("function_call", "fs", "read")
    assert json.loads(item["arguments"]) == {"line": 2}


def test_a_custom_tool_in_a_namespace():
    items = items_of("qwen3_xml", tagged("fs__patch", input="x"))
    assert items == [custom("x", name="patch", namespace="fs")]


def test_a_search_for_tools():
    output = tagged("tool_search", query="tide", limit=2) + tagged("say", text="a")
    search, say = items_of("qwen3_xml", output)
    assert search == {
        "type": "tool_search_call",
        "status": "completed",
        "execution": "client",
        "arguments": {"query": "tide", "limit": 2},
    }
    assert say["type"] == "function_call" and "namespace" not in say


def test_a_searchs_arguments_cannot_end_their_event():
    arguments = json.dumps({"query": AWKWARD}, ensure_ascii=False, indent="\r\n")
    (search,) = items_of("hermes", enveloped("tool_search", arguments))
    assert search["arguments"] == {"query": AWKWARD}


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        ('{"input": 5}', "5"),
        ('{"input": {}}', "run_sql("),
        ('{"input": {"a": "x"}}', '"x"'),
        ('{"input": ["a"]}', '["a"]'),
        ('{"a": "x", "b": "y"}', 'x, "b": "y"'),
        ('{"n": 1, "a": "x"}', '1, "a": "x"'),
        ('{"input": "a\\uZZZZ"}', "uZZZZ"),
        ('{"input": "a" 1}', "(a"),
    ],
)
def test_a_custom_call_that_is_not_whole_has_nothing_to_run(arguments, shown):
    output = enveloped("run_sql", arguments)
    *_, done, last = named_events(sent("responses", output, "stop", stream=True))
    assert [done["item"]] == last["response"]["output"]
    assert (done["item"]["status"], done["item"]["input"]) == ("incomplete", "")
    reply = reply_of(json.loads(sent("responses", output, "stop", stream=False)))
    assert not reply.calls and reply.content.startswith("run_sql(") and shown in reply.content


@pytest.mark.parametrize("reason", ["stop", "length"])
def test_a_whole_messages_body_gives_a_malformed_call_as_text(reason):
    output = enveloped("say", '{"text": "a"}') + enveloped("say", '{"port": [1}')
    reply = reply_of(json.loads(sent("messages", output, reason, stream=False)))
    assert reply.calls == [("say", {"text": "a"})] and reply.content.startswith('say({"port": [1')


@pytest.mark.parametrize("protocol", WRITERS)
def test_a_call_that_is_stopped_before_its_arguments_cannot_run_with_none(protocol):
    output, options = enveloped("say", '{"text": "a"}'), {"stop": '{"t', "stop_in": "tool_call"}
    reply = reply_of(json.loads(sent(protocol, output, "stop", stream=False, **options)))
    assert (reply.calls, reply.content) == ([], "say()")
    if protocol == "responses":
        last = named_events(sent(protocol, output, "stop", stream=True, **options))[-1]
        assert reply_of(last["response"]).calls == [("say", "{")]


@pytest.mark.parametrize("protocol", WRITERS)
def test_a_call_that_is_not_whole_cannot_run_though_its_json_is_valid(protocol):
    arguments = '{"text": "a"}'
    output = f'Hi.<tool_call>{{"name": "say", "arguments": {arguments}}}</tool_call>'
    options = {"stop": '"}', "stop_in": "tool_call", "include_stop_str_in_output": True}
    reply = reply_of(json.loads(sent(protocol, output, "stop", stream=False, **options)))
    between = "\n" if protocol == "chat" else ""
    assert (reply.calls, reply.content) == ([], f"Hi.{between}say({arguments})")
    if protocol == "responses":
        last = named_events(sent(protocol, output, "stop", stream=True, **options))[-1]
        assert reply_of(last["response"]).calls == [("say", "{" + arguments)]


@pytest.mark.parametrize("protocol", WRITERS)
def test_two_calls_never_share_an_id(protocol):
    call = "<|tool_call_begin|>functions.say:{}<|tool_call_argument_begin|>{{}}<|tool_call_end|>"
    numbers = [0, 0, *range(1, 1100), 1099]
    output = "<|tool_calls_section_begin|>" + "".join(map(call.format, numbers))
    groups = [stand_in("kimi_k2")[1](output + "<|tool_calls_section_end|>")]
    reply, _ = written(protocol, lambda: new_request("kimi_k2"), groups, "stop")
    assert len(set(reply.ids)) == len(numbers)
    assert (reply.ids[0], reply.ids[2]) == ("functions.say:0", "functions.say:1")
