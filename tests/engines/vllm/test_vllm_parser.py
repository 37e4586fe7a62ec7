"""`--reasoning-parser detok --tool-call-parser detok`, for every format, in this process."""

import functools
import json

import pytest
from formats.model_output import ENDS, SPELLINGS, TOKENS, Message, messages, tool
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import TokenizersBackend
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.entrypoints.openai.responses.protocol import ResponsesRequest
from vllm.parser import ParserManager
from vllm.reasoning import ReasoningParserManager
from vllm_driver import TEKKEN, FinishReason, as_served, encode, served_tokenizer, stock_vllm
from vllm_streams import Frontend, replayed

import detok
from detok._formats import family_of as format_of
from detok.integrations.vllm._families import family_of

DETOK = ("detok", "detok")
TOOLS = [
    tool("tide", {"port": {"type": "string"}}),
    {"type": "function", "function": {"name": "now"}},
]
TWO_CALLS = Message("Hm.", "Ok.", [("tide", {"port": "Brest"}), ("now", {})], TOOLS)
NAMED = {"type": "function", "function": {"name": "tide"}}


def new_tokenizer(template, tokens=(), ends=("</s>",)):
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({letter: id for id, letter in enumerate(letters)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    backend.add_special_tokens([*ends, *tokens])
    options = {"eos_token": ends[0], "chat_template": template}
    return as_served(TokenizersBackend(tokenizer_object=backend, **options))


@functools.cache
def model(name):
    """A tokenizer with the family's tokens and a template that spells them, and its prompt."""
    spelling = SPELLINGS[name]
    signs = format_of(spelling.format).signs.templates[0]
    template = " ".join([*signs, spelling.prompt, spelling.write(TWO_CALLS)])
    tokenizer = new_tokenizer(template, TOKENS[spelling.format], ENDS[spelling.format])
    return tokenizer, encode(tokenizer, spelling.prompt)


def parser_for(tokenizer, reasoning="detok", tools="detok"):
    names = {"reasoning_parser_name": reasoning, "tool_parser_name": tools}
    return ParserManager.get_parser(**names, enable_auto_tools=True, tokenizer=tokenizer)


def chat_request(**options):
    return ChatCompletionRequest(messages=[{"role": "user", "content": "Hi"}], **options)


def chat_says(chunks):
    """The reasoning, the content, each call's name and arguments, and the finish reason."""
    deltas = [chunk["choices"][0]["delta"] for chunk in chunks if chunk["choices"]]
    calls = {}
    for call in (call for delta in deltas for call in delta.get("tool_calls", ())):
        name, arguments = calls.get(call["index"], (call["function"].get("name"), ""))
        calls[call["index"]] = name, arguments + (call["function"].get("arguments") or "")
    texts = ("".join(delta.get(key) or "" for delta in deltas) for key in ("reasoning", "content"))
    return *texts, [*calls.values()], chunks[len(deltas) - 1]["choices"][0]["finish_reason"]


def messages_says(events):
    calls, texts = [], {"thinking": "", "text": ""}
    for event in events:
        block, delta = event.get("content_block", {}), event.get("delta", {})
        if block.get("type") == "tool_use":
            calls.append((block["name"], ""))
        if "partial_json" in delta:
            calls[-1] = calls[-1][0], calls[-1][1] + delta["partial_json"]
        texts = {key: text + delta.get(key, "") for key, text in texts.items()}
    return *texts.values(), calls, events[-2]["delta"]["stop_reason"]


def whole_says(name, ids, request):
    tokenizer, prompt = model(name)
    parser = parser_for(tokenizer)(tokenizer, request.tools)
    parser.set_prompt_token_ids(prompt)
    reasoning, content, calls = parser.parse("", request, True, model_output_token_ids=ids)
    return reasoning or "", content or "", [(call.name, call.arguments) for call in calls]


def answer(name, text, finish=FinishReason.STOP, group=1, **options):
    """What chat says, which must be the same in each tier, without them, and whole."""
    tokenizer, prompt = model(name)
    ids = encode(tokenizer, text) if isinstance(text, str) else text

    def streamed(route, over_http=True):
        frontend = Frontend(DETOK, tokenizer)
        return replayed(frontend, route, ids, finish, group, over_http, prompt=prompt, **options)

    said = chat_says(streamed("chat"))
    assert chat_says(streamed("chat", over_http=False)) == said
    assert messages_says(streamed("messages"))[:3] == said[:3]
    with stock_vllm():
        assert chat_says(streamed("chat")) == said
    if not options.get("stop"):  # vLLM drops the ids after one
        assert whole_says(name, ids, chat_request(**options)) == said[:3]
    return said


def as_message(said):
    reasoning, content, calls, _ = said
    return Message(reasoning, content, [(name, json.loads(each)) for name, each in calls])


@pytest.mark.parametrize("name", SPELLINGS)
@settings(max_examples=4, phases=[Phase.generate])
@given(data=st.data())
def test_a_message_comes_back_on_every_way(name, data):
    message, group = data.draw(messages(name)), data.draw(st.sampled_from([1, 3, 7]))
    said = answer(name, SPELLINGS[name].write(message), group=group, tools=message.tools)
    assert as_message(said) == message
    assert said[3] == ("tool_calls" if message.calls else "stop")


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
    family = family_of(tokenizer)
    assert family.format == SPELLINGS[name].format
    theirs = parser_for(tokenizer, family.reasoning_parser, family.tool_parser)
    requests = [
        each(tokenizer, TOOLS).adjust_request(chat_request(tools=TOOLS, **options))
        for each in (parser_for(tokenizer), theirs)
    ]
    assert len({repr((each.structured_outputs, each.response_format)) for each in requests}) == 1
    if options == {"tool_choice": "required"} and family.format != "gemma4":
        assert requests[0].structured_outputs is not None


@pytest.mark.parametrize(
    ("name", "tool_parser"),
    [
        ("deepseek_dsml", "deepseek_v41"),
        ("deepseek_dsml-v4", "deepseek_v4"),
        ("deepseek_dsml-v3.2", "deepseek_v32"),
    ],
)
def test_each_spelling_of_dsml_has_its_own_grammar(name, tool_parser):
    assert family_of(model(name)[0]).tool_parser == tool_parser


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


def test_a_template_that_only_shows_past_reasoning_is_of_a_model_that_does_not_reason():
    past = '<tool_call>{"arguments": {}} <think> {% if add_generation_prompt %}assistant'
    assert family_of(new_tokenizer(past)).reasoning_parser is None
    assert family_of(new_tokenizer(past + "<think>")).reasoning_parser == "qwen3"


@pytest.mark.parametrize("name", ["qwen3_xml", "hermes"])
@pytest.mark.parametrize(
    "options",
    [
        {"tool_choice": "none"},
        {"tool_choice": "required"},
        {"tool_choice": NAMED},
        {"parallel_tool_calls": False},
        {"include_reasoning": False},
    ],
    ids=str,
)
def test_options_work_as_with_the_familys_parser(name, options):
    tokenizer, prompt = model(name)
    family, ids = family_of(tokenizer), encode(tokenizer, SPELLINGS[name].write(TWO_CALLS))
    options = {"tools": TOOLS, "skip_special_tokens": False, "prompt": prompt, **options}
    theirs, ours = (
        chat_says(replayed(Frontend(parsers, tokenizer), "chat", ids, **options))
        for parsers in [(family.reasoning_parser, family.tool_parser), DETOK]
    )
    assert [text.split() for text in ours[:2]] == [text.split() for text in theirs[:2]]
    assert (as_message(ours).calls, ours[3]) == (as_message(theirs).calls, theirs[3])


def test_a_call_that_is_forced_as_bare_json_is_read_by_the_familys_parser():
    tokenizer, prompt = model("seed_oss")
    ids = encode(tokenizer, '<seed:think>Hm.</seed:think>{"port": "Brest"}<seed:eos>')
    options = {"tools": TOOLS, "tool_choice": NAMED, "skip_special_tokens": False}
    said = chat_says(replayed(Frontend(DETOK, tokenizer), "chat", ids, prompt=prompt, **options))
    assert said == ("Hm.", "", [("tide", '{"port": "Brest"}')], "stop")


def test_ignore_eos_goes_on_past_the_end_token():
    text = "Hm<|im_end|> so</think>One<|im_end|> two"
    said = answer("qwen3_xml", text, FinishReason.LENGTH, ignore_eos=True)
    assert said == ("Hm so", "One two", [], "length")


@pytest.mark.parametrize("group", [1, 4])
@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"stop": [" so"]}, ("Hm", "")),
        ({"stop": [" so!", " two"]}, ("Hm so", "One")),
        ({"stop": [" two"], "include_stop_str_in_output": True}, ("Hm so", "One two")),
        ({"stop": [" so", " t"], "min_tokens": 8}, ("Hm so", "One")),
    ],
)
def test_a_stop_string_ends_the_text(options, said, group):
    text = "Hm so</think>One two three<|im_end|>"
    assert answer("qwen3_xml", text, group=group, **options) == (*said, [], "stop")


