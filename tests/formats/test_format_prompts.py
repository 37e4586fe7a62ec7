"""A prompt may end anywhere, ids may be padded, and text may stand in for ids."""

import json
import re

import pytest
from formats.model_output import ENDS, SPELLINGS, TOKENS, Message, message_of
from formats.outcomes import NOW, TIDE, TOOLS, assert_is, calls_text, read_ids
from formats.random_messages import messages
from formats.stand_ins import stand_in
from hypothesis import given, settings
from hypothesis import strategies as st

import detok
from detok._spec import TableSpec

PAD = "<|endoftext|>"
VOCAB, encode = stand_in("qwen3_xml", "special", "table", PAD, "<|im_start|>", "<tool_response>")
OPTIONS = {"format": "qwen3_xml", "tools": TOOLS}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_prompt_may_end_anywhere_in_the_turn(spelling):
    model = SPELLINGS[spelling]
    others = set(re.findall("<[|｜]\\w+[|｜]>|<seed:bos>|]~b]", model.prompt)) - {
        *TOKENS[model.format]
    }
    vocab, encode = stand_in(model.format, "special", "table", *sorted(others))
    reasoning = "Hm." * ("{reasoning}" in model.layout)
    output = model.write(Message(reasoning, "" if model.one_call else "Ok.", [TIDE]))
    ids, options = encode(output), {"format": model.format, "tools": TOOLS}
    start = encode(ENDS[model.format][0] + model.prompt)
    whole = detok.parse(vocab, ids, start, **options)
    for at in range(len(encode(output[: output.rindex("2")])) + 1):
        rest = detok.parse(vocab, ids[at:], start + ids[:at], **options)
        where = vocab.decode(ids[:at], False)
        assert rest.tool_calls == whole.tool_calls, where
        assert whole.reasoning.endswith(rest.reasoning) and whole.content.endswith(rest.content), (
            where
        )


def test_the_first_parts_begin_the_call_that_the_prompt_is_in():
    prompt, rest = calls_text("qwen3_xml", TIDE).split("est")
    parts = detok.Detokenizer(VOCAB, encode(prompt), **OPTIONS).update_parts(b"e")
    assert parts == [("tool_name", 0, "tide"), ("tool_arguments", 0, '{"port": "Bre')]
    message = read_ids(VOCAB, encode("est" + rest), encode(prompt), **OPTIONS)
    assert_is(message, Message(calls=[TIDE]))


def test_a_call_that_the_prompt_finished_is_not_made_again():
    prompt = encode(SPELLINGS["qwen3_xml-coder"].prompt + calls_text("qwen3_xml", TIDE))
    message = read_ids(VOCAB, encode(calls_text("qwen3_xml", NOW)), prompt, **OPTIONS)
    assert_is(message, Message(calls=[NOW]))


@pytest.mark.parametrize("tokens", ["special", "added", "absent"])
@pytest.mark.parametrize("format", ["qwen3_xml", "hermes", "glm", "deepseek_dsml", "kimi_k2"])
def test_a_call_that_an_earlier_turn_left_open_is_not_continued(format, tokens):
    vocab, encode = stand_in(format, tokens)
    question = "Why does this fail?" + calls_text(format, TIDE).partition("est")[0]
    prompt = encode(question + ENDS[format][0] + "assistant\n")
    message = read_ids(vocab, encode("Ok."), prompt, format=format, tools=TOOLS)
    assert_is(message, Message(content="Ok."))


@pytest.mark.parametrize("prompt", [f"<think>\n{PAD}{PAD}", "<think>\nIt gave <tool_response> so"])
def test_other_tokens_do_not_hide_the_prompts_opener(prompt):
    prompt = encode("Hi<|im_end|>\n<|im_start|>assistant\n" + prompt)
    message = read_ids(VOCAB, encode("Hm.</think>Ok."), prompt, **OPTIONS)
    assert_is(message, Message("Hm.", "Ok."))


@pytest.mark.parametrize("finish", ["stop", "length"])
def test_negative_ids_at_the_end_are_padding(finish):
    message = detok.parse(VOCAB, [*b"Ok.", *[-100] * 5], (), finish, **OPTIONS)
    assert message == detok.parse(VOCAB, b"Ok.", (), finish, **OPTIONS)
    assert message.id_ranges == [("content", 0, 3)]


def test_parse_ends_at_the_vocabularys_end_token():
    pieces = [bytes([byte]) for byte in range(256)] + [PAD.encode()]
    vocab = detok.Vocab(TableSpec(pieces, special_texts={256: PAD}, eos_ids=frozenset([256])))
    cut = calls_text("qwen3_xml", TIDE).partition("est")[0].encode()
    message = detok.parse(vocab, [*cut, 256, 256, 256], **OPTIONS)
    assert [(call.arguments, call.whole) for call in message.tool_calls] == [
        ('{"port": "Br', False)
    ]
    assert message.id_ranges[-1][2] <= len(cut) + 1


def test_parse_refuses_a_section_of_calls():
    with pytest.raises(ValueError, match="Format"):
        detok.parse(VOCAB, b"<c>a</c>", sections={"tool_call": ("<c>", "</c>")})


@pytest.mark.parametrize("spelling", SPELLINGS)
@settings(max_examples=settings.default.max_examples // 32)
@given(data=st.data())
def test_a_message_comes_back_from_text(spelling, data):
    model, message = SPELLINGS[spelling], data.draw(messages(spelling))
    output, options = model.write(message), {"format": model.format, "tools": message.tools}
    parsed = detok.parse(detok.TEXT, output + "more", model.prompt, **options)
    assert_is(parsed, message)
    assert (parsed.finish_reason, parsed.id_ranges[-1][2]) == ("stop", len(output))

    request, parts = detok.Detokenizer(detok.TEXT, model.prompt, **options), []
    for at in range(0, len(output), 5):
        parts += request.update_parts(output[at : at + 5])
        request = detok.Detokenizer(detok.TEXT, resume=request.state(), **options)
    assert json.dumps(message_of(parts).calls) == json.dumps(message.calls)
    assert message_of(parts) == message and request.finish_reason == "stop"
