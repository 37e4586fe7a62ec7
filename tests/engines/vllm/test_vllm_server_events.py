"""Events over HTTP, stock beside detok: every option, and clients that misbehave."""

import asyncio
import contextlib
import http.client
import json
import socket

import aiohttp
import pytest
import real_tokenizers as real
from vllm_client import (
    CHAT,
    COMPLETIONS,
    MESSAGES,
    body,
    chunks_of,
    client,
    folded,
    message_of,
    metrics,
    post,
    running,
    wait_until,
)
from vllm_replay.server import END, serving, write_model

REPLY = (
    f'One "two"\\ \0 龘 three\u2028 🦜\n\ndata: [DONE]\n\n stop <|im_start|> é then stop more{END}'
)
USAGE = {"include_usage": True}
PATHS = [CHAT, COMPLETIONS]
MIB = 2**20


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    return folder, write_model(folder, real.tokenizer_file(real.SMOLLM))


@pytest.fixture(scope="module")
def ids(model):
    return model[1].encode(REPLY).ids


@pytest.fixture(scope="module")
def servers(model):
    options = ["--enable-request-id-headers", "--enable-prompt-tokens-details"]
    with serving(model[0], ("stock", options), ("detok", options)) as started:
        yield started


def with_logprobs(path, top):
    return {"logprobs": True, "top_logprobs": top} if path == CHAT else {"logprobs": top}


def test_all_is_on(servers):
    [line] = [line for line in servers[1].log.splitlines() if "] detok " in line]
    assert line.endswith("Responses events, the fast lane, lane logprobs")


@pytest.mark.parametrize("path", PATHS)
def test_detok_writes_the_events_in_mid_stream(servers, model, path):
    """Stock leaves U+2028 as it is, so the escape shows who wrote an event."""
    request = body(path, model[1].encode("a b c d e f\u2028" * 12).ids, step_seconds=0.01)
    stock, ours = (post(server, path, request) for server in servers)
    assert "\\u2028" in ours and "\\u2028" not in stock


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"group": 4},
        {"n": 3, "stream_options": USAGE},
        {"stop": [" stop", "never"], "stream_options": USAGE},
        {"stop": [" stop"], "group": 4, "return_token_ids": True, "top": 2},
        {"stop": [" stop"], "min_tokens": 30, "include_stop_str_in_output": True},
        {"top": 0},
        {"top": 5, "n": 2},
        {"top": 2, "return_tokens_as_token_ids": True},
        {"stream_options": USAGE | {"continuous_usage_stats": True}, "n": 2},
        {"return_token_ids": True, "skip_special_tokens": False},
        {"echo": True},
        {"stream_interval": 3, "return_token_ids": True},
        {"stream_interval": 3, "top": 1},
        {"max_tokens": 9, "return_weight_versions": True},
        {"routed_experts_prompt_start": 1},
    ],
    ids=str,
)
def test_a_client_gets_what_stock_gives(servers, ids, path, options):
    options = dict(options)
    if "top" in options:
        options |= with_logprobs(path, options.pop("top"))
    stock, ours = (folded(post(server, path, body(path, ids, **options))) for server in servers)
    assert ours == stock


@pytest.mark.parametrize("options", [{}, {"stop_sequences": [" stop"]}, {"max_tokens": 9}], ids=str)
def test_a_client_of_messages_gets_what_stock_gives(servers, ids, options):
    request = body(MESSAGES, ids, **options)
    stock, ours = (message_of(post(server, MESSAGES, request)) for server in servers)
    assert ours == stock
    assert ours["content"][0]["text"].startswith("One")


def test_several_prompts(servers, ids):
    request = body(COMPLETIONS, ids, prompt=["One", "Two"], n=2, stream_options=USAGE)
    stock, ours = (folded(post(server, COMPLETIONS, request)) for server in servers)
    assert ours == stock
    assert len(ours[0]) == 4


def test_metrics_count_the_same(servers, ids):
    counted = []
    for server in servers:
        wait_until(lambda server=server: not running(server))
        before = metrics(server)
        for path in PATHS:
            for options in ({"n": 2}, {"group": 3}, with_logprobs(path, 2)):
                post(server, path, body(path, ids, **options))
        wait_until(lambda server=server: not running(server))
        counted.append({name: now - before.get(name, 0) for name, now in metrics(server).items()})
    assert counted[1] == counted[0]
    tokens = [count for name, count in counted[1].items() if "generation_tokens_total" in name]
    assert tokens == [8 * len(ids)]


