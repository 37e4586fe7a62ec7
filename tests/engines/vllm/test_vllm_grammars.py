"""Structured output with the parser `detok`: which grammar holds, and from which token on."""

import pytest
from formats.model_output import ENDS, SPELLINGS, TOKENS
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.reasoning import ReasoningParserManager
from vllm_answers import (
    NAMED,
    TOOLS,
    answer,
    chat_request,
    chat_says,
    model,
    new_tokenizer,
    parser_for,
    with_format,
)
from vllm_driver import FinishReason, encode
from vllm_streams import Frontend, replayed

from detok.integrations.vllm._models import model_of


@pytest.mark.parametrize("name", SPELLINGS)
@pytest.mark.parametrize(
    "options",
    [
        {"tool_choice": "required"},
        {"tool_choice": NAMED},
        {"parallel_tool_calls": False},
        {"tool_choice": "none", "response_format": {"type": "json_object"}},
    ],
    ids=["required", "named", "one call", "JSON"],
)
def test_the_familys_parser_supplies_the_grammar(name, options):
    tokenizer, _ = model(name)
    family = model_of(tokenizer)
    parser = parser_for(tokenizer)(tokenizer, TOOLS)
    ours = parser.adjust_request(chat_request(tools=TOOLS, **options))
    assert options.get("tool_choice") in (None, "none") or ours.structured_outputs is not None
    if family.tool_parser is not None:
        parser = parser_for(tokenizer, family.reasoning_parser, family.tool_parser)
        theirs = parser(tokenizer, TOOLS).adjust_request(chat_request(tools=TOOLS, **options))
        assert repr(ours.structured_outputs) == repr(theirs.structured_outputs)
        assert ours.response_format == theirs.response_format


@pytest.mark.parametrize(
    ("name", "strict", "is_built"),
    [("qwen3_xml", None, False), ("qwen3_xml", True, True), ("glm", None, True)],
)
def test_the_familys_parser_is_built_only_for_a_grammar(name, strict, is_built):
    tokenizer, prompt = model(name)
    request = chat_request(tools=[{**NAMED, "function": {"name": "now", "strict": strict}}])
    parser = parser_for(tokenizer)(tokenizer, request.tools)
    parser.set_prompt_token_ids(prompt)
    parser.adjust_request(request)
    assert parser.reasoning_parser is not None and not parser.is_reasoning_end(prompt)
    parser.parse("", request, model_output_token_ids=encode(tokenizer, "Hm"))
    assert ("_tool_parser" in vars(parser)) == is_built == (request.structured_outputs is not None)


@pytest.mark.parametrize(
    ("name", "tool_parser"),
    [
        ("deepseek_dsml", "deepseek_v41"),
        ("deepseek_dsml-v4", "deepseek_v4"),
        ("deepseek_dsml-v3.2", "deepseek_v32"),
    ],
)
def test_each_spelling_of_dsml_has_its_own_grammar(name, tool_parser):
    assert model_of(model(name)[0]).tool_parser == tool_parser


@pytest.mark.parametrize(
    ("name", "waits"),
    [("qwen3_xml", True), ("hermes", True), ("hermes-qwen2.5", False), ("llama3", False)],
)
def test_the_engine_holds_structured_output_back_only_for_a_model_that_reasons(name, waits):
    tokenizer, prompt = model(name)
    reasoner = ReasoningParserManager.get_reasoning_parser("detok")(tokenizer=tokenizer)
    assert reasoner.is_reasoning_end(prompt) != waits
    assert parser_for(tokenizer)(tokenizer).is_reasoning_end(prompt) != waits
    assert reasoner.is_reasoning_end(prompt + encode(tokenizer, "Hm.</think>"))


PAST = "<|im_start|> <think> {% if add_generation_prompt %}"
OPENS = PAST + "<think>{% endif %}"
ASKED = "{% if enable_thinking %}Think.{% endif %}{# <think> #}"
OFF = {"enable_thinking": False}


