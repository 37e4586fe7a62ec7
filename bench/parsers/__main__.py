"""Times the reading of tool calls, and counts misread ones, in detok and the engines' parsers."""

import argparse
import gc
import json
import pickle
import platform
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parents[1]))

import hostile
import numpy as np
import peers
import slipped_calls
import whole_replies
from peers import PROMPT, TOOLS, Call
from tokenizers import Tokenizer

import corpus
import detok
import workload
from report import Figure, Table, times, with_tables

PAGE = Path(__file__).resolve().parents[2] / "docs/formats.md"
SHAPES = {
    "hermes": ('{"name": "save", "arguments": {"text": "', '"}}'),
    "qwen3_xml": ("<function=save>\n<parameter=text>\n", "\n</parameter>\n</function>"),
}
TABLES = ["slips", "streams", "replies", "hostile"]
OURS, PLAIN = "detok", "detok with no format"


def calls_of(encoder: Any, vocab: detok.Vocab, format: str, text: str, size: int) -> list[Call]:
    before, after = SHAPES[format]
    calls = []
    for at in range(0, len(text), size):
        value = text[at : at + size]
        written = json.dumps(value, ensure_ascii=False)[1:-1] if format == "hermes" else value
        head, body, tail = (
            encoder.encode(part, add_special_tokens=False).ids
            for part in ("<tool_call>\n" + before, written, after + "\n</tool_call>")
        )
        stream, ids = detok.DecodeStream(vocab), head + body + tail
        texts = [stream.step(id) or "" for id in ids]
        calls.append(Call(format, value, ids, texts, len(head), len(head) + len(body)))
    return calls


def check(vocab: detok.Vocab, prompt: list[int], call: Call) -> None:
    message = detok.parse(vocab, call.ids, prompt, format=call.format, tools=TOOLS)
    if json.loads(message.tool_calls[0].arguments) != {"text": call.value}:
        raise SystemExit(f"detok gives a wrong argument in {call.format}")


def ours(vocab: detok.Vocab, prompt: list[int], calls: list[Call], **options: Any) -> float:
    spent = 0
    for call in calls:
        update = detok.Detokenizer(vocab, prompt, **options).update_parts
        update(call.ids[: call.start])
        ids, began = call.ids[call.start : call.end], time.process_time_ns()
        for id in ids:
            update(id)
        spent += time.process_time_ns() - began
    return spent / sum(call.end - call.start for call in calls)


def ask(worker: Any, *job: Any) -> Any:
    pickle.dump(job, worker.stdin)
    worker.stdin.flush()
    return pickle.load(worker.stdout) if job else worker.wait()


def race(path: str, worker: Any, sizes: tuple[int, int], rounds: int) -> Table:
    encoder, vocab = workload.live_tokenizer(Path(path)), detok.load(path)
    prompt = encoder.encode(PROMPT, add_special_tokens=False).ids
    text = "".join(corpus.passages("code"))[: sizes[1]]
    names = [name for name in peers.PEERS if worker or "SGLang" not in name]
    titles, columns = [], []
    for format, size in [(format, size) for format in SHAPES for size in sizes]:
        calls = calls_of(encoder, vocab, format, text, size)
        for call in calls:
            check(vocab, prompt, call)
        spent, wrong = defaultdict(list), set()
        for round in range(rounds + 1):  # the first warms up
            gc.collect()
            gc.freeze()  # as the engines do after start-up; the collector stays on
            for name in sorted([OURS, PLAIN], reverse=round % 2 == 1):
                options = {"format": format, "tools": TOOLS} if name == OURS else {}
                spent[name].append(
                    np.median([ours(vocab, prompt, calls, **options) for _ in "123"])
                )
            for name in names:
                job = name, path, calls[round * len(calls) // (rounds + 1)]
                ns, right = (
                    ask(worker, "measure", *job) if "SGLang" in name else peers.measure(*job)
                )
                spent[name].append(ns)
                wrong |= set() if right else {name}
        ns = {name: np.array(values[1:]) for name, values in spent.items()}
        fastest = min((ns[name] for name in names), key=np.median)
        column = [
            Figure(ns[name], remark="wrong result" * (name in wrong))
            for name in (OURS, PLAIN, *names)
        ]
        titles.append(f"`{format}`, {size // 1000} KB")
        columns.append([*column, times(ns[OURS] / ns[PLAIN]), times(fastest / ns[OURS])])
    gc.unfreeze()
    labels = [OURS, PLAIN, *names, "detok over no format", "Fastest other over detok"]
    libraries = ", ".join(f"{name} {version(name)}" for name in ("vllm", "transformers"))
    note = f"Python {platform.python_version()}, {libraries}."
    rows = list(zip(labels, *columns, strict=True))
    return Table("A string argument", note, ["CPU ns for each id", *titles], rows)


def slips_table(path: str, worker: Any) -> Table:
    examples, tools = slipped_calls.EXAMPLES, slipped_calls.TOOLS

    def by_vllm(format: str, outputs: list[str]) -> Any:
        return peers.read_by_vllm(examples[format].vllm, tools, outputs, path)

    def by_sglang(format: str, outputs: list[str]) -> Any:
        return ask(worker, "read_by_sglang", examples[format].sglang, tools, outputs)

    readers = {"detok": slipped_calls.by_detok, "vLLM": by_vllm}
    return slipped_calls.table(readers | ({"SGLang": by_sglang} if worker else {}))


def with_tokens(source: Path, tokens: list[str], path: str) -> str:
    tokenizer = Tokenizer.from_file(str(source))
    tokenizer.add_tokens(["<think>", "</think>", "<tool_call>", "</tool_call>", *tokens])
    tokenizer.save(path)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--tokenizer",
        default=workload.DEFAULT_TOKENIZER,
        help="a hub name, a model folder or a tokenizer.json (default: %(default)s)",
    )
    parser.add_argument("--sglang", metavar="PYTHON", help="a Python that has SGLang")
    parser.add_argument("--only", nargs="+", choices=TABLES, default=TABLES, help="these tables")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--quick", action="store_true", help="a smoke test: one small round")
    mode.add_argument("--publish", action="store_true", help="put the tables in docs/")
    arguments = parser.parse_args()
    quick, source = arguments.quick, workload.tokenizer_file(arguments.tokenizer)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    worker = arguments.sglang and subprocess.Popen([arguments.sglang, peers.__file__], **pipes)
    sizes, rounds = ((1000, 4000), 1) if quick else ((2000, 200_000), 5)
    hostile_sizes, hostile_rounds = ((10**4, 10**5), 1) if quick else ((10**6, 10**7), 3)
    with tempfile.TemporaryDirectory() as folder:
        path = with_tokens(source, [], f"{folder}/tokenizer.json")
        makers = {
            "slips": lambda: slips_table(
                with_tokens(source, slipped_calls.tokens(), f"{folder}/tags.json"), worker
            ),
            "streams": lambda: race(path, worker, sizes, rounds),
            "replies": lambda: whole_replies.table(path, quick),
            "hostile": lambda: hostile.table(hostile_sizes, hostile_rounds),
        }
        tables = [makers[name]() for name in arguments.only]
    if worker:
        ask(worker)
    print(*(table.markdown() for table in tables), sep="\n")
    if arguments.publish:
        PAGE.write_text(with_tables(PAGE, tables), encoding="utf-8")


if __name__ == "__main__":
    main()
