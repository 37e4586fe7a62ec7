"""Faults at the edges of what the machine reads: long tags, brackets, scouts and long waits."""

import pytest
from formats.outcomes import TOOLS, copied, moved, read, stream
from formats.stand_ins import stand_in

import detok

NOW = "<tool_call>\n<function=now>\n</function>\n"


def told(format, output):
    message = read(format, output)
    return message.content, [(call.arguments, call.whole) for call in message.tool_calls]


@pytest.mark.parametrize(
    "words", ["日" * 30, "é" * 5, " is how it ends, as you know by now, I say"]
)
@pytest.mark.parametrize("tag", ["</tool_", "</tool_c", "</funct"])
def test_a_tag_with_no_end_takes_no_words_and_cuts_no_character(tag, words):
    content, _ = told("qwen3_xml", f"{NOW}{tag}{words}\n.")
    assert content.removeprefix(tag).lstrip() == f"{words}\n.".lstrip()


@pytest.mark.parametrize(
    ("closer", "call"),
    [
        ("\n</parameter]", ('{"port": "a"}', True)),
        (" </param ends it\n</parameter>", ('{"port": "a </param ends it"}', True)),
        (" </param ends it", ('{"port": "a </param ends it"', False)),
    ],
)
def test_words_after_the_start_of_a_closer_stay_in_the_value(closer, call):
    output = f"<tool_call><function=tide><parameter=port>\na{closer}\n</function></tool_call>"
    assert told("qwen3_xml", output) == ("", [call])


@pytest.mark.parametrize("words", ["<tool_ a {", "<tool_a"])
def test_words_that_begin_as_an_opener_does_are_content_before_a_call(words):
    call = "<tool_calls>\n<tool_call>now<tool_sep>\n</tool_call>\n</tool_calls>"
    message = detok.parse(detok.TEXT, words + call, None, "stop", format="hunyuan", tools=TOOLS)
    assert message.content == words and [call.name for call in message.tool_calls] == ["now"]


@pytest.mark.parametrize(
    ("literal", "as_json"),
    [
        ("([1],)", "[[1]]"),
        ("(1, (2, 3), ())", "[1, [2, 3], []]"),
        ("([1])", None),
        ("((1, 2))", None),
        ("({'a': 1, 'b': 2})", None),
    ],
)
def test_parentheses_make_a_list_only_with_a_comma_of_their_own(literal, as_json):
    (call,) = read("lfm2", f"<|tool_call_start|>[tide(a={literal})]<|tool_call_end|>").tool_calls
    assert (call.arguments if call.whole else None) == (as_json and f'{{"a": {as_json}}}')


def test_a_second_name_after_the_arguments_leaves_two_readings():
    output = '<tool_call>{"name": "tide", "arguments": {}, "name": "now"}</tool_call>'
    assert told("hermes", output)[1] == [("{}", False)]


def test_a_key_that_may_hold_all_the_arguments_hides_no_later_one():
    values = '<parameter=input>\n{"port": "a"}\n</parameter>\nHm\n<parameter=days>\n2\n</parameter>'
    content, [(arguments, _)] = told("qwen3_xml", f"<tool_call><function=tide>{values}</function>")
    assert content == "Hm" and arguments.startswith('{"input": ') and '"days": 2' in arguments


@pytest.mark.parametrize("between", [None, copied, moved])
@pytest.mark.parametrize("start", ["<think>Hm<tool_call>", "Ok.\n"])
def test_a_call_that_waits_keeps_its_special_tokens(start, between):
    vocab, encode = stand_in("hermes", "special", "table", "<|x|>")
    ids = encode(start + '{"name": "tide", "arguments": {"port": "a<|x|>b"}}')
    options = {"format": "hermes", "tools": TOOLS}
    parts, *_ = stream(vocab, [], [[id] for id in ids], "stop", options, between)
    assert parts[-1] == ("tool_arguments", 0, '{"port": "a<|x|>b"}')


def test_a_moved_request_knows_which_closer_ends_its_thought():
    format = detok.Format(reasoning=["<a>$text</a>", "<b>$text</b>"], header="<m>")
    parts, *_ = stream(detok.TEXT, "", [*"<a>x</b>y</a>z"], "stop", {"format": format}, moved)
    assert parts == [("reasoning", 0, "x</b>y"), ("content", 0, "z")]


@pytest.mark.parametrize("end", ["c:d}<tool_call|>", 'c:<|"|>d<|"|>}<tool_call|>'])
def test_strings_with_no_quotes_look_for_one_only_once(end):
    output = "<|tool_call>call:tide{" + "a:b," * 250_000 + end  # minutes, if each looked again
    message = detok.parse(detok.TEXT, output, None, "stop", format="gemma4", tools=TOOLS)
    assert message.tool_calls[0].arguments.count('"a":"b"') == 250_000


def test_a_json_value_may_have_brackets_in_its_string():
    format = detok.Format(call="<op>$name\n$arguments</op>", argument="<p>$key: $json</p>")
    output = '<op>tide\n<p>port: "a > </b>"</p></op>'
    (call,) = detok.parse(detok.TEXT, output, None, "stop", format=format, tools=TOOLS).tool_calls
    assert call.whole and call.arguments == '{"port": "a > </b>"}'


def test_a_brace_after_a_quoted_opener_cuts_no_whole_value_short():
    value = "a </tool_call><tool_call>{' z"
    output = f"<tool_call><function=tide><parameter=port>\n{value}\n</parameter></function>"
    _, [(arguments, is_whole)] = told("qwen3_xml", output)
    assert value in arguments or not is_whole


@pytest.mark.parametrize(
    ("format", "output"),
    [
        (
            "minimax_m2",
            '<minimax:tool_call><invoke name="tide"><parameter name="note">a</parameter>'
            '<parameter name="days">2</parameter><prameter name="port">Oban</parameter></invoke>',
        ),
        ("minimax_m3", '§<tool_call>\n§<invoke name="now">§<invoke>\n§</tool_call>'),
    ],
)
def test_a_misspelled_tag_is_not_taken_for_an_argument(format, output):
    _, [(arguments, is_whole)] = told(format, output.replace("§", "]<]minimax[>["))
    assert not is_whole or not ("<" in arguments or "invoke" in arguments)


def test_an_opener_inside_cdata_does_not_take_its_closer():
    output = '<function name="tide"><param name="port"><![CDATA[ <param!]]></param></function>'
    assert told("minicpm5", output) == ("", [('{"port": " <param!"}', True)])


def test_a_moved_request_gives_up_a_call_with_no_opener_at_the_same_place():
    vocab, encode = stand_in("gemma4")
    ids = encode('call:tide{note:<|"|>a<|"|>b}<|tool_call>call:now{}<tool_call|>')
    options = {"format": "gemma4", "tools": TOOLS}
    parts, *_ = stream(vocab, [], [[id] for id in ids], "stop", options, moved)
    assert ("tool_name", 0, "now") in parts


def test_a_python_string_keeps_the_backslash_before_a_slash():
    output = r"<|tool_call_start|>[tide(port='s/a\/b/')]<|tool_call_end|>"
    assert told("lfm2", output) == ("", [(r'{"port": "s/a\\/b/"}', True)])


def test_an_item_with_no_opener_is_refused():
    with pytest.raises(ValueError, match=r"item .* needs markup just before"):
        detok.Format(call="<f $name>$arguments</f>", argument="<$key>$value</$key>", item="$value;")


def test_a_name_of_white_space_makes_no_call():
    output = "<tool_call><function=\xa0></function></tool_call>"
    assert told("qwen3_xml", output) == (output, [])
