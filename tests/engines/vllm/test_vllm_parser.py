"""`--reasoning-parser detok --tool-call-parser detok`, for every format, in this process."""

import asyncio
import functools
import json
from unittest import mock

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
from vllm_streams import Connection, Frontend, marked_tokenizer, replayed, settle

import detok
from detok.integrations.openai import ChatStream
from detok.integrations.vllm._models import model_of

DETOK = ("detok", "detok")
TOOLS = [
    tool("tide", {"port": {"type": "string"}}),
    {"type": "function", "function": {"name": "now"}},
]
TWO_CALLS = Message("Hm.", "Ok.", [("tide", {"port": "Brest"}), ("now", {})], TOOLS)
INTEGER = {"type": "integer"}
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
    """A tokenizer with the family's tokens, whose template has its markers, and its prompt."""
    spelling = SPELLINGS[name]
    template = json.dumps(spelling.prompt + spelling.write(TWO_CALLS), ensure_ascii=False)
    template = template.replace("<|im_start|>", "").replace("\\n", "\n")
    tokenizer = new_tokenizer(template, TOKENS[spelling.format], ENDS[spelling.format])
    return with_format(tokenizer, spelling.format), encode(tokenizer, spelling.prompt)


def with_format(tokenizer, format):
    with pytest.MonkeyPatch.context() as environment:
        environment.setenv("DETOK_FORMAT", format)
        model_of(tokenizer)
    return tokenizer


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


def responses_says(events):
    """Each item of the last event, which must be what the events before it add up to."""
    items = events[-1]["response"]["output"]
    done = [each["item"] for each in events if each["type"] == "response.output_item.done"]
    assert [each["type"] for each in done] == [each["type"] for each in items]
    assert [each["sequence_number"] for each in events] == [*range(len(events))]
    said = []
    for index, item in enumerate(items):
        deltas = [each.get("delta", "") for each in events if each.get("output_index") == index]
        said.append((item.get("name") or item["type"], "".join(deltas), item.get("status")))
    return said


def over_responses(name, text, finish=FinishReason.STOP, group=1, tools=TOOLS, **options):
    tokenizer, prompt = model(name)
    tools = [
        {"type": "function", "parameters": {}, **each["function"]} if "function" in each else each
        for each in tools
    ]
    request = "responses", encode(tokenizer, text), finish, group
    return replayed(Frontend(DETOK, tokenizer), *request, prompt=prompt, tools=tools, **options)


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
    messages = messages_says(streamed("messages"))
    assert messages[:3] == said[:3]
    assert (messages[3] == "tool_use") == (said[3] == "tool_calls" or is_named(options, said))
    with stock_vllm():
        assert chat_says(streamed("chat")) == said
        assert messages_says(streamed("messages")) == messages
    assert whole_says(name, ids, chat_request(**options)) == said[:3]
    return said


def is_named(options, said):
    """Chat ends a whole call to a named tool with "stop"."""
    return options.get("tool_choice") == NAMED and said[2][-1][1].endswith("}")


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


def test_it_starts_with_the_reasoning_parser_that_vllm_fills_in_for_gpt_oss():
    tokenizer, prompt = model("harmony")
    names = {"reasoning_parser_name": "openai_gptoss", "tool_parser_name": "detok"}
    options = {"enable_auto_tools": True, "is_harmony": True, "tokenizer": tokenizer}
    parser = ParserManager.get_parser(**names, **options)(tokenizer)
    parser.set_prompt_token_ids(prompt)
    ids = encode(tokenizer, SPELLINGS["harmony"].write(Message("Hm.", "Ok.")))
    assert parser.parse("", chat_request(), model_output_token_ids=ids) == ("Hm.", "Ok.", [])
    assert parser.is_reasoning_end(prompt)  # its grammars span the whole turn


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
    family, ids = model_of(tokenizer), encode(tokenizer, SPELLINGS[name].write(TWO_CALLS))
    options = {"tools": TOOLS, "skip_special_tokens": False, "prompt": prompt, **options}
    theirs, ours = (
        chat_says(replayed(Frontend(parsers, tokenizer), "chat", ids, **options))
        for parsers in [("qwen3", family.tool_parser), DETOK]
    )
    assert [text.split() for text in ours[:2]] == [text.split() for text in theirs[:2]]
    assert (as_message(ours).calls, ours[3]) == (as_message(theirs).calls, theirs[3])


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
    assert model_of(tokenizer).tool_parser == "deepseek_v32"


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


