"""The CPU that a whole `vllm serve` frontend spends on each token, measured over HTTP.

The model is replayed, so no GPU is needed. The servers take turns, and only one works at a time.
DETOK_ROWS, a regular expression, picks the cases by their names.
"""

import asyncio
import json
import os
import re
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import aiohttp
import numpy as np
from long_prompt import conversation
from tqdm import tqdm
from vllm_replay import script
from vllm_replay.server import CALL, DETOK_PARSER, END, PARSERS, TOOLS, Server, serving, write_model

from report import Figure, Table, times
from workload import STOPS, Requests

FRONTENDS = {"stock": "Stock", "detok": "detok", "rust": "Rust frontend"}
CHAT, COMPLETIONS, MESSAGES = "/v1/chat/completions", "/v1/completions", "/v1/messages"
RESPONSES = "/v1/responses"
PAGE = "engines/vllm.md"
RELEASE = ".".join(version("vllm").split(".")[:2])
LOGPROBS = {"logprobs": True, "top_logprobs": 5}
MOST_ROUNDS = 5
WATCH = "--middleware=vllm_replay.watch.Watch"
NO_LANE = {"X-Wrap": "1"}  # makes that middleware wrap the response, in stock too
MESSAGES_TOOLS = [
    {"name": tool["function"]["name"], "input_schema": tool["function"]["parameters"]}
    for tool in TOOLS
]
RESPONSES_TOOLS = [{"type": "function", **tool["function"]} for tool in TOOLS]


@dataclass(frozen=True)
class Case:
    name: str
    path: str = CHAT
    options: dict[str, Any] = field(default_factory=dict)
    streams: int = 64
    group: int = 1
    steps: int = 256
    step_ms: int = 25  # slow enough that stock keeps up
    parser: str | None = None  # whose the side of detok uses, for an agent's turn
    headers: dict[str, str] = field(default_factory=dict)
    has_long_prompt: bool = False


AGENT = Case("Agent's turn, chat", CHAT, {"tools": TOOLS}, parser="detok")
CASES = [
    AGENT,
    Case("Agent's turn, chat, 21,000 tokens of prompt", parser="detok", has_long_prompt=True),
    Case("Agent's turn, Messages", MESSAGES, {"tools": MESSAGES_TOOLS}, parser="detok"),
    Case("Agent's turn, Responses", RESPONSES, {"tools": RESPONSES_TOOLS}, parser="detok"),
    replace(AGENT, name="Agent's turn, chat, vLLM's parsers", parser="vllm"),
    replace(AGENT, name="Agent's turn, chat, without the fast lane", headers=NO_LANE),
    Case("Chat"),
    Case("Chat, 4 stop strings", options={"stop": STOPS}),
    Case("Chat, 4 ids a step", group=4),
    Case("Chat, top-5 logprobs, 16 streams", options=LOGPROBS, streams=16),
    Case("Chat, without the fast lane", headers=NO_LANE),
    Case("Chat, top-5 logprobs", options=LOGPROBS, steps=128, step_ms=50),
    Case("Chat, replies of 16 tokens", steps=16),
    Case("Chat, not streamed", options={"stream": False}, steps=128),
    Case("Completions", COMPLETIONS),
    Case("Completions, top-5 logprobs, 16 streams", COMPLETIONS, {"logprobs": 5}, streams=16),
]


