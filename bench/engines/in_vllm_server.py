"""The CPU that a whole `vllm serve` frontend spends on each token, measured over HTTP.

The model is replayed, so no GPU is needed. The servers take turns, and only one works at a time.
"""

import asyncio
import json
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import aiohttp
import numpy as np
from tqdm import tqdm

from report import Figure, Table, times
from workload import STOPS, Requests

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests" / "engines"))
from vllm_replay import script
from vllm_replay.server import PARSERS, TOOLS, Server, serving, write_model

FRONTENDS = {"stock": "Stock", "detok": "detok", "rust": "Rust frontend"}
CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"
PAGE = "engines/vllm.md"
LOGPROBS = {"logprobs": True, "top_logprobs": 5}
MOST_ROUNDS = 3
TOOL_CALL = '<tool_call>\n{"name": "weather", "arguments": {"city": "Paris"}}\n</tool_call>'


@dataclass(frozen=True)
class Case:
    name: str
    path: str = CHAT
    options: dict[str, Any] = field(default_factory=dict)
    streams: int = 96
    group: int = 1
    steps: int = 256
    step_ms: int = 25  # slow enough that stock keeps up
    parsers: bool = False


CASES = [
    Case("Chat"),
    Case("Chat, 4 stop strings", options={"stop": STOPS}),
    Case("Chat, 4 ids a step", group=4),
    Case("Chat, reasoning and tool parsers", options={"tools": TOOLS}, parsers=True),
    Case("Chat, top-5 logprobs", options=LOGPROBS, steps=128, step_ms=60),
    Case("Chat, top-5 logprobs, 16 streams", options=LOGPROBS, streams=16),
    Case("Completions", COMPLETIONS),
    Case("Completions, 4 stop strings", COMPLETIONS, {"stop": STOPS}),
    Case("Completions, 4 ids a step", COMPLETIONS, group=4),
    Case("Completions, top-5 logprobs", COMPLETIONS, {"logprobs": 5}, steps=128, step_ms=60),
    Case("Completions, top-5 logprobs, 16 streams", COMPLETIONS, {"logprobs": 5}, streams=16),
    Case("Chat, replies of 16 tokens", steps=16),
    Case("Chat, not streamed", options={"stream": False}, steps=128),
]


def tables(path: Path, texts: dict[str, Requests], rounds: int) -> Iterator[Table]:
    quick, rounds = rounds == 1, min(rounds, MOST_ROUNDS)
    kind, requests = [*texts.items()][-1]
    table = Table(
        "A whole vLLM server",
        f"CPU µs of the frontend process for each token, on {kind}."
        " Merged is the share of steps that stock sent in one event with another.",
        ("Case", *(f"{name}, µs" for name in FRONTENDS.values()), "Stock over detok", "Merged"),
    )
    if quick:  # a server's start costs more than all the cases
        groups = {True: [replace(case, streams=8, steps=64, step_ms=3) for case in CASES]}
    else:
        groups = {on: [case for case in CASES if case.parsers == on] for on in (False, True)}
    rows = {}
    with tempfile.TemporaryDirectory() as folder:
        tokenizer = write_model(Path(folder), path)
        for parsers, cases in groups.items():
            options = dict.fromkeys(FRONTENDS, PARSERS if parsers else ())
            with serving(Path(folder), options) as servers:
                if "completion events, socket writes\n" not in servers[1].log:
                    raise SystemExit(f"detok is not all on:\n{servers[1].log[-4000:]}")
                for case in tqdm(cases, desc=table.title, leave=False, disable=None):
                    bodies = _bodies(case, requests, tokenizer)
                    rows[case.name] = _race(case, servers, bodies, rounds)
    table.rows += [rows[case.name] for case in CASES]
    yield table