@pytest.mark.parametrize("name", ["qwen3_xml", "hermes", "glm"])
@pytest.mark.parametrize("group", [1, 4, 99])
def test_a_stop_inside_an_argument_cuts_the_call(name, group):
    text = SPELLINGS[name].write(Message("Hm.", "", [("tide", {"port": "one 龘HALT two"})], TOOLS))
    for stop, kept in [("HALT", "one 龘"), ("龘H", "one ")]:
        said = answer(name, text, group=group, tools=TOOLS, stop=["one 龘!", stop])
        assert said == ("Hm.", "", [("tide", f'{{"port": "{kept}')], "stop")


def test_a_stop_inside_a_token_keeps_the_text_before_it():
    tokenizer = with_format(marked_tokenizer(), "qwen3_xml")
    text = SPELLINGS["qwen3_xml"].write(Message(calls=[("tide", {"port": "the harbour"})]))
    options = {"prompt": encode(tokenizer, "<think>"), "tools": TOOLS, "stop": ["rbo"]}
    chunks = replayed(Frontend(DETOK, tokenizer), "chat", encode(tokenizer, text), **options)
    assert chat_says(chunks)[2:] == ([("tide", '{"port": "the ha')], "stop")


@pytest.mark.parametrize("name", ["qwen3_xml", "hermes"])
@pytest.mark.parametrize("stop", ["<|im_end|>", "</tool_call>"])
def test_a_stop_at_the_end_of_a_call_lets_it_run(name, stop):
    text = SPELLINGS[name].write(Message("Hm.", "", TWO_CALLS.calls[:1], TOOLS))
    said = answer(name, text, tools=TOOLS, stop=[stop])
    assert said == ("Hm.", "", [("tide", '{"port": "Brest"}')], "tool_calls")


def test_a_stop_that_is_the_end_token_ends_the_turn():
    text = SPELLINGS["qwen3_xml"].write(Message("Hm.", "", TWO_CALLS.calls[:1], TOOLS))
    text = text.replace("</think>", "")  # so the call counts only because the turn ends
    assert answer("qwen3_xml", text, tools=TOOLS, stop=["<|im_end|>"])[3] == "tool_calls"


def test_a_stop_after_a_whole_call_lets_it_run():
    text = SPELLINGS["qwen3_xml"].write(TWO_CALLS).replace("<|im_end|>", "\nResult: 3")
    assert answer("qwen3_xml", text, tools=TOOLS, stop=["Result:"])[3] == "tool_calls"


@pytest.mark.parametrize("name", ["qwen3_xml", "hermes"])
def test_a_turn_that_ends_inside_a_value_ends_as_in_the_writers(name):
    tokenizer, prompt = model(name)
    text = SPELLINGS[name].write(TWO_CALLS).partition("est")[0] + "<|im_end|>"
    request = detok.Detokenizer(detok.load(tokenizer), prompt, format=name, tools=TOOLS)
    events = ChatStream(request).update(encode(tokenizer, text), "stop").decode()
    expected = chat_says([json.loads(each[6:]) for each in events.split("\n\n")[:-1]])
    assert answer(name, text, tools=TOOLS) == expected
    status = "completed" if expected[3] == "tool_calls" else "incomplete"
    assert responses_says(over_responses(name, text))[-1] == (*expected[2][0], status)


@pytest.mark.parametrize("left_to_stock", [{}, {"enable_response_messages": True}])
@pytest.mark.parametrize("group", [1, 2, 4, 8, 999])
def test_responses_has_a_call_and_then_its_text(group, left_to_stock):
    text = SPELLINGS["qwen3_xml"].write(TWO_CALLS).replace("<|im_end|>", "\nDone.<|im_end|>")
    events = over_responses("qwen3_xml", text, group=group, **left_to_stock)
    assert [(kind, said.strip()) for kind, said, _ in responses_says(events)] == [
        ("reasoning", "Hm."),
        ("message", "Ok."),
        ("tide", '{"port": "Brest"}'),
        ("now", "{}"),
        ("message", "Done."),
    ]
    usage = events[-1]["response"]["usage"]
    assert usage["output_tokens"] == len(encode(model("qwen3_xml")[0], text))
    assert usage["output_tokens_details"]["reasoning_tokens"] in (4, 5)


