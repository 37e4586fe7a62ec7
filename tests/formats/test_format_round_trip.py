"""A random message, written as the model would, comes back exactly."""

import pytest
from both_kernels import KERNELS
from formats.model_output import SPELLINGS, Message
from formats.outcomes import NOW, TOOLS, assert_is, read_ids
from formats.random_messages import messages
from formats.stand_ins import stand_in
from hypothesis import given, settings
from hypothesis import strategies as st

import detok

SETTINGS = st.tuples(st.sampled_from(["special", "added", "absent"]), st.sampled_from(KERNELS))


def test_each_format_with_calls_has_a_spelling():
    assert {model.format for model in SPELLINGS.values()} == {
        name for name, format in detok.FORMATS.items() if format.call
    }


@pytest.mark.parametrize("spelling", SPELLINGS)
@settings(max_examples=settings.default.max_examples // 6)
@given(data=st.data(), setting=SETTINGS)
def test_a_message_comes_back(spelling, data, setting):
    model, message = SPELLINGS[spelling], data.draw(messages(spelling))
    vocab, encode = stand_in(model.format, *setting)
    ids, prompt = encode(model.write(message)), encode(model.prompt)
    parsed = read_ids(vocab, ids, prompt, "length", moves=False, format="auto", tools=message.tools)
    assert_is(parsed, message)
    assert [call.id for call in parsed.tool_calls] == model.call_ids(message)
    assert parsed.finish_reason == "stop"


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_message_comes_back_if_the_request_moves_after_every_id(spelling):
    model = SPELLINGS[spelling]
    vocab, encode = stand_in(model.format)
    message = Message(calls=[("tide", {"note": '潮"\n', "days": 2}), NOW][: 2 - model.one_call])
    ids, prompt = encode(model.write(message)), encode(model.prompt)
    assert_is(read_ids(vocab, ids, prompt, format="auto", tools=TOOLS), message)