def _bodies(case: Case, requests: Requests, tokenizer: Any) -> list[dict[str, Any]]:
    bodies = []
    for index in range(case.streams):
        stretches = [requests.ids[(index * 4 + part) % len(requests.ids)] for part in range(4)]
        ids = _whole([id for ids in stretches for id in ids][: case.steps * case.group], tokenizer)
        if case.parsers:  # half of the reply is reasoning, and it ends with a tool call
            call = tokenizer.encode(TOOL_CALL, add_special_tokens=False).ids
            think, answer = map(tokenizer.token_to_id, ("<think>", "</think>"))
            half = _whole(ids[: len(ids) // 2], tokenizer)
            rest = _whole(ids[len(half) : len(ids) - len(call) - 2], tokenizer)
            ids = [think, *half, answer, *rest, *call]
        prompt = requests.texts[index][:200]
        asked = {"messages": [{"role": "user", "content": prompt}]}
        asked = asked if case.path == CHAT else {"prompt": prompt}
        body = {**asked, **script(ids, case.group, case.step_ms / 1000), "stream": True}
        bodies.append(body | case.options)
    return bodies


def _whole(ids: list[int], tokenizer: Any) -> list[int]:
    """Without a cut last character, on which the frontends differ."""
    while tokenizer.decode(ids).endswith("\ufffd"):
        ids = ids[:-1]
    return ids


def _race(case: Case, servers: list[Server], bodies: list[dict], rounds: int) -> list[Any]:
    tokens = sum(body["max_tokens"] for body in bodies)
    steps = sum(-(-body["max_tokens"] // case.group) for body in bodies)
    spent, replies = [[] for _ in servers], {}
    for server in servers:  # to warm up
        asyncio.run(_post_all(server, case.path, [body | {"max_tokens": 4} for body in bodies]))
    for round in range(rounds):
        # The Rust frontend is there for scale, and runs once.
        for side in range(len(servers)) if round == 0 else (round % 2, 1 - round % 2):
            before = _cpu_microseconds(servers[side])
            replies[side] = asyncio.run(_post_all(servers[side], case.path, bodies))
            spent[side].append((_cpu_microseconds(servers[side]) - before) / tokens)
    stock, ours = ([_choices(reply) for reply in replies[side]] for side in (0, 1))
    if [*map(_text, stock)] != [*map(_text, ours)] or not all(map(_text, stock)):
        raise SystemExit(f"detok and stock vLLM give different text in: {case.name}")
    events = sum(len(choices) - (case.path == CHAT) for choices in stock)
    # A parser sends nothing for some steps, so events are not a count of its merges.
    counts_steps = bodies[0]["stream"] and not case.parsers
    merged = f"{1 - events / steps:.0%}" if counts_steps else ""
    figures = [Figure(each, "{:.1f}") for each in spent]
    return [case.name, *figures, times(np.divide(spent[0], spent[1])), merged]


def _cpu_microseconds(server: Server) -> float:
    """Of all the frontend's threads, in the kernel too. This is how Linux names their clock."""
    return time.clock_gettime(~server.frontend.pid << 3 | 2) * 1e6


async def _post_all(server: Server, path: str, bodies: list[dict]) -> list[bytes]:
    async def post(body: dict) -> bytes:
        async with session.post(server.url + path, json=body) as response:
            reply = await response.read()
            if response.status != 200 or b'data: {"error"' in reply:
                raise SystemExit(f"{path} failed: {reply[-500:]!r}")
            return reply

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        return await asyncio.gather(*map(post, bodies))


def _choices(reply: bytes) -> list[dict[str, Any]]:
    events = [event.removeprefix(b"data: ") for event in reply.strip().split(b"\n\n")]
    return [json.loads(event)["choices"][0] for event in events if event != b"[DONE]"]


def _text(choices: list[dict[str, Any]]) -> str:
    messages = [choice.get("delta") or choice.get("message") or choice for choice in choices]
    return "".join(
        each.get(key) or "" for each in messages for key in ("reasoning", "content", "text")
    )


def draw(tables: list[Table], folder: Path) -> None:
    from matplotlib.figure import Figure as Chart

    [table] = tables
    chart = Chart(figsize=(8, 6.6), layout="constrained")
    axes = chart.subplots()
    places = np.arange(len(table.rows))
    colours = ["#D55E00", "#0072B2", "#999999"]
    for side, (name, colour) in enumerate(zip(FRONTENDS.values(), colours, strict=True)):
        medians = [row[1 + side].median for row in table.rows]
        bars = axes.barh(places + (side - 1) * 0.28, medians, 0.28, label=name, color=colour)
        axes.bar_label(bars, fmt="%.0f", padding=2, fontsize=8)
    axes.set_yticks(places, [row[0] for row in table.rows])
    axes.set(title="vllm serve, with the model replayed", xlabel="Frontend CPU µs for each token")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    chart.savefig(folder / "vllm-server.png", dpi=110)