@pytest.mark.parametrize("path", PATHS)
def test_a_client_that_disconnects_aborts_its_request(servers, ids, path):
    request = body(path, ids[:-1] * 1000, step_seconds=0.02, n=2)  # ten minutes, if it ran on
    with client(servers[1]) as session, session.stream("POST", path, json=request) as response:
        lines = response.iter_lines()
        for _ in range(40):
            next(lines)
        assert running(servers[1]) == 2
    wait_until(lambda: not running(servers[1]))


@contextlib.contextmanager
def stalled(server, path, request):
    """A response that nobody reads yet."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
        connection.connect()
        connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
        connection.request("POST", path, json.dumps(request), {"Content-Type": "application/json"})
        yield connection.getresponse()


def test_a_client_that_stops_reading_costs_no_more_than_in_stock(servers, ids):
    """The reply is some 20 MB of JSON, far more than the socket's buffers take."""
    request = body(CHAT, ids[:-1] * 400, 8, 0.001, **with_logprobs(CHAT, 20))
    growth, responses = [], []
    for server in servers:

        def generated(server=server):
            return sum(
                n for name, n in metrics(server).items() if "generation_tokens_total" in name
            )

        before, goal = server.frontend.memory_info().rss, generated() + request["max_tokens"]
        with stalled(server, CHAT, request) as response:
            wait_until(lambda goal=goal: generated() >= goal, 300)
            growth.append(server.frontend.memory_info().rss - before)
            responses.append(folded(response.read().decode()))
    assert growth[1] <= growth[0]
    assert responses[1] == responses[0]


@pytest.mark.parametrize("path", [*PATHS, MESSAGES])
def test_a_client_that_pipelines_and_vanishes_aborts_its_request(servers, ids, path):
    request = json.dumps(body(path, ids[:-1] * 1000, step_seconds=0.02)).encode()
    head = f"POST {path} HTTP/1.1\r\nHost: test\r\nContent-Type: application/json\r\n"
    with socket.create_connection(("127.0.0.1", servers[1].port), 60) as connection:
        connection.sendall(f"{head}Content-Length: {len(request)}\r\n\r\n".encode() + request)
        connection.sendall(b"GET /health HTTP/1.1\r\nHost: test\r\n\r\n")
        received = b""
        while received.count(b"data: ") < 10:
            received += connection.recv(65536)
    wait_until(lambda: not running(servers[1]), 10)
    assert "already running" not in servers[1].log


def test_20000_requests_leave_no_growth(servers, ids):
    """A quarter of the clients hang up in mid-stream."""
    server = servers[1]
    kinds = [(path, options) for path in PATHS for options in ({}, with_logprobs(path, 2))]
    requests = [(path, body(path, ids[:8], 1, 0.002, **options)) for path, options in kinds]

    async def one_client(session, number, count):
        for turn in range(count):
            path, request = requests[(number + turn) % len(requests)]
            async with session.post(server.url + path, json=request) as response:
                if number % 4:
                    assert (await response.read()).endswith(b"data: [DONE]\n\n")
                    continue
                for _ in range(4):
                    await response.content.readuntil(b"\n\n")
                response.close()

    async def send(count):
        async with aiohttp.ClientSession() as session:
            await asyncio.gather(*(one_client(session, each, count // 40) for each in range(40)))
        wait_until(lambda: not running(server))
        return server.frontend.memory_info().rss, server.frontend.num_fds()

    asyncio.run(send(2000))
    memory, files = asyncio.run(send(40))
    later_memory, later_files = asyncio.run(send(20_000))
    assert later_memory - memory < 2 * MIB  # about 100 bytes a request
    assert later_files <= files + 40


def test_an_engine_error_reaches_the_client(servers, ids):
    """It ends the servers, so it comes last."""
    request = body(CHAT, ids, step_seconds=0.02)
    request["vllm_xargs"]["crash_at"] = 12
    stock, ours = (chunks_of(post(server, CHAT, request)) for server in servers)
    assert ours[-1] == stock[-1]
    assert "error" in ours[-1]
    assert "".join(chunk["choices"][0]["delta"]["content"] for chunk in ours[:-1]).startswith("One")
