"""A release that changes what a hook relies on loses that hook, and keeps the others."""

import pytest
import vllm
from starlette.middleware.cors import CORSMiddleware
from vllm.entrypoints.openai.chat_completion.serving import OpenAIServingChat
from vllm.entrypoints.openai.completion.serving import OpenAIServingCompletion
from vllm.v1.engine import detokenizer, logprobs
from vllm.v1.engine.output_processor import OutputProcessor
from vllm_driver import OUTCOME, stock_vllm

from detok.integrations._common._hooks import applied, apply, turn_on
from detok.integrations.vllm import _install

RELAYED = ["relayed outputs", "chat events", "completion events", "socket writes"]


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


def test_nothing_changed(hooks_off_after):
    assert hooks_off_after(OutputProcessor, "process_outputs", lambda stock: stock) == {}


def test_other_text(hooks_off_after):
    def wrap(stock):
        return lambda self, id: stock(self, id).upper()

    off = hooks_off_after(detokenizer.FastIncrementalDetokenizer, "decode_next", wrap)
    assert [*off] == ["output text", *RELAYED]
    assert "differ" in off["output text"]


def test_other_logprob_strings(hooks_off_after):
    def wrap(stock):
        return lambda tokenizer, ids: [f"<{each}>" for each in stock(tokenizer, ids)]

    off = hooks_off_after(logprobs, "convert_ids_list_to_tokens", wrap)
    assert [*off] == ["logprob strings", *RELAYED[1:]]


def test_another_argument(hooks_off_after):
    def wrap(stock):
        return lambda self, *args, novelty=None: stock(self, *args)

    off = hooks_off_after(OutputProcessor, "process_outputs", wrap)
    assert [*off] == RELAYED
    assert "other arguments" in off["relayed outputs"]


def test_chunks_gain_a_field_that_varies(hooks_off_after):
    def wrap(stock):
        async def numbered(*args, **kwargs):
            count = 0
            async for chunk in stock(*args, **kwargs):
                count = chunk.sequence_number = count + 1
                yield chunk

        return numbered

    off = hooks_off_after(OpenAIServingChat, "chat_completion_stream_generator_raw", wrap)
    assert [*off] == ["chat events", "socket writes"]
    assert "known form" in off["chat events"]


def renumber_calls(request, delta):
    for call in delta.tool_calls:
        call.index += 1


def shout_if_reasoning_is_hidden(request, delta):
    if delta.content and not request.include_reasoning:
        delta.content = delta.content.upper()


@pytest.mark.parametrize("change", [renumber_calls, shout_if_reasoning_is_hidden])
def test_a_parsers_deltas_are_changed_afterwards(hooks_off_after, change):
    def wrap(stock):
        async def changed(self, request, *args, **kwargs):
            async for chunk in stock(self, request, *args, **kwargs):
                for choice in chunk.choices:
                    change(request, choice.delta)
                yield chunk

        return changed

    off = hooks_off_after(OpenAIServingChat, "chat_completion_stream_generator_raw", wrap)
    assert [*off] == ["chat events", "socket writes"]
    assert "differ" in off["chat events"]


def test_the_servers_middleware_changes(hooks_off_after):
    def wrap(stock):
        return lambda *args, **kwargs: stock(*args, **kwargs)

    off = hooks_off_after(CORSMiddleware, "send", wrap)
    assert [*off] == ["socket writes"]
    assert "known form" in off["socket writes"]


def test_logprobs_change_their_form(hooks_off_after):
    def wrap(stock):
        def without_rivals(*args, **kwargs):
            result = stock(*args, **kwargs)
            result.top_logprobs = [None] * len(result.tokens)
            return result

        return without_rivals

    off = hooks_off_after(OpenAIServingCompletion, "_create_completion_logprobs", wrap)
    assert off == {"completion events": "its results differ from stock's"}
