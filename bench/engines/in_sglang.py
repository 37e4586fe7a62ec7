"""Measures a whole SGLang server over HTTP, and its tool parser, stock and with detok.

The model is replayed, so no GPU is needed. The two servers take turns, unless a case is light.
"""

import argparse
import asyncio
import collections
import itertools
import json
import os
import platform
import shutil
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parents[1]))

import aiohttp
import long_prompt
import numpy as np
import psutil
import sglang_on_cpu  # noqa: F401
from sglang_replay import script, write_config
from sglang_session import Server, isolated
from tqdm import tqdm

import corpus
import workload
from report import Figure, Table, times, with_tables

PAGE = Path(__file__).resolve().parents[2] / "docs/engines/sglang.md"
PROCESSES = ("HTTP", "Detokenizer", "Scheduler")
PARSERS = {"Stock": ("qwen3", "qwen3_coder"), "detok": ("detok", "detok")}
STREAMS = 64
STEP_SECONDS = 0.025  # slow enough that stock keeps up
END = "<|im_end|>"
SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}}
TOOL = {"name": "write", "parameters": SCHEMA}
MOST_IDS = 1024
LIGHT_ROUNDS = 40
MEMORY, BATCH, ENDINGS = "SGLang's memory", 100, ("ends", "fails", "vanishes")
CHAT, MESSAGES, RESPONSES = "/v1/chat/completions", "/v1/messages", "/v1/responses"
ERRORS = (b'data: {"error"', b"event: error", b"event: response.failed")
FIELDS = {  # of each route's deltas
    **dict.fromkeys(
        ["reasoning_content", "thinking", "response.reasoning_text.delta"], "reasoning"
    ),
    **dict.fromkeys(["content", "text", "response.output_text.delta"], "content"),
    **dict.fromkeys(["partial_json", "response.function_call_arguments.delta"], "arguments"),
    **dict.fromkeys(["finish_reason", "stop_reason"], "finish"),
}
CALL = (
    "<tool_call>\n<function=write>\n<parameter=text>\n{}\n</parameter>\n</function>\n</tool_call>"
)
JSON_CALL = '<tool_call>\n{"name": "write", "arguments": {}}\n</tool_call>'
MOST_STOCK_KB = 8  # its time grows with the square
TEMPLATE = (
    "{% if tools %}{{ tools | tojson }} Call one like this: " + CALL + "{% endif %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant\n<think>\n"
)

Body = dict[str, Any]
Conversation = tuple[list[Body], list[Body]]  # its messages and its tools


@dataclass
class Case:
    route: str
    replies: list[list[int]]  # each ends with the end token
    fields: Body
    history: list[Body] = field(default_factory=list)
    tools: list[Body] = field(default_factory=list)

    def body(self, question: str, top_k: int) -> Body:
        messages = [*self.history, {"role": "user", "content": question}]
        body = {"model": "m", "stream": True, "top_k": top_k, **self.fields}
        if self.route == RESPONSES:
            tools = [{"type": "function", **tool} for tool in self.tools]
            return body | {"input": messages, "tools": tools, "max_output_tokens": MOST_IDS}
        tools = [{"type": "function", "function": tool} for tool in self.tools]
        if self.route == MESSAGES:
            tools = [{"name": t["name"], "input_schema": t["parameters"]} for t in self.tools]
        return body | {"messages": messages, "tools": tools or None, "max_tokens": MOST_IDS}


def cases(encoder: Any, rows: list[list[int]], long: Conversation) -> dict[str, Case]:
    def turn(ids: list[int]) -> list[int]:
        spans = (ids[:60], ids[60:75], ids[-200:])
        reasoning, content, text = (encoder.decode(span).strip("\ufffd \n") for span in spans)
        reply = f"{reasoning}\n</think>\n\n{content}\n\n{CALL.format(text)}{END}"
        return encoder.encode(reply, add_special_tokens=False).ids

    chats, turns = [[*ids, encoder.token_to_id(END)] for ids in rows], [*map(turn, rows)]
    plain, tools = {"separate_reasoning": False}, [TOOL]
    history, many_tools = long
    return {
        "Chat": Case(CHAT, chats, plain),
        "Chat, 4 stop strings": Case(CHAT, chats, plain | {"stop": workload.STOPS}),
        "Agent, chat": Case(CHAT, turns, {}, [], tools),
        "Agent, Messages": Case(MESSAGES, turns, {}, [], tools),
        "Agent, Responses": Case(RESPONSES, turns, {}, [], tools),
        "Agent, long prompt": Case(CHAT, turns, {}, history, many_tools),
        "Agent, not streamed": Case(CHAT, turns, {"stream": False}, [], tools),
    }


