"""ChatStream's events: their form, their order and their text."""

import subprocess
import sys
import time

import pytest
from both_kernels import KERNELS, groupings
from chunks import (
    AWKWARD,
    CALL,
    END,
    HERMES,
    SECTIONS,
    calls_of,
    choices_of,
    chunks_of,
    encode,
    entries_of,
    finish_of,
    message_of,
    opened,
    vocab_of,
)
from hypothesis import given
from hypothesis import strategies as st

import detok
from detok.integrations.openai import ChatStream

PHRASES = [
    "<think>",
    "</think>",
    "<tool_call>",
    "</tool_call>",
    "<end>",
    CALL,
    AWKWARD,
    "\n",
    "a",
    "STOP",
]


def test_the_events_of_a_short_answer():
    request = detok.Detokenizer(vocab_of())
    chat = ChatStream(request, id=AWKWARD, model=',"choices":[', created=7, index=2)
    head = {
        "id": AWKWARD,
        "object": "chat.completion.chunk",
        "created": 7,
        "model": ',"choices":[',
    }
    data = chat.update(encode("a")) + chat.update(98) + chat.update([END], "stop")
    deltas = [{"role": "assistant", "content": ""}, {"content": "a"}, {"content": "b"}, {}]
    assert chunks_of(data) == [
        {**head, "choices": [{"index": 2, "delta": delta, "finish_reason": reason}]}
        for delta, reason in zip(deltas, [None, None, None, "stop"], strict=True)
    ]
    usage = {"prompt_tokens": 5, "completion_tokens": 3, "total_tokens": 8}
    usage["completion_tokens_details"] = {"reasoning_tokens": 0}
    assert chunks_of(chat.usage(5)) == [{**head, "choices": [], "usage": usage}]


def test_the_default_id_is_unique_and_the_default_time_is_the_present():
    before = int(time.time())
    streams = [ChatStream(detok.Detokenizer(vocab_of())) for _ in range(2)]
    first, second = [chunks_of(chat.update([]))[0] for chat in streams]
    assert first["id"] != second["id"]
    assert before <= first["created"] <= time.time()


def test_an_update_with_nothing_due_has_no_event():
    _, chat = opened(stop="ab", sections=SECTIONS)
    assert [choice["delta"].get("role") for choice in choices_of(chat.update([]))] == ["assistant"]
    assert [chat.update(ids) for ids in ([], [97], [END])] == [b""] * 3


@pytest.mark.parametrize("sections", [None, SECTIONS])
def test_any_character_stays_text(sections):
    text = "".join(map(chr, [*range(0x2100), 0xFFFF, 0x10FFFF])) + AWKWARD
    _, chat = opened(sections=sections)
    assert message_of(chat.update(list(text.encode()), "length")) == [("content", text)]


@pytest.mark.parametrize(
    ("options", "engine_says", "sent"),
    [
        ({}, "stop", "stop"),
        ({}, "length", "length"),
        ({}, "abort", "length"),
        ({"stop": "b"}, "length", "stop"),
        ({"max_tokens": 2}, None, "length"),
    ],
)
def test_the_finish_is_sent_once(options, engine_says, sent):
    request, chat = opened(**options)
    assert finish_of(chat.update(encode("abc"), engine_says)) == sent
    count = request.num_tokens
    assert chat.update([97]) == chat.update([97], "stop", ([[97]], [[0.0]])) == b""
    assert request.num_tokens == count


@pytest.mark.parametrize("logprobs", [None, ([[97]], [[0.0]])])
def test_a_request_that_was_finished_directly_still_ends_its_stream(logprobs):
    request, chat = opened(sections=SECTIONS)
    chat.update(encode("<think>a"))
    request.finish("abort")
    data = chat.update([97], None, logprobs)
    assert (message_of(data), finish_of(data)) == ([], "length")
    assert entries_of(data) == []


@pytest.mark.parametrize("name", [AWKWARD, "tool_name", "tool_arguments", "tool_end"])
def test_a_section_goes_to_the_field_of_its_name(name):
    _, chat = opened(sections={"reasoning_content": SECTIONS["reasoning"], name: ("[", "]")})
    assert message_of(chat.update(encode("a<think>b</think>[c]d"))) == [
        ("content", "a"),
        ("reasoning_content", "b"),
        (name, "c"),
        ("content", "d"),
    ]


def test_usage_counts_reasoning_and_no_id_after_a_stop():
    _, chat = opened(sections=SECTIONS, stop="!")
    chat.update(encode("<think>abc</think>d!ef"))
    assert chunks_of(chat.usage(prompt_tokens=2))[0]["usage"] == {
        "prompt_tokens": 2,
        "completion_tokens": 7,
        "total_tokens": 9,
        "completion_tokens_details": {"reasoning_tokens": 4},
    }


@pytest.mark.parametrize("kernel", KERNELS)
@given(st.lists(st.sampled_from(PHRASES), max_size=9), st.data())
def test_any_grouping_gives_the_message_of_the_whole(kernel, phrases, data):
    options, ids = {**HERMES, "stop": "STOP"}, encode("".join(phrases))
    whole = detok.parse(vocab_of(kernel), ids, **options)

    request, chat = opened(kernel, **options)
    sent = b"".join(
        chat.update(group, None, ([[id] for id in group], [[-id] for id in group]))
        for group in data.draw(groupings(ids))
    )
    sent += chat.update([], "length")
    message = message_of(sent)
    for field in ("reasoning", "content"):
        assert "".join(text for name, text in message if name == field) == getattr(whole, field)
    calls = [(call.name, call.arguments) for call in whole.tool_calls]
    assert [call for name, call in message if name == "call"] == calls
    assert [call["index"] for call in calls_of(sent)] == list(range(len(calls)))
    assert [-entry["logprob"] for entry in entries_of(sent)] == ids[: request.num_tokens]
    assert finish_of(sent) == whole.finish_reason


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"request": None}, TypeError, "request must be"),
        ({"request": detok.Detokenizer.__new__(detok.Detokenizer)}, TypeError, "request must be"),
        ({"id": 1}, TypeError, "id must be"),
        ({"model": None}, TypeError, "model must be"),
        ({"created": 1.5}, TypeError, "created must be"),
        ({"index": -1}, ValueError, "index must not"),
    ],
)
def test_a_bad_option_is_named(options, error, words):
    with pytest.raises(error, match=words):
        ChatStream(**{"request": detok.Detokenizer(vocab_of()), **options})


@pytest.mark.parametrize("name", ["role", "tool_calls", "function_call", "audio"])
def test_a_section_cannot_take_a_field_that_holds_no_text(name):
    with pytest.raises(ValueError, match=name):
        opened(sections={name: ("[", "]")})


@pytest.mark.parametrize(("count", "error"), [(-1, ValueError), ("1", TypeError)])
def test_usage_refuses_a_bad_count(count, error):
    with pytest.raises(error, match="prompt_tokens"):
        opened()[1].usage(count)


def test_it_imports_no_other_library():
    code = (
        "import sys, detok.integrations.openai, detok.integrations.anthropic; print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"openai", "anthropic", "pydantic", "numpy"} & set(modules)
