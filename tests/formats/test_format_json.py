"""Rule 6: arguments that the model writes as JSON, and Gemma's kind of JSON."""

import pytest
from formats.model_output import ENDS, SPELLINGS, TOKENS, Message
from formats.outcomes import NOW, TIDE, Broken, calls_text, check, read

ENVELOPES = ["hermes", "mistral-v3", "llama3"]
NAMED = ["deepseek_v3", "deepseek_v31", "kimi_k2", "mistral", "harmony"]
each_spelling = pytest.mark.parametrize("spelling", ENVELOPES + NAMED)


def with_arguments(spelling, text, *more, cut=False):
    """An output whose first call has that text for its arguments."""
    output = SPELLINGS[spelling].write(Message(calls=[("tide", {"@": 0}), *more]))
    before, after = output.split('{"@": 0}')
    return before + text + ("" if cut else after)


def only_call(spelling, output, **options):
    message = read(spelling, output, prompt=SPELLINGS[spelling].prompt, **options)
    (call,) = message.tool_calls
    assert (message.reasoning, message.content, call.name) == ("", "", "tide")
    return call.arguments, call.whole


@each_spelling
def test_json_passes_as_the_model_wrote_it(spelling):
    for text in [
        '{ "a" :[1.50, -0, 1E+2,true , null],\n\n\t"b":{ }\r\n}',
        r'{"a": "\u00e9\ud83e\udd89 \/ \b\f\n\r\t \\", "\"": "}]\\\"{"}',
        '{"a": 1, "a": 2, "name": "now", "arguments": {"name": 3}}',
        '{"a": "\x7f\u2028潮", "b": 123456789012345678901234567890}',
    ]:
        assert only_call(spelling, with_arguments(spelling, text)) == (text, True)


@each_spelling
def test_raw_control_characters_are_escaped(spelling):
    text = "".join(map(chr, range(32))) + "\n\n"
    output = with_arguments(spelling, f'{{"{text}": "{text}"}}')
    check(spelling, output, ("tide", {text: text}), prompt=SPELLINGS[spelling].prompt)


@each_spelling
def test_a_marker_inside_a_string_is_text(spelling):
    markers = [*TOKENS[SPELLINGS[spelling].format], "```", "```json"]
    text = '{"a": "' + "".join(markers) + '", "' + r"\"".join(markers) + '": 1}'
    assert only_call(spelling, with_arguments(spelling, text)) == (text, True)


@each_spelling
@pytest.mark.parametrize("text", ["null", '""', '" "', '"{}"', " {}", "\n{}\n"])
def test_blank_or_null_arguments_are_an_empty_object(spelling, text):
    assert only_call(spelling, with_arguments(spelling, text)) == ("{}", True)


@pytest.mark.parametrize("text", ["", " \n"])
@pytest.mark.parametrize("spelling", NAMED)
def test_missing_arguments_are_an_empty_object(spelling, text):
    assert only_call(spelling, with_arguments(spelling, text)) == ("{}", True)
    output = with_arguments(spelling, text, TIDE)
    check(spelling, output, ("tide", {}), TIDE, prompt=SPELLINGS[spelling].prompt)


@each_spelling
def test_a_string_that_holds_an_object_is_that_object(spelling):
    output = with_arguments(spelling, r'" {\"a\": \"b\\n\\\"\u00e9\ud83e\udd89\",\n\"c\": [1]}"')
    call = ("tide", {"a": 'b\n"é🦉', "c": [1]})
    check(spelling, output, call, prompt=SPELLINGS[spelling].prompt)


@each_spelling
@pytest.mark.parametrize(
    "text",
    [
        *('{"a": 1,}', '{"a" 1}', "{a: 1}", "{'a': 1}", '{"a": 1 "b": 2}', '{"a": [1,]}', "{,}"),
        *('{"a": 01}', '{"a": 1.}', '{"a": -}', '{"a": 1e}', '{"a": .5}', '{"a": +1}'),
        *('{"a": tru}', '{"a": True}', '{"a": NaN}', '{"a": nulll}', '{"a"}', '{"a":}'),
        *(r'{"a": "\x"}', r'{"a": "\u12"}', "[1]", '"Brest"', "7", "true"),
    ],
)
def test_malformed_json_is_sent_as_it_is_and_is_not_whole(spelling, text):
    output = with_arguments(spelling, text)
    assert only_call(spelling, output, settings=[("special", "table")]) == (text, False)