def start_servers(model: Path, options: list[str], **settings: str) -> list[Server]:
    """Stock, then detok."""
    servers = []
    for side, (reasoning, tools) in enumerate(PARSERS.values()):
        parsers = [f"--reasoning-parser={reasoning}", f"--tool-call-parser={tools}"]
        settings["DETOK_SGLANG"] = str(side)
        servers.append(Server(model, 30000 + 100 * side, [*parsers, *options], **settings))
    for server in servers:
        server.wait_until_ready()
    return servers


def texts_of(path: Path, kinds: Sequence[str], count: int) -> tuple[list[list[int]], Conversation]:
    """Each stream's ids, and a long prompt. It may download the corpus."""
    encoder = workload.live_tokenizer(path)
    mixed = workload.mixed([workload.requests(encoder, kind, count) for kind in kinds])
    messages, tools = long_prompt.conversation(
        mixed.texts, lambda text: len(encoder.encode(text).ids), [{"function": TOOL}]
    )
    return mixed.ids, (messages[:-1], [tool["function"] for tool in tools])


def session(model: Path, rows: Any, long: Conversation, rounds: int, only: str) -> list[Table]:
    encoder = workload.live_tokenizer(model / "tokenizer.json")
    every, is_full = cases(encoder, rows, long), len(rows) == STREAMS
    chosen = {name: case for name, case in every.items() if only in name}
    options = ["--load-format=dummy", "--max-total-tokens=262144", "--grammar-backend=none"]
    servers = start_servers(model, options, OMP_NUM_THREADS="1")
    tables = [race_servers(servers, chosen, rounds, STEP_SECONDS if is_full else 0)]
    if only in MEMORY:
        tables.append(watch_memory(servers[1], every["Agent, chat"], 50 if is_full else 9))
    return tables


def race_servers(
    servers: list[Server], chosen: dict[str, Case], rounds: int, pause: float
) -> Table:
    table = Table(
        "A whole SGLang server",
        "CPU µs for each output token, in the HTTP process and in all three.",
        ("Case", "HTTP, stock", "detok", "Ratio", "All three, stock", "With detok", "Their ratio"),
    )
    for name, case in tqdm(chosen.items(), table.title, leave=False, disable=None):
        scripts = [script(ids, pause) for ids in case.replies]
        # Replies that do not stream cost so little that the machine's drift between two turns
        # would hide any difference. They leave room for both servers to work at once.
        is_light = case.fields.get("stream") is False and rounds > 1
        count = LIGHT_ROUNDS if is_light else rounds
        spent, replies = np.zeros((2, len(PROCESSES), count)), {}
        short = script(case.replies[0][-4:])
        for server in servers:  # to warm up, and to cache the prompt's start as an agent has
            asyncio.run(_post_all(server, case.route, [case.body("Hello.", short)]))
        for round in range(count):
            # No two prompts are equal, since SGLang keeps the ids of those that it has seen.
            bodies = [case.body(f"Go on with step {round} of task {n}.", n) for n in scripts]
            sides = (0, 1) if round % 2 else (1, 0)
            with ThreadPoolExecutor(2 if is_light else 1) as pool:
                turns = {side: pool.submit(_turn, servers[side], case, bodies) for side in sides}
            for side, turn in turns.items():
                replies[side], spent[side, :, round] = turn.result()
        if [*map(_message, replies[0])] != [*map(_message, replies[1])]:
            raise SystemExit(f"detok and stock SGLang give different replies in: {name}")
        spent /= sum(map(len, case.replies))
        table.rows.append([name])
        for stock, ours in (spent[:, 0], spent.sum(axis=1)):
            table.rows[-1] += [Figure(stock), Figure(ours), times(stock / ours)]
    if "detok is on" not in servers[1].log or "to stock" in servers[1].log:
        raise SystemExit(f"detok is not all on:\n{servers[1].log[-4000:]}")
    return table


