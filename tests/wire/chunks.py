"""A small vocabulary with markers, and a strict reader of server-sent chat chunks."""

import functools
import json
import re

from both_kernels import BytesDecoder

import detok
from detok.integrations.openai import ChatStream

MARKERS = [b"<think>", b"</think>", b"<tool_call>", b"</tool_call>", b"<end>"]
PIECES = [*(bytes([byte]) for byte in range(256)), *MARKERS]
END = len(PIECES) - 1
SECTIONS = {"reasoning": ("<think>", "</think>")}
HERMES = {"format": "hermes", "tools": [{"name": "f", "input_schema": {}}]}
CALL = '<tool_call>{"name": "f", "arguments": {"x": 1}}</tool_call>'
AWKWARD = 'say "hi" \\ \x00\x1f\x7f\x85 \u2028\u2029\r\n\ndata: [DONE]\n\nevent: error\n\n潮🦉'
_TOKEN = re.compile(b"|".join([*MARKERS, b"."]), re.DOTALL)


@functools.cache
def vocab_of(kernel="table"):
    special = range(256, len(PIECES))
    if kernel == "table":
        return detok.Vocab(PIECES, special)
    return detok.load(BytesDecoder(PIECES, special))


def encode(text):
    return [PIECES.index(piece) for piece in _TOKEN.findall(text.encode())]


def opened(kernel="table", **options):
    """A request, and its stream."""
    request = detok.Detokenizer(vocab_of(kernel), **options)
    return request, ChatStream(request, "chatcmpl-1", "m", 1)


def _refuse(constant):
    raise AssertionError(f"JSON has no {constant}")


def chunks_of(data):
    """Each event must be one line, even for a reader that knows all of Unicode's line ends."""
    lines = data.decode().splitlines()
    assert data == "".join(f"{line}\n\n" for line in lines[::2]).encode()
    assert all(line.startswith("data: {") for line in lines[::2])
    return [json.loads(line[6:], parse_constant=_refuse) for line in lines[::2]]


def choices_of(data):
    return [choice for chunk in chunks_of(data) for choice in chunk["choices"]]


def message_of(data):
    """The deltas in order, with neighbouring texts of one field joined. A call is a pair."""
    message = []
    for choice in choices_of(data):
        for field, value in choice["delta"].items():
            if field == "tool_calls":
                (call,) = value
                name, arguments = (
                    (call["function"]["name"], "") if "id" in call else message.pop()[1]
                )
                message.append(("call", (name, arguments + call["function"]["arguments"])))
            elif message and message[-1][0] == field:
                message[-1] = (field, message[-1][1] + value)
            elif value and field != "role":
                message.append((field, value))
    return message


def finish_of(data):
    """Only the last event may have a finish reason."""
    *others, last = [choice["finish_reason"] for choice in choices_of(data)]
    assert not any(others)
    return last


def entries_of(data):
    with_logprobs = [choice for choice in choices_of(data) if "logprobs" in choice]
    return [entry for choice in with_logprobs for entry in choice["logprobs"]["content"]]


def calls_of(data):
    return [
        call
        for choice in choices_of(data)
        for call in choice["delta"].get("tool_calls", ())
        if "id" in call
    ]
