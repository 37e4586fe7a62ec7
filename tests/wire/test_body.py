"""What the writers take from the client's request and from the engine, and how they fail."""

import functools
import json
import math

import published
import pytest
from chunks import AWKWARD, CALL, HERMES, chunks_of, encode, vocab_of
from formats.stand_ins import stand_in
from replies import AGENT_TOOLS, CALLED, ENDED, WRITERS, Reply, named_events, written

import detok

each_protocol = pytest.mark.parametrize("protocol", WRITERS)
OUTPUT = f"<think>Hm.</think>Ok.{CALL}{CALL}"
F = ("f", {"x": 1})
ECHOED = {
    "model": AWKWARD,
    "instructions": AWKWARD + "\ud800",
    "metadata": {AWKWARD: AWKWARD},
    "temperature": 0,
    "top_p": 0.5,
    "max_output_tokens": 900,
    "parallel_tool_calls": True,
    "tool_choice": {"type": "custom", "name": "run_sql"},
    "reasoning": {"effort": "low"},
    "text": {"format": {"type": "text"}},
}


def new_request():
    return detok.Detokenizer(vocab_of(), **HERMES)


def reply_to(protocol, **options):
    return written(protocol, new_request, encode(OUTPUT), "stop", **options)


def values_in(protocol, data, stream):
    if not stream:
        return [json.loads(data)]
    return chunks_of(data) if protocol == "chat" else named_events(data)


def test_a_response_echoes_the_request():
    body = {**ECHOED, "tools": AGENT_TOOLS, "input": "secret", "user": None}
    data = WRITERS["responses"](new_request(), body=body).update([], "stop")
    for event in named_events(data):
        response = event["response"]
        assert {name: response[name] for name in ECHOED} == ECHOED
        assert response["tools"][0] == {**AGENT_TOOLS[0], "strict": None}
        assert response["tools"][1] == AGENT_TOOLS[1]
    assert b"secret" not in data


def test_the_model_is_the_bodys_unless_it_is_given():
    body = {"model": AWKWARD, "metadata": {"a": "b"}}
    for protocol, writer in WRITERS.items():
        for given in ("", "m"):
            data = writer(new_request(), model=given, stream=False, body=body).update([], "stop")
            assert json.loads(data)["model"] == (given or AWKWARD)
            assert ("metadata" in json.loads(data)) == (protocol != "messages")


@pytest.mark.parametrize(
    ("protocol", "body"),
    [
        ("chat", {"reasoning_effort": "none"}),
        ("chat", {"include_reasoning": False}),
        ("responses", {"reasoning": {"effort": "none", "summary": "auto"}}),
        ("messages", {"thinking": {"type": "disabled"}}),
        ("messages", {"thinking": {"type": "adaptive", "display": "omitted"}}),
    ],
)
def test_a_wish_for_no_reasoning(protocol, body):
    assert reply_to(protocol, body=body)[0] == Reply("", "Ok.", [F, F], CALLED[protocol])


@each_protocol
def test_a_wish_for_one_call_or_none(protocol):
    one, none = {"parallel_tool_calls": False}, {"tool_choice": "none"}
    if protocol == "messages":
        one = {"tool_choice": {"type": "auto", "disable_parallel_tool_use": True}}
        none = {"tool_choice": {"type": "none"}}
    assert reply_to(protocol, body=one)[0] == Reply("Hm.", "Ok.", [F], CALLED[protocol])
    assert reply_to(protocol, body=none)[0] == Reply("Hm.", "Ok.", [], ENDED[protocol])


@each_protocol
def test_one_call_ends_the_request_so_that_the_engine_can_stop(protocol):
    request = new_request()
    writer = WRITERS[protocol](request, body={"parallel_tool_calls": False})
    for id in encode(CALL * 2):
        writer.update(id)
    assert request.finish_reason == "stop" and request.num_tokens <= len(encode(CALL))


def test_reasoning_as_a_summary():
    _, body = reply_to("responses", body={"reasoning": {"summary": "auto"}})
    item = body["output"][0]
    assert (item["summary"], item["content"]) == ([{"type": "summary_text", "text": "Hm."}], [])


def test_the_other_field_for_reasoning():
    message = reply_to("chat", reasoning_field="reasoning_content")[1]["choices"][0]["message"]
    assert message["reasoning_content"] == "Hm." and "reasoning" not in message
    with pytest.raises(ValueError, match="reasoning_field"):
        WRITERS["chat"](new_request(), reasoning_field="role")


def test_cached_tokens():
    chat, response, message = [reply_to(name, cached_tokens=2)[1]["usage"] for name in WRITERS]
    assert (chat["prompt_tokens"], chat["prompt_tokens_details"]) == (3, {"cached_tokens": 2})
    assert (response["input_tokens"], response["input_tokens_details"]["cached_tokens"]) == (3, 2)
    assert (message["input_tokens"], message["cache_read_input_tokens"]) == (1, 2)
    for writer in WRITERS.values():
        with pytest.raises(ValueError, match="cached_tokens"):
            writer(new_request(), prompt_tokens=1, cached_tokens=2)


