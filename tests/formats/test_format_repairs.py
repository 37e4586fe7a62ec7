"""A whole call is what the model meant: what is repaired, what is dropped, and what is refused."""

import json

import pytest
from formats.model_output import ENDS, SPELLINGS, Message, tool
from formats.outcomes import NOW, STRING, TIDE, TOOLS, calls_text, check, read, refused
from formats.stand_ins import stand_in

import detok

ARRAY, NUMBER = {"type": "array"}, {"type": "number"}
READERS = ["hermes", "mistral", "qwen3_xml", "glm", "deepseek_dsml", "gemma4", "harmony"]
TAGGED = ["qwen3_xml", "seed_oss", "glm", "minimax_m2", "deepseek_dsml"]
BREST = '{"port": "Brest", "days": 2}'
BARE = '{"name": "now", "arguments": {}}'


@pytest.mark.parametrize(
    ("format", "output"),
    [
        ("hermes", '<tool_call>{"name": "tide", "id": 7, "type": "file"}</tool_call>'),
        ("hermes", '<tool_call>{"name": "tide", "port": "Oban"}</tool_call>'),
        (
            "hermes",
            '<tool_call>{"name": "tide", "arguments": {"days": 2}, "port": "a"}</tool_call>',
        ),
        ("hermes", '<tool_call>{"name": "tide", "arguments": {"days": 2}, "arguments": {}}'),
        ("qwen3_xml", "<tool_call><function=tide>\nOban\n</parameter>\n</function></tool_call>"),
        ("glm", "<tool_call>tide<arg_value>Oban</arg_value></tool_call>"),
        ("glm", "<tool_call>tide<arg_key>port</arg_key></tool_call>"),
    ],
)
def test_a_call_that_lost_its_name_or_a_member_is_not_whole(format, output):
    refused(format, output)


@pytest.mark.parametrize(
    "text",
    ["9" * 5000, "1e999", "[-1e999]", "[" * 985 + "]" * 985],
    ids=["digits", "infinite", "infinite inside", "deep"],
)
@pytest.mark.parametrize("format", READERS)
def test_a_whole_call_is_one_that_json_loads_reads(format, text):
    tools = [tool("tide", {"a": ARRAY if text[0] == "[" else NUMBER})]
    output = SPELLINGS[format].write(Message(calls=[("tide", {"a": 777})])).replace("777", text)
    vocab, encode = stand_in(format)
    prompt = encode(SPELLINGS[format].prompt)
    (call,) = detok.parse(vocab, encode(output), prompt, format=format, tools=tools).tool_calls
    assert text in call.arguments
    assert call.problem or json.loads(call.arguments) == {"a": text}


def test_a_bare_counter_is_no_name():
    output = f"<|tool_call_begin|>3<|tool_call_argument_begin|>{BREST}<|tool_call_end|>"
    check("kimi_k2", output, content=output)


def test_a_cut_call_and_a_malformed_one_have_different_problems():
    cut = refused("hermes", '<tool_call>{"name": "tide", "arguments": {"a": 1', finish="length")
    malformed = refused("hermes", '<tool_call>{"name": "tide", "arguments": {"a" 1}}</tool_call>')
    assert cut.problem != malformed.problem


@pytest.mark.parametrize(
    ("format", "wrapper"),
    [
        ("hermes", "<tool_call>\n</tool_call>"),
        ("glm", "<tool_call></tool_call>"),
        ("minimax_m2", "<minimax:tool_call>\n</minimax:tool_call>"),
        ("deepseek_v31", "<｜tool▁calls▁begin｜><｜tool▁calls▁end｜>"),
        ("deepseek_dsml", "<｜DSML｜tool_calls>\n</｜DSML｜tool_calls>"),
        ("kimi_k2", "<|tool_calls_section_begin|><|tool_calls_section_end|>"),
        ("mistral", "[TOOL_CALLS][]"),
        ("gemma4", "<|tool_call><tool_call|>"),
    ],
)
def test_an_empty_wrapper_is_dropped(format, wrapper):
    check(format, f"Ok.{wrapper}", content="Ok.")
    check(format, wrapper + calls_text(format, TIDE), TIDE)


@pytest.mark.parametrize("format", ["qwen3_xml", "seed_oss", "minimax_m2", "deepseek_dsml"])
def test_beside_a_call_stray_markup_is_dropped_and_words_are_content(format):
    inside, _, closer = calls_text(format, TIDE).rpartition("\n")
    check(format, f"{inside}\n</stray>\n{closer}", TIDE)
    assert read(format, f"{inside}\nDone now.\n{closer}").content.strip() == "Done now."


@pytest.mark.parametrize("format", ["hermes", "qwen3_xml", "glm"])
@pytest.mark.parametrize("text", ["If a <tool_count and b is 3.", "a <function b <tool_x=1; y=2"])
def test_prose_that_looks_a_little_like_a_tag_stays(format, text):
    check(format, text + calls_text(format, TIDE), TIDE, content=text)


