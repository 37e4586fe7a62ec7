"""Whole servers with parsers: stock, detok with vLLM's parsers, and detok with its own."""

import json
import re

import openai
import pytest
import real_tokenizers as real
from vllm_client import (
    CHAT,
    COMPLETIONS,
    MESSAGES,
    RESPONSES,
    body,
    chunks_of,
    client,
    folded,
    message_of,
    metrics,
    post,
    wait_until,
)
from vllm_replay import script
from vllm_replay.server import CALL, DETOK_PARSER, END, PARSERS, TOOLS, serving, write_model

THOUGHT, ANSWER = 'Hm, that is "odd".\nSo?', "One\u2028 two 🦜\n\ndata: [DONE]\n\n three stop four"
ONE_CALL = f"{THOUGHT}\n</think>{CALL % 'Zürich'}{END}"
REPLY = f"{THOUGHT}\n</think>\n\n{ANSWER}\n\n{CALL % 'Zürich'}\n{CALL % '東京'}{END}"
USAGE = {"include_usage": True}
FUNCTION = TOOLS[0]["function"]
MESSAGES_TOOLS = [{"name": FUNCTION["name"], "input_schema": FUNCTION["parameters"]}]
NO_LANE = {"X-Wrap": "1"}
OWN_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n"
    "{% if message.role == 'assistant' %}<think>{{ message.reasoning_content }}</think>{% endif %}"
    "{{ message.content or '' }}{% for call in message.tool_calls or [] %}"
    '<op kind="{{ call.function.name }}">{{ call.function.arguments | tojson }}</op>{% endfor %}'
    "<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n<think>{% endif %}"
)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    return folder, write_model(folder, real.tokenizer_file(real.SMOLLM))


@pytest.fixture(scope="module")
def ids(model):
    return model[1].encode(REPLY).ids


@pytest.fixture(scope="module")
def all_servers(model):
    common = ["--enable-request-id-headers", "--middleware=vllm_replay.watch.Watch"]
    with serving(
        model[0],
        ("stock", [*PARSERS, *common]),
        ("detok", [*PARSERS, *common]),
        ("detok", [*DETOK_PARSER, *common, "--api-server-count=2"]),
    ) as started:
        yield started


@pytest.fixture
def servers(all_servers):
    return all_servers[:2]


@pytest.fixture
def own(all_servers):
    return all_servers[2]


def test_each_frontend_says_in_one_line_what_is_on(servers, own):
    assert "detok " not in servers[0].log
    lines = [line for line in own.log.splitlines() if "] detok " in line]
    assert len(lines) == 2
    assert all("detok is on" in line and "left to stock" not in line for line in lines)


@pytest.mark.parametrize("group", [1, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"tool_choice": "none"},
        {"include_reasoning": False, "return_token_ids": True},
        {"n": 2, "return_token_ids": True, "stream_options": USAGE},
        {"logprobs": True, "top_logprobs": 3},
        {"stream_options": USAGE | {"continuous_usage_stats": True}},
    ],
    ids=str,
)
def test_reasoning_and_tool_calls(servers, model, options, group):
    """The text has no split character, since the parser counts those differently."""
    ids = model[1].encode(re.sub("[^\0-~]", "x", REPLY)).ids
    request = body(CHAT, ids, group, 0.01, tools=TOOLS, **options)
    stock, ours = (folded(post(server, CHAT, request)) for server in servers)
    assert ours == stock


def test_messages(servers, ids):
    request = body(MESSAGES, ids, tools=MESSAGES_TOOLS)
    stock, ours = (message_of(post(server, MESSAGES, request)) for server in servers)
    assert ours == stock
    assert ours["stop_reason"] == "tool_use"


@pytest.mark.parametrize("path", [CHAT, COMPLETIONS, MESSAGES, RESPONSES])
def test_events_go_straight_to_the_socket(all_servers, ids, path):
    """The headers are those of a browser with tracing on."""
    headers = {"X-Watch": path, "Origin": "null", "traceparent": f"00-{1:032x}-{1:016x}-01"}
    line = re.compile(rf"direct writes for {path}: (\d+)\.")
    for server in all_servers:
        post(server, path, body(path, ids[:20], step_seconds=0.02), headers=headers)
    wait_until(lambda: all(line.search(server.log) for server in all_servers))
    assert [line.search(server.log)[1] != "0" for server in all_servers] == [False, True, True]


def test_a_response_that_is_not_streamed(servers, ids):
    request = body(CHAT, ids, step_seconds=0, stream=False, logprobs=True, top_logprobs=2)
    stock, ours = (json.loads(post(server, CHAT, request)) for server in servers)
    assert (ours["choices"], ours["usage"]) == (stock["choices"], stock["usage"])


