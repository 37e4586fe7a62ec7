"""Whole servers with parsers, stock beside two detok frontends, on each release that is tested."""

import re
from importlib.metadata import version

import openai
import pytest
import real_tokenizers as real
from vllm_client import CHAT, COMPLETIONS, body, chunks_of, client, folded, post, wait_until
from vllm_replay import script
from vllm_replay.server import END, PARSERS, TOOLS, serving, write_model

CALL = '<tool_call>\n{"name": "weather", "arguments": {"city": "%s"}}\n</tool_call>'
THOUGHT, ANSWER = 'Hm, that is "odd".\nSo?', "One\u2028 two 🦜\n\ndata: [DONE]\n\n three stop four"
REPLY = f"<think>{THOUGHT}</think>{ANSWER}{CALL % 'Zürich'}\n{CALL % '東京'}{END}"
USAGE = {"include_usage": True}
BEFORE_0_35 = tuple(map(int, version("vllm").split(".")[:2])) < (0, 35)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    return folder, write_model(folder, real.tokenizer_file(real.SMOLLM))


@pytest.fixture(scope="module")
def ids(model):
    return model[1].encode(REPLY).ids


@pytest.fixture(scope="module")
def servers(model):
    both = [*PARSERS, "--enable-request-id-headers", "--middleware=vllm_replay.watch.DirectWrites"]
    options = {"stock": both, "detok": [*both, "--api-server-count=2"]}
    with serving(model[0], options) as started:
        yield started


def test_each_frontend_says_in_one_line_what_is_on(servers):
    stock, ours = servers
    assert "detok " not in stock.log
    lines = [line for line in ours.log.splitlines() if "] detok " in line]
    assert len(lines) == 2
    assert all("for output text, logprob strings" in line for line in lines)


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
def test_reasoning_and_tool_calls(servers, ids, options, group):
    request = body(CHAT, ids, group, tools=TOOLS, **options)
    stock, ours = (folded(post(server, CHAT, request)) for server in servers)
    assert ours == stock


@pytest.mark.parametrize("group", [1, 3])
def test_one_call_where_parallel_calls_are_off(servers, model, group):
    ids = model[1].encode(REPLY.replace(f"\n{CALL % '東京'}", "")).ids
    request = body(CHAT, ids, group, tools=TOOLS, parallel_tool_calls=False)
    stock, ours = (folded(post(server, CHAT, request)) for server in servers)
    assert ours == stock
    assert ours[0][0]["delta"]["tool_calls"][0]["function"]["arguments"] == '{"city": "Zürich"}'
    assert ours[0][0]["finish_reason"] == "tool_calls"


@pytest.mark.parametrize("group", [1, 3])
def test_two_calls_where_parallel_calls_are_off(servers, ids, group):
    """vLLM forbids the second with a grammar. A model would obey it, but a replay cannot."""
    request = body(CHAT, ids, group, tools=TOOLS, parallel_tool_calls=False)
    rejections = [server.log.count("grammar rejected") for server in servers]
    stock, ours = (post(server, CHAT, request) for server in servers)
    assert chunks_of(ours)[-1] == chunks_of(stock)[-1]
    assert chunks_of(ours)[-1]["error"]["code"] == 500
    for server, before in zip(servers, rejections, strict=True):
        assert server.log.count("grammar rejected") == before + 1


@pytest.mark.parametrize("path", [CHAT, COMPLETIONS])
def test_events_go_straight_to_the_socket(servers, ids, path):
    """The headers are those of a browser with tracing on."""
    headers = {"X-Watch": path, "Origin": "null", "traceparent": f"00-{1:032x}-{1:016x}-01"}
    line = re.compile(rf"direct writes for {path}: (\d+)\.")
    for server in servers:
        with client(server, headers=headers) as session:
            session.post(path, json=body(path, ids, step_seconds=0.02)).raise_for_status()
    wait_until(lambda: all(line.search(server.log) for server in servers))
    stock, ours = (int(line.search(server.log)[1]) for server in servers)
    assert (stock, ours > 0) == (0, not BEFORE_0_35)


def test_completions(servers, ids):
    request = body(COMPLETIONS, ids, stop=[" stop"], logprobs=2, stream_options=USAGE)
    stock, ours = (folded(post(server, COMPLETIONS, request)) for server in servers)
    assert ours == stock
    assert ours[0][0]["text"].endswith(" three")


def test_the_official_client_reads_it_all(servers, ids):
    fields = script(ids, step_seconds=0.004)
    with openai.OpenAI(
        base_url=f"{servers[1].url}/v1",
        api_key="none",
        http_client=openai.DefaultHttpxClient(trust_env=False),
    ) as api:
        stream = api.chat.completions.create(
            model=fields.pop("model"),
            messages=[{"role": "user", "content": "Hello"}],
            tools=TOOLS,
            stream=True,
            extra_body=fields,
        )
        choices = [chunk.choices[0] for chunk in stream]
    deltas = [choice.delta for choice in choices]
    assert "".join(getattr(delta, "reasoning", None) or "" for delta in deltas) == THOUGHT
    assert "".join(delta.content or "" for delta in deltas).strip() == ANSWER
    calls = [call.function for delta in deltas for call in delta.tool_calls or ()]
    assert "".join(call.arguments or "" for call in calls) == '{"city": "Zürich"}{"city": "東京"}'
    assert choices[-1].finish_reason == "tool_calls"


def test_a_response_that_is_not_streamed(servers, ids):
    request = body(CHAT, ids, step_seconds=0, stream=False, logprobs=True, top_logprobs=2)
    answers = []
    for server in servers:
        with client(server) as session:
            answer = session.post(CHAT, json=request).json()
        answers.append((answer["choices"], answer["usage"]))
    assert answers[1] == answers[0]
