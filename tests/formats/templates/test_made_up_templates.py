"""Templates of families that do not exist, generated from random `Format`s."""

from formats.any_format import formats, messages_for, tokens_of, write
from formats.outcomes import assert_is
from hypothesis import given
from hypothesis import strategies as st
from template_models import model, template_for

import detok


@given(
    format=formats(),
    thinks=st.sampled_from(["when given", "always", "from the prompt"]),
    key=st.sampled_from(["reasoning_content", "reasoning", "thinking"]),
    as_string=st.booleans(),
    tokens=st.sampled_from(["special", "added", "absent"]),
    names_its_end=st.booleans(),
    data=st.data(),
)
def test_messages_come_back(
    tmp_path_factory, format, thinks, key, as_string, tokens, names_its_end, data
):
    vocab, encode = model(
        tmp_path_factory.mktemp("model"),
        template_for(format, thinks, key, as_string),
        ends=format.end * names_its_end,
        tags=[*format.end, *tokens_of(format) * (tokens != "absent")],
        special=tokens == "special",
    )
    assert vocab.format is not None, vocab._finding().why
    for message in data.draw(st.lists(messages_for(format), min_size=3, max_size=3)):
        ids = encode(write(format, message))
        parsed = detok.parse(vocab, ids, format="auto", tools=message.tools)
        assert_is(parsed, message)
        assert parsed.finish_reason == "stop"