def tables(path: Path, texts: dict[str, Requests], rounds: int) -> Iterator[Table]:
    quick, rounds = rounds == 1, min(rounds, MOST_ROUNDS)
    kind, requests = [*texts.items()][-1]
    table = Table(
        "A whole vLLM server",
        f"CPU µs of the frontend process for each token, on {kind}, and the events of one reply.",
        ("Case", *(f"{name}, µs" for name in FRONTENDS.values()), "Stock over detok", "Events"),
    )
    cases = [case for case in CASES if re.search(os.environ.get("DETOK_ROWS", ""), case.name)]
    if quick:  # a server's start costs more than all the cases, so one set serves them all
        small = [replace(case, streams=8, steps=64, step_ms=3) for case in cases]
        groups = [(small, PARSERS, {"detok": DETOK_PARSER})]
    else:
        parsed, options = [case for case in cases if case.parser], {"detok": DETOK_PARSER}
        groups = [
            (parsed, PARSERS, {case.parser: options.get(case.parser, PARSERS) for case in parsed}),
            ([case for case in cases if not case.parser], [], {"": []}),
        ]
    template = os.environ.get("DETOK_CHAT_TEMPLATE")
    with tempfile.TemporaryDirectory() as folder:
        tokenizer = write_model(Path(folder), path, template and Path(template).read_text())
        for group, theirs, ours in (each for each in groups if each[0]):
            frontends = [("stock", [*theirs, WATCH]), ("rust", theirs)]
            frontends += [("detok", [*options, WATCH]) for options in ours.values()]
            with serving(Path(folder), *frontends) as (stock, rust, *with_detok):
                if any(not re.search(r"detok is on [^;\n]*\n", each.log) for each in with_detok):
                    raise SystemExit(f"detok is not all on:\n{with_detok[0].log[-4000:]}")
                by_parser = dict(zip(ours, with_detok, strict=True))
                for case in tqdm(group, desc=table.title, leave=False, disable=None):
                    servers = [stock, by_parser.get(case.parser, with_detok[0]), rust]
                    bodies = _bodies(case, requests, tokenizer)
                    table.rows.append(_race(case, servers, bodies, rounds))
    yield table


def _bodies(case: Case, requests: Requests, tokenizer: Any) -> list[dict[str, Any]]:
    bodies = []
    for index in range(case.streams):
        stretches = [requests.ids[(index * 4 + part) % len(requests.ids)] for part in range(4)]
        ids = [id for ids in stretches for id in ids]
        if case.parser:
            ids = _agents_turn(ids, tokenizer)
        else:
            ids = _whole(ids[: case.steps * case.group], tokenizer)
        prompt = requests.texts[index][:200]
        asked = {"messages": [{"role": "user", "content": prompt}]}
        asked = {"prompt": prompt} if case.path == COMPLETIONS else asked
        if case.has_long_prompt:
            texts = requests.texts[index:] + requests.texts[:index]
            messages, tools = conversation(texts, lambda text: len(tokenizer.encode(text)), TOOLS)
            asked = {"messages": messages, "tools": tools}
        body = {**asked, **script(ids, case.group, case.step_ms / 1000), "stream": True}
        if case.path == RESPONSES:
            body["input"] = body.pop("messages")
        bodies.append(body | case.options)
    return bodies


def _agents_turn(ids: list[int], tokenizer: Any) -> list[int]:
    """60 ids of reasoning, 15 of content, and a call with an argument of 200."""
    thought, content, value = (
        tokenizer.decode(ids[start:end]).replace("\ufffd", "").strip()
        for start, end in [(0, 60), (60, 75), (75, 275)]
    )
    turn = f"{thought}\n</think>\n\n{content}\n\n{CALL % value}{END}"
    return tokenizer.encode(turn, add_special_tokens=False).ids


def _whole(ids: list[int], tokenizer: Any) -> list[int]:
    """Without a cut last character, on which the frontends differ."""
    while tokenizer.decode(ids).endswith("\ufffd"):
        ids = ids[:-1]
    return ids


