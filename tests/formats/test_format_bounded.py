"""Rule 9: what waits is bounded, and so is the work that a schema can cause.

Memory and reads are counted here. Times are in bench/parsers.
"""

import json
import tracemalloc

import pytest
from core.safety.test_out_of_memory import with_one_failure
from formats.model_output import ENDS, SPELLINGS, Message, tool
from formats.outcomes import STRING, TIDE, TOOLS, calls_text, check, is_object
from formats.stand_ins import stand_in

import detok

MIB = 2**20
INTEGER, ARRAY = {"type": "integer"}, {"type": "array"}
READERS = ["hermes", "mistral", "qwen3_xml", "glm", "deepseek_dsml", "gemma4", "harmony"]


def run(format, before, filler, size):
    """Feeds `size` bytes of filler. Gives the peak of memory, and how much was sent."""
    vocab = detok.Vocab([*(bytes([byte]) for byte in range(256)), (filler * 999).encode()])
    request = detok.Detokenizer(vocab, format=format, tools=TOOLS)
    request.update_parts(before.encode())
    sent = 0
    tracemalloc.start()
    try:
        for _ in range(size // len(vocab.token_bytes(256)) + 1):
            sent += sum(len(part.text.encode()) for part in request.update_parts(256))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(request.state()) < 1.1 * MIB
    return peak, sent


def up_to_value(format):
    model = SPELLINGS[format]
    output = model.write(Message(calls=[("tide", {"port": "@"})]))
    return output.split("@")[0]


@pytest.mark.parametrize("format", READERS)
def test_a_10_mb_string_streams_in_constant_memory(format):
    peak, sent = run(format, up_to_value(format), "a b ", 10 * MIB)
    assert sent >= 10 * MIB
    assert peak < MIB


@pytest.mark.parametrize(
    ("format", "filler"),
    [
        ("qwen3_xml", "\n</parameter>\n<parameter"),
        ("qwen3_xml", "\n</parameter>\n</functio"),
        ("qwen3_xml", "\n<parameter=por"),
        ("glm", "</arg_value>\n<arg_ke"),
        ("minimax_m2", "</parameter>\n<parameter name"),
        ("deepseek_dsml", "</｜DSML｜ parameter>\n<｜DSML｜ "),
        ("hermes", "</tool_call>\\\\"),
    ],
)
def test_text_that_keeps_nearly_closing_a_value_streams(format, filler):
    peak, sent = run(format, up_to_value(format), filler, 2 * MIB)
    assert sent > 1.99 * MIB
    assert peak < MIB


XML = "<tool_call><function=tide>"


@pytest.mark.parametrize(
    ("format", "before", "filler"),
    [
        ("hermes", "", " "),
        ("hermes", "a", "\n"),
        ("hermes", "<think>a", "\n"),
        ("hermes", "<tool_call>", " "),
        ("hermes", '<tool_call>{"name": "', "a"),
        ("hermes", '<tool_call>{"', "a"),
        ("hermes", '<tool_call>{"arguments": {"a": "', "a"),
        ("hermes", '<tool_call>{"other": ', "["),
        ("hermes", '<tool_call>{"name": "tide", "arguments": "', "a"),
        ("hermes", '<tool_call>{"name": "tide", "arguments": ', "["),
        ("hermes", '<tool_call>{"name": "tide", "arguments": {"a": ', "1"),
        ("hermes", '<think><tool_call>{"name": "tide", "arguments": {"a": "', "a"),
        ("hermes", "<think>", '<tool_call>{"name": "now"}</tool_call>'),
        ("llama3", '{"a": "', "a"),
        ("mistral", "[TOOL_CALLS]", "a"),
        ("mistral", "[TOOL_CALLS]tide[CALL_ID]", "a"),
        ("qwen3_xml", "<tool_call><function=", "a"),
        ("qwen3_xml", XML + "<parameter=", "a"),
        ("qwen3_xml", XML + "<parameter=days>", "1"),
        ("qwen3_xml", XML + "<parameter=port>a</parameter>", " "),
        ("qwen3_xml", XML + "<parameter=port>a\n<parameter=", "a"),
        ("glm", "<tool_call>tide<arg_key>", "a"),
        ("gemma4", "<|tool_call>call:tide{", "a"),
        ("gemma4", "<|tool_call>call:tide{a:", "["),
        ("gemma4", "<|tool_call>call:tide{a:", "a"),
        ("harmony", "<|channel|>", "a"),
        ("harmony", "<|channel|>commentary to=functions.", "a"),
    ],
    ids=repr,
)
def test_no_more_than_1_mib_waits(format, before, filler):
    peak, sent = run(format, before, filler, 3 * MIB)
    assert sent >= 1.9 * MIB
    assert peak < 8 * MIB


def test_keys_that_never_repeat_take_no_memory():
    vocab, _ = stand_in("qwen3_xml", "absent")
    request = detok.Detokenizer(vocab, format="auto", tools=TOOLS)
    request.update(XML.encode())
    request.update("".join(f"<parameter=k{n}>a</parameter>" for n in range(20_000)).encode())
    assert len(request.state()) < 1000


def parse(format, output, tools=TOOLS):
    vocab, _ = stand_in(format, "absent")
    ids = output.removesuffix(ENDS[format][-1]).encode()
    return detok.parse(vocab, ids, finish_reason="stop", format=format, tools=tools)


def test_a_value_that_waits_too_long_is_a_string():
    tools = [tool("tide", {"a": {"type": ["array", "string"]}})]
    for count, kind in (MIB // 4, list), (MIB, str):
        text = "[" + "1," * count + "1]"
        (call,) = parse("glm", calls_text("glm", ("tide", {"a": text})), tools).tool_calls
        assert json.loads(call.arguments) == {"a": text if kind is str else json.loads(text)}


def test_a_list_that_cannot_be_a_string_has_no_limit():
    value, tools = [1] * MIB, [tool("tide", {"a": ARRAY})]
    (call,) = parse("glm", calls_text("glm", ("tide", {"a": value})), tools).tool_calls
    assert call.whole and json.loads(call.arguments) == {"a": value}


def test_a_draft_that_waits_too_long_is_reasoning():
    draft = calls_text("hermes", ("tide", {"port": "a" * 2 * MIB})).strip()
    message = parse("hermes", f"<think>{draft}</think>Ok.")
    assert (message.reasoning == draft, message.content, len(message.tool_calls)) == (
        True,
        "Ok.",
        0,
    )


@pytest.mark.parametrize("depth", [50, 100_000])
@pytest.mark.parametrize("format", READERS)
def test_deep_nesting(format, depth):
    nested = "[" * depth + "]" * depth
    output = SPELLINGS[format].write(Message(calls=[("tide", {"a": 777})])).replace("777", nested)
    message = parse(format, SPELLINGS[format].prompt + output, [tool("tide", {"a": ARRAY})])
    (call,) = message.tool_calls
    assert nested in call.arguments
    assert depth > 50 or (call.whole and json.loads(call.arguments) == {"a": json.loads(nested)})


@pytest.mark.parametrize(
    "text",
    ["9" * 100_000, "-" * 100_000 + "1", "(" * 100_000, "1+" * 100_000 + "1", "[" + "1e999]", "\0"],
    ids=lambda text: repr(text[:4]),
)
def test_a_value_that_strains_a_parser_is_still_json(text):
    tools = [tool("tide", {"a": {"type": ["number", "array", "string"]}})]
    (call,) = parse("glm", calls_text("glm", ("tide", {"a": text})), tools).tool_calls
    assert call.whole and is_object(call.arguments)


class Counted(dict):
    """A schema that counts how often it is read."""

    reads = 0

    def __getitem__(self, key):
        Counted.reads += 1
        return super().__getitem__(key)

    def get(self, key, default=None):
        Counted.reads += 1
        return super().get(key, default)


def reads(tools, *calls):
    Counted.reads = 0
    message = parse("glm", calls_text("glm", *calls), tools)
    return Counted.reads, [json.loads(call.arguments) for call in message.tool_calls]


def with_definitions(schema, definitions):
    parameters = {"properties": {"a": schema}, "$defs": definitions}
    return [{"name": "tide", "input_schema": parameters}, {"name": "now"}]


def test_a_schema_is_read_only_when_a_call_needs_it():
    tools = with_definitions(Counted(INTEGER), {})
    assert reads(tools, ("now", {})) == (0, [{}])
    once, values = reads(tools, ("tide", {"a": 2}))
    assert once > 0 and values == [{"a": 2}]


def test_a_schema_that_doubles_at_each_level_is_read_once_a_level():
    levels = {
        str(n): Counted(anyOf=[{"$ref": f"#/$defs/{n + 1}"}, {"$ref": f"#/$defs/{n + 1}"}])
        for n in range(60)
    }
    tools = with_definitions(levels["0"], levels | {"60": STRING})
    count, values = reads(tools, ("tide", {"a": 2}))
    assert count < 10_000 and values == [{"a": "2"}]


def test_a_large_schema_is_not_read_again_for_each_value():
    tools = with_definitions({"anyOf": [Counted(INTEGER) for _ in range(100)]}, {})
    once, _ = reads(tools, ("tide", {"a": 2}))
    count, values = reads(tools, *[("tide", {"a": 2})] * 100)
    assert count <= once and values == [{"a": 2}] * 100


def test_a_long_enum_is_not_read_for_each_reference_to_it():
    class Values(list):
        def __iter__(self):
            Counted.reads += len(self)
            return super().__iter__()

    definitions = {"Long": {"enum": Values(range(10_000))}}
    reference = {"$ref": "#/$defs/Long"}
    assert reads(with_definitions(reference, definitions), ("tide", {"a": 2}))[1] == [{"a": 2}]
    tools = with_definitions({"anyOf": [reference] * 400}, definitions)
    assert reads(tools, ("tide", {"a": 2}))[0] < 100_000


def test_a_schema_that_is_deep_or_holds_itself_gives_strings():
    deep, cyclic = INTEGER, {"anyOf": []}
    cyclic["anyOf"].append(cyclic)
    for _ in range(5000):
        deep = {"allOf": [deep]}
    chain = {str(n): {"$ref": f"#/$defs/{n + 1}"} for n in range(5000)}
    for schema in deep, cyclic, chain["0"]:
        output = calls_text("glm", ("tide", {"a": "b"}))
        check("glm", output, ("tide", {"a": "b"}), tools=with_definitions(schema, chain))


@pytest.mark.needs("_testcapi")
@pytest.mark.parametrize("format", READERS)
def test_an_update_whose_allocation_fails_can_be_repeated(format):
    vocab, encode = stand_in(format)
    model = SPELLINGS[format]
    ids, prompt = encode(model.write(Message("Hm.", "Ok.", [TIDE]))), encode(model.prompt)

    def prepare():
        request = detok.Detokenizer(vocab, prompt, format=format, tools=TOOLS)
        request.update(ids[:3])
        return lambda: request.update_parts(ids[3:])

    expected, failures = prepare()(), 0
    for number in range(300):
        update = prepare()
        result = with_one_failure(number, update)
        failures += result is MemoryError
        assert (update() if result is MemoryError else result) == expected
    assert failures
