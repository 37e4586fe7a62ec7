"""Rule 7: a tagged value's type, and where the value ends."""

import json
import re

import pytest
from formats.model_output import ENDS, SPELLINGS, TOKENS, Message, tool
from formats.outcomes import NOW, STRING, TOOLS, assert_is, calls_text, check, read, read_ids
from formats.stand_ins import stand_in

import detok

BY_SCHEMA = ["qwen3_xml", "seed_oss", "glm", "glm-4.5", "minimax_m2"]
TAGGED = [*BY_SCHEMA, "deepseek_dsml", "deepseek_dsml-v4"]
INTEGER, NUMBER, BOOLEAN, NULL, ARRAY, OBJECT = (
    {"type": kind} for kind in ["integer", "number", "boolean", "null", "array", "object"]
)
DEFINITIONS = {
    "$defs": {
        "Days": INTEGER,
        "Alias": {"$ref": "#/$defs/Days"},
        "a/b~c d": BOOLEAN,
        "Tree": {"type": "object", "properties": {"left": {"$ref": "#/$defs/Tree"}}},
        "Loop": {"$ref": "#/$defs/Loop"},
        "Knot": {"anyOf": [{"$ref": "#/$defs/Knot"}, {"$ref": "#/$defs/Knot"}]},
    },
    "definitions": {"Old": ARRAY},
}
ONE = [("special", "table")]

VALUES = [
    *[(STRING, text, text) for text in ["2", "null", "None", "true", '"a"', "[1]", " a ", ""]],
    *[(INTEGER, "2", 2), (INTEGER, " -2\n", -2), (INTEGER, "1" + "0" * 30, 10**30)],
    *[(NUMBER, "2", 2), (NUMBER, "2.5", 2.5), (NUMBER, "1e-07", 1e-07), (INTEGER, "2.0", 2.0)],
    *[(BOOLEAN, "true", True), (BOOLEAN, "False", False), (NULL, "None", None)],
    (ARRAY, '[1, "a", null]', [1, "a", None]),
    (
        ARRAY,
        "[True, None, 'a\\'\\x00', \"b\", (1, 2), -1.5,]",
        [True, None, "a'\0", "b", [1, 2], -1.5],
    ),
    (ARRAY, '[\n  "a\nb"\n]', ["a\nb"]),
    (OBJECT, "{'a': {'b': '潮'}}", {"a": {"b": "潮"}}),
    (OBJECT, "{}", {}),
    # What does not fit is a string.
    *[(INTEGER, text, text) for text in ["two", "2.5", "true", "[2]", "007", "2 3", "", " x "]],
    *[(NUMBER, text, text) for text in ["NaN", "Infinity", "1j", "1 + 1", "null"]],
    *[(BOOLEAN, text, text) for text in ["1", "yes"]],
    *[(ARRAY, text, text) for text in ["{}", "a, b"]],
    (OBJECT, "[]", "[]"),
    *[({}, text, text) for text in ["[1", "[b'a']", "[{1}]", "[f(1)]", "[NaN]"]],
    *[({}, text, text) for text in ['{"a": 1} x', "{1, 2}", "{(1, 2): 3}"]],
    # The ways to declare a type.
    ({"type": ["integer", "null"]}, "2", 2),
    ({"type": ["integer", "null"]}, "None", None),
    *[({"type": name}, "2", 2) for name in ["int", "Float", "INTEGER", ["whole", "integer"]]],
    *[({"type": "bool"}, "true", True), ({"type": "str"}, "[]", "[]")],
    *[({"type": "list"}, "[]", []), ({"type": "Dict"}, "{}", {})],
    *[(INTEGER | {word: 7}, "2", 2) for word in ["$ref", "enum", "anyOf", "allOf"]],
    ({"type": "integer", "nullable": True}, "null", None),
    ({"anyOf": [INTEGER, ARRAY]}, "[2]", [2]),
    ({"oneOf": [BOOLEAN, {"anyOf": [NULL, NUMBER]}]}, "2.5", 2.5),
    ({"allOf": [{"description": "d"}, INTEGER]}, "2", 2),
    ({"allOf": [{"type": ["string", "integer"]}, STRING]}, "2", "2"),
    ({"enum": [1, 2]}, "2", 2),
    ({"enum": ["1", "2"]}, "2", "2"),
    ({"enum": [True, None]}, "True", True),
    ({"const": 2}, "2", 2),
    ({"$ref": "#/$defs/Alias"}, "2", 2),
    ({"$ref": "#/$defs/a~1b~0c%20d"}, "true", True),
    ({"$ref": "#/definitions/Old"}, "[]", []),
    ({"$ref": "#"}, "{}", {}),
    ({"anyOf": [{"$ref": "#/$defs/Tree"}, NULL]}, '{"left": {}}', {"left": {}}),
    ({"anyOf": [STRING, INTEGER]}, "2", 2),
    ({"anyOf": [STRING, INTEGER]}, "two", "two"),
    ({"anyOf": [STRING, ARRAY]}, '["a"]', ["a"]),
    # A string that may be null.
    *[({"anyOf": [{}, NULL]}, *pair) for pair in [("null", None), ("2", "2"), ("[1]", [1])]],
    *[({"type": ["string", "null"]}, text, None) for text in ["null", "None"]],
    *[
        ({"anyOf": [STRING, NULL]}, text, text)
        for text in ["nul", "nulls", " null", "None ", "NULL", "none", "2", "", '"a"']
    ],
    # Schemas that say nothing, or nothing that can be read.
    *[
        (schema, "2", "2")
        for schema in [
            *({}, True, None, 7, "integer", [INTEGER], {"type": 7}, {"type": [[]]}, {"enum": 7}),
            *({"type": "whole"}, {"anyOf": 7}, {"anyOf": []}, {"allOf": [7]}, {"$ref": 7}),
            *({"$ref": "#/$defs/Loop"}, {"$ref": "#/$defs/Knot"}, {"$ref": "#/$defs/Missing"}),
            *({"$ref": "#/type/0"}, {"$ref": "other.json#/$defs/Days"}),
        ]
    ],
]