WRONG_IN_ALL = [
    {"model": 1},
    {"parallel_tool_calls": "false"},
    {"parallel_tool_calls": 0},
    {"tool_choice": ["none"]},
    {"tool_choice": {"disable_parallel_tool_use": 1}},
    {"tools": {}},
    {"tools": ["f"]},
    {"reasoning": "low"},
    {"reasoning_effort": 1},
    {"thinking": {"type": True}},
]
WRONG_IN_RESPONSES = [
    {"instructions": b'"bytes"'},
    {"temperature": "1"},
    {"temperature": True},
    {"top_p": math.nan},
    {"max_output_tokens": 1.5},
    {"metadata": {"a": 1}},
    {"reasoning": {"summary": 1}},
    {"tools": [{"type": []}]},
    {"tools": [{"name": "f", "description": b'"}'}]},
    {"text": functools.reduce(lambda inner, _: {"a": inner}, range(200_000), {})},
]


@pytest.mark.parametrize(
    ("protocol", "body"),
    [(protocol, body) for protocol in WRITERS for body in WRONG_IN_ALL]
    + [("responses", body) for body in WRONG_IN_RESPONSES],
)
def test_a_field_of_the_wrong_type_is_named(protocol, body):
    with pytest.raises(ValueError, match=f"in the body, .*{next(iter(body)).rstrip('s')}"):
        WRITERS[protocol](new_request(), body=body)


@each_protocol
def test_a_body_that_is_no_dict(protocol):
    with pytest.raises(ValueError, match="as a dict"):
        WRITERS[protocol](new_request(), body='{"model": "m"}')


@each_protocol
@pytest.mark.parametrize("stream", [True, False])
def test_a_failure_at_any_point_is_the_last_thing_sent(protocol, stream):
    ids = encode(OUTPUT)
    for count in range(len(ids) + 1):
        request = new_request()
        writer = WRITERS[protocol](request, stream=stream)
        data = writer.update(ids[:count]) if count else b""
        assert not writer.failed
        values = values_in(protocol, data + writer.fail(AWKWARD), stream)
        assert values[-1].get("response", values[-1])["error"]["message"] == AWKWARD
        assert (writer.failed, request.finish_reason) == (True, "abort")
        assert writer.update(ids, "stop") == writer.fail("again") == b""
        done = [each["item"] for each in values if each.get("type") == "response.output_item.done"]
        assert all(item["status"] == "completed" for item in done)


@each_protocol
@pytest.mark.parametrize("stream", [True, False])
def test_a_reply_that_has_ended_cannot_fail(protocol, stream):
    writer = WRITERS[protocol](new_request(), stream=stream)
    with pytest.raises(TypeError, match="message must be a str"):
        writer.fail(OSError())
    assert writer.update([97], "stop")
    assert (writer.fail("late"), writer.failed) == (b"", False)


def test_a_failure_ends_every_choice():
    requests = [new_request(), new_request()]
    chat = WRITERS["chat"](requests)
    chat.update([97], "stop", choice=0)
    assert chunks_of(chat.fail("no"))[-1]["error"]["message"] == "no"
    assert [request.finish_reason for request in requests] == ["stop", "abort"]


@each_protocol
@pytest.mark.needs("openai", "anthropic", "jsonschema")
@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("ending", ["stop", "length", "failure"])
@pytest.mark.parametrize("has_body", [True, False])
def test_all_that_is_sent_is_valid(protocol, stream, ending, has_body):
    vocab, encode = stand_in("hermes")
    calls = {"say": '{"text": "a"}', "run_sql": '{"input": "a"}', "fs.read": "{}"}
    calls |= {"tool_search": '{"query": "a"}', "fs.patch": '{"a": 1}', "read": '{"a" 1}'}
    output = "<think>a</think>b" + "".join(
        f'<tool_call>{{"name": "{name}", "arguments": {text}}}</tool_call>'
        for name, text in calls.items()
    )
    ids = encode(output + '<tool_call>{"name": "run_sql", "arguments": {"input": "a')
    body = {**ECHOED, "tools": AGENT_TOOLS, "reasoning": {"summary": "auto"}, "instructions": "a"}
    options = {"body": body, "prompt_tokens": 2, "cached_tokens": 1} if has_body else {}
    request = detok.Detokenizer(vocab, format="hermes", tools=AGENT_TOOLS)
    writer = WRITERS[protocol](request, stream=stream, **options)
    logprobs = [([[id, 0] for id in ids], [[-1.0, -2.0]] * len(ids))] * (protocol == "chat")
    data = writer.update(ids, None, *logprobs)
    data += writer.fail("no") if ending == "failure" else writer.update([], ending)
    data += writer.usage() if protocol == "chat" and stream else b""
    for value in values_in(protocol, data, stream):
        published.check(protocol, value)
