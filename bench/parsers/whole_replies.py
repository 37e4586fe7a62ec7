"""Times `parse` on whole replies, and a request whose prompt ends in long reasoning.

It runs in a worker that has tokenizers 1.0, whose bare `decode` is the yardstick.
"""

import gc
import json
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import corpus
import detok
import workload
from contenders import NEW, PEERS
from report import Figure, Table, times
from workers import Worker

PROMPT = "<|im_start|>assistant\n<think>\n"
CALLS = {
    "hermes": '<tool_call>\n{{"name": "save", "arguments": {json}}}\n</tool_call>',
    "qwen3_xml": "<tool_call>\n<function=save>\n<parameter=line>\n{line}\n</parameter>\n"
    "<parameter=text>\n{text}\n</parameter>\n</function>\n</tool_call>",
}
Work = Callable[[], object]


def tools_of(count: int) -> list[dict[str, Any]]:
    properties = {"line": {"type": "integer"}, "text": {"type": "string", "description": "What"}}
    schema = {"type": "object", "properties": properties, "required": ["text"]}
    names = [*(f"other_{number}" for number in range(count - 1)), "save"]
    return [{"type": "function", "function": {"name": n, "parameters": schema}} for n in names]


def parsing(
    tokenizer: Any, vocab: detok.Vocab, format: str, size: int, tools: int, count: int
) -> list[tuple[Work, Work]]:
    """Replies of about `size` ids. Besides markup, half is reasoning and a third is an argument."""
    prompt = tokenizer.encode(PROMPT, add_special_tokens=False).ids
    options = {"format": format, "tools": tools_of(tools)}
    markup = len(reply_ids(tokenizer, format, "", "", ""))
    reasonings, contents, arguments = (
        workload.requests(tokenizer, kind, count, max(1, (size - markup) // share)).texts
        for kind, share in [("prose", 2), ("prose", 6), ("code", 3)]
    )
    works = []
    for reasoning, content, text in zip(reasonings, contents, arguments, strict=True):
        ids = reply_ids(tokenizer, format, reasoning, content, text)
        parse = partial(detok.parse, vocab, ids, prompt, "stop", **options)
        if json.loads(parse().tool_calls[0].arguments) != {"line": 7, "text": text}:
            raise SystemExit(f"detok gives wrong arguments in {format}")
        works.append((parse, partial(tokenizer.decode, ids, skip_special_tokens=False)))
    return works


def reply_ids(tokenizer: Any, format: str, reasoning: str, content: str, text: str) -> list[int]:
    arguments = json.dumps({"line": 7, "text": text}, ensure_ascii=False)
    call = CALLS[format].format(json=arguments, line=7, text=text)
    reply = f"{reasoning}\n</think>\n\n{content}\n\n{call}<|im_end|>"
    return list(tokenizer.encode(reply, add_special_tokens=False).ids)


def prefilling(tokenizer: Any, vocab: detok.Vocab, size: int) -> list[tuple[Work, Work]]:
    (thought,) = workload.requests(tokenizer, "prose", 1, size // 100).ids
    prompt = [*tokenizer.encode(PROMPT, add_special_tokens=False).ids, *thought * 100]
    begin = partial(detok.Detokenizer, vocab, prompt, format="qwen3_xml", tools=tools_of(1))
    if begin().section != "reasoning":
        raise SystemExit("detok does not go on with the prompt's reasoning")
    return [(begin, partial(vocab.decode, prompt))] * 5


def microseconds(works: tuple[Work, ...]) -> float:
    began = time.process_time_ns()
    for work in works:
        work()
    return (time.process_time_ns() - began) / len(works) / 1000


def measure(path: str, quick: bool) -> dict[str, Any]:
    """For each row, detok's and its yardstick's time in each round."""
    tokenizer, vocab = workload.live_tokenizer(Path(path)), detok.load(path)
    count, rounds = (5, 1) if quick else (100, 21)
    rows = {
        f"`parse`, `{format}`, {size:,} ids, {tools} tools": parsing(
            tokenizer, vocab, format, size, tools, count
        )
        for size, tools in [(1000, 4), (40, 40)]
        for format in CALLS
    }
    size = 12_800 if quick else 128_000
    rows[f"A prompt that ends in {size:,} ids of reasoning"] = prefilling(tokenizer, vocab, size)
    gc.freeze()
    return {
        name: [list(map(microseconds, zip(*works, strict=True))) for _ in range(rounds)]
        for name, works in rows.items()
    }


def table(path: str, quick: bool) -> Table:
    for kind in "prose", "code":
        corpus.passages(kind)  # fetched here, where its progress shows
    worker = Worker(PEERS[NEW])
    try:
        results = worker.call(measure, path, quick)
    finally:
        worker.close()
    note = f"Decoding is by {NEW}, and in the last row by `Vocab.decode`."
    result = Table("Whole replies", note, ["CPU µs", "detok", "Bare decode", "Ratio"])
    for name, rounds in results.items():
        ours, bare = np.array(rounds).T
        result.rows.append(
            [name, *(Figure(it, "{:,.1f}") for it in (ours, bare)), times(ours / bare)]
        )
    return result
