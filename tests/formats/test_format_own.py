"""`Format` as a user meets it: making one, storing it, and reading output in it."""

import copy
import json
import pickle

import pytest
from both_kernels import KERNELS
from formats.any_format import formats, messages_for, vocabulary, write
from formats.model_output import ENDS, SPELLINGS, Message, message_of
from formats.outcomes import BYTES, NOW, TIDE, TOOLS, assert_is, read_ids
from formats.stand_ins import stand_in
from hypothesis import given
from hypothesis import strategies as st

import detok

FIELDS = {
    "reasoning": "<think>$text</think>",
    "content": "<answer>$text</answer>",
    "calls": "<ops>$calls</ops>",
    "call": '<op kind="$name">$arguments</op>',
    "argument": '<slot key="$key">$value</slot>',
    "end": "<|done|>",
}
TAGGED = detok.Format(**FIELDS)
LISTED = detok.Format(
    calls="<|plan|>[$calls]<|/plan|>", call='{"n": $skip, "tool": "$name", "input": $json}'
)
PYTHON = detok.Format(calls="<|py|>[$calls]<|/py|>", call="$name($keywords)")
OPS = (
    '<ops><op kind="tide"><slot key="port">Brest</slot><slot key="days">2</slot></op>'
    '<op kind="now"></op></ops>'
)


def check(format, output, *calls, reasoning="", content="", prompt="", tools=TOOLS):
    for setting in ("added", "table"), ("added", "window"), ("absent", "table"):
        vocab, encode = vocabulary(format, *setting)
        message = read_ids(vocab, encode(output), encode(prompt), format=format, tools=tools)
        assert_is(message, Message(reasoning, content, calls))
    return message


def test_wrappers_and_tagged_values():
    output = f"<think>Hm.</think><answer>Ok.</answer>{OPS}<|done|>more"
    check(TAGGED, output, TIDE, NOW, reasoning="Hm.", content="Ok.")


def test_text_outside_every_wrapper_is_content():
    check(TAGGED, f"Ok.{OPS}", TIDE, NOW, content="Ok.")


def test_white_space_in_a_spelling_matches_any_or_none():
    spaced = OPS.replace("op kind", "op \n kind").replace("slot key", "slotkey")
    check(TAGGED, spaced.replace("><", "> ,\n<").replace('"now"> ,', '"now">'), TIDE, NOW)


def test_beside_a_value_only_the_spellings_own_white_space_is_markup():
    format = detok.Format(call="<f $name>$arguments</f>", argument="<p $key>\n$value\n</p>")
    check(format, "<f tide><p port>\n\n a \n\n</p></f>", ("tide", {"port": "\n a \n"}))
    check(TAGGED, OPS.replace("Brest", "\na\n"), ("tide", {"port": "\na\n", "days": 2}), NOW)


def test_the_members_of_an_envelope_come_in_any_order():
    first = '{"input": {"port": "Brest", "days": 2}, "n": 0, "tool": "tide"}'
    check(LISTED, f'<|plan|>[{first},\n{{"tool":"now","input":{{}},"n":1}}]<|/plan|>', TIDE, NOW)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (r"'a\'b\n\x41\u00e9\\'", "a'b\nAé\\"),
        ('"a), b=\'"', "a), b='"),
        ("'''a\n'b'\n'''", "a\n'b'\n"),
        ("-1.5e3", -1500.0),
        ("[True, None, (1, 2), {'k': false},]", [True, None, [1, 2], {"k": False}]),
    ],
)
def test_keywords_are_python(text, value):
    check(
        PYTHON,
        f"<|py|>[tide(a={text}, days=2), now()]<|/py|>",
        ("tide", {"a": value, "days": 2}),
        NOW,
    )


@pytest.mark.parametrize(
    "text", ["'Brest'", "days=1 + 1", "days=f(2)", "days=", "**more", "days=[1"]
)
def test_what_is_no_keyword_and_literal_makes_no_whole_call(text):
    output = f"<|py|>[tide({text})]<|/py|>".encode()
    message = read_ids(BYTES, output, format=PYTHON, tools=TOOLS)
    assert not any(call.whole for call in message.tool_calls)


def test_a_field_may_have_several_spellings():
    format = detok.Format(reasoning=["<a>$text</a>", "<b>$text</b>"])
    assert format.reasoning == ("<a>$text</a>", "<b>$text</b>") and format.call == ()
    for tag in "ab":
        check(format, f"<{tag}>Hm.</{tag}>Ok.", reasoning="Hm.", content="Ok.")


def test_a_call_may_have_an_id_and_a_spelling_a_dollar():
    format = detok.Format(call="<$$ $name #$id>$json</$$>")
    assert check(format, "<$ now #a1>{}</$>", NOW).tool_calls[0].id == "a1"


@pytest.mark.parametrize(
    "fields",
    [
        {"call": "```tool\n$name\n$json\n```"},
        {"call": "Action: $name\nAction Input: $json"},
        {"call": "@@run $id:$name|$json @@end"},
        {"call": '{{run}}{"name": "$name", "arguments": $json}{{/run}}'},
        {
            "calls": "◁a▷$calls◁/a▷",
            "call": "<m>$name\n$arguments</m>",
            "argument": "«$key: $value»",
        },
    ],
    ids=lambda fields: fields["call"],
)
def test_markup_need_not_be_tags(fields):
    format, calls = detok.Format(**fields), [TIDE, ("tide", {"note": '{"a": 1}'}), NOW]
    check(format, write(format, Message("", "Ok.", calls)), *calls, content="Ok.")


