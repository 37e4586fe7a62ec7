"""The parsers take any format, read ids wherever SGLang has them, and pass on no broken call."""

import json

import pytest
from sglang_endpoints import ROUTES, Reply, serving

# isort: split
from formats.any_format import write
from formats.model_output import SPELLINGS, Message, tool

import detok

TOOLS = [tool("tide", {"port": {"type": "string"}})]
TIDE = ("tide", {"port": "Brest"})
END = "<|im_end|>"
SIZES = (None, 3)
MINE = detok.Format(
    reasoning="<plan>$text</plan>",
    call='<op kind="$name">$arguments</op>',
    argument='<slot key="$key">$value</slot>',
    end="<|done|>",
)
MY_TEMPLATE = """\
{% for m in messages %}<|{{ m.role }}|>\
{% if m.reasoning_content %}<plan>{{ m.reasoning_content }}</plan>{% endif %}{{ m.content or "" }}\
{% for c in m.tool_calls or [] %}<op kind="{{ c.function.name }}">\
{% for k, v in c.function.arguments.items() %}<slot key="{{ k }}">\
{{ v if v is string else v | tojson }}</slot>{% endfor %}</op>{% endfor %}<|done|>{% endfor %}\
{% if add_generation_prompt %}<|assistant|>{% endif %}"""


def everywhere(server, output, **fields):
    """The reply on each route, whole and streamed."""
    return [getattr(server, route)(output, size, **fields) for route in ROUTES for size in SIZES]


def check(server):
    message = Message("Hm.", "", [TIDE])
    replies = everywhere(server, write(MINE, message), tools=TOOLS)
    assert [reply.message() for reply in replies] == [message] * len(replies)


@pytest.mark.parametrize("name", [name for name in detok.FORMATS if detok.FORMATS[name].call])
def test_detok_format_names_any_format_and_each_can_force_a_call(name, monkeypatch):
    monkeypatch.setenv("DETOK_FORMAT", name)
    model = SPELLINGS[name]
    message = Message("Hm." * ("{reasoning}" in model.layout), "", [TIDE])
    with serving(name, template=f"{{{{ {model.prompt!r} }}}}") as server:
        assert server.chat(model.write(message), 3, tools=TOOLS).message() == message
        server.chat("x", tools=TOOLS, tool_choice="required")
        options = server.asked.sampling_params
        assert options.structural_tag or options.json_schema or options.ebnf


def test_detok_format_names_a_file_and_a_forced_call_is_plain_json(tmp_path, monkeypatch):
    (tmp_path / "mine.json").write_text(MINE.to_json())
    monkeypatch.setenv("DETOK_FORMAT", str(tmp_path / "mine.json"))
    forced = f"<plan>Hm.</plan>{json.dumps([{'name': 'tide', 'parameters': TIDE[1]}])}<|done|>"
    with serving(MINE) as server:
        check(server)
        for endpoint in (server.chat, server.responses):
            for size in SIZES:
                reply = endpoint(forced, size, tools=TOOLS, tool_choice="required")
                assert reply.message() == Message("Hm.", "", [TIDE])
                assert json.loads(server.asked.sampling_params.json_schema)["type"] == "array"
        assert server.chat_handler._reasoning_detector.think_end_token == "</plan>"


def test_a_format_that_is_derived_from_the_template():
    with serving(MINE, template=MY_TEMPLATE) as server:
        check(server)


@pytest.mark.parametrize("stream_hooks", [0, 4])
def test_a_closer_that_the_model_spells_with_ordinary_tokens_is_text(stream_hooks):
    with serving("hermes-thinking", stream_hooks=stream_hooks) as server:
        ids = [*server.ids("Write </"), *server.ids(f"think> last.</think>Ok.{END}")]
        for fields in ({}, {"tools": TOOLS}):
            for reply in everywhere(server, ids, **fields):
                assert (reply.reasoning, reply.content) == ("Write </think> last.", "Ok.")


def test_a_special_token_that_is_no_marker_is_skipped_as_in_stock():
    with serving("hermes-thinking") as server:
        for size in SIZES:
            assert server.chat(f"Hm.</think>O{END}k.", size, ignore_eos=True).content == "Ok."


