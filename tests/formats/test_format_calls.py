"""Rules 4, 5 and 8: where a call begins, a call inside reasoning, and a call that is cut."""

import pytest
from formats.model_output import ENDS, SPELLINGS, Message
from formats.outcomes import (
    IN_MESSAGES,
    NOW,
    THINKING,
    TIDE,
    TOOLS,
    Broken,
    assert_is,
    calls_text,
    check,
    is_object,
    read,
)
from formats.stand_ins import stand_in

import detok

NO_HEADERS = [name for name, model in SPELLINGS.items() if model.format not in IN_MESSAGES]
THINKERS = [name for name, model in SPELLINGS.items() if model.format in THINKING]
BREST = '{"port": "Brest", "days": 2}'
TAGS = "<parameter=port>\nBrest\n</parameter>\n<parameter=days>\n2\n</parameter>\n"
DSML = '<｜DSML｜invoke name="{}">\n</｜DSML｜invoke>'


@pytest.mark.parametrize(
    "spelling", [name for name in SPELLINGS if name not in ("llama3", "llama4")]
)
def test_after_an_opener_any_name_makes_a_call(spelling):
    model, call = SPELLINGS[spelling], ("other", {"a": "b"})
    check(spelling, model.write(Message(calls=[call])), call, prompt=model.prompt)


@pytest.mark.parametrize("tools", [None, []])
@pytest.mark.parametrize("spelling", NO_HEADERS)
def test_with_no_tools_nothing_is_a_call(spelling, tools):
    text = "Ok." + calls_text(spelling, TIDE, NOW)
    check(spelling, text, content=text, tools=tools)
    text = calls_text(spelling, TIDE).lstrip("\n")
    check(spelling, text, content=text, tools=tools)


@pytest.mark.parametrize("format", ["inkling", "muse"])
def test_with_no_tools_a_message_with_a_call_is_content(format):
    message = read(format, SPELLINGS[format].write(Message(calls=[TIDE])), tools=None)
    assert "tide" in message.content and "Brest" in message.content and not message.tool_calls


def test_with_no_tools_a_harmony_recipient_gets_reasoning():
    output = SPELLINGS["harmony"].write(Message(calls=[TIDE]))
    check("harmony", output, reasoning=BREST, tools=None)