def test_a_call_that_is_cut_stays_open():
    text = SPELLINGS["qwen3_xml"].write(TWO_CALLS).partition("est")[0]
    said = answer("qwen3_xml", text, FinishReason.LENGTH, tools=TOOLS)
    assert said == ("Hm.", "Ok.", [("tide", '{"port": "Br')], "length")


def test_messages_asks_for_no_call_that_is_broken():
    tokenizer, prompt = model("hermes-qwen2.5")
    ids = encode(tokenizer, '<tool_call>\n{"name": "tide", "arguments": {"port": <|im_end|>')
    events = replayed(Frontend(DETOK, tokenizer), "messages", ids, prompt=prompt, tools=TOOLS)
    assert messages_says(events)[3] == "end_turn"


def test_a_marker_that_the_model_spells_out_is_text():
    tokenizer, _ = model("qwen3_xml")
    spelled = [id for letter in "</think>" for id in encode(tokenizer, letter)]
    ids = [*encode(tokenizer, "Say "), *spelled, *encode(tokenizer, "</think>Ok<|im_end|>")]
    assert answer("qwen3_xml", ids) == ("Say </think>", "Ok", [], "stop")


def test_usage_counts_the_reasoning():
    tokenizer, prompt = model("qwen3_xml")
    ids = encode(tokenizer, "Hm.</think>Ok.<|im_end|>")
    options = {"prompt": prompt, "stream_options": {"include_usage": True}}
    usage = replayed(Frontend(DETOK, tokenizer), "chat", ids, **options)[-1]["usage"]
    assert (usage["completion_tokens"], usage["completion_tokens_details"]) == (
        len(ids),
        {"reasoning_tokens": 4},
    )


