"""On any ids: nothing raises, grouping changes nothing, and a whole call is a JSON object.

`read_ids` asserts those. The tests add that no text is lost.
"""

import random
import re

import pytest
from both_kernels import KERNELS, UNKNOWN_IDS
from formats.any_output import damaged, pieces_of
from formats.model_output import ENDS, SPELLINGS, TOKENS
from formats.outcomes import IN_MESSAGES, THINKING, TOOLS, read_ids
from formats.stand_ins import stand_in
from hypothesis import settings

ROUNDS = settings.default.max_examples // 2
MARKS = "甲乙丙"
# Markup that may have a mark in it.
ADDRESS = re.compile(r'(to|index|type)=[^\s<]*|\[CALL_ID\]\w*$|"id": "[^"]*|call_id":[^,]*')
FIRST_NAME = re.compile(r"[^<>\s]*<\|content_invoke_tool_json\|>")  # Inkling has the name twice
OTHER_MARKUP = {
    "gemma4": ["thought", *TOKENS["gemma4"]],
    "kimi_k3": ["think", "response", "message", *TOKENS["kimi_k3"]],
}
UNFINISHED_MARKUP = ', "arguments"'


def some_request(rng, format):
    vocab, encode = stand_in(
        format, rng.choice(["special", "added", "absent"]), rng.choice(KERNELS)
    )
    prompt = encode(rng.choice([SPELLINGS[format].prompt, ""]))
    return vocab, encode, prompt, rng.choice(["stop", "stop", "length", "abort"])


@pytest.mark.parametrize("format", ENDS)
def test_no_text_is_lost_or_repeated(format):
    for seed in range(ROUNDS):
        rng = random.Random(seed)
        vocab, encode, prompt, finish = some_request(rng, format)
        pieces = damaged(format, rng.randrange)
        for mark in MARKS[: rng.randrange(4)]:
            pieces.insert(rng.randrange(len(pieces) + 1), mark)
        output = "".join(pieces)
        for end in ENDS[format]:
            output = output.partition(end)[0]
        ids = encode(output) + encode(ENDS[format][0]) * (finish == "stop")
        message = read_ids(vocab, ids, prompt, finish, False, format=format, tools=TOOLS)
        sent = message.reasoning + message.content
        sent += "".join(f"{call.name}{call.id}{call.arguments}" for call in message.tool_calls)
        text = FIRST_NAME.sub("", ADDRESS.sub("", output))
        if finish != "stop" and message.tool_calls:  # the markup of a call that is cut is dropped
            is_cut = not all(call.whole for call in message.tool_calls)
            text = "" if is_cut else text[: -len(UNFINISHED_MARKUP)]
        for mark in MARKS:
            assert mark in sent or mark not in text, repr((output, finish))
            assert sent.count(mark) <= 1 + (format == "kimi_k2"), repr(
                (output, finish)
            )  # in its id too
        if not message.tool_calls and format not in IN_MESSAGES:
            order = sorted if format == "gemma4" else list  # its reasoning may follow content
            assert order(bare(format, sent)) == order(bare(format, output)), repr((output, finish))


def bare(format, text):
    """The text less what may be markup where there is no call."""
    wrappers = [each for it in SPELLINGS.values() if it.format == format for each in it.calls[::2]]
    text = "".join(text.split())
    for markup in [*THINKING.get(format, ()), *wrappers, *OTHER_MARKUP.get(format, TOKENS[format])]:
        text = text.replace("".join(markup.split()), "")
    return text


@pytest.mark.parametrize("format", ENDS)
def test_any_ids_under_any_options(format):
    for seed in range(ROUNDS):
        rng = random.Random(seed)
        vocab, encode, prompt, finish = some_request(rng, format)
        pieces = rng.choice([damaged(format, rng.randrange), rng.choices(pieces_of(format), k=30)])
        ids = encode("".join(pieces))
        for _ in range(rng.randrange(4)):
            odd = rng.choice([rng.randrange(len(vocab)), rng.choice(UNKNOWN_IDS)])
            ids.insert(rng.randrange(len(ids) + 1), odd)
        options = {
            "tools": rng.choice([TOOLS, TOOLS, TOOLS[:1], None]),
            "stop": rng.sample(["\n\n", "est", "k\n", "<", '"}', " no"], rng.randrange(3)),
            "stop_in": rng.sample(["content", "reasoning", "tool_call"], rng.randrange(1, 4)),
            "include_stop_str_in_output": rng.random() < 0.3,
            "skip_special_tokens": rng.random() < 0.7,
            "min_tokens": rng.choice([0, 0, 20]),
            "max_tokens": rng.choice([None, None, rng.randrange(1, 100)]),
            "start_in": rng.choice([None, None, None, "content"]),
        }
        read_ids(vocab, ids, prompt, finish, seed % 10 == 0, format=format, **options)