def tools_with(parameters):
    return [{"type": "function", "function": {"name": "tide", "parameters": parameters}}]


@pytest.mark.parametrize(("schema", "text", "value"), VALUES, ids=repr)
def test_the_schema_gives_the_type(schema, text, value):
    tools = tools_with({"type": "object", "properties": {"a": schema}, **DEFINITIONS})
    for spelling in BY_SCHEMA:
        output = calls_text(spelling, ("tide", {"a": text}))
        check(spelling, output, ("tide", {"a": value}), tools=tools, settings=ONE)


@pytest.mark.parametrize(
    ("parameters", "value"),
    [
        ({"$ref": "#/$defs/P", "$defs": {"P": {"properties": {"a": INTEGER}}}}, 2),
        ({"allOf": [{"properties": {"b": STRING}}, {"properties": {"a": INTEGER}}]}, 2),
        ({"anyOf": [{"properties": {"b": STRING}}, {"properties": {"a": INTEGER}}]}, 2),
        ({"properties": {"b": INTEGER, "a": {"$ref": "#/properties/b"}}}, 2),
        ({"properties": {"b": {"anyOf": [INTEGER]}, "a": {"$ref": "#/properties/b/anyOf/0"}}}, 2),
        ({"additionalProperties": INTEGER}, 2),
        ({"properties": {"a": STRING}, "additionalProperties": INTEGER}, "2"),
        ({"additionalProperties": True}, "2"),
        *[(odd, "2") for odd in [None, 7, [], {}, {"properties": ["a"]}, {"$ref": "#"}]],
    ],
    ids=repr,
)
def test_where_a_schema_may_keep_its_properties(parameters, value):
    output = calls_text("qwen3_xml", ("tide", {"a": "2"}))
    check("qwen3_xml", output, ("tide", {"a": value}), tools=tools_with(parameters))


@pytest.mark.parametrize("spelling", BY_SCHEMA)
def test_what_is_not_declared_is_a_string(spelling):
    calls = ("tide", {"deck": "2", 'a "b"\\': "[]"}), ("other", {"days": "2"})
    calls = calls[spelling == "minimax_m2" :]  # its keys cannot hold a quote
    check(spelling, calls_text(spelling, *calls), *calls)


def test_a_tool_may_be_listed_as_mcp_does():
    tools = [{"name": "tide", "inputSchema": {"properties": {"days": INTEGER}}}]
    call = ("tide", {"days": 2})
    check("qwen3_xml", calls_text("qwen3_xml", call), call, tools=tools)


def test_a_declared_key_may_be_in_quotes():
    output = calls_text("qwen3_xml", ("tide", {'"days"': 2, '"deck"': "a"}))
    check("qwen3_xml", output, ("tide", {"days": 2, '"deck"': "a"}))


def test_deepseek_says_itself_which_values_are_strings():
    call = ("tide", {"days": "2", "port": 2, "other": [None, {"a": 1.5}]})
    check("deepseek_dsml", calls_text("deepseek_dsml", call), call)
    output = calls_text("deepseek_dsml", ("tide", {"days": 777})).replace("777", "many")
    check("deepseek_dsml", output, ("tide", {"days": "many"}))


@pytest.mark.parametrize("spelling", TAGGED)
def test_a_string_keeps_every_character(spelling):
    controls = "".join(map(chr, range(32)))
    for text in (
        "\n",
        "\n\n a \n\n",
        " ",
        "\r\n",
        controls + '"\\\x7f\u2028🦉',
        "&lt; \\n <![CDATA[",
    ):
        call = ("tide", {"port": text, "note": text})
        check(spelling, calls_text(spelling, call), call)


def tags_of(spelling):
    """What stands before the value of `note`, its closer, and the tags that end the call."""
    text = calls_text(spelling, ("tide", {"port": "@", "note": "@"}))
    _, between, after = text.split("@")
    closer = between[: between.index(">") + 1]
    return between.removeprefix(closer).lstrip("\n"), closer.lstrip("\n"), after[len(closer) :]