@pytest.mark.parametrize(
    "ending",
    [
        '}, "arguments": {"days": 2}}',
        '}{"days": 2}',
        ', "arguments": {"port": "a"}}, "days": 2}}',
        ', "arguments": {"port": "a"}b"}}',
    ],
)
def test_a_brace_that_comes_too_early_makes_no_whole_call(ending):
    refused("hermes", f'<tool_call>{{"name": "tide"{ending}</tool_call>')


@pytest.mark.parametrize("format", TAGGED)
def test_a_closer_that_lacks_a_character_is_repaired_or_refused(format):
    start, rest = calls_text(format, TIDE).split("Brest")
    for at in range(rest.index("<"), rest.index(">") + 1):
        output = f"{start}Brest{rest[:at]}{rest[at + 1 :]}"
        (call,) = read(format, output, settings=[("absent", "table")]).tool_calls
        assert not call.whole or json.loads(call.arguments) == TIDE[1], output


@pytest.mark.parametrize("format", TAGGED)
def test_a_value_may_hold_a_whole_call(format):
    example = calls_text(format, ("tide", {"note": "a", "days": 3})).strip()
    for text in example, f"Write it so:\n{example}\nThat is all.", f"{example}\n{example}":
        call = ("tide", {"port": text, "days": 2})
        check(format, calls_text(format, call, NOW), call, NOW)


@pytest.mark.parametrize("format", TAGGED)
def test_a_value_may_quote_the_end_of_a_call(format):
    ending = calls_text(format, ("tide", {"port": "@"})).partition("@")[2]
    call = ("tide", {"port": f"A call ends with{ending}\nand then the turn ends.", "days": 2})
    check(format, calls_text(format, call), call)


@pytest.mark.parametrize("format", TAGGED)
def test_the_tag_of_a_key_that_is_still_to_come_ends_a_value_in_mid_line(format):
    start, rest = calls_text(format, TIDE).split("Brest")
    closer_end = rest.index(">") + 1
    check(format, start + "Brest" + rest[closer_end:].lstrip("\n"), TIDE)


@pytest.mark.parametrize("format", ["hermes", "llama3"])
def test_with_no_opener_an_exact_call_is_a_call(format):
    check(format, BARE, NOW)


@pytest.mark.parametrize(
    "text",
    [
        '{"name": "now"}',
        f"{BARE} is how you would ask.",
        '{"name": "other", "arguments": {}}',
        '{"name": "now", "arguments": {}, "score": 1}',
        f"```json\n{BARE}\n```",
        f"Like so:\n```\n{BARE}\n```",
    ],
)
def test_with_no_opener_anything_else_is_content(text):
    check("hermes", text, content=text)


@pytest.mark.parametrize("fence", ["```", "~~~", "````"])
def test_a_code_fence_hides_a_call_with_no_opener_until_it_closes(fence):
    bare = "<function=now>\n</function>"
    text = f"So:\n{fence}xml\n{bare}\n{fence}"
    check("qwen3_xml", text, content=text)
    check("qwen3_xml", f"{text}\n{bare}", NOW, content=text)


@pytest.mark.parametrize("name", ["find ferry", "a/b:c", "潮", "a>b", "a(b)", "a{b"])
@pytest.mark.parametrize("format", [*READERS, "kimi_k2", "minimax_m2", "deepseek_v31"])
def test_a_declared_name_or_key_matches_whatever_it_has_in_it(format, name):
    call, model = (name, {name: "b"}), SPELLINGS[format]
    output, tools = model.write(Message(calls=[call])), [tool(name, {name: STRING})]
    check(format, output, call, prompt=model.prompt, tools=tools)


@pytest.mark.parametrize("id", ["functions_tide_1", "functions.tide.1", "tide_0", "functions.tide"])
def test_a_declared_name_with_an_ids_markup_is_that_tool(id):
    output = f"<|tool_call_begin|>{id}<|tool_call_argument_begin|>{BREST}<|tool_call_end|>"
    check("kimi_k2", output, TIDE)
    check("kimi_k2", output, (id, TIDE[1]), tools=[*TOOLS, tool(id, {})])


@pytest.mark.parametrize("key", ["arguments", "input"])
@pytest.mark.parametrize("format", READERS)
def test_a_lone_wrapper_around_the_arguments_is_taken_off(format, key):
    def comes_back(arguments, expected, tools=TOOLS):
        output = SPELLINGS[format].write(Message(calls=[("tide", arguments)]))
        check(format, output, ("tide", expected), prompt=SPELLINGS[format].prompt, tools=tools)

    wrapped = {key: TIDE[1]}
    comes_back(wrapped, TIDE[1])
    comes_back(wrapped, wrapped, [tool("tide", {key: {"type": "object"}})])
    comes_back({key: "a"}, {key: "a"})