@pytest.mark.parametrize("choice", ["auto", "required"])
def test_glm_4_7_has_sglangs_grammar_for_the_whole_turn(choice):
    signs = "[gMASK]<sop> Reasoning Effort: {{ '<tool_call>' + tc.name }} <arg_key> <arg_value>"
    grammars = []
    for parsers in (("glm45", "glm47"), ("detok", "detok")):
        with serving("glm", *parsers, template=f"{{# {signs} #}}<think>") as server:
            output = "Hm.</think><tool_call>tide</tool_call><|observation|>"
            assert server.chat(output, tools=TOOLS, tool_choice=choice).calls == [["tide", "{}"]]
            options = server.asked.sampling_params
            grammars.append((options.ebnf, options.ebnf_full_assistant))
    assert grammars[0] == grammars[1] and all(grammars[1])


def test_a_call_to_an_undeclared_tool_which_stock_drops():
    output = f'</think><tool_call>\n{{"name": "wind", "arguments": {{}}}}\n</tool_call>{END}'
    calls = []
    for parsers in (("qwen3", "qwen"), ("detok", "detok")):
        with serving("hermes-thinking", *parsers) as server:
            calls.append(server.chat(output, tools=TOOLS).calls)
    assert calls == [[], [["wind", "{}"]]]


OPEN = '</think><tool_call>\n{"name": "tide", '


@pytest.mark.parametrize(
    ("output", "fields"),
    [
        (f'{OPEN}"arguments": {{"port": B}}}}\n</tool_call>{END}', {}),
        (f'{OPEN}"arguments": {{"port": "Br{END}', {}),
        (f'{OPEN}"id": 7, "type": "file"}}\n</tool_call>{END}', {}),
        (f'{OPEN}"arguments": {{"port": "a HALT"}}}}', {"stop": "HALT"}),
        (f'{OPEN}"arguments": ["Brest"]}}\n</tool_call>{END}', {}),
    ],
    ids=["malformed", "the turn ends", "a member is dropped", "a stop string", "no object"],
)
@pytest.mark.parametrize("reasoning", ["detok", "qwen3"])
@pytest.mark.parametrize("stream_hooks", [0, 4])
def test_a_call_that_is_not_whole_never_goes_out_as_one(output, fields, reasoning, stream_hooks):
    stops = {"stop_sequences": [*fields.values()]}
    with serving("hermes-thinking", reasoning, stream_hooks=stream_hooks) as server:
        for size in SIZES:
            assert server.chat(output, size, tools=TOOLS, **fields).finish == "stop"
            assert server.messages(output, size, tools=TOOLS, **stops).finish == "end_turn"
            for tools in (TOOLS, [{"type": "custom", "name": "tide"}]):
                *events, last = server.events("responses", output, size, tools=tools, **fields)
                done = [e["item"] for e in events if e["type"] == "response.output_item.done"]
                for item in done + last.get("response", last)["output"]:
                    assert item["type"] == "message" or item["status"] == "incomplete"
                    assert "HALT" not in str(item) and not item.get("input")
                    with pytest.raises(json.JSONDecodeError):
                        json.loads(item.get("arguments", ""))
        whole = server.messages(output, tools=TOOLS, **stops)
        assert whole.calls == [] and whole.content.startswith("tide(")


@pytest.mark.parametrize("stream_hooks", [0, 4])
def test_responses_has_a_forced_call_with_no_tool_parser(stream_hooks):
    forced = f"Hm.</think>{json.dumps([{'name': 'tide', 'parameters': TIDE[1]}])}{END}"
    with serving("hermes-thinking", tools=None, stream_hooks=stream_hooks) as server:
        for size in SIZES:
            reply = server.responses(forced, size, tools=TOOLS, tool_choice="required")
            assert reply.message() == Message("Hm.", "", [TIDE])


def test_a_stop_in_the_middle_of_a_token():
    with serving("hermes-thinking") as server:
        for size in SIZES:
            reply = server.chat(f"Hm.</think>Ok.{END}", size, stop="think>")
            assert reply == Reply("Hm.</", "", [], "stop")


def test_an_answer_that_is_continued_in_the_middle_of_a_call():
    begun = {"role": "assistant", "content": f'{OPEN}"arguments": {{"port": "Br'}
    fields = {
        "messages": [{"role": "user", "content": "Hi"}, begun],
        "continue_final_message": True,
    }
    with serving("hermes-thinking") as server:
        for size in SIZES:
            reply = server.chat(f'est"}}}}\n</tool_call>{END}', size, tools=TOOLS, **fields)
            assert (reply.message().calls, reply.finish) == ([TIDE], "tool_calls")


def test_a_format_with_only_reasoning(monkeypatch):
    monkeypatch.setenv("DETOK_FORMAT", "think")
    with serving("hermes-thinking") as server:
        for reply in everywhere(server, f"Hm.</think>Ok.{END}"):
            assert (reply.reasoning, reply.content) == ("Hm.", "Ok.")