# detok as the parser.


def chat_says(response):
    """The reasoning, the content, each call's arguments, and the finish reason."""
    if response.startswith("{"):
        [choice] = json.loads(response)["choices"]
        message, calls = choice["message"], choice["message"].get("tool_calls") or []
    else:
        choice = folded(response)[0][0]
        message, calls = choice["delta"], choice["delta"].get("tool_calls", {}).values()
    texts = [message.get(name) or "" for name in ("reasoning", "content")]
    return *texts, [call["function"]["arguments"] for call in calls], choice["finish_reason"]


def each_way(server, path, request):
    """Streamed with the fast lane, streamed without it, and whole."""
    yield post(server, path, request)
    yield post(server, path, request, headers=NO_LANE)
    yield post(server, path, request | {"stream": False})


CITIES = ['{"city": "Zürich"}', '{"city": "東京"}']


@pytest.mark.parametrize("group", [1, 5])
def test_detoks_parser_gives_one_answer_on_every_route(own, ids, group):
    for response in each_way(own, CHAT, body(CHAT, ids, group, tools=TOOLS)):
        assert chat_says(response) == (THOUGHT, ANSWER, CITIES, "tool_calls")
    for response in each_way(own, MESSAGES, body(MESSAGES, ids, group, tools=MESSAGES_TOOLS)):
        message = message_of(response)
        thinking, text, *calls = message["content"]
        assert (thinking["thinking"], text["text"]) == (THOUGHT, ANSWER)
        assert [call["input"] for call in calls] == [*map(json.loads, CITIES)]
        assert (message["stop_reason"], message["usage"]["output_tokens"]) == ("tool_use", len(ids))
    request = script(ids, group) | {"input": "Hello", "tools": [{"type": "function", **FUNCTION}]}
    for response in each_way(own, RESPONSES, request | {"stream": True}):
        last = json.loads(response.rpartition("\ndata: ")[2])
        reasoning, text, *calls = last.get("response", last)["output"]
        assert (reasoning["content"][0]["text"], text["content"][0]["text"]) == (THOUGHT, ANSWER)
        assert [call["arguments"] for call in calls] == CITIES


@pytest.mark.parametrize("reason", ["max_tokens", "stop_sequence"])
def test_a_cut_call_has_no_input_in_messages(own, model, reason):
    ids = model[1].encode(ONE_CALL.partition("rich")[0] if reason == "max_tokens" else ONE_CALL).ids
    ending = {"stop_sequences": ["rich"]}
    for response in each_way(own, MESSAGES, body(MESSAGES, ids, tools=MESSAGES_TOOLS, **ending)):
        message = message_of(response)
        if reason == "stop_sequence" and response.startswith("{"):
            assert message["content"][-1]["text"] == 'weather({"city": "Zü)'
        else:
            last = message["content"][-1]
            assert (last["name"], last["input"]) == ("weather", {})
        assert message["stop_reason"] == reason


@pytest.mark.parametrize(
    ("reply", "options"),
    [
        (ONE_CALL, {"tools": TOOLS, "tool_choice": "required"}),
        (ONE_CALL, {"tools": TOOLS, "tool_choice": {"type": "function", "function": FUNCTION}}),
        (ONE_CALL, {"tools": TOOLS, "parallel_tool_calls": False}),
        (REPLY, {"tools": TOOLS, "tool_choice": "none"}),
        (f'{THOUGHT}</think>{{"a": 1}}{END}', {"response_format": {"type": "json_object"}}),
        (f"Hm</think>One{END} two", {"ignore_eos": True}),
    ],
    ids=["required", "named", "one call", "none", "JSON", "ignore_eos"],
)
def test_options_work_as_with_vllms_parsers(servers, own, model, reply, options):
    def words(response):
        reasoning, content, *rest = chat_says(response)
        return reasoning.split(), content.split(), *rest

    request = body(CHAT, model[1].encode(reply).ids, **options)
    expected = words(post(servers[0], CHAT, request))
    assert [*map(words, each_way(own, CHAT, request))] == [expected] * 3


@pytest.mark.parametrize(
    ("reply", "options"),
    [
        (REPLY, {"tools": TOOLS, "parallel_tool_calls": False}),
        (f"Hm</think>Words{END}", {"response_format": {"type": "json_object"}}),
    ],
    ids=["a second call", "no JSON"],
)
def test_the_grammar_is_in_force(all_servers, model, reply, options):
    """A model would obey it, but a replay cannot."""
    for server in all_servers:
        before = server.log.count("grammar rejected")
        response = post(server, CHAT, body(CHAT, model[1].encode(reply).ids, **options))
        assert chunks_of(response)[-1]["error"]["code"] == 500
        assert server.log.count("grammar rejected") == before + 1