@pytest.mark.parametrize("spelling", [name for name in ENVELOPES + NAMED if name != "llama3"])
def test_a_malformed_call_does_not_spoil_the_next(spelling):
    output = with_arguments(spelling, '{"a": 1,}', NOW)
    check(spelling, output, Broken("tide", '{"a": 1,}'), NOW, prompt=SPELLINGS[spelling].prompt)


@pytest.mark.parametrize("spelling", NAMED)
def test_the_closer_ends_json_that_is_still_open(spelling):
    output = with_arguments(spelling, '{"a": [1', NOW)
    check(spelling, output, Broken("tide", '{"a": [1'), NOW, prompt=SPELLINGS[spelling].prompt)


@each_spelling
@pytest.mark.parametrize("text", ["{", '{"a": [1', '{"a": "b', '{"a": "b\\'])
def test_json_that_is_open_when_the_turn_ends_is_not_whole(spelling, text):
    output = with_arguments(spelling, text, cut=True) + ENDS[SPELLINGS[spelling].format][-1]
    assert only_call(spelling, output) == (text, False)


@pytest.mark.parametrize("spelling", NAMED)
def test_arguments_end_with_the_first_value(spelling):
    output = with_arguments(spelling, '{"a": 1}{"b": 2}')
    message = read(spelling, output, prompt=SPELLINGS[spelling].prompt)
    assert [(call.arguments, call.whole) for call in message.tool_calls] == [('{"a": 1}', True)]
    assert '{"b": 2}' in message.content


def test_an_envelope_that_lacks_its_last_brace_has_whole_arguments():
    check("hermes", '<tool_call>{"name": "now", "arguments": {}\n</tool_call>', NOW)


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        ("a:None,b:null,c:true,d:-1.5e-07", {"a": None, "b": None, "c": True, "d": -1.5e-07}),
        ("a b:{c-d:[],e.f:{}},潮:[[1,2],[]]", {"a b": {"c-d": [], "e.f": {}}, "潮": [[1, 2], []]}),
        ('a:<|"|>\n"\\n,b:{}\n<|"|>,c:<|"|><|"|>', {"a": '\n"\\n,b:{}\n', "c": ""}),
        ('a:[<|"|>}<tool_call|><|"|>,{b:<|"|>]<|"|>}]', {"a": ["}<tool_call|>", {"b": "]"}]}),
        ('a"b\\:1', {'a"b\\': 1}),
        ('"a": "b\\n", c: "d,}"', {"a": "b\n", "c": "d,}"}),
        ("true:1,7:2", {"true": 1, "7": 2}),
    ],
)
def test_gemma_arguments_become_json(text, arguments):
    check("gemma4", f"<|tool_call>call:tide{{{text}}}<tool_call|>", ("tide", arguments))


@pytest.mark.parametrize("text", ["{a:1", '{a:<|"|>b', "{a:[1}", "{a}"])
def test_malformed_gemma_arguments_are_not_whole(text):
    assert not only_call("gemma4", f"<|tool_call>call:tide{text}<turn|>")[1]


def test_a_malformed_gemma_call_does_not_spoil_the_next():
    message = read("gemma4", "<|tool_call>call:tide{a:[1<tool_call|>" + calls_text("gemma4", NOW))
    assert [(call.name, call.whole) for call in message.tool_calls] == [
        ("tide", False),
        ("now", True),
    ]


def test_an_envelope_may_lie_under_function():
    inner = '{"name": "tide", "arguments": {"port": "Oban"}}'
    output = f'<tool_call>{{"type": "function", "function": {inner}}}</tool_call>'
    check("hermes", output, ("tide", {"port": "Oban"}))
