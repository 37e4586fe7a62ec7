"""With one tag of a call left out or doubled, no whole call is wrong, and most are right."""

import functools
import json
import random
import re
from typing import NamedTuple

import pytest
from formats.model_output import ENDS, SPELLINGS, Message, schema_of, tool
from formats.outcomes import read_ids
from formats.random_messages import KEYS, NAMES
from formats.stand_ins import stand_in
from slips import RIGHT, WRONG, slips, verdict

import detok

# These lose a tool's name or a key with its tag, which only the schemas can make up for.
NAMES_IN_TAGS = ["qwen3_xml", "seed_oss", "minimax_m2", "deepseek_dsml", "mimo", "minicpm5"]
FLOORS = {
    "minicpm5": 0.85,  # the tag that has the name is also the only opener
    "olmo3": 0.85,  # with no opener, a name that follows prose at once is prose
}
VALUES = {
    "string": [
        "Oban",
        "two words",
        "a.md",
        "one\ntwo",
        "潮 🦉",
        "7",
        "a, b: c",
        'say "x"',
        "x = 1",
    ],
    "integer": [2, -40],
    "number": [0.5],
    "boolean": [True, False],
    "array": [[1, 2], ["a b", "c"]],
    "object": [{"k": 1}, {"k": "v", "m": [True]}],
}


class Outcome(NamedTuple):
    verdict: str
    loses_a_name: bool  # the tag that was left out had a tool's name or a key in it
    output: str
    message: object


def some_message(rng, one_call):
    calls, tools = [], []
    for name in rng.sample(NAMES, 1 if one_call else rng.choice([1, 1, 2])):
        kinds = rng.choices([*VALUES, "string", "string", "string"], k=rng.randrange(4))
        keys = rng.sample(KEYS, len(kinds) + rng.randrange(2))  # one may be left unused
        arguments = {key: rng.choice(VALUES[kind]) for key, kind in zip(keys, kinds, strict=False)}
        calls.append((name, arguments))
        tools.append(tool(name, {key: schema_of(arguments.get(key, "")) for key in keys}))
    return Message(calls=calls, tools=tools)


def flipped(calls, by_line):
    """Each tag with its slash left out, or with one too many."""
    for tag in re.finditer(r"<(/?)[^<>\n\]]+>", calls):
        yield tag[0], calls[: tag.start(1)] + "/" * (not tag[1]) + calls[tag.end(1) :]


def outcomes_of(spelling, seed, slips=slips):
    model, rng = SPELLINGS[spelling], random.Random(f"{spelling} {seed}")
    message = some_message(rng, model.one_call)
    message.reasoning = "Hm." * ("{reasoning}" in model.layout)
    message.content = "Ok." * (rng.random() < 0.5 and not model.one_call)
    by_line = seed % 2
    if by_line:  # then only `required` tells a lost key from a value that quotes its closer
        for (_, arguments), declared in zip(message.calls, message.tools, strict=True):
            declared["function"]["parameters"]["required"] = list(arguments)
    vocab, encode = stand_in(model.format, rng.choice(["special", "added", "absent"]))
    calls = model.write_calls(message.calls)
    before, after = model.write(message).split(calls)
    names = [word for name, arguments in message.calls for word in (name, *arguments)]
    options = {"format": model.format, "tools": message.tools}
    for tag, slipped in slips(calls, by_line):
        ids, prompt = encode(before + slipped + after), encode(model.prompt)
        if seed == 0:
            parsed = read_ids(vocab, ids, prompt, moves=False, **options)
        else:
            parsed = detok.parse(vocab, ids, prompt, "stop", **options)
        read = [(call.name, json.loads(call.arguments)) for call in parsed.tool_calls if call.whole]
        texts = parsed.reasoning.strip(), parsed.content.strip()
        is_clean = texts == (message.reasoning, message.content)
        is_named = any(f"={name}>" in tag or f'"{name}"' in tag for name in names)
        yield Outcome(
            verdict(message.calls, read, is_clean and len(read) == len(parsed.tool_calls)),
            is_named and len(slipped) < len(calls),
            before + slipped + after.removesuffix(ENDS[model.format][-1]),
            parsed,
        )


@functools.cache
def outcomes(format):
    spellings = [name for name, model in SPELLINGS.items() if model.format == format]
    return [it for name in spellings for seed in range(12) for it in outcomes_of(name, seed)]


def share_right(outcomes):
    return sum(each.verdict == RIGHT for each in outcomes) / len(outcomes)


@pytest.mark.parametrize("format", ENDS)
def test_no_whole_call_is_wrong(format):
    assert [each for each in outcomes(format) if each.verdict == WRONG] == []


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_no_whole_call_is_wrong_for_a_slash(spelling):
    outcomes = [it for seed in range(8) for it in outcomes_of(spelling, seed, flipped)]
    assert [each for each in outcomes if each.verdict == WRONG] == []


def test_nine_in_ten_come_back_right():
    assert share_right([each for format in ENDS for each in outcomes(format)]) >= 0.9


@pytest.mark.parametrize("format", [name for name in ENDS if name != "llama4"])  # it has no tag
def test_each_format_has_its_share_right(format):
    assert share_right(outcomes(format)) >= FLOORS.get(format, 0.9)


@pytest.mark.parametrize("format", NAMES_IN_TAGS)
def test_where_tags_hold_the_names_every_slip_that_keeps_them_is_repaired(format):
    assert share_right([each for each in outcomes(format) if not each.loses_a_name]) == 1
