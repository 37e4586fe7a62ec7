"""A whole SGLang server with SmolLM2-135M on the CPU, over HTTP: stock beside detok.

The benchmark starts the two servers, and its smallest run is one of the tests.
"""

import json
import re
import runpy
import time
import urllib.request
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest
from real_tokenizers import SMOLLM, hub_file
from sglang_session import OPENER, isolated

BENCHMARK = Path(__file__).parents[3] / "bench/engines/in_sglang.py"
FILES = ("config.json", "generation_config.json", "tokenizer_config.json", "model.safetensors")
COUNTED = tuple(
    f"sglang:{name}"
    for name in ("inter_token_latency_seconds_count", "generation_tokens_total", "http_responses")
)
NOT_COUNTED = re.compile('endpoint="/(freeze_gc|metrics)')


def generate(text, most=24, *, body=(), **options):
    params = {"temperature": 0, "max_new_tokens": most, **options}
    return "/generate", {"text": text, "sampling_params": params, **dict(body)}


def chat(content, **body):
    messages = [{"role": "user", "content": content}]
    fixed = {"model": "m", "messages": messages, "temperature": 0, "max_tokens": 16}
    no_thinking = {"chat_template_kwargs": {"enable_thinking": False}}
    return "/v1/chat/completions", fixed | no_thinking | body


COUNT = "1, 2, 3,"
PORT = {"type": "object", "properties": {"port": {"enum": ["Brest"]}}, "required": ["port"]}
TIDE = {"name": "tide", "strict": True, "parameters": PORT | {"additionalProperties": False}}
FORCED = {
    "tools": [{"type": "function", "function": TIDE}],
    "tool_choice": {"type": "function", "function": {"name": "tide"}},
    "max_tokens": 64,
}
# Follows the model's own template, and makes it one of Qwen3.5's format.
THINKING = """{# <tool_call><function=f><parameter=p> </think> #}\
{% if tools and enable_thinking is not false %}<think>\n{% endif %}"""
REQUESTS = {
    "stop": generate(COUNT, stop=[", 6", "never"], body={"stream": True}),
    "kept stop": generate(COUNT, stop=", 6", no_stop_trim=True),
    "regex": generate(COUNT, stop_regex=r"[6-9],"),
    "wide": generate("日本語 🦜 日本語 🦜 日本語", 12, body={"stream": True}),
    "batch": generate([COUNT, "a, b, c,", "10, 20, 30,"], 12, stop=[" 6, 7", " f, g"]),
    "chat": chat("What is the capital of France?", stream=True, logprobs=True, top_logprobs=3),
    "forced call": chat("When is high tide in Brest?", **FORCED),
}
STOP_ACROSS_ID_50 = generate(COUNT, 60, stop=", 18")


def ask(server, path, body):
    """The answer, or the list of its events if it is streamed."""
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(server.url + path, json.dumps(body).encode(), headers)
    with OPENER.open(request, timeout=300) as response:
        if not body.get("stream"):
            return json.load(response)
        return [json.loads(line[6:]) for line in response if line.startswith(b"data: {")]


def metrics(server, names):
    with OPENER.open(f"{server.url}/metrics", timeout=300) as response:
        lines = response.read().decode().splitlines()
    rows = [line.rsplit(" ", 1) for line in lines if line.startswith(names)]
    return Counter({name: float(value) for name, value in rows if not NOT_COUNTED.search(name)})


def counts(server):
    """The metrics that do not depend on time, once every response has been counted.

    SGLang counts a streamed one only after its abort task, which sleeps for two seconds.
    """
    deadline = time.monotonic() + 120
    while active := +metrics(server, "sglang:http_requests_active"):
        assert time.monotonic() < deadline, active
        time.sleep(0.1)
    return metrics(server, COUNTED)


def session(model, template):
    bench = SimpleNamespace(**runpy.run_path(str(BENCHMARK)))
    options = [f"--chat-template={template}", "--max-total-tokens=2048", "--context-length=1536"]
    options.append("--enable-metrics")
    servers = bench.start_servers(model, options, SGLANG_TEST_RETRACT="1")
    answers = [
        {name: ask(each, *request) for name, request in REQUESTS.items()} for each in servers
    ]
    encoder = bench.workload.live_tokenizer(model / "tokenizer.json")
    ids = encoder.encode(BENCHMARK.read_text()).ids
    cases = bench.cases(encoder, [ids[:80], ids[80:160]], ([], []))
    del cases["Agent, long prompt"]
    table = bench.race_servers(servers, cases, 1, 0)
    stock, ours = sides = [SimpleNamespace(answers=each) for each in answers]
    for side, server in zip(sides, servers, strict=True):
        side.counts = counts(server)
        side.answers["stop across id 50"] = ask(server, *STOP_ACROSS_ID_50)
        side.last_counts, side.log = counts(server) - side.counts, server.log
    return SimpleNamespace(stock=stock, ours=ours, rows=[[*map(str, row)] for row in table.rows])


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    model = hub_file(SMOLLM).parent
    for name in FILES:
        hub_file(SMOLLM, name)
    template = tmp_path_factory.mktemp("template") / "chat.jinja"
    own = json.loads((model / "tokenizer_config.json").read_bytes())["chat_template"]
    template.write_text(own + THINKING)
    return isolated(session, model, template)