def _turn(server: Server, case: Case, bodies: list[Body]) -> tuple[list[bytes], np.ndarray]:
    before = _cpu_microseconds(server)
    replies = asyncio.run(_post_all(server, case.route, bodies))
    return replies, _cpu_microseconds(server) - before


def watch_memory(server: Server, turn: Case, batches: int) -> Table:
    """Streams on each route that end, are aborted by the server, or lose their client."""
    short, slow = script(turn.replies[0][-30:]), script(turn.replies[0], STEP_SECONDS)
    kinds = itertools.cycle(itertools.product((CHAT, MESSAGES, RESPONSES), ENDINGS))

    async def stream(route: str, ending: str) -> None:
        body = replace(turn, route=route).body("Go on.", short if ending == "ends" else slow)
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as client:
            posts = [client.post(server.url + route, json=body) for _ in range(BATCH)]
            responses = await asyncio.gather(*posts)
            for response in responses:  # until each is in mid-reply, where the lane has it
                for _ in range(12):
                    await response.content.readuntil(b"\n\n")
            if ending == "fails":
                await client.post(f"{server.url}/abort_request", json={"abort_all": True})
            for response in responses:
                response.close() if ending == "vanishes" else await response.read()

    table = Table(MEMORY, "Resident MB, with detok.", ("Streams", *PROCESSES))
    for done, count in ((0, len(ENDINGS) * 3), (batches * BATCH, batches)):
        for kind in itertools.islice(kinds, count):
            asyncio.run(stream(*kind))
        time.sleep(3)  # SGLang keeps each request for two more seconds
        sizes = [Figure(psutil.Process(pid).memory_info().rss / 1e6) for pid in _pids(server)]
        table.rows.append([f"{done:,} more" if done else "Warm", *sizes])
    return table


def _pids(server: Server) -> tuple[int, int, int]:
    children = {p.cmdline()[0]: p.pid for p in psutil.Process(server.process.pid).children()}
    return server.process.pid, children["sglang::detokenizer"], children["sglang::scheduler"]


def _cpu_microseconds(server: Server) -> np.ndarray:
    """Of all the threads of each process, in the kernel too. This is how Linux names its clock."""
    return np.array([time.clock_gettime(~pid << 3 | 2) * 1e6 for pid in _pids(server)])


async def _post_all(server: Server, route: str, bodies: list[Body]) -> list[bytes]:
    async def post(body: Body) -> bytes:
        async with client.post(server.url + route, json=body) as response:
            reply = await response.read()
            if response.status != 200 or any(error in reply for error in ERRORS):
                raise SystemExit(f"a request failed: {reply[-500:]!r}\n{server.log[-4000:]}")
            return reply

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as client:
        return await asyncio.gather(*map(post, bodies))


def _message(reply: bytes) -> list[Any]:
    """What a reply of any route adds up to, less the white space that only stock sends."""
    lines = [line.removeprefix(b"data: ") for line in reply.split(b"\n")]
    texts: dict[str, str] = collections.defaultdict(str)
    for event in (json.loads(line) for line in lines if line.startswith(b"{")):
        [choice] = event.get("choices") or [event]
        delta = choice.get("delta") or choice.get("message") or {}
        if isinstance(delta, str):
            delta = {event["type"]: delta}
        for call in delta.get("tool_calls") or ():
            texts["arguments"] += call["function"]["arguments"]
        for key, text in (delta | {"finish_reason": choice.get("finish_reason")}).items():
            if key in FIELDS and isinstance(text, str):
                texts[FIELDS[key]] += text
    arguments = json.loads(texts.pop("arguments", "") or "{}")
    return [arguments, {key: text.strip() for key, text in texts.items() if text.strip()}]


