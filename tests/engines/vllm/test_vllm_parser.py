"""`--reasoning-parser detok --tool-call-parser detok`, for every format, in this process."""

import asyncio
import json
from unittest import mock

import pytest
from formats.model_output import SPELLINGS, TOKENS, Message
from formats.random_messages import messages
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from transformers import TokenizersBackend
from vllm.entrypoints.openai.responses.protocol import ResponsesRequest
from vllm.parser import ParserManager
from vllm_answers import (
    DETOK,
    INTEGER,
    NAMED,
    TOOLS,
    TWO_CALLS,
    answer,
    as_message,
    chat_request,
    chat_says,
    messages_says,
    model,
    new_tokenizer,
    over_responses,
    parser_for,
    responses_says,
    whole_says,
    with_format,
)
from vllm_driver import TEKKEN, FinishReason, encode, served_tokenizer
from vllm_streams import Connection, Frontend, marked_tokenizer, replayed, settle

import detok
from detok.integrations.openai import ChatStream
from detok.integrations.vllm._models import model_of


@pytest.mark.parametrize("name", SPELLINGS)
@settings(max_examples=4, phases=[Phase.generate])
@given(data=st.data())
def test_a_message_comes_back_on_every_way(name, data):
    message, group = data.draw(messages(name)), data.draw(st.sampled_from([1, 3, 7]))
    said = answer(name, SPELLINGS[name].write(message), group=group, tools=message.tools)
    assert as_message(said) == message
    assert said[3] == ("tool_calls" if message.calls else "stop")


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