def _race(case: Case, servers: list[Server], bodies: list[dict], rounds: int) -> list[Any]:
    tokens = sum(body["max_tokens"] for body in bodies)
    if case.path in (MESSAGES, RESPONSES):
        servers = servers[:2]  # the Rust frontend does not serve them
    spent, replies = [[] for _ in servers], {}
    for server in servers:  # to warm up
        short = {"max_output_tokens" if case.path == RESPONSES else "max_tokens": 4}
        asyncio.run(_post_all(server, case, [body | short for body in bodies]))
    for round in range(rounds):
        # The Rust frontend is there for scale, and runs once.
        for side in range(len(servers)) if round == 0 else (round % 2, 1 - round % 2):
            before = _cpu_microseconds(servers[side])
            replies[side] = asyncio.run(_post_all(servers[side], case, bodies))
            spent[side].append((_cpu_microseconds(servers[side]) - before) / tokens)
    events = [[*map(_events, replies[side])] for side in range(len(servers))]
    stock, ours = ([*map(_text, side)] for side in events[:2])
    if stock != ours or not all(stock):
        raise SystemExit(f"detok and stock vLLM give different text in: {case.name}")
    figures = [Figure(each, "{:.1f}") for each in spent]
    figures += [Figure(np.nan, remark="not served")] * (len(FRONTENDS) - len(servers))
    counts = " / ".join(f"{np.mean([*map(len, side)]):.0f}" for side in events)
    return [case.name, *figures, times(np.divide(spent[0], spent[1])), counts]


def _cpu_microseconds(server: Server) -> float:
    """Of all the frontend's threads, in the kernel too. This is how Linux names their clock."""
    return time.clock_gettime(~server.frontend.pid << 3 | 2) * 1e6


async def _post_all(server: Server, case: Case, bodies: list[dict]) -> list[bytes]:
    async def post(body: dict) -> bytes:
        async with session.post(
            server.url + case.path, json=body, headers=case.headers
        ) as response:
            reply = await response.read()
            if response.status != 200 or re.search(
                rb'data: ."error"|event: (error|\S+failed)', reply
            ):
                raise SystemExit(f"{case.name} failed: {reply[-500:]!r}")
            return reply

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        return await asyncio.gather(*map(post, bodies))


def _events(reply: bytes) -> list[dict[str, Any]]:
    datas = [event.split(b"data: ", 1)[-1] for event in reply.strip().split(b"\n\n")]
    return [json.loads(data) for data in datas if data != b"[DONE]"]


def _text(events: list[dict[str, Any]]) -> str:
    """All that a reply says, without white space, some of which parsers take for markup."""
    choices = [event.get("choices", [event])[0] for event in events]
    for event in choices:  # a delta of Responses is a string, and its event's type says of what
        if isinstance(text := event.get("delta"), str):
            event["delta"] = {"arguments" if "arguments" in event["type"] else "text": text}
        elif event.get("type", "").startswith("response."):
            event["delta"] = {"text": ""}
    deltas = [choice.get("delta") or choice.get("message") or choice for choice in choices]
    calls = [call["function"] for delta in deltas for call in delta.get("tool_calls") or ()]
    arguments = "".join(
        each.get("arguments") or each.get("partial_json") or "" for each in deltas + calls
    )
    keys = ("reasoning", "thinking", "content", "text")
    text = "".join(delta.get(key) or "" for delta in deltas for key in keys)
    return "".join((text + (arguments and json.loads(arguments)["city"])).split())


def draw(tables: list[Table], folder: Path) -> None:
    from matplotlib.figure import Figure as Chart

    [table] = tables
    chart = Chart(figsize=(8, 7.4), layout="constrained")
    axes = chart.subplots()
    places = np.arange(len(table.rows))
    colours = ["#D55E00", "#0072B2", "#999999"]
    for side, (name, colour) in enumerate(zip(FRONTENDS.values(), colours, strict=True)):
        medians = [row[1 + side].median for row in table.rows]
        bars = axes.barh(places + (side - 1) * 0.28, medians, 0.28, label=name, color=colour)
        axes.bar_label(bars, fmt="%.0f", padding=2, fontsize=8)
    axes.set_yticks(places, [row[0] for row in table.rows])
    axes.set(
        title=f"vLLM {RELEASE}, with the model replayed", xlabel="Frontend CPU µs for each token"
    )
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    chart.savefig(folder / "vllm-server.png", dpi=110)