@pytest.mark.parametrize("spelling", TAGGED)
def test_a_string_may_quote_the_tags(spelling):
    note, closer, ending = tags_of(spelling)
    for text in [
        *(f"a{closer}.", f"a\n{closer}\nb", f"a{closer}\n<b>"),
        f"a {note.replace('note', 'deck')}b",
        f"a\n{note.replace('note', 'deck')}b",  # not declared
        f"a\n{note.replace('note', 'port')}b",  # given already
        f"a{closer}\n{note[:5]}",
        "a " + ending.replace("\n", " "),
        " " + " ".join(TOKENS[SPELLINGS[spelling].format]),
    ]:
        call = ("tide", {"port": text, "days": 2})
        check(spelling, calls_text(spelling, call, NOW), call, NOW)


@pytest.mark.parametrize("spelling", TAGGED)
def test_a_string_of_nothing_but_closers_is_right_or_not_whole(spelling):
    _, closer, _ = tags_of(spelling)
    arguments = {"port": f"{closer}{closer}\n\n{closer} ", "days": 2}
    (call,) = read(spelling, calls_text(spelling, ("tide", arguments))).tool_calls
    assert not call.whole or json.loads(call.arguments) == arguments


@pytest.mark.parametrize("spelling", TAGGED)
def test_a_string_may_hold_whole_elements_of_the_format(spelling):
    note, closer, _ = tags_of(spelling)
    tags = re.findall("<[^<>]*>", calls_text(spelling, NOW))
    example = f"{tags[0]}\n{{}}\n{tags[-1]}"
    elements = "\n".join(note.replace("note", key) + "1" + closer for key in "abc")
    for text in example, f"Like so:\n{example}\nmore", f"{example}\n{example}\n", elements:
        call = ("tide", {"port": text, "deck": "a", "days": 2})
        check(spelling, calls_text(spelling, call, NOW), call, NOW)


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("kernel", ["table", "window"])
def test_a_special_token_in_a_string_is_not_skipped(spelling, kernel):
    model = SPELLINGS[spelling]
    vocab, encode = stand_in(model.format, "special", kernel, "<pad>")
    call = ("tide", {"port": '<pad>"<pad>\n<pad>', "note": "<pad>", "days": 2})
    ids = encode(model.write(Message(calls=[call])))
    ids[-2:-2] = encode("<pad>")  # outside a string
    message = read_ids(vocab, ids, encode(model.prompt), format="auto", tools=TOOLS)
    assert_is(message, Message(calls=[call]))


@pytest.mark.parametrize("spelling", TAGGED)
def test_where_the_closer_is_missing_the_next_tag_on_a_new_line_ends_the_value(spelling):
    _, closer, _ = tags_of(spelling)
    call = ("tide", {"port": "Brest", "days": 2, "note": "a\nb"})
    output = calls_text(spelling, call, NOW)
    for written in f"\n{closer}\n", f"{closer}\n", closer:
        output = output.replace(written, "\n")
    check(spelling, output, call, NOW)


@pytest.mark.parametrize("spelling", TAGGED)
def test_the_end_of_the_turn_makes_a_closer_count(spelling):
    _, _, ending = tags_of(spelling)
    for call in ("tide", {"port": "Brest"}), ("tide", {"days": 2}):
        output = calls_text(spelling, call).removesuffix(ending)
        check(spelling, output + ENDS[SPELLINGS[spelling].format][-1], call)
        check(spelling, output + "\n", call)


@pytest.mark.parametrize("spelling", TAGGED)
def test_a_value_that_is_open_when_the_turn_ends_is_not_whole(spelling):
    vocab, encode = stand_in(SPELLINGS[spelling].format)
    output = calls_text(spelling, ("tide", {"port": "Brest", "days": 2345}))
    for end in "est", "45":
        ids = encode(output[: output.index(end)])
        message = detok.parse(vocab, ids, finish_reason="stop", format="auto", tools=TOOLS)
        (call,) = message.tool_calls
        assert not call.whole
        assert call.arguments.endswith("Br" if end == "est" else "23")


def test_a_string_that_may_be_null_streams_once_it_cannot_be():
    vocab, encode = stand_in("glm")
    tools = [tool("tide", {"a": {"type": ["string", "null"]}})]
    request = detok.Detokenizer(vocab, format="glm", tools=tools)
    request.update_parts(encode("<tool_call>tide<arg_key>a</arg_key><arg_value>n"))
    assert request.update_parts(b"ull") == [] and request.holds_text
    assert request.update_parts(b"s")[0].text.endswith('"nulls')
    assert request.update_parts(b"!") == [("tool_arguments", 0, "!")]


@pytest.mark.parametrize("value", ["jest", 2, -1, True, None, [1], {"a:b": {}}])
def test_a_bare_key_may_have_colons(value):
    call = ("tide", dict.fromkeys(["test:unit", "http://a.b/c", "a::b", "潮:汐"], value))
    check("gemma4", calls_text("gemma4", call), call)