def race_parsers(folder: Path, text: str, sizes: list[int], rounds: int) -> Table:
    """SGLang's `qwen` and ours on one call of Qwen's JSON format, one token at a time."""
    from sglang.srt.entrypoints.openai.protocol import Tool
    from sglang.srt.function_call.function_call_parser import FunctionCallParser
    from sglang.srt.hf_transformers import get_tokenizer

    from detok.integrations.sglang._hooks import install

    install()
    tokenizer, tools = get_tokenizer(str(folder)), [Tool(function=TOOL)]
    os.environ["DETOK_FORMAT"] = "hermes"

    def run(name: str, pieces: list[str], expected: Body) -> float:
        start = time.process_time_ns()
        parser, arguments = FunctionCallParser(tools, name, tokenizer), []
        for piece in pieces:
            for _, calls in parser.parse_stream_segments(piece, finished=not piece):
                arguments += [call.parameters for call in calls]
        spent = time.process_time_ns() - start
        if json.loads("".join(arguments)) != expected:
            raise SystemExit(f"the parser {name} gives the wrong arguments")
        return spent / 1000 / len(pieces)

    table = Table(
        "SGLang's tool parser",
        "CPU µs for each token of a call with one string argument.",
        ("Argument", "Stock `qwen`, µs", "detok, µs", "Stock over detok"),
    )
    for size in sizes:
        expected = {"text": text[: size * 1000]}
        ids = tokenizer.encode(JSON_CALL.replace("{}", json.dumps(expected)))
        pieces = [*tokenizer.batch_decode([[id] for id in ids]), ""]
        spent = np.full((2, rounds), np.nan)
        for round in range(rounds):
            spent[1, round] = run("detok", pieces, expected)
            if size <= MOST_STOCK_KB:
                spent[0, round] = run("qwen", pieces, expected)
        figures = [Figure(each, "{:,.1f}") for each in spent]
        table.rows.append([f"{size} KB", *figures, Figure(spent[0] / spent[1], "{:,.0f}×")])
    return table


def write_model(folder: Path, tokenizer_file: Path, template: str) -> None:
    encoder = workload.live_tokenizer(tokenizer_file)
    shutil.copy(tokenizer_file, folder / "tokenizer.json")
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": END}
    (folder / "tokenizer_config.json").write_text(json.dumps(config | {"chat_template": template}))
    write_config(folder, vocab_size=encoder.get_vocab_size(), eos_token_id=encoder.token_to_id(END))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--tokenizer",
        default=workload.DEFAULT_TOKENIZER,
        help=f"a hub name, a model folder or a tokenizer.json, with {END} (default: %(default)s)",
    )
    parser.add_argument("--chat-template", type=Path, help="Qwen3.5's, in place of a tiny one")
    parser.add_argument(
        "--only", default="", help="the server's cases that have this in their name"
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--quick", action="store_true", help="a smoke test: one small round")
    mode.add_argument("--publish", action="store_true", help="put the tables in docs/")
    arguments = parser.parse_args()
    kinds, streams, rounds = (["code"], 4, 1) if arguments.quick else (corpus.KINDS, STREAMS, 5)
    try:
        path = workload.tokenizer_file(arguments.tokenizer)
        template = arguments.chat_template.read_text() if arguments.chat_template else TEMPLATE
        rows, long = texts_of(path, kinds, streams)
    except OSError as error:
        parser.exit(1, f"{parser.prog}: {error}\n")
    libraries = [f"{name} {version(name)}" for name in ("sglang", "transformers", "tokenizers")]
    print(f"{path.name}, Python {platform.python_version()}, {', '.join(libraries)}\n")
    with tempfile.TemporaryDirectory() as folder:
        write_model(Path(folder), path, template)
        tables = isolated(session, Path(folder), rows, long, rounds, arguments.only)
        code = "".join(itertools.islice(corpus.passages("code"), 20))
        tables.append(
            race_parsers(Path(folder), code, [2] if arguments.quick else [2, 8, 200], rounds)
        )
    print(*(table.markdown() for table in tables), sep="\n")
    if arguments.publish:
        PAGE.write_text(with_tables(PAGE, tables), encoding="utf-8")


if __name__ == "__main__":
    main()