@pytest.mark.parametrize("format", TAGGED)
def test_a_list_streams_if_it_cannot_be_a_string(format):
    vocab, encode = stand_in(format)
    edits = [{"line": number} for number in range(200)]
    output = calls_text(format, ("tide", {"a": edits}))
    request = detok.Detokenizer(vocab, format=format, tools=[tool("tide", {"a": ARRAY})])
    *_, arguments = request.update_parts(encode(output[: output.index("199")]))
    assert '{"line": 198}' in arguments.text


@pytest.mark.parametrize("text", ["[1", "[1] and more", "[1 2]", "[f(1)]", "[{1}]"])
def test_a_list_that_streamed_and_is_malformed_is_not_whole(text):
    output = calls_text("qwen3_xml", ("tide", {"a": text}))
    refused("qwen3_xml", output, tools=[tool("tide", {"a": ARRAY})])
    either = [tool("tide", {"a": {"type": ["array", "string"]}})]
    check("qwen3_xml", output, ("tide", {"a": text}), tools=either)


@pytest.mark.parametrize("format", ["hermes", "qwen3_xml", "glm", "kimi_k2", "deepseek_dsml"])
def test_a_call_inside_reasoning_is_a_call_if_only_the_closer_and_the_end_follow(format):
    draft = "Hm." + calls_text(format, TIDE)
    check(format, f"<think>{draft}\n</think>\n{ENDS[format][-1]}", TIDE, reasoning="Hm.")
    check(format, f"<think>{draft}</think>", reasoning=draft, finish="length")


def test_gemmas_channel_tokens_never_show():
    thought = "<|channel>thought\n{}<channel|>".format
    message = read("gemma4", f"{thought('a')}b<channel|>c{thought('d')}e<|channel>")
    assert ("".join(message.reasoning.split()), "".join(message.content.split())) == ("ad", "bce")


@pytest.mark.parametrize(
    ("before", "after", "content"),
    [
        ("a", "b", "a\nb"),
        ("a ", "b", "a b"),
        ("a", " b", "a b"),
        ("", "\nb", "b"),
        ("a", "\n", "a"),
    ],
)
def test_content_that_resumes_after_a_call_is_set_off(before, after, content):
    check("glm", before + calls_text("glm", NOW) + after, NOW, content=content)


def test_the_models_own_newlines_set_content_off():
    output = f"Let me check.\n\n{calls_text('qwen3_xml', NOW).strip()}\nDone."
    first, second = read("qwen3_xml", output).content.split("\n", 1)
    assert (first, second.lstrip("\n")) == ("Let me check.", "Done.")


def test_content_in_a_new_message_is_set_off():
    output = "<|channel|>commentary<|message|>Let me check.<|end|><|start|>assistant"
    check("harmony", output + "<|channel|>final<|message|>Done.", content="Let me check.\nDone.")


def nested(arguments):
    """`minimax_m3`'s call to `tide`, in which each `<` stands for the start of its tags."""
    output = f'<tool_call><invoke name="tide">{arguments}</invoke></tool_call>'
    return output.replace("<", "]<]minimax[>[<")


BERTH = {"type": "object", "properties": {"k": STRING}}
NESTING = {"ports": {"type": "array", "items": STRING}, "berth": BERTH, "days": NUMBER}


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("<ports><ports><item>a</item></ports>", {"ports": ["a"]}),
        ("<ports><item><item>a</item><item>b</item></ports>", {"ports": ["a", "b"]}),
        ("<berth><berth><k>a</k></berth>", {"berth": {"k": "a"}}),
        ("<berth><k><k>a</k></berth>", {"berth": {"k": "a"}}),
        ("<ports><item>a</item>", {"ports": ["a"]}),
        ("<ports><item>a</item><days>2</days>", {"ports": ["a"], "days": 2}),
        # Where no schema rules it out, a value may hold its own tag.
        ("<x><x>a</x></x>", {"x": {"x": "a"}}),
        ("<x><item><item>a</item></item></x>", {"x": [["a"]]}),
    ],
)
def test_nested_tags_are_repaired_by_their_schema(written, meant):
    (call,) = read("minimax_m3", nested(written), tools=[tool("tide", NESTING)]).tool_calls
    assert call.whole and json.loads(call.arguments) == meant


@pytest.mark.parametrize(
    "written", ["<x><item>a</item><k>b</k></x>", "<berth><k>a</k><k>b</k></berth>"]
)
def test_nested_tags_that_would_lose_a_key_are_not_whole(written):
    refused("minimax_m3", nested(written), tools=[tool("tide", NESTING)])


@pytest.mark.parametrize("format", [*TAGGED, "gemma4", "lfm2"])
def test_an_undeclared_key_that_comes_twice_is_not_whole(format):
    output = calls_text(format, ("tide", {"first": "a", "days": 2, "second": "b"}))
    assert "twice" in refused(format, output.replace("second", "first")).problem
