"""A release that changes what a hook relies on loses that hook, and keeps the others."""

import pytest
import vllm
from vllm.entrypoints.openai.chat_completion.serving import OpenAIServingChat
from vllm.entrypoints.openai.completion.serving import OpenAIServingCompletion
from vllm.v1.engine import detokenizer, logprobs
from vllm.v1.engine.output_processor import OutputProcessor, RequestState
from vllm_driver import OUTCOME, stock_vllm

from detok.integrations._common._hooks import applied, apply, turn_on
from detok.integrations.vllm import _install

LANE = ["the fast lane", "lane logprobs"]
RAW_CHUNKS = OpenAIServingChat, "chat_completion_stream_generator_raw"


@pytest.fixture
def hooks_off_after(monkeypatch):
    """Starts the plugin in a vLLM 0.99 with one attribute wrapped, and returns what is off."""
    monkeypatch.setattr(vllm, "__version__", "0.99.0rc1")

    def start(owner, name, wrap):
        with stock_vllm(), applied([(owner, name, wrap(getattr(owner, name)))]):
            outcome = turn_on(_install.hooks())
            apply(outcome.stock)
        assert {*outcome.on, *outcome.off} == {*OUTCOME.on}
        return outcome.off

    return start


def each_chunk(change):
    def wrap(stock):
        async def changed(self, request, *args, **kwargs):
            count = 0
            async for chunk in stock(self, request, *args, **kwargs):
                change(chunk, count := count + 1)
                yield chunk

        return changed

    return wrap


def test_another_argument_loses_nothing(hooks_off_after):
    def wrap(stock):
        return lambda self, *args, novelty=None, **kwargs: stock(self, *args, **kwargs)

    assert hooks_off_after(OutputProcessor, "process_outputs", wrap) == {}


def test_a_new_field_that_is_constant_loses_nothing(hooks_off_after):
    def stamp(chunk, count):
        chunk.tier = "gold"
        for choice in chunk.choices:
            choice.ending = choice.finish_reason and "the last"

    assert hooks_off_after(*RAW_CHUNKS, each_chunk(stamp)) == {}


def test_a_new_field_that_varies(hooks_off_after):
    def number(chunk, count):
        chunk.sequence_number = count

    off = hooks_off_after(*RAW_CHUNKS, each_chunk(number))
    assert [*off] == ["chat events", *LANE]
    assert "differ" in off["chat events"]


def test_a_parsers_deltas_are_changed_afterwards(hooks_off_after):
    def rename_calls(chunk, count):
        for choice in chunk.choices:
            for call in choice.delta.tool_calls:
                call.function.name = call.function.name and call.function.name.upper()

    off = hooks_off_after(*RAW_CHUNKS, each_chunk(rename_calls))
    assert [*off] == ["chat events", "Messages events", *LANE]


def test_other_text(hooks_off_after):
    def wrap(stock):
        return lambda self, id: stock(self, id).upper()

    off = hooks_off_after(detokenizer.FastIncrementalDetokenizer, "decode_next", wrap)
    assert off == {"output text": "its results differ from stock's"}


def test_other_logprob_strings(hooks_off_after):
    def wrap(stock):
        return lambda tokenizer, ids: [f"<{each}>" for each in stock(tokenizer, ids)]

    off = hooks_off_after(logprobs, "convert_ids_list_to_tokens", wrap)
    assert [*off] == ["logprob strings", "lane logprobs"]


def test_without_the_lane_the_first_tier_goes_on(hooks_off_after):
    def wrap(stock):
        return lambda self, ids, *args, **kwargs: stock(self, ids, *args, **kwargs)

    off = hooks_off_after(RequestState, "make_request_output", wrap)
    assert [*off] == LANE
    assert "other arguments" in off["the fast lane"]


def test_logprobs_take_another_way_to_their_objects(hooks_off_after):
    def wrap(stock):
        update = logprobs.LogprobsProcessor._update_sample_logprobs

        def renamed(self, *args):
            with applied([(type(self), "_update_sample_logprobs", update)]):
                return stock(self, *args)

        return renamed

    off = hooks_off_after(logprobs.LogprobsProcessor, "update_from_output", wrap)
    assert [*off] == ["lane logprobs"]


def test_logprobs_change_their_form(hooks_off_after):
    def wrap(stock):
        def without_rivals(*args, **kwargs):
            result = stock(*args, **kwargs)
            result.top_logprobs = [None] * len(result.tokens)
            return result

        return without_rivals

    off = hooks_off_after(OpenAIServingCompletion, "_create_completion_logprobs", wrap)
    assert off == {"completion events": "its results differ from stock's"}