def api_of(server):
    http = openai.DefaultHttpxClient(trust_env=False)
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key="none", http_client=http)


def test_the_official_client_reads_it_all(own, ids):
    fields = script(ids, step_seconds=0.004)
    with (
        api_of(own) as api,
        api.chat.completions.stream(
            model=fields.pop("model"),
            messages=[{"role": "user", "content": "Hello"}],
            extra_body=fields | {"tools": TOOLS},
        ) as stream,
    ):
        [choice] = stream.get_final_completion().choices
    assert (choice.message.reasoning, choice.message.content) == (THOUGHT, ANSWER)
    assert [call.function.arguments for call in choice.message.tool_calls] == CITIES
    assert choice.finish_reason == "tool_calls"


def test_the_official_client_reads_a_response(own, ids):
    fields = script(ids, step_seconds=0.004)
    with (
        api_of(own) as api,
        api.responses.stream(
            model=fields.pop("model"),
            input="Hello",
            tools=[{"type": "function", **FUNCTION}],
            extra_body=fields,
        ) as stream,
    ):
        response = stream.get_final_response()
    assert (response.output_text, response.usage.output_tokens) == (ANSWER, len(ids))
    assert [item.arguments for item in response.output[2:]] == CITIES


@pytest.mark.parametrize("path", [CHAT, MESSAGES, RESPONSES])
def test_a_call_that_is_not_whole_cannot_run_on_any_way(own, model, path):
    reply = 'Hm</think><tool_call>\n{"name": "weather", "arguments": {"city": "Zürich' + END
    tools = {CHAT: TOOLS, MESSAGES: MESSAGES_TOOLS, RESPONSES: [{"type": "function", **FUNCTION}]}
    for response in each_way(own, path, body(path, model[1].encode(reply).ids, tools=tools[path])):
        if path == CHAT:
            assert chat_says(response)[2:] == (['{"city": "Zürich'], "stop")
        elif path == MESSAGES:
            message = message_of(response)
            assert message["stop_reason"] == "end_turn"
            assert message["content"][-1]["type"] == "text" or response.startswith("event")
        else:
            last = json.loads(response.rpartition("\ndata: ")[2])
            item = last.get("response", last)["output"][-1]
            assert item["type"] == "message" or item["status"] == "incomplete"


def test_a_tool_with_no_name_gets_a_400(own, ids):
    tools = [{"type": "function", "function": {"name": ""}}]
    with client(own) as session:
        response = session.post(CHAT, json=body(CHAT, ids, tools=tools))
    assert response.status_code == 400 and "name" in response.text


def test_the_parser_is_counted(own, ids):
    def count():
        return sum(n for name, n in metrics(own).items() if 'outcome="tool_call"' in name)

    before = count()
    [*each_way(own, CHAT, body(CHAT, ids, 5, tools=TOOLS))]
    assert count() == before + 3


def test_the_tool_parser_alone_with_a_template_of_ones_own(model, tmp_path):
    """Its format is derived, so vLLM has no grammar for it, and the tokenizer's is another."""
    (tmp_path / "own.jinja").write_text(OWN_TEMPLATE)
    options = [*DETOK_PARSER[1:], f"--chat-template={tmp_path / 'own.jinja'}"]
    forced = f'[{{"name": "weather", "parameters": {CITIES[0]}}}]'
    cases = [
        (f'Hm</think><op kind="weather">{CITIES[0]}</op>', {"tools": TOOLS}),
        (forced, {"tools": TOOLS, "tool_choice": "required"}),
        (CITIES[0], {"tools": TOOLS, "tool_choice": {"type": "function", "function": FUNCTION}}),
        (CITIES[0], {"response_format": {"type": "json_object"}}),
    ]
    with serving(model[0], ("detok", options)) as [server]:
        said = [
            {
                repr(chat_says(response))
                for response in each_way(server, CHAT, body(CHAT, ids, 1, 0, **fields))
            }
            for reply, fields in cases
            for ids in [model[1].encode(reply + END).ids]
        ]
    assert said == [
        {repr(("Hm", "", CITIES[:1], "tool_calls"))},
        {repr(("", "", CITIES[:1], "tool_calls"))},
        {repr(("", "", CITIES[:1], "stop"))},
        {repr(("", CITIES[0], [], "stop"))},
    ]
