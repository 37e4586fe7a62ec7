"""The client's tools: their kinds and spellings, and what their schemas say."""

import re
from types import MappingProxyType

import pytest
from formats.model_output import tool
from formats.outcomes import calls_text, check
from hypothesis import given
from hypothesis import strategies as st

from detok._formats._schema import Kind
from detok._formats._tools import Tools

INTEGER, STRING = {"type": "integer"}, {"type": "string"}


def function(name, **properties):
    return {"type": "function", "name": name, "parameters": {"properties": properties}}


def namespace(name, *tools):
    return {"type": "namespace", "name": name, "tools": list(tools)}


def schema(parameters):
    return Tools([{"name": "f", "parameters": parameters}]).parameters("f")


@pytest.mark.parametrize(
    ("declared", "name", "kind"),
    [
        (tool("f", {}), "f", "function"),
        (MappingProxyType({"function": MappingProxyType({"name": "f"})}), "f", "function"),
        ({"type": "custom", "name": "f", "format": {"type": "text"}}, "f", "custom"),
        ({"type": "custom", "custom": {"name": "f"}}, "f", "custom"),
        ({"type": "custom", "name": "f", "input_schema": {}}, "f", "function"),
        ({"type": "tool_search", "execution": "client"}, "tool_search", "tool_search"),
    ],
    ids=repr,
)
def test_the_kinds_of_tool(declared, name, kind):
    tools = Tools([declared])
    assert list(tools) == [name]
    assert tools.find(name)[:3] == (name, None, kind)


def test_a_tool_that_the_server_runs_cannot_be_called():
    assert not Tools([{"type": "web_search"}, {"type": "tool_search", "execution": "server"}])


@pytest.mark.parametrize(
    ("tools", "error"),
    [
        ([{"type": "function", "function": {"name": ""}}], ValueError),
        ([{"type": "function", "function": "f"}], ValueError),
        ([{"name": 7}], ValueError),
        ([namespace("fs", {"type": "function"})], ValueError),
        ([namespace("fs", None)], TypeError),
        ([{"type": "namespace", "name": "fs", "tools": "read"}], TypeError),
    ],
    ids=repr,
)
def test_bad_tools_are_refused_at_once(tools, error):
    with pytest.raises(error, match="tool"):
        Tools(tools)


def test_a_custom_tools_input_is_a_string():
    call = ("run", {"input": '{"a": 1}'})
    check("glm", calls_text("glm", call), call, tools=[{"type": "custom", "name": "run"}])


@pytest.mark.parametrize("spelling", ["read", "fs__read", "fs.read"])
def test_a_tool_in_a_namespace_keeps_its_schema_in_each_spelling(spelling):
    tools, call = [namespace("fs", function("read", line=INTEGER))], (spelling, {"line": 2})
    assert Tools(tools).find(spelling)[:2] == ("read", "fs")
    assert Tools(tools).names() == ["read"]
    check("qwen3_xml", calls_text("qwen3_xml", call), call, tools=tools)


def test_a_name_that_two_namespaces_share_is_neither_tool():
    both = [namespace("fs", function("read", a=INTEGER)), namespace("db", function("read"))]
    assert set(Tools(both)) == {"fs__read", "fs.read", "db__read", "db.read"}
    assert Tools(both).find("read") is None and Tools(both).names() == ["read"]
    assert Tools([*both, function("read")]).find("read").namespace is None


def test_keys_and_members():
    point = {"properties": {"x": INTEGER}}
    parameters = schema(
        {
            "properties": {"b": {"items": {"$ref": "#/$defs/Point"}}},
            "anyOf": [7, {"$ref": "#/Gone"}, {"properties": {"a": STRING, "b": {}}}],
            "$defs": {"Point": point},
        }
    )
    assert parameters.keys == {"b": 0, "a": 1}
    assert parameters.member("b").item().member("x").kinds == Kind.INTEGER
    assert parameters.member("b").kinds == Kind.STRING | Kind.ARRAY | Kind.OBJECT
    assert parameters.member("c").kinds == Tools(None).parameters("f").kinds == Kind.STRING


def matches(pattern, key):
    return schema({"patternProperties": {pattern: INTEGER}}).member(key).kinds == Kind.INTEGER


def test_a_declared_key_comes_before_a_pattern_and_that_before_the_rest():
    parameters = {"properties": {"n_a": STRING}, "patternProperties": {"^n_": INTEGER}}
    tools = [{"name": "f", "parameters": parameters | {"additionalProperties": {"type": "array"}}}]
    call = ("f", {"n_a": "1", "n_b": 2, "other": [3]})
    check("glm", calls_text("glm", call), call, tools=tools)


ATOMS = st.sampled_from(["a", "b", ".", "[ab]", "[^a]", r"\d", r"\."])
REPEATS = st.sampled_from(["", "", "*", "+", "?", "{2}", "{1,2}", "{2,}", "*?"])
PATTERNS = st.recursive(
    st.tuples(ATOMS, REPEATS).map("".join) | st.sampled_from("^$"),
    lambda inner: (
        st.lists(inner, max_size=3).map("".join)
        | st.builds("({}|{}){}".format, inner, inner, REPEATS)
    ),
    max_leaves=6,
)


@given(PATTERNS, st.text("ab1.", max_size=5))
def test_a_pattern_matches_as_in_re(pattern, key):
    assert matches(pattern, key) == bool(re.search(pattern, key))


@pytest.mark.parametrize("pattern", ["^(a+)+$", "^(a|a)*$", "^(a{1,99999}){1,99999}$", "^(a*)*$"])
def test_a_pattern_that_would_backtrack_for_years_does_not(pattern):
    assert matches(pattern, "a" * 8)
    assert not matches(pattern, "a" * 60 + "!")
    assert not matches(pattern, "a" * 1_000_000 + "!")


@pytest.mark.parametrize("pattern", ["(", "a)", "[", "*", "(" * 999, "(?=a)", r"(a)\1", 7])
def test_a_pattern_that_is_not_understood_matches_nothing(pattern):
    assert not matches(pattern, "aa")


WORDS = ["type", "enum", "const", "$ref", "allOf", "anyOf", "properties", "patternProperties"]
WORDS += ["additionalProperties", "items", "required", "a", "integer", "#", "#/properties/a"]
ANYTHING = st.recursive(
    st.sampled_from([*WORDS, None, True, False, 0, 1.5]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(WORDS), inner),
    max_leaves=12,
)


@given(ANYTHING)
def test_any_schema_gives_an_answer(parameters):
    root = schema(parameters)
    for each in root, root.member("a"), root.item(), root.member("a").item().member("b"):
        assert 0 < each.kinds <= Kind.ANY
        assert list(each.keys.values()) == list(range(len(each.keys)))
