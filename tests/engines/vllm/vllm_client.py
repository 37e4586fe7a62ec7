"""Talks to replaying servers, and folds a response into what does not depend on timing."""

import contextlib
import json
import re
import time

import httpx
from vllm_replay import script

CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"
MESSAGES, RESPONSES = "/v1/messages", "/v1/responses"
# Slow enough that most steps get an event of their own. No test depends on that.
STEP_SECONDS = 0.004


def client(server, **options):
    return httpx.Client(base_url=server.url, trust_env=False, timeout=120, **options)


def body(path, ids, group=1, step_seconds=STEP_SECONDS, **options):
    asked = {"messages": [{"role": "user", "content": "Hello"}]}
    asked = {"prompt": "Hello"} if path == COMPLETIONS else asked
    asked = {"input": "Hello", "max_output_tokens": len(ids)} if path == RESPONSES else asked
    return {**asked, **script(ids, group, step_seconds), "stream": True, **options}


def post(server, path, body, **options):
    with client(server, **options) as session:
        response = session.post(path, json=body)
    assert response.status_code == 200, response.text
    return response.text


def chunks_of(response):
    *events, done, rest = response.split("\n\n")
    assert (done, rest) == ("data: [DONE]", "")
    return [json.loads(event.removeprefix("data: ")) for event in events]


def folded(response):
    """Each choice's events joined, the last usage, and the fields that events came with.

    A busy server merges steps, so where one event ends and the next begins is left out.
    """
    chunks = chunks_of(response)
    assert len({(chunk["id"], chunk["created"], chunk["model"]) for chunk in chunks}) == 1
    choices, fields = {}, set()
    for chunk in chunks:
        fields.add(tuple(chunk))
        for choice in chunk["choices"]:
            fields.add(tuple(choice))
            joined = choices.setdefault(choice["index"], {})
            _join(joined, {**choice, "usage": chunk.get("usage")})
    return choices, fields, chunks[-1].get("usage")


def _join(joined, fields):
    for name, value in fields.items():
        if name == "tool_calls":
            for call in value:
                _join(
                    joined.setdefault(name, {}).setdefault(call["index"], {}), call | {"id": None}
                )
        elif isinstance(value, dict):
            _join(joined.setdefault(name, {}), value)
        elif isinstance(value, str | list):
            joined[name] = joined.get(name, value[:0]) + value
        elif value is not None:
            joined[name] = value


def message_of(response):
    """The Messages body that a response is or adds up to, without what is random in it."""
    if response.startswith("{"):
        message = json.loads(response)
    else:
        start, *events, _ = map(json.loads, re.findall(r"^data: (.*)$", response, re.MULTILINE))
        message = start["message"]
        for event in events:
            if event["type"] == "content_block_start":
                message["content"].append(event["content_block"])
            elif event["type"] == "content_block_delta":
                _join(message["content"][event["index"]], event["delta"] | {"type": None})
            elif event["type"] == "message_delta":
                message |= event["delta"] | {"usage": event["usage"]}
    for block in message["content"]:
        block |= {name: True for name in ("id", "signature") if block.get(name)}
        with contextlib.suppress(KeyError, ValueError):  # a cut call keeps its empty input
            block["input"] = json.loads(block.pop("partial_json"))
    return {
        name: message.get(name) for name in ("content", "stop_reason", "stop_sequence", "usage")
    }


def metrics(server):
    """The samples of /metrics that count something, and so do not depend on the clock."""
    samples = re.findall(r"^(vllm:\S+) (\S+)$", server.get("/metrics"), re.MULTILINE)
    counts = re.compile(r"vllm:(\w+(_total|_count)|request_\w+_tokens_sum|num_requests_\w+)\{")
    return {
        name: float(value)
        for name, value in samples
        if counts.match(name) and not name.startswith("vllm:iteration_")  # idle steps count too
    }


def running(server):
    return sum(count for name, count in metrics(server).items() if "requests_running" in name)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