@pytest.mark.parametrize(
    ("format", "output"),
    [
        (
            "hermes",
            f'<tool_call> \t\r\n {{ "name" : "tide" , "arguments" : {BREST} }} </tool_call>',
        ),
        ("hermes", f'<tool_call>{{"name":"tide","arguments":{BREST}}}'),
        ("hermes", f'<tool_call>{{"arguments": {BREST}, "name": "tide"}}</tool_call>'),
        ("hermes", f'<tool_call>{{"type": "function", "name": "tide", "arguments": {BREST}}}'),
        ("hermes", f'<tool_call>{{"name": "t\\u0069de", "arguments": {BREST}}}'),
        ("qwen3_xml", f"<tool_call> \n <function=tide>{TAGS}</function></tool_call>"),
        ("qwen3_xml", f"<function=tide>\n{TAGS}</function>"),
        ("qwen3_xml", f"<tool_call>\n<function=tide>\n{TAGS}</function>"),
        ("qwen3_xml", f"<tool_call>\n<function=tide>\n{TAGS}</tool_call>"),
        ("qwen3_xml", f"<tool_call>\n<function=tide>\n{TAGS}"),
        (
            "glm",
            "<tool_call>\n tide \n<arg_key>port</arg_key> <arg_value>Brest</arg_value> "
            "<arg_key>days</arg_key><arg_value>2</arg_value> </tool_call>",
        ),
        (
            "minimax_m2",
            '<invoke name="tide"><parameter name="port">Brest</parameter>'
            '<parameter name="days">2</parameter></invoke>',
        ),
        ("deepseek_v31", f"<｜tool▁call▁begin｜> tide <｜tool▁sep｜> {BREST} <｜tool▁call▁end｜>"),
        ("deepseek_v3", f"<｜tool▁call▁begin｜>function<｜tool▁sep｜>tide\n```json\n{BREST}\n```"),
        (
            "kimi_k2",
            "<|tool_calls_section_begin|> <|tool_call_begin|> functions.tide:0 "
            f"<|tool_call_argument_begin|> {BREST} <|tool_call_end|> <|tool_calls_section_end|>",
        ),
        ("kimi_k2", f"<|tool_call_begin|>tide:0<|tool_call_argument_begin|>{BREST}"),
        ("mistral", f"[TOOL_CALLS] tide[ARGS] {BREST}"),
        ("mistral", f'[TOOL_CALLS] [{{"name": "tide", "arguments": {BREST}}}]'),
        ("llama3", f'{{"type": "function", "name": "tide", "parameters": {BREST}}}'),
        ("llama3", f'\n {{"name": "tide", "arguments": {BREST}}}'),
        ("llama3", f'{{"parameters": {BREST}, "name": "tide"}}'),
        ("gemma4", '<|tool_call>call:tide{ port: <|"|>Brest<|"|>, days: 2 }<tool_call|>'),
        ("gemma4", '<|tool_call>call:tide{<|"|>port<|"|>:<|"|>Brest<|"|>,days:2}'),
        ("harmony", f"<|channel|>commentary to=functions.tide<|message|>{BREST}<|call|>"),
        ("harmony", f"<|channel|>commentary to=functions.tide<|constrain|>json<|message|>{BREST}"),
        ("harmony", f"<|channel|>final to=functions.tide json<|message|>{BREST}<|return|>"),
        ("harmony", f" to=functions.tide<|channel|>analysis<|message|>{BREST}<|end|>"),
        ("harmony", f"<|channel|>commentary? to=functions.tide json<|message|>{BREST}"),
        ("harmony", f" to=assistant<|channel|>commentary to=functions.tide<|message|>{BREST}"),
        ("deepseek_v3", f"<｜tool▁call▁begin｜>function<｜tool▁sep｜>tide\n```\n{BREST}\n```"),
        ("mistral", f"[TOOL_CALLS]tide{BREST}"),
        ("glm", f"<tool_call>tide\n{BREST}</tool_call>"),
        ("harmony", f" to=functions.tide<|message|>{BREST}<|call|>"),
        (
            "harmony",
            f"<|channel|>commentary to=functions.tide<|channel|>commentary<|message|>{BREST}",
        ),
    ],
)
def test_other_ways_to_write_a_call(format, output):
    check(format, output, TIDE)


@pytest.mark.parametrize(
    ("format", "output"),
    [
        ("hermes", '<tool_call>{"name": "now"}\n{"name": "now"}</tool_call>'),
        ("hermes", '<tool_call>{"name": "now"}\n<tool_call>{"name": "now"}'),
        ("qwen3_xml", "<tool_call><function=now></function><tool_call><function=now></function>"),
        ("deepseek_dsml", DSML.format("now") + "\n" + DSML.format("now")),
        ("llama3", '{"name": "now", "parameters": {}}; {"name": "now", "parameters": {}}'),
        ("llama3", '{"name": "now", "parameters": {}}\n{"name": "now", "parameters": {}}'),
        ("mistral", "[TOOL_CALLS]now[TOOL_CALLS]now"),
        ("mistral", '[TOOL_CALLS][{"name": "now"}][TOOL_CALLS][{"name": "now"}]'),
    ],
)
def test_other_ways_to_write_two_calls(format, output):
    check(format, output, NOW, NOW)


@pytest.mark.parametrize(
    ("format", "text"),
    [
        ("hermes", "<tool_call>\nno JSON\n</tool_call>"),
        ("hermes", '<tool_call>\n{"arguments": {"a": 1}}\n</tool_call>'),
        ("hermes", '<tool_call>{"name": 7, "arguments": {}}</tool_call>'),
        ("hermes", '<tool_call>{"name": "", "arguments": {}}</tool_call>'),
        ("hermes", '<tool_call>{"name": "no'),
        ("hermes", "Use <tool_call> and </tool_call> tags."),
        ("hermes", "It ends with <tool_call>"),
        ("qwen3_xml", "<tool_call>\n<function=>\n</function>\n</tool_call>"),
        ("qwen3_xml", "Write <function=other>\n</function> there."),
        ("qwen3_xml", "Write <parameter=port>\nBrest\n</parameter> there."),
        ("seed_oss", "Write <function=other></function> there."),
        ("glm", "Use <tool_call> and </tool_call> tags."),
        ("glm", "The <tool_call> tag starts a call."),
        ("minimax_m2", 'Write <invoke name="other"></invoke> there.'),
        ("minimax_m2", "Use <minimax:tool_call> and </minimax:tool_call> tags."),
        ("deepseek_dsml", "Use <｜DSML｜tool_calls> and </｜DSML｜tool_calls> tags."),
        ("deepseek_v3", "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>"),
        ("deepseek_v31", "Use <｜tool▁call▁begin｜> to start a call."),
        ("kimi_k2", "Use <|tool_calls_section_begin|><|tool_call_begin|> to start a call."),
        ("mistral", "Use [TOOL_CALLS] to start a call."),
        ("mistral", "[TOOL_CALLS][1, 2]"),
        ("gemma4", "Use <|tool_call> and <tool_call|> tags."),
        ("llama3", '{"name": "other", "parameters": {}}'),
        ("llama3", '{"port": "Brest", "days": [2]} is the JSON.'),
        ("llama3", '{"person": {"name": "tide"}}'),
        ("llama3", "{a, b} and [c]"),
        ("llama3", 'Write {"name": "now", "parameters": {}} to call it.'),
    ],
)
def test_what_is_no_call_is_text(format, text):
    check(format, text, content=text)