def test_a_format_is_a_frozen_value():
    same = detok.Format(**{name: [spelling] for name, spelling in FIELDS.items()})
    assert same == TAGGED != PYTHON and hash(same) == hash(TAGGED)
    assert pickle.loads(pickle.dumps(TAGGED)) == copy.deepcopy(TAGGED) == TAGGED
    assert eval(repr(TAGGED), {"Format": detok.Format}) == TAGGED
    with pytest.raises(AttributeError):
        TAGGED.end = ("<|other|>",)


@pytest.mark.parametrize("name", ENDS)
def test_a_built_in_format_is_data_like_any_other(name):
    format, model = detok.Format.from_json(detok.FORMATS[name].to_json()), SPELLINGS[name]
    assert format == detok.FORMATS[name]
    vocab, encode = stand_in(name)
    ids, prompt = encode(model.write(Message("Hm.", "", [TIDE]))), encode(model.prompt)
    by_name = detok.parse(vocab, ids, prompt, format=name, tools=TOOLS)
    assert detok.parse(vocab, ids, prompt, format=format, tools=TOOLS) == by_name


def test_a_format_with_no_calls_reads_only_reasoning():
    call = '<tool_call>{"name": "now", "arguments": {}}</tool_call>'
    check(detok.FORMATS["think"], f"<think>\nHm.\n</think>{call}", reasoning="Hm.", content=call)


def test_the_built_in_formats_are_read_only():
    with pytest.raises(TypeError):
        detok.FORMATS["mine"] = TAGGED


def test_json_has_the_fields_by_name():
    assert detok.Format.from_json(json.dumps(FIELDS)) == TAGGED
    assert json.loads(TAGGED.to_json()).keys() == FIELDS.keys()


@pytest.mark.parametrize(
    ("text", "words"),
    [("{", "line 1"), ("[]", "object"), ('{"cal": "$name"}', "cal"), ('{"end": 7}', "end")],
)
def test_bad_json_is_refused(text, words):
    with pytest.raises(ValueError, match=words):
        detok.Format.from_json(text)


CALL = "<f $name>$arguments</f>"


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"reasoning": "<think></think>"}, "reasoning"),
        ({"reasoning": "$text"}, "reasoning"),
        ({"reasoning": "<a>$text<b>$text</a>"}, "reasoning"),
        ({"reasoning": "<a>$txt</a>"}, "reasoning"),
        ({"reasoning": ""}, "reasoning"),
        ({"content": "<a>$name</a>"}, "content"),
        ({"reasoning": "<a>$text</a>", "content": "<a>$text</a>"}, "reasoning|content"),
        ({"calls": "<ops>$calls</ops>"}, "call"),
        ({"calls": "<ops></ops>", "call": "<f $name>$json</f>"}, "calls"),
        ({"call": "<f>$json</f>"}, "call"),
        ({"call": "<f>$name$id $json</f>"}, "call"),
        ({"call": "<f $name>$json $keywords</f>"}, "call"),
        ({"call": CALL}, "argument"),
        ({"argument": "<p $key>$value</p>"}, "argument"),
        ({"call": CALL, "argument": "<p>$value</p>"}, "argument"),
        ({"call": CALL, "argument": "<p $key></p>"}, "argument"),
        ({"call": CALL, "argument": "<p>$key$value</p>"}, "argument"),
        ({"call": "<f " + "a" * 5000 + " $name>$json</f>"}, "call"),
        ({"end": ""}, "end"),
    ],
    ids=lambda value: repr(value)[:70],
)
def test_a_format_that_cannot_work_is_refused_and_the_error_names_the_field(fields, field):
    with pytest.raises(ValueError, match=field):
        detok.Format(**fields)


@pytest.mark.parametrize("spelling", [7, b"<a>$text</a>", [None], {"<a>$text</a>": 1}], ids=repr)
def test_a_spelling_must_be_a_string(spelling):
    with pytest.raises(TypeError, match="reasoning"):
        detok.Format(reasoning=spelling)


def test_a_request_resumes_with_an_equal_format_only():
    request = detok.Detokenizer(BYTES, format=TAGGED, tools=TOOLS)
    parts = request.update_parts(OPS[:42].encode())
    options = {"resume": request.state(), "tools": TOOLS}
    moved = detok.Detokenizer(BYTES, format=detok.Format(**FIELDS), **options)
    assert message_of(parts + moved.update_parts(OPS[42:].encode(), "stop")).calls == [TIDE, NOW]
    with pytest.raises(ValueError, match="option"):
        detok.Detokenizer(BYTES, format=PYTHON, **options)


@given(
    format=formats(),
    tokens=st.sampled_from(["special", "added", "absent"]),
    kernel=st.sampled_from(KERNELS),
    data=st.data(),
)
def test_a_random_format_reads_back_random_messages(format, tokens, kernel, data):
    assert detok.Format.from_json(format.to_json()) == format
    message = data.draw(messages_for(format))
    vocab, encode = vocabulary(format, tokens, kernel)
    ids = encode(write(format, message))
    moves = len(ids) % 8 == 0  # it is slow, so only some do
    parsed = read_ids(vocab, ids, (), "length", moves, format=format, tools=message.tools)
    assert_is(parsed, message)
    assert parsed.finish_reason == "stop"


def test_a_value_that_begins_like_an_argument_does_not_take_in_the_next():
    mine = detok.Format(call='<op kind="$name">$arguments</op>', argument="- $key: «$value»")
    output = '<op kind="tide">- port: «- k: v»- days: «2»</op>'
    (call,) = detok.parse(detok.TEXT, output, "", "stop", format=mine, tools=TOOLS).tool_calls
    assert call.whole and call.arguments == '{"port": "- k: v", "days": 2}'