@pytest.fixture
def stock(served):
    return served.stock


@pytest.fixture
def ours(served):
    return served.ours


def gist(answer):
    meta = answer["meta_info"]
    return answer["text"], meta["finish_reason"].get("matched"), meta["completion_tokens"]


def test_the_log_says_once_that_detok_is_on(stock, ours):
    assert "detok is" not in stock.log and "detok leaves" not in ours.log
    assert ours.log.count("detok is on in SGLang 1.0.1 for output text, stop strings, ") == 1
    assert "chat events, Messages events, Responses events, the fast lane\n" in ours.log


@pytest.mark.parametrize(
    ("name", "expected"),
    [("kept stop", (" 4, 5, 6", ", 6", 8)), ("regex", (" 4, 5, 6,", "[6-9],", 9))],
)
def test_whole_answers(stock, ours, name, expected):
    assert gist(ours.answers[name]) == gist(stock.answers[name]) == expected


def test_a_streamed_stop_is_never_sent(stock, ours):
    events = ours.answers["stop"]
    assert gist(events[-1]) == gist(stock.answers["stop"][-1]) == (" 4, 5", ", 6", 8)
    assert len(events) > 1 and all(" 4, 5".startswith(event["text"]) for event in events)


def test_streamed_characters_of_several_ids(stock, ours):
    events = ours.answers["wide"]
    assert gist(events[-1]) == gist(stock.answers["wide"][-1])
    assert not events[-1]["text"].isascii()
    assert not any("\ufffd" in event["text"] for event in events[:-1])


def test_a_batch_whose_requests_are_retracted(stock, ours):
    answers = ours.answers["batch"]
    assert list(map(gist, answers)) == list(map(gist, stock.answers["batch"]))
    assert gist(answers[0]) == (" 4, 5,", " 6, 7", 11)
    assert any(answer["meta_info"]["num_retractions"] for answer in answers)


def test_a_streamed_chat_with_logprobs(stock, ours):
    def content(events):
        choices = [choice for event in events for choice in event["choices"]]
        entries = [e for choice in choices for e in (choice["logprobs"] or {}).get("content", ())]
        tokens = [[each["token"] for each in (entry, *entry["top_logprobs"])] for entry in entries]
        text = "".join(choice["delta"].get("content") or "" for choice in choices)
        return text, tokens, choices[-1]["finish_reason"]

    text, tokens, reason = content(ours.answers["chat"])
    assert (text, tokens, reason) == content(stock.answers["chat"])
    assert "Paris" in text and " Paris" in [row[0] for row in tokens]


def test_stock_leaks_the_start_of_a_stop_and_detok_does_not(stock, ours):
    text, *rest = gist(ours.answers["stop across id 50"])
    assert text.endswith("16, 17")
    assert gist(stock.answers["stop across id 50"]) == (f"{text},", *rest)


def test_a_named_tool_is_called_under_sglangs_grammar(stock, ours):
    for server in (stock, ours):
        [choice] = server.answers["forced call"]["choices"]
        [call] = choice["message"]["tool_calls"]
        assert (call["function"]["name"], choice["finish_reason"]) == ("tide", "tool_calls")
        [(key, value)] = json.loads(call["function"]["arguments"]).items()
        assert (key, value.strip()) == ("port", "Brest")  # the grammar allows white space


def test_the_benchmarks_replayed_replies_equal_stocks(served):
    """The benchmark exits if any reply differs."""
    assert len(served.rows) == 6 and all(float(row[2].replace(",", "")) > 0 for row in served.rows)


def test_the_metrics_count_what_the_lane_sends(stock, ours):
    assert ours.counts == stock.counts
    assert all(any(line.startswith(name) for line in ours.counts) for name in COUNTED)


def test_a_row_that_is_held_inside_a_stop_times_no_gaps_between_tokens(stock, ours):
    """SGLang times the ids after a request's first row. Stock sends that at id 50 of the 53."""
    [(name, gaps)] = (stock.last_counts - ours.last_counts).items()
    assert name.startswith(COUNTED[0]) and gaps == 3
    assert not ours.last_counts - stock.last_counts and 53 in ours.last_counts.values()
