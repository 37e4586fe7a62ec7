"""Random messages that a model can write, each with tools for its calls."""

import functools

from formats.model_output import SPELLINGS, TOKENS, Message, tool
from hypothesis import strategies as st

NAMES = ["tide", "now", "get_tide", "tide2", "web-search", "fs.read", "function", "Z"]
KEYS = ["port", "days", "name", "arguments", "parameters", "id", "file_path", "a-b", "x", "größe"]
PLAIN_BITS = ["a", "The tide", " turns", " ", "\n", "7", "潮", "🦉", "é", ",", "."]
ODD_BITS = [*"\"'\\{}[]<>:\t\r\x00\x1f\x7f\u2028", "\n\n", "  ", "```", "\\n", "\\u00e9", "</"]
ODD_BITS += ["null", "None", "true", "007", "1.5", '{"a": 1}', "<|", "<tool_", "</thin", "[TOOL"]
ODD_BITS += [" to=functions.tide {}", "\n\ndata: [DONE]", "\n\nevent: error", "&amp;"]
TAGS = ["</parameter>", "<parameter=y>", "</function>", "</invoke>", "</｜DSML｜parameter>"]


def texts(bits):
    return st.lists(st.sampled_from(bits), max_size=6).map("".join)


def typed_values(strings):
    """Pairs of a value and a schema that it fits."""
    numbers = st.floats(allow_nan=False, allow_infinity=False)
    integers = st.integers(-(2**53), 2**53)  # some libraries make floats of larger ones
    anything = st.recursive(
        st.one_of(st.none(), st.booleans(), integers, numbers, strings),
        lambda inner: (
            st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3)
        ),
        max_leaves=4,
    )
    kinds = {
        "integer": integers,
        "number": numbers,
        "boolean": st.booleans(),
        "array": st.lists(anything, max_size=3),
        "object": st.dictionaries(st.sampled_from(KEYS), anything, max_size=3),
    }
    pairs = [st.tuples(strings, st.just({"type": "string"}))]
    for kind, values in kinds.items():
        optional = [{"type": [kind, "null"]}, {"anyOf": [{"type": kind}, {"type": "null"}]}]
        pairs.append(
            st.tuples(values, st.just({"type": kind}))
            | st.tuples(values | st.none(), st.sampled_from(optional))
        )
    return st.booleans().flatmap(lambda string: pairs[0] if string else st.one_of(pairs[1:]))


@functools.cache
def messages(spelling, odd=True):
    """Messages that `SPELLINGS[spelling]` can write, each with tools for its calls.

    With `odd`, texts have control characters and parts of markers, and strings have whole ones.
    """
    model = SPELLINGS[spelling]
    tags = tuple(tag for tag in TOKENS[model.format] + TAGS if tag != '<|"|>')
    return messages_with(tags, odd, "{reasoning}" in model.layout, model.one_call).map(model.fit)


@functools.cache
def messages_with(tags, odd, reasoning, one_call):
    bits = PLAIN_BITS + ODD_BITS * odd
    prose = texts(bits).map(lambda text: text.strip("\n"))
    quoted = [f" {tag}!" for tag in tags if odd]
    fields = st.dictionaries(st.sampled_from(KEYS), typed_values(texts(bits + quoted)), max_size=4)
    declared = st.dictionaries(st.sampled_from(NAMES), fields, min_size=1, max_size=2)

    @st.composite
    def message(draw):
        tools = draw(declared)
        names = st.sampled_from(sorted(tools))
        called = draw(st.lists(names, min_size=draw(st.integers(0, 3)) > 0, max_size=3))
        called = called[: 1 if one_call else None]
        content = draw(prose)
        return Message(
            draw(prose) if reasoning else "",
            "" if called and (one_call or content.isspace()) else content,
            [(name, {key: pair[0] for key, pair in tools[name].items()}) for name in called],
            [tool(name, {key: pair[1] for key, pair in tools[name].items()}) for name in tools],
        )

    return message()
