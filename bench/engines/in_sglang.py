"""Measures a whole SGLang server over HTTP, and its tool parser, stock and with detok.

The model is replayed, so no GPU is needed. The two servers take turns.
"""

import argparse
import asyncio
import itertools
import json
import platform
import shutil
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parents[1]))

import aiohttp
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
TOOLS = [{"type": "function", "function": {"name": "write", "parameters": SCHEMA}}]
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


def cases(encoder: Any, rows: list[list[int]], pause: float) -> dict[str, list[Body]]:
    """The requests of each case. A reply's last id is the end token."""

    def body(index: int, ids: list[int], **fields: Any) -> Body:
        messages = [{"role": "user", "content": encoder.decode(rows[index - 1])[:200]}]
        replayed = script([*ids, encoder.token_to_id(END)], pause)
        replayed["max_tokens"] += 1
        return {"model": "m", "messages": messages, "stream": True, **replayed, **fields}

    def turn(ids: list[int]) -> list[int]:
        spans = (ids[:60], ids[60:75], ids[-200:])
        reasoning, content, text = (encoder.decode(span).strip("\ufffd \n") for span in spans)
        reply = f"{reasoning}\n</think>\n\n{content}\n\n{CALL.format(text)}"
        return encoder.encode(reply, add_special_tokens=False).ids

    chats = [body(index, ids, separate_reasoning=False) for index, ids in enumerate(rows)]
    turns = [body(index, turn(ids), tools=TOOLS) for index, ids in enumerate(rows)]
    return {
        "Chat": chats,
        "Chat, 4 stop strings": [each | {"stop": workload.STOPS} for each in chats],
        "An agent's turn": turns,
        "An agent's turn, not streamed": [each | {"stream": False} for each in turns],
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


def session(model: Path, bodies_by_case: dict[str, list[Body]], rounds: int) -> Table:
    options = ["--load-format=dummy", "--max-total-tokens=131072", "--grammar-backend=none"]
    return race_servers(start_servers(model, options, OMP_NUM_THREADS="1"), bodies_by_case, rounds)


def race_servers(
    servers: list[Server], bodies_by_case: dict[str, list[Body]], rounds: int
) -> Table:
    if "detok is on" not in servers[1].log or "to stock" in servers[1].log:
        raise SystemExit(f"detok is not all on:\n{servers[1].log[-4000:]}")
    table = Table(
        "A whole SGLang server",
        "CPU µs of each process for each token.",
        ("Case", "Server", *PROCESSES, "All three", "Stock over detok", "Events a reply"),
    )
    for name, bodies in tqdm(bodies_by_case.items(), table.title, leave=False, disable=None):
        tokens = sum(len(body["custom_params"]["script"]) for body in bodies)
        spent, replies = np.zeros((2, len(PROCESSES), rounds)), {}
        for server in servers:  # to warm up
            asyncio.run(_post_all(server, [body | {"max_tokens": 4} for body in bodies]))
        for round in range(rounds):
            for side in (0, 1) if round % 2 else (1, 0):
                before = _cpu_microseconds(servers[side])
                replies[side] = asyncio.run(_post_all(servers[side], bodies))
                spent[side, :, round] = (_cpu_microseconds(servers[side]) - before) / tokens
        if [*map(_message, replies[0])] != [*map(_message, replies[1])]:
            raise SystemExit(f"detok and stock SGLang give different replies in: {name}")
        totals = spent.sum(axis=1)
        for side, label in enumerate(PARSERS):
            figures = [Figure(each, "{:.1f}") for each in (*spent[side], totals[side])]
            ratio = times(totals[0] / totals[1]) if side else ""
            events = Figure(np.mean([*map(len, replies[side])]))
            table.rows.append(["" if side else name, label, *figures, ratio, events])
    return table


def _cpu_microseconds(server: Server) -> np.ndarray:
    """Of all the threads of each process, in the kernel too. This is how Linux names its clock."""
    children = {p.cmdline()[0]: p.pid for p in psutil.Process(server.process.pid).children()}
    pids = (server.process.pid, children["sglang::detokenizer"], children["sglang::scheduler"])
    return np.array([time.clock_gettime(~pid << 3 | 2) * 1e6 for pid in pids])


async def _post_all(server: Server, bodies: list[Body]) -> list[list[bytes]]:
    """The events of each reply."""

    async def post(body: Body) -> list[bytes]:
        async with client.post(f"{server.url}/v1/chat/completions", json=body) as response:
            reply = await response.read()
            if response.status != 200 or b'data: {"error"' in reply:
                raise SystemExit(f"a request failed: {reply[-500:]!r}\n{server.log[-4000:]}")
            return reply.removesuffix(b"data: [DONE]\n\n").strip().split(b"\n\n")

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as client:
        return await asyncio.gather(*map(post, bodies))


def _message(events: list[bytes]) -> list[Any]:
    """Without the white space around markers, which only stock sends."""
    choices = [json.loads(event.removeprefix(b"data: "))["choices"][0] for event in events]
    deltas = [choice.get("delta") or choice.get("message") or {} for choice in choices]
    texts = ["".join(d.get(key) or "" for d in deltas) for key in ("reasoning_content", "content")]
    calls = [call for delta in deltas for call in delta.get("tool_calls") or ()]
    arguments = "".join(call["function"]["arguments"] for call in calls)
    return [*map(str.strip, texts), json.loads(arguments or "{}"), choices[-1]["finish_reason"]]


def race_parsers(folder: Path, text: str, sizes: list[int], rounds: int) -> Table:
    """SGLang's `qwen` and ours on one call of Qwen's JSON format, one token at a time."""
    from sglang.srt.entrypoints.openai.protocol import Tool
    from sglang.srt.function_call.function_call_parser import FunctionCallParser
    from sglang.srt.hf_transformers import get_tokenizer

    from detok.integrations.sglang._hooks import install

    install()
    tokenizer, tools = get_tokenizer(str(folder)), [Tool(**TOOLS[0])]
    tokenizer.chat_template = JSON_CALL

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
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--quick", action="store_true", help="a smoke test: one small round")
    mode.add_argument("--publish", action="store_true", help="put the tables in docs/")
    arguments = parser.parse_args()
    kinds, streams, rounds = (["code"], 4, 1) if arguments.quick else (corpus.KINDS, STREAMS, 3)
    try:
        path = workload.tokenizer_file(arguments.tokenizer)
        template = arguments.chat_template.read_text() if arguments.chat_template else TEMPLATE
        encoder = workload.live_tokenizer(path)
        rows = workload.mixed([workload.requests(encoder, kind, streams) for kind in kinds]).ids
    except OSError as error:
        parser.exit(1, f"{parser.prog}: {error}\n")
    libraries = [f"{name} {version(name)}" for name in ("sglang", "transformers", "tokenizers")]
    print(f"{path.name}, Python {platform.python_version()}, {', '.join(libraries)}\n")
    with tempfile.TemporaryDirectory() as folder:
        write_model(Path(folder), path, template)
        bodies = cases(encoder, rows, 0 if arguments.quick else STEP_SECONDS)
        tables = [isolated(session, Path(folder), bodies, rounds)]
        code = "".join(itertools.islice(corpus.passages("code"), 20))
        tables.append(
            race_parsers(Path(folder), code, [2] if arguments.quick else [2, 8, 200], rounds)
        )
    print(*(table.markdown() for table in tables), sep="\n")
    if arguments.publish:
        PAGE.write_text(with_tables(PAGE, tables), encoding="utf-8")


if __name__ == "__main__":
    main()
