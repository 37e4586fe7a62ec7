"""A ChatStream with several choices, and one that moves with its request."""

import json

import pytest
from chunks import CALL, HERMES, calls_of, choices_of, chunks_of, encode, vocab_of
from formats.model_output import SPELLINGS, Message, tool
from formats.stand_ins import stand_in
from replies import WRITERS, chat_body, reply_of

import detok
from detok.integrations.openai import ChatStream


def requests(count, **options):
    return [detok.Detokenizer(vocab_of(), **HERMES, **options) for _ in range(count)]


def interleaved(chat):
    """Choice 1 starts and ends before choice 0."""
    steps = [(1, "<think>a", None), (0, CALL, None), (1, "</think>b", "length"), (1, "c", None)]
    sent = []
    for choice, text, reason in [*steps, (0, CALL, "stop")]:
        ids = encode(text)
        logprobs = ([[id] for id in ids], [[-1.0]] * len(ids)) if choice else None
        sent.append(chat.update(ids, reason, logprobs, choice))
    return sent


def test_all_roles_go_first_and_usage_counts_all_choices():
    chat = ChatStream(requests(2), "id", "m", 1, index=3, prompt_tokens=5)
    data = b"".join(interleaved(chat)) + chat.usage()
    assert [(each["index"], each["delta"].get("role")) for each in choices_of(data)[:3]] == [
        (3, "assistant"),
        (4, "assistant"),
        (4, None),
    ]
    body = chat_body(data)
    first, second = body["choices"]
    assert (len(first["message"]["tool_calls"]), first["finish_reason"]) == (2, "tool_calls")
    assert second["message"] == {
        "role": "assistant",
        "content": "b",
        "reasoning": "a",
        "refusal": None,
    }
    assert (len(second["logprobs"]["content"]), second["finish_reason"]) == (4, "length")
    assert body["usage"]["total_tokens"] == 5 + 4 + 2 * len(encode(CALL))
    assert chunks_of(chat.usage(0))[0]["usage"]["prompt_tokens"] == 0

    whole = ChatStream(requests(2), "id", "m", 1, index=3, prompt_tokens=5, stream=False)
    *empty, last = interleaved(whole)
    assert (set(empty), json.loads(last)) == ({b""}, body)


@pytest.mark.needs("openai")
def test_the_clients_accumulator_reads_a_later_choice_that_starts_first():
    from openai.lib.streaming.chat import ChatCompletionStreamState
    from openai.types.chat import ChatCompletionChunk

    state = ChatCompletionStreamState()
    for chunk in chunks_of(b"".join(interleaved(ChatStream(requests(2))))):
        state.handle_chunk(ChatCompletionChunk.model_validate(chunk, strict=True))
    first, second = state.current_completion_snapshot.choices
    assert (len(first.message.tool_calls), second.message.content) == (2, "b")


@pytest.mark.parametrize(("choice", "error"), [(2, IndexError), (-1, IndexError), ("0", TypeError)])
def test_a_choice_that_is_not_there(choice, error):
    with pytest.raises(error):
        ChatStream(requests(2)).update([97], choice=choice)


@pytest.mark.parametrize("count", [0, 2])
def test_each_choice_needs_its_own_request(count):
    with pytest.raises(ValueError, match="of its own"):
        ChatStream(requests(1) * count)


def moved_at(places, vocab, prompt, ids, **options):
    request = detok.Detokenizer(vocab, prompt, **options)
    chat, data = ChatStream(request, "id", "m", 1), b""
    for place, id in enumerate(ids, 1):
        data += chat.update(id)
        if place in places:
            request = detok.Detokenizer(vocab, resume=request.state(), **options)
            chat = ChatStream(request, "id", "m", 1)
    return data + chat.update([], "stop") + chat.usage()


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_move_after_every_id_changes_no_byte(spelling):
    model, calls = SPELLINGS[spelling], [("say", {"text": "潮 a"}), ("say", {})]
    calls = calls[: 1 if model.one_call else 2]
    message = Message("a", "", calls, [tool("say", {"text": {"type": "string"}})])
    vocab, encode = stand_in(model.format)
    ids = encode(model.write(message))
    stayed, moved = [
        moved_at(places, vocab, encode(model.prompt), ids, format="auto", tools=message.tools)
        for places in ((), range(len(ids) + 1))
    ]
    assert (moved, reply_of(chat_body(moved)).calls) == (stayed, calls)


def test_calls_have_ids_of_their_own_in_every_choice_and_reply():
    chats = [
        ChatStream(requests(1), id, "m", 1, index) for id, index in [("a", 0), ("a", 1), ("b", 0)]
    ]
    calls = [call for chat in chats for call in calls_of(chat.update(encode(CALL * 2)))]
    assert [call["index"] for call in calls] == [0, 1] * 3
    assert len({call["id"] for call in calls}) == 6


@pytest.mark.parametrize(
    ("protocol", "output", "options", "words"),
    [
        ("chat", "a", {"stream": False}, "stream=False"),
        ("responses", "a", {}, "consumed ids"),
        ("messages", "a", {}, "consumed ids"),
    ],
)
def test_a_move_that_cannot_be_right_is_refused(protocol, output, options, words):
    (request,) = requests(1)
    request.update(encode(output))
    with pytest.raises(ValueError, match=words):
        WRITERS[protocol](request, **options)