@pytest.mark.parametrize("spelling", [name for name in NO_HEADERS if name != "llama3"])
def test_a_call_may_follow_an_opener_that_came_to_nothing(spelling):
    call = calls_text(spelling, TIDE).lstrip("\n")
    opener = call[: call.index("tide")]
    for end in {opener.find(">") + 1, opener.find("]") + 1} - {0}:
        check(spelling, f"a {opener[:end]}, b{call}", TIDE, content=f"a {opener[:end]}, b")


def test_text_after_a_harmony_calls_arguments_is_no_header():
    text = " to=functions.tide<|channel|>commentary<|message|>{}"
    check("harmony", " to=functions.now<|message|>{}" + text, NOW, content=text)


def test_a_second_name_that_is_no_other_tool_leaves_the_call_whole():
    output = '<tool_call>{"name": "now", "arguments": {}, "name": %s}</tool_call>'
    check("hermes", output % '"now"', NOW)
    check("hermes", output % '"Ann"', NOW, content='"name": "Ann"')
    check("hermes", output % "7", NOW, content='"name": 7')


def test_an_id_is_markup_unless_it_cannot_be_one():
    output = '<tool_call>{"name": "now", "arguments": {}, "id": %s}</tool_call>'
    for id in ('"a"', "7", "null"):
        check("hermes", output % id, NOW)
    check("hermes", output % '["Go on"]', NOW, content='"id": ["Go on"]')


def test_other_members_of_an_envelope_are_content_unless_it_is_cut():
    output = '<tool_call>{"name": "tide", "why": [1], "arguments": {"days": 2'
    check("hermes", output + "}}", ("tide", {"days": 2}), content='"why": [1]')
    check("hermes", output, Broken("tide", '{"days": 2'), finish="length")
    output = '<tool_call>{"name": "now", "arguments": {}, "why": "a'
    check("hermes", output, NOW, content='"why": "a', finish="length")


@pytest.mark.parametrize("spelling", THINKERS)
def test_a_call_inside_reasoning_is_a_draft_if_reasoning_goes_on(spelling):
    opener, closer = THINKING[SPELLINGS[spelling].format]
    draft = "Maybe" + calls_text(spelling, TIDE, NOW)
    check(spelling, f"{opener}{draft}\nNo.{closer}Ok.", reasoning=draft + "\nNo.", content="Ok.")
    check(spelling, f"{opener}{draft}\n{closer}Ok.", reasoning=draft, content="Ok.")
    check(spelling, f"{opener}{draft}{closer}{calls_text(spelling, NOW)}", NOW, reasoning=draft)
    check(spelling, f"{opener}{draft} No.", reasoning=draft + " No.")


@pytest.mark.parametrize("finish", ["length", "abort"])
@pytest.mark.parametrize("spelling", THINKERS)
def test_a_call_inside_reasoning_is_a_draft_if_the_output_is_cut(spelling, finish):
    opener, _ = THINKING[SPELLINGS[spelling].format]
    draft = "Maybe" + calls_text(spelling, TIDE)
    for text in draft, draft[: draft.index("est")]:
        check(spelling, opener + text, reasoning=text, finish=finish)


