"""Requests that are retracted, aborted, evicted or changed under the hooks, on both sides."""

import pytest
from real_tokenizers import GPT2
from sglang_driver import Engine, side
from sglang_tokenizers import encode, folder, in_steps

# isort: split
from sglang.srt.beam_search.output import BeamSearchOutput, BeamSearchSequence
from sglang.srt.managers.incremental_detokenize import DetokenizeStateTable
from sglang.srt.managers.req_types import FINISH_ABORT


@pytest.fixture(params=["stock", "detok"])
def engine(request):
    with side(plugin=request.param == "detok"):
        yield Engine(folder(GPT2))


def say(engine, req, text):
    """Gives the request a text, one id in a step, and returns its answer so far."""
    for ids in in_steps(encode(GPT2, text)):
        if not req.finished():
            engine.step({req: ids})
    return engine.answers[req.rid]


def states(engine):
    return list(engine.manager.detokenize_state_table._states)


def test_a_retracted_request_goes_on_in_the_middle_of_a_stop(engine):
    req = engine.add(stop=" two three")
    say(engine, req, "one two")
    req.reset_for_retract()
    answer = say(engine, req, " three four")
    assert (answer.text, answer.matched, answer.completion_tokens) == ("one", " two three", 3)
    assert states(engine) == []


@pytest.mark.parametrize(("again", "text"), [(" two three", ""), (" three four", " three four")])
def test_a_retraction_that_discards_the_output(engine, again, text):
    req = engine.add(stop=" two three")
    req.input_embeds = [[0.0]]
    say(engine, req, " two")
    req.reset_for_retract()
    assert say(engine, req, again).text == text


@pytest.mark.parametrize("in_place", [False, True])
def test_output_that_is_cut(engine, in_place):
    req = engine.add(stop=[" two three four", " two five"])
    say(engine, req, "one two three")
    if in_place:
        del req.output_ids[2:]
    else:
        req.output_ids = req.output_ids[:2]
    answer = say(engine, req, " five")
    assert (answer.text, answer.matched, answer.completion_tokens) == ("one", " two five", 3)


def test_output_that_sglang_put_in_place_is_only_context(engine):
    req = engine.add(stop=" two")
    req.output_ids.extend(encode(GPT2, "one two three four five"))
    req.send_token_offset = 5
    assert say(engine, req, " six two").text == " six"


def test_a_step_with_no_ids(engine):
    req = engine.add(stop=" two three")
    engine.step({req: []})
    say(engine, req, "one two")
    engine.step({req: []})
    assert say(engine, req, " three").text == "one"


@pytest.mark.parametrize("stream", [True, False])
def test_an_abort_releases_what_was_held(engine, stream):
    req = engine.add(stop=" two three", stream=stream)
    say(engine, req, "one two")
    req.request_finish(FINISH_ABORT())
    engine.step({req: []})
    answer = engine.answers[req.rid]
    assert (answer.text, answer.reason["type"], states(engine)) == ("one two", "abort", [])


def test_a_request_that_ends_outside_the_output_stream(engine):
    req = engine.add()
    say(engine, req, "one")
    assert states(engine) == [req.rid]
    engine.streamer.release_detokenize_state(req)
    assert states(engine) == []


def test_an_evicted_request_loses_its_text_with_a_warning_and_still_ends(engine, caplog):
    engine.manager.detokenize_state_table = DetokenizeStateTable(capacity=1)
    first, second = engine.add(max_new_tokens=2), engine.add(max_new_tokens=2)
    say(engine, first, "one")
    say(engine, second, "a")
    engine.step({first: encode(GPT2, " two"), second: encode(GPT2, " b")})
    assert [answer.text for answer in engine.answers.values()] == ["one", "a b"]
    assert engine.answers[first.rid].reason["type"] == "length"
    assert caplog.text.count("Dropped the text of an output for rid='0'") == 1


def test_a_rid_that_is_used_again_starts_afresh(engine):
    engine.step({engine.add(rid="same"): encode(GPT2, "🦜")[:1]})
    assert say(engine, engine.add(rid="same"), "one").text == "one"


def test_a_row_that_does_not_continue_the_last_is_reported_once(engine, caplog):
    req = engine.add()
    say(engine, req, "one two")
    assert "do not continue" not in caplog.text
    req.output_ids.extend(encode(GPT2, " lost"))
    req.send_token_offset += 1
    assert say(engine, req, " three four").text == "one two three four"
    assert caplog.text.count("do not continue the 2 received: 1 new for 4 in all") == 1


def test_an_id_past_the_models_vocabulary_ends_the_request(engine):
    req = engine.add(stop="x")
    req.vocab_size, req.eos_token_ids = 50257, {50256}
    engine.step({req: [*encode(GPT2, "one"), -1]})
    answer = engine.answers[req.rid]
    assert (answer.text, answer.matched) == ("one", "NaN happened")


def test_end_tokens_of_the_model_and_of_the_tokenizer(engine, monkeypatch):
    two, three = encode(GPT2, " two three")
    monkeypatch.setattr(engine.tokenizer, "additional_stop_token_ids", {three})
    first, second = engine.add(), engine.add()
    first.eos_token_ids = {two}
    assert [say(engine, req, "one two three four").matched for req in (first, second)] == [
        two,
        three,
    ]


def test_a_token_that_closes_a_tool_call_keeps_its_text(engine):
    engine.manager.tool_close_token_ids = close = frozenset(encode(GPT2, " two"))
    assert say(engine, engine.add(stop_token_ids=close), "one two three").text == "one two"


def test_an_idle_batch(engine):
    sent = []
    engine.streamer.send_to_detokenizer.send_output = sent.append
    engine.streamer._stream_output_generation([], False, is_idle_batch=True)
    assert engine.manager.handle_batch_token_id_out(sent[0]).output_strs == []


def test_beams_beside_a_plain_request(engine, caplog):
    sent = []
    engine.streamer.send_to_detokenizer.send_output = sent.append
    engine.step({engine.add(max_new_tokens=1): [0], engine.add(): encode(GPT2, "one")})
    beam = BeamSearchSequence(tokens=encode(GPT2, "a b"))
    sent[0].beam_search_output = [BeamSearchOutput(sequences=[beam]), None]
    sent[0].completion_tokens[0] = 2
    output = engine.manager.handle_batch_token_id_out(sent[0])
    assert (output.beam_search_output[0].sequences[0].text, output.output_strs[1]) == ("a b", "one")
    assert "do not continue" not in caplog.text
