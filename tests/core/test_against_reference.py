"""Both kernels against the naive reference, on generated ids, prompts, stops and updates."""

import pytest
import reference
from both_kernels import KERNELS, NAMES, groupings, id_lists, vocab_of
from hypothesis import given
from hypothesis import strategies as st
from reference import MARK, Outcome, model_of

import detok

pytestmark = [pytest.mark.parametrize("kernel", KERNELS), pytest.mark.parametrize("name", NAMES)]


@given(data=st.data(), skip=st.booleans())
def test_stream_gives_the_one_shot_text(name, kernel, data, skip):
    model, vocab = model_of(name), vocab_of(name, kernel)
    prompt, ids = data.draw(id_lists(name)), data.draw(id_lists(name))
    stream = detok.DecodeStream(vocab, prompt, skip)
    text, done = "", []
    for update in data.draw(groupings(ids)):
        chunk = stream.step(update[0] if len(update) == 1 else update)
        assert chunk != ""
        text, done = text + (chunk or ""), done + update
        due = model.output(prompt, done, skip, final=False)
        assert text == due if kernel == "table" else is_a_few_marks_behind(text, due)
        assert stream.prefix_offset == 0 <= stream.read_offset <= len(stream.tokens()) <= 12
    assert text + (stream.flush() or "") == model.output(prompt, ids, skip, final=True)
    assert stream.unknown_ids == sum(not model.knows(id) for id in ids)
    assert vocab.decode(ids, skip) == model.decode(ids, skip)


def is_a_few_marks_behind(text, due):
    return due.startswith(text) and due[len(text) :].strip(MARK) == ""


@st.composite
def options_for(draw, model, prompt, ids, kernel):
    skip = draw(st.booleans())
    text = model.decode(prompt[-2:] + ids, skip) or "x"
    pieces = st.builds(
        lambda start, length, tail: text[start % len(text) :][:length] + tail,
        st.integers(0, 200),
        st.integers(1, 8),
        st.sampled_from(["", "", "~"]),
    )
    if kernel == "window":  # it cannot tell when a U+FFFD is final, so it may stop an id later
        pieces = pieces.map(lambda piece: piece.replace(MARK, "~"))
    strings = pieces | st.sampled_from([model.specials[id] for id in sorted(model.specials)[:4]])
    tokens = st.sampled_from(ids or [0])
    markers = strings | tokens if kernel == "table" or MARK not in text else strings
    return {
        "skip_special_tokens": skip,
        "stop": draw(st.lists(strings, max_size=4)),
        "stop_token_ids": draw(st.just([]) | st.lists(tokens, max_size=2)),
        "include_stop_str_in_output": draw(st.booleans()),
        "min_tokens": draw(st.just(0) | st.integers(0, len(ids) + 1)),
        "stop_after": draw(st.none() | markers),
    }


@given(data=st.data(), reason=st.sampled_from(["length", "stop", "abort"]), offsets=st.booleans())
def test_detokenizer_matches_the_reference(name, kernel, data, reason, offsets):
    model = model_of(name)
    prompt, ids = data.draw(id_lists(name, 3)), data.draw(id_lists(name))
    options = data.draw(options_for(model, prompt, ids, kernel))
    expected = reference.run(model, prompt, ids, reason, **options)

    *earlier, last = data.draw(groupings(ids))
    updates = [*earlier, detok.EngineUpdate(last, reason)]
    request = detok.Detokenizer(vocab_of(name, kernel), prompt, **options)
    text, seen_ids, seen_offsets = "", [], []
    for delta in detok.text_deltas(request, updates, offsets=offsets):
        text += delta.text
        seen_ids += delta.token_ids
        seen_offsets += delta.text_offsets or []
        if not request.finished and (kernel == "table" or MARK not in expected.text):
            assert text == expected.sent_after[request.num_tokens]

    assert expected == Outcome(
        text, request.finish_reason, request.stop_reason, request.num_tokens, request.unknown_ids
    )
    assert seen_ids == ids[: expected.num_tokens]
    if offsets and (kernel == "table" or MARK not in model.decode(prompt + ids, True)):
        assert seen_offsets == expected.offsets