@pytest.mark.parametrize("spelling", THINKERS)
def test_a_call_inside_reasoning_is_a_call_if_the_turn_ends_there(spelling):
    format = SPELLINGS[spelling].format
    opener, _ = THINKING[format]
    calls = calls_text(spelling, TIDE, NOW)
    for end in "", "\n" + ENDS[format][-1]:
        check(spelling, f"{opener}Hm.{calls}{end}", TIDE, NOW, reasoning="Hm.")
    draft = f"Maybe{calls_text(spelling, NOW)} No."
    check(spelling, opener + draft + calls, TIDE, NOW, reasoning=draft)


@pytest.mark.parametrize("format", ["hermes", "qwen3_xml", "glm", "mistral", "gemma4"])
def test_the_closer_ends_a_draft_that_is_left_open(format):
    opener, closer = THINKING[format]
    draft = calls_text(format, TIDE).lstrip("\n")
    for end in draft.index("tide") + 2, draft.index("est"), draft.index("2"):
        text = draft[:end].rstrip("\n")
        check(format, f"{opener}{text}{closer}Ok.", reasoning=text, content="Ok.")


@pytest.mark.parametrize("finish", ["length", "abort"])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_call_that_is_cut_anywhere_stays_open_and_out_of_the_content(spelling, finish):
    model = SPELLINGS[spelling]
    vocab, encode = stand_in(model.format, "special" if finish == "length" else "absent")
    content = "" if model.one_call or model.format == "gemma4" else "Ok."
    output = model.write(Message("", content, [TIDE])).removesuffix(ENDS[model.format][-1])
    ids, prompt, seen = encode(output), encode(model.prompt), set()
    options = {"format": model.format, "tools": TOOLS}
    (whole,) = detok.parse(vocab, ids, prompt, finish_reason="stop", **options).tool_calls
    for end in [n for n in range(len(ids) + 1) if "\ufffd" not in vocab.decode(ids[:n])]:
        message = detok.parse(vocab, ids[:end], prompt, finish_reason=finish, **options)
        assert message.finish_reason == finish
        assert message.tool_calls or not seen
        for call in message.tool_calls:
            seen.add(call.whole)
            assert (message.content, call.name) == (content, "tide")
            assert call.whole == is_object(call.arguments) == (call.arguments == whole.arguments)
            assert call.arguments  # a client takes none for {}
    assert seen == {False, True}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_max_tokens_cuts_a_call_as_the_engine_would(spelling):
    model = SPELLINGS[spelling]
    vocab, encode = stand_in(model.format)
    calls = [TIDE] if model.one_call else [NOW, TIDE]
    output = model.write(Message(calls=calls))
    count = len(encode(output[: output.index("est")]))
    options = {"format": model.format, "tools": TOOLS, "max_tokens": count}
    message = detok.parse(vocab, encode(output), encode(model.prompt), "stop", **options)
    *first, last = message.tool_calls
    assert message.finish_reason == "length"
    assert [call.whole for call in first] == [True] * (len(calls) - 1)
    assert (last.arguments.replace(" ", ""), last.whole) == ('{"port":"Br', False)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_name_and_a_string_go_out_as_they_come(spelling):
    model = SPELLINGS[spelling]
    vocab, encode = stand_in(model.format)
    output = model.write(Message(calls=[TIDE]))
    request = detok.Detokenizer(vocab, encode(model.prompt), format=model.format, tools=TOOLS)
    assert ("tool_name", 0, "tide") in request.update_parts(encode(output[: output.index("Br")]))
    assert request.section == "tool_call"
    request.update_parts(b"B")
    for letter in "rest":
        assert request.update_parts(ord(letter)) == [("tool_arguments", 0, letter)]


def test_a_call_has_the_id_that_the_model_wrote_before_its_arguments():
    def ids(format, output):
        return [call.id for call in read(format, output).tool_calls]

    kimi = calls_text("kimi_k2", ("a.b", {})).replace(":0", ":17")
    assert_is(read("kimi_k2", kimi), Message(calls=[("a.b", {})]))
    assert ids("kimi_k2", kimi) == ["functions.a.b:17"]
    output = "[TOOL_CALLS]now[CALL_ID]abc123XYZ[ARGS]{}[TOOL_CALLS]now[ARGS]{}"
    assert ids("mistral", output) == ["abc123XYZ", None]
    output = '[TOOL_CALLS][{"id": "a", "name": "now"}, {"name": "now", "arguments": {}, "id": "b"}]'
    assert ids("mistral", output) == ["a", None]