@pytest.mark.parametrize(
    ("template", "prompt", "options", "has_ended"),
    [
        (PAST + "{% endif %}", "Hi", {}, True),
        (OPENS, "Hi", {}, False),
        (OPENS, "Hi", OFF, True),
        (OPENS, "Hi<think>\n", OFF, False),  # as Step 3.5's template writes it
        (OPENS, "Hi<think>\n\n</think>\n\n", {}, True),
        (OPENS, "<think>a</think>b<|im_end|>Hi", {}, False),
        (ASKED, "Hi", {}, True),
        (ASKED, "Think.Hi", {"enable_thinking": True}, False),
    ],
)
def test_the_prompt_says_whether_reasoning_has_ended(template, prompt, options, has_ended):
    tokenizer = with_format(new_tokenizer(template, TOKENS["hermes"], ENDS["hermes"]), "hermes")
    reasoner = ReasoningParserManager.get_reasoning_parser("detok")
    for kind in (reasoner, parser_for(tokenizer)):
        parser = kind(tokenizer, chat_template_kwargs=options)
        assert parser.is_reasoning_end(encode(tokenizer, prompt)) == has_ended


def test_the_engine_finds_where_reasoning_ends():
    tokenizer, _ = model("qwen3_xml")
    reasoner = ReasoningParserManager.get_reasoning_parser("detok")(tokenizer)
    ends = [encode(tokenizer, text) for text in ("ab", "a</think>b", "a<tool_call>")]
    assert [*map(reasoner.find_reasoning_end, ends)] == [(2, False), (1, False), (1, True)]
    assert (reasoner.reasoning_start_str, reasoner.reasoning_end_str) == ("<think>", "</think>")


def test_the_engine_finds_a_closer_of_several_tokens():
    tokenizer = with_format(new_tokenizer("<think>"), "hermes")
    reasoner = ReasoningParserManager.get_reasoning_parser("detok")(tokenizer)
    ids = encode(tokenizer, "a</think>b")
    ended = [reasoner.is_reasoning_end_streaming(ids[:n], ids[n - 1 : n]) for n in range(1, 11)]
    assert reasoner.find_reasoning_end(ids) is None
    assert ended == [False] * 8 + [True, False]


@pytest.mark.parametrize("reasoning", ["detok", None])
def test_json_that_a_grammar_forces_from_the_first_token_is_content(reasoning):
    tokenizer, prompt = model("qwen3_xml")
    ids = encode(tokenizer, "Hm.</think>" * bool(reasoning) + '{"a": 1}<|im_end|>')
    options = {"prompt": prompt, "response_format": {"type": "json_object"}}
    said = chat_says(replayed(Frontend((reasoning, "detok"), tokenizer), "chat", ids, **options))
    assert said == ("Hm." * bool(reasoning), '{"a": 1}', [], "stop")


def forced(name, text, finish=FinishReason.STOP, **options):
    """What chat says to a request to which the parser has given its grammar."""
    tokenizer, _ = model(name)
    request = chat_request(tools=TOOLS, **options)
    grammar = parser_for(tokenizer)(tokenizer).adjust_request(request).structured_outputs
    assert grammar.json is not None
    with pytest.MonkeyPatch.context() as patch:  # no client may set both a grammar and a choice
        patch.setattr(ChatCompletionRequest, "extract_structured_outputs", lambda _: grammar)
        return answer(name, text, finish, tools=TOOLS, **options)


def test_a_family_with_no_grammar_is_forced_to_plain_json():
    thought, call = "<seed:think>Hm.</seed:think>", ("tide", '{"port": "Brest"}')
    said = forced("seed_oss", f"{thought}{call[1]}<seed:eos>", tool_choice=NAMED)
    assert said == ("Hm.", "", [call], "stop")
    said = forced("seed_oss", thought + '{"port": "B', FinishReason.LENGTH, tool_choice=NAMED)
    assert said == ("Hm.", "", [("tide", '{"port": "B')], "length")
    calls = '[{"name": "tide", "parameters": {"port": "Brest"}}, {"name": "now", "parameters": {}}]'
    said = forced("seed_oss", f"{thought}{calls}<seed:eos>", tool_choice="required")
    assert said == ("Hm.", "", [call, ("now", "{}")], "tool_calls")