@pytest.mark.parametrize("left_to_stock", [{}, {"enable_response_messages": True}])
def test_responses_completes_no_call_that_is_broken(left_to_stock):
    call = '<tool_call>\n{"name": "tide", "arguments": %s}\n</tool_call>'
    text = call % "[1]" + call % "{}" + call.partition("%")[0] + '{"port": <|im_end|>'
    said = responses_says(over_responses("hermes-qwen2.5", text, **left_to_stock))
    assert [text for name, text, status in said if (name, status) == ("tide", "completed")] == [
        "{}"
    ]
    assert "[1]" in said[0][1] and '{"port":' in said[-1][1]


@pytest.mark.parametrize(("end", "calls"), [("<|im_end|>", []), ("", [("tide", '{"port": "B')])])
def test_whole_responses_has_a_cut_call_only_if_the_limit_cut_it(end, calls):
    text = '<tool_call>\n{"name": "tide", "arguments": {"port": "B' + end
    ids = encode(model("hermes-qwen2.5")[0], text)
    tools = [{"type": "function", "name": "tide", "parameters": {}}]
    request = ResponsesRequest(input="Hi", tools=tools, max_output_tokens=len(ids))
    assert whole_says("hermes-qwen2.5", ids, request)[2] == calls


def test_responses_knows_custom_tools_and_namespaces():
    read = {"type": "function", "name": "read", "parameters": {"properties": {"n": INTEGER}}}
    tools = [
        {"type": "custom", "name": "sql"},
        {"type": "namespace", "name": "fs", "description": "", "tools": [read]},
        {"type": "web_search"},
    ]
    calls = [("sql", {"input": "SELECT 1"}), ("fs__read", {"n": 2})]
    text = SPELLINGS["qwen3_xml"].write(Message(calls=calls))
    sql, read = over_responses("qwen3_xml", text, tools=tools)[-1]["response"]["output"]
    assert (sql["type"], sql["input"]) == ("custom_tool_call", "SELECT 1")
    assert (read["namespace"], read["name"], read["arguments"]) == ("fs", "read", '{"n": 2}')


def test_vllm_decodes_for_detoks_parser_only_to_find_stop_strings():
    async def decoded(**options):
        frontend = Frontend(DETOK, model("hermes")[0])
        Connection(frontend.stream("chat", **options))
        await settle()
        decoder = frontend.processor.request_states["r"].detokenizer
        decoder.update(encode(frontend.tokenizer, "Hi"), False)
        return decoder.get_next_output_text(False, True), decoder.num_output_tokens()

    assert asyncio.run(decoded()) == ("", 2)
    assert asyncio.run(decoded(stop=["x"])) == ("Hi", 2)


def test_a_tool_with_no_name_is_refused_before_the_reply_begins():
    tokenizer, _ = model("hermes")
    request = chat_request(tools=[{**NAMED, "function": {"name": ""}}])
    with pytest.raises(ValueError, match="needs a name"):
        parser_for(tokenizer)(tokenizer).adjust_request(request)


def test_a_format_from_a_file(tmp_path):
    mine = detok.Format(
        reasoning="(($text))", call="<op $name>$arguments</op>", argument="<a $key>$value</a>"
    )
    (tmp_path / "mine.json").write_text(mine.to_json())
    tokenizer = with_format(new_tokenizer("{{ messages }}"), str(tmp_path / "mine.json"))
    ids = encode(tokenizer, "((Hm.))Ok.<op tide><a port>Brest</a></op></s>")
    said = chat_says(replayed(Frontend(DETOK, tokenizer), "chat", ids, tools=TOOLS))
    assert said == ("Hm.", "Ok.", [("tide", '{"port": "Brest"}')], "tool_calls")


@pytest.mark.parametrize(
    ("generation_config", "ends"),
    [({}, set()), ({"eos_token_id": 5}, {5}), ({"eos_token_id": [5, 6]}, {5, 6})],
)
def test_the_generation_config_is_read_once(generation_config, ends):
    tokenizer, _ = model("hermes")
    kind, config = parser_for(tokenizer), mock.Mock()
    config.try_get_generation_config.return_value = generation_config
    for _ in range(2):
        parser = kind(tokenizer, model_config=config)
        assert {*parser.end_ids_of(chat_request())} == {tokenizer.eos_token_id, *ends}
    config.try_get_generation_config.assert_called_once()
