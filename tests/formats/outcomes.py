"""Reads a model's output in every way that must give the same message, and compares them."""

import copy
import json
import math
import zlib
from typing import NamedTuple

from formats.model_output import ENDS, SPELLINGS, TOKENS, Message, tool
from formats.stand_ins import stand_in

import detok

BYTES = detok.Vocab([bytes([byte]) for byte in range(256)])
STRING = {"type": "string"}
TOOLS = [
    tool("tide", {"port": STRING, "note": STRING, "days": {"type": "integer"}}),
    tool("now", {}),
]
TIDE, NOW = ("tide", {"port": "Brest", "days": 2}), ("now", {})
SETTINGS = [("special", "table"), ("added", "window"), ("absent", "table")]
IN_MESSAGES = ["harmony", "inkling", "muse"]  # each part of their output has a header
# Each format's opener and closer of reasoning.
THINKING = {
    **{name: ("<think>", "</think>") for name, tokens in TOKENS.items() if "<think>" in tokens},
    "olmo3": ("<think>", "</think>"),
    "cohere": ("<|START_THINKING|>", "<|END_THINKING|>"),
    "hunyuan": ("<think:opensource>", "</think:opensource>"),
    "kimi_k3": ("<|open|>think<|sep|>", "<|close|>think<|sep|>"),
    "minimax_m3": ("<mm:think>", "</mm:think>"),
    "seed_oss": ("<seed:think>", "</seed:think>"),
    "mistral": ("[THINK]", "[/THINK]"),
    "gemma4": ("<|channel>thought\n", "<channel|>"),
}


class Broken(NamedTuple):
    """A call that is not whole."""

    name: str
    arguments: str


def calls_text(spelling, *calls):
    """The calls alone, as the model would write them."""
    return SPELLINGS[spelling].write_calls(calls)


def joined(parts):
    """The parts, with neighbours of one section and number made one."""
    result = []
    for section, number, text in parts:
        assert text
        if result and result[-1][:2] == (section, number):
            assert section not in ("tool_id", "tool_name")
            text = result.pop()[2] + text
        result.append((section, number, text))
    return result


def moved(request, vocab, options):
    return detok.Detokenizer(vocab, resume=request.state(), **options)


def copied(request, vocab, options):
    twin = copy.copy(request)
    request.update_parts(b'x"}</', "stop")  # which must not show in the twin
    return twin


def stream(vocab, prompt, groups, finish, options, between=None):
    """The joined parts of a request, and all that it tells at its end."""
    request, parts = detok.Detokenizer(vocab, prompt, **options), []
    *groups, last = groups or [[]]
    for ids in groups:
        parts += request.update_parts(ids)
        request = between(request, vocab, options) if between else request
    parts += request.update_parts(last, finish)
    assert sum(request.section_tokens.values()) == request.num_tokens
    assert not request.holds_text
    return joined(parts), request.finish_reason, request.stop_reason, request.section_tokens


def read_ids(vocab, ids, prompt=(), finish="stop", moves=True, **options):
    """The parsed message, once the streams of the same ids have agreed with it."""
    whole = stream(vocab, prompt, [ids], finish, options)
    singles = [[id] for id in ids]
    threes = [ids[at : at + 3] for at in range(0, len(ids), 3)]
    for groups, between in [(singles, None), (threes, copied)] + [(singles, moved)] * moves:
        assert stream(vocab, prompt, groups, finish, options, between) == whole

    message = detok.parse(vocab, ids, prompt, finish_reason=finish, **options)
    parts, finish_reason, *_ = whole
    assert message.finish_reason == finish_reason
    for section in "reasoning", "content":
        assert getattr(message, section) == "".join(p[2] for p in parts if p[0] == section)
    assert [part for part in parts if part[0].startswith("tool_")] == [
        (section, number, text)
        for number, call in enumerate(message.tool_calls)
        for section, text in [
            ("tool_id", call.id),
            ("tool_name", call.name),
            ("tool_arguments", call.arguments),
        ]
        if text
    ]
    for call in message.tool_calls:
        assert call.name
        assert is_object(call.arguments) or not call.whole

    return message


def is_object(text):
    def refuse(constant):
        raise ValueError(constant)

    def finite(digits):
        return refuse(digits) if math.isinf(float(digits)) else float(digits)

    try:
        return isinstance(json.loads(text, parse_constant=refuse, parse_float=finite), dict)
    except (ValueError, RecursionError):
        return False


def told(message):
    """What a parsed message tells a client."""
    calls = [(call.name, call.arguments, call.id, call.whole) for call in message.tool_calls]
    return message.reasoning, message.content, calls, message.finish_reason


def read(spelling, output, prompt="", finish="stop", settings=SETTINGS, tools=TOOLS, **options):
    """The message in `output`, which must not depend on the kernel or on the family's tokens."""
    format, messages = SPELLINGS[spelling].format, []
    if finish == "stop" and output.endswith(tuple(TOKENS[format])):
        output += ENDS[format][0]  # or a special one would be taken for the engine's stop token
    options |= {"format": format, "tools": tools}
    for index, setting in enumerate(settings):
        vocab, encode = stand_in(format, *setting)
        moves = index == zlib.crc32(output.encode()) % 12  # it is slow, so only some do
        messages.append(read_ids(vocab, encode(output), encode(prompt), finish, moves, **options))
        assert told(messages[-1]) == told(messages[0]), setting
    return messages[0]


def assert_is(message, expected):
    """As JSON, so that the order of keys counts, and 1 is neither 1.0 nor true."""
    calls = [
        (call.name, json.dumps(json.loads(call.arguments)))
        if call.whole
        else Broken(call.name, call.arguments)
        for call in message.tool_calls
    ]
    wanted = [c if isinstance(c, Broken) else (c[0], json.dumps(c[1])) for c in expected.calls]
    assert Message(message.reasoning, message.content, calls) == Message(
        expected.reasoning, expected.content, wanted
    )
    assert list(map(type, calls)) == list(map(type, wanted))


def check(spelling, output, *calls, reasoning="", content="", **options):
    message = read(spelling, output, **options)
    assert_is(message, Message(reasoning, content, calls))
    return message


def refused(format, output, **options):
    """The one call in the output is not whole, and says why."""
    (call,) = read(format, output, **options).tool_calls
    assert not call.whole and 1 < len(call.problem.split()) < 15
    return call