def test_the_tools_of_a_responses_request_give_the_types():
    days = {"type": "object", "properties": {"days": {"type": "integer"}}}
    request = ResponsesRequest(
        input="Hi", tools=[{"type": "function", "name": "tide", "parameters": days}]
    )
    text = SPELLINGS["qwen3_xml"].write(Message(calls=[("tide", {"days": 2})]))
    ids = encode(model("qwen3_xml")[0], text)
    assert whole_says("qwen3_xml", ids, request) == ("", "", [("tide", '{"days": 2}')])


def test_mistrals_own_tokenizer():
    tekken = served_tokenizer(TEKKEN)
    [opener] = tekken.convert_tokens_to_ids(["[TOOL_CALLS]"])
    ids = [opener, *encode(tekken, '[{"name": "now", "arguments": {}}]'), tekken.eos_token_id]
    request = chat_request(tools=TOOLS)
    _, content, [call] = parser_for(tekken)(tekken).parse("", request, model_output_token_ids=ids)
    assert (content, call.name, call.arguments) == (None, "now", "{}")
    assert len(call.id) == 9 and call.id.isalnum()


def test_a_model_with_no_template_goes_by_its_type(tmp_path):
    new_tokenizer(None, TOKENS["deepseek_dsml"]).save_pretrained(tmp_path)
    (tmp_path / "config.json").write_text('{"model_type": "deepseek_v32"}')
    tokenizer = TokenizersBackend.from_pretrained(tmp_path)
    assert family_of(tokenizer).tool_parser == "deepseek_v32"


def test_a_model_with_no_known_format_is_refused_with_the_list_of_them():
    with pytest.raises(ValueError, match=", ".join(detok.FORMATS)):
        parser_for(new_tokenizer("{{ messages }}"))


def test_it_cannot_go_with_another_parser():
    with pytest.raises(ValueError, match="cannot go with 'hermes'"):
        parser_for(model("hermes")[0], tools="hermes")


@pytest.mark.parametrize("name", ["qwen3_xml", "glm", "minimax_m2"])
def test_a_stop_is_not_matched_in_json_that_the_model_never_wrote(name):
    said = answer(name, SPELLINGS[name].write(TWO_CALLS), tools=TOOLS, stop=["}", '": '])
    assert as_message(said) == TWO_CALLS


@pytest.mark.parametrize("group", [1, 8, 20])
def test_a_call_keeps_its_end_when_reasoning_follows_in_the_same_step(group):
    call = '<tool_call>\n{"name": "tide", "arguments": {"port": "Brest"}}\n</tool_call>'
    said = answer("hermes", call + "<think>r</think><|im_end|>", group=group, tools=TOOLS)
    assert said[2] == [("tide", '{"port": "Brest"}')]


@pytest.mark.parametrize("arguments", ["[1]", '{"port": NaN}'])
def test_arguments_that_are_no_object_do_not_end_in_tool_use(arguments):
    tokenizer, prompt = model("hermes")
    call = f'<tool_call>\n{{"name": "tide", "arguments": {arguments}}}\n</tool_call><|im_end|>'
    ids, frontend = encode(tokenizer, call), Frontend(DETOK, tokenizer)
    events = replayed(frontend, "messages", ids, FinishReason.STOP, 1, prompt=prompt, tools=TOOLS)
    assert messages_says(events)[2:] == ([("tide", arguments)], "end_turn")
