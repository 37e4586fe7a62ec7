"""The engines' parsers of tool calls. Run as a script, it does the jobs that its input asks for."""

import json
import os
import pickle
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

# By default the engines report usage, and find their own address by probing an outside one.
os.environ.update(VLLM_NO_USAGE_STATS="1", VLLM_HOST_IP="127.0.0.1", SGLANG_HOST_IP="127.0.0.1")

PROMPT = "<|im_start|>assistant\n<think>\n\n</think>\n\n"
SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "save", "parameters": SCHEMA}}]
STRETCHES, STRETCH_IDS = 8, 80

Feed = Callable[[str, list[int]], object]
Parser = tuple[Feed, Callable[[], Any]]
"""What takes an update, and what gives the call's arguments at the end."""


@dataclass(frozen=True)
class Call:
    format: str
    value: str
    ids: list[int]
    texts: list[str]  # what each id adds
    start: int  # the ids of the value
    end: int


@cache
def tokenizer_in(path: str) -> Any:
    from transformers import PreTrainedTokenizerFast

    return PreTrainedTokenizerFast(tokenizer_file=path)


def vllm(format: str, tokenizer: Any) -> Parser:
    from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
    from vllm.parser import ParserManager

    name = "hermes" if format == "hermes" else "qwen3_coder"
    request = ChatCompletionRequest(messages=[], tools=TOOLS)
    parser = ParserManager.get_parser(name, enable_auto_tools=True)(tokenizer, request.tools)
    prompt, deltas = tokenizer.encode(PROMPT), []

    def feed(text: str, ids: list[int], finished: bool = False) -> None:
        deltas.append(parser.parse_delta(text, ids, request, prompt, finished=finished))

    def arguments() -> Any:
        feed("", [], True)
        calls = [call for delta in deltas if delta for call in delta.tool_calls]
        return json.loads("".join(call.function.arguments or "" for call in calls))

    return feed, arguments


def sglang(format: str, tokenizer: Any) -> Parser:
    from sglang.srt.entrypoints.openai.protocol import Tool
    from sglang.srt.function_call.function_call_parser import FunctionCallParser

    name = "qwen" if format == "hermes" else "qwen3_coder"
    parser, calls = FunctionCallParser([Tool(**tool) for tool in TOOLS], name), []
    return (
        lambda text, ids: calls.extend(parser.parse_stream_chunk(text)[1]),
        lambda: json.loads("".join(call.parameters for call in calls)),
    )


def transformers(format: str, tokenizer: Any, takes_ids: bool = True) -> Parser:
    from transformers import PretrainedConfig
    from transformers.cli.serving.utils import get_response_template
    from transformers.utils.chat_parsing import ResponseParser

    config = PretrainedConfig()
    config.model_type = "qwen3" if format == "hermes" else "qwen3_5"
    template = get_response_template(tokenizer, config)
    parser = ResponseParser(
        template, PROMPT, tools=TOOLS, tokenizer=tokenizer if takes_ids else None
    )
    return (
        lambda text, ids: parser.feed(ids if takes_ids else text),
        lambda: parser.finalize()[0]["tool_calls"][0]["function"]["arguments"],
    )


PEERS = {
    "vLLM, from text": vllm,
    "SGLang, from text": sglang,
    "transformers, from ids": transformers,
    "transformers, from text": lambda format, tokenizer: transformers(format, tokenizer, False),
}


def measure(name: str, path: str, call: Call) -> tuple[float, bool]:
    """CPU ns for each id of the value, and whether the value came back.

    Some parsers take quadratic time. So a long value is timed in evenly spaced stretches, and the
    ids between two of them go in as one update.
    """
    feed, arguments = PEERS[name](call.format, tokenizer_in(path))
    updates = [(text, [id]) for text, id in zip(call.texts, call.ids, strict=True)]
    edges = [call.start + (call.end - call.start) * n // STRETCHES for n in range(STRETCHES + 1)]
    done, spent, count = call.start, 0, 0
    for update in updates[:done]:
        feed(*update)
    for low, high in pairwise(edges):
        start = max(low, (low + high - STRETCH_IDS) // 2)
        if start > done:
            feed("".join(call.texts[done:start]), call.ids[done:start])
        done = min(high, start + STRETCH_IDS)
        stretch, began = updates[start:done], time.process_time_ns()
        for text, ids in stretch:
            feed(text, ids)
        spent += time.process_time_ns() - began
        count += len(stretch)
    if call.end > done:
        feed("".join(call.texts[done : call.end]), call.ids[done : call.end])
    for update in updates[call.end :]:
        feed(*update)
    try:
        return spent / count, arguments()["text"].strip() == call.value.strip()
    except (ValueError, LookupError):
        return spent / count, False


def read_by_vllm(name: str, tools: Any, outputs: list[str], path: str) -> list[Any]:
    """The content and the calls of each whole output."""
    from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
    from vllm.parser import ParserManager

    readings, tokenizer = [], tokenizer_in(path)
    for output in outputs:
        request = ChatCompletionRequest(messages=[], tools=tools)
        parser = ParserManager.get_parser(name, enable_auto_tools=True)(tokenizer, request.tools)
        _, content, calls = parser.parse(output, request, True, tokenizer.encode(output))
        readings.append((content or "", [(call.name, call.arguments) for call in calls or ()]))
    return readings


def read_by_sglang(name: str, tools: Any, outputs: list[str]) -> list[Any]:
    from sglang.srt.entrypoints.openai.protocol import Tool
    from sglang.srt.function_call.function_call_parser import FunctionCallParser

    tools = [Tool(**tool) for tool in tools]
    parsed = [FunctionCallParser(tools, name).parse_non_stream(output) for output in outputs]
    return [(text, [(call.name, call.parameters) for call in calls]) for text, calls in parsed]


if __name__ == "__main__":
    answers, sys.stdout = sys.stdout.buffer, sys.stderr  # the engines log to stdout
    while job := pickle.load(sys.stdin.buffer):
        function, *arguments = job
        pickle.dump(globals()[function](*arguments), answers)
        answers.flush()
