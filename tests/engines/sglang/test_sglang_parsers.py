"""`--reasoning-parser detok --tool-call-parser detok`, under SGLang's own handlers."""

import itertools
import json

import pytest
from sglang_driver import side
from sglang_endpoints import HI, Reply, model_folder, serving

# isort: split
from formats.model_output import ENDS, SPELLINGS, Message, tool
from formats.random_messages import messages
from hypothesis import given, settings
from hypothesis import strategies as st
from sglang.srt.entrypoints.openai.protocol import Tool
from sglang.srt.entrypoints.openai.serving_chat import OpenAIServingChat
from sglang.srt.function_call.function_call_parser import FunctionCallParser
from sglang.srt.hf_transformers import get_tokenizer
from sglang.srt.managers.req_types import FINISH_ABORT
from sglang.srt.parser.reasoning_parser import ReasoningParser

import detok

TOOLS = [tool("tide", {"port": {"type": "string"}, "days": {"type": "integer"}})]
TIDE = ("tide", {"port": "Brest, and the bay beyond", "days": 2})
NAMED = {"type": "function", "function": {"name": "tide"}}
CALL = '<tool_call>\n{"name": "tide", "arguments": {"days": 2}}\n</tool_call>'
CALLED = [["tide", '{"days": 2}']]
END = "<|im_end|>"
FAMILIES = [name for name in detok.FORMATS if name in SPELLINGS]
SIZES = (None, 2, 1000)


def sample(spelling, calls=(TIDE,)):
    model = SPELLINGS[spelling]
    content = "" if calls and model.one_call else "Ok."
    return Message("Hm." * ("{reasoning}" in model.layout), content, list(calls))


def chat(server, output, **fields):
    """The one reply, streamed or not."""
    whole, *streamed = (server.chat(output, size, **fields) for size in SIZES)
    assert streamed == [whole] * len(streamed)
    return whole


@pytest.fixture(params=SPELLINGS)
def spelling(request, monkeypatch):
    monkeypatch.setenv("DETOK_FORMAT", SPELLINGS[request.param].format)
    return request.param


def test_a_message_comes_back_streamed_and_whole(spelling):
    model = SPELLINGS[spelling]

    @settings(max_examples=4)
    @given(messages(spelling), st.integers(1, 9))
    def check(message, size):
        whole = server.chat(model.write(message), tools=message.tools)
        streamed = server.chat(model.write(message), size, tools=message.tools)
        assert whole == streamed and whole.message() == message
        assert whole.finish == ("tool_calls" if message.calls else "stop")
        if model.call_id:
            assert whole.ids == streamed.ids == model.call_ids(message)

    with serving(spelling) as server:
        check()
        answer = sample(spelling, calls=())  # with no tools, SGLang would skip the markers
        assert chat(server, model.write(answer)).message() == answer


@pytest.mark.parametrize("spelling", FAMILIES, indirect=True)
def test_every_endpoint_gives_the_call_and_none_completes_a_cut_one(spelling):
    message = sample(spelling)
    output = SPELLINGS[spelling].write(message)
    cut = output[: output.index(", and the bay")]
    with serving(spelling) as server:
        for endpoint in (server.responses, server.messages):
            for size in SIZES:
                assert endpoint(output, size, tools=TOOLS).message() == message
        for size in SIZES:
            assert server.responses(cut, size, tools=TOOLS).finish == "incomplete"
            assert server.messages(cut, size, tools=TOOLS).finish == "max_tokens"
        for reason in ("length", "abort", "stop"):
            server.cut = FINISH_ABORT() if reason == "abort" else None
            reply = chat(server, output if reason == "stop" else cut, tools=TOOLS, stop=", and")
            [[name, arguments]] = reply.calls
            assert (name, reply.finish) == ("tide", reason)
            assert arguments.endswith('"Brest') and "Brest" not in reply.content


STOCK = {
    "hermes": ("qwen3", "qwen"),
    "qwen3_xml": ("qwen3", "qwen3_coder"),
    "seed_oss": (None, None),
    "glm-4.5": ("glm45", "glm"),
    "minimax_m2": ("minimax", "minimax-m2"),
    "deepseek_v3": ("deepseek-r1", "deepseekv3"),
    "deepseek_v31": ("deepseek-v3", "deepseekv31"),
    "kimi_k2": ("kimi_k2", "kimi_k2"),
    "mistral": ("mistral", "mistral"),
    "mistral-v3": ("mistral", "mistral"),
    "llama3": (None, "llama3"),
    "gemma4": ("gemma4", "gemma4"),
    "harmony": ("gpt-oss", "gpt-oss"),
}


@pytest.mark.parametrize("spelling", STOCK)
def test_tool_choice_has_the_grammar_of_sglangs_parser(spelling):
    model, asked = SPELLINGS[spelling], []
    choices = [{"tool_choice": choice} for choice in ("none", "auto", "required", NAMED)]
    for parsers in (STOCK[spelling], ("detok", "detok")):
        with serving(spelling, *parsers) as server:
            asked.append([])
            for fields in [*choices, {"tool_choice": "required", "parallel_tool_calls": False}]:
                server.chat("x", tools=TOOLS, **fields)
                options = server.asked.sampling_params
                asked[-1].append([options.structural_tag, options.json_schema, options.ebnf])
    assert asked[0] == asked[1] and any(asked[1][2])

    message = sample(spelling)
    output = model.write(message)
    if asked[1][2][1]:  # the grammar is a JSON array
        message.content = json.dumps([{"name": TIDE[0], "parameters": TIDE[1]}])
        output = model.write(Message(message.reasoning, message.content))
        message.content = ""
    with serving(spelling) as server:
        for size in SIZES:
            assert server.chat(output, size, tools=TOOLS, tool_choice=NAMED).message() == message
            reply = server.responses(output, size, tools=TOOLS, tool_choice="required")
            assert reply.message() == message
        assert chat(server, output, tools=TOOLS, tool_choice="none").calls == []
        cut = chat(server, output[: output.index(", and")], tools=TOOLS, tool_choice="required")
        assert cut.calls[0][1].endswith('"Brest') and cut.finish == "length"
        answer = sample(spelling, calls=())  # as with `--grammar-backend none`
        assert chat(server, model.write(answer), tools=TOOLS, tool_choice=NAMED).message() == answer


@pytest.mark.parametrize(
    ("spelling", "stock"),
    [("deepseek_dsml", "deepseekv41"), ("deepseek_dsml-v3.2", "deepseekv32"), ("glm", "glm47")],
)
def test_a_family_with_several_grammars(spelling, stock):
    """SGLang does not start these parsers on a stand-in model, so only they are compared."""
    tools = [Tool(function={**TOOLS[0]["function"], "strict": True})]
    glm = "[gMASK]<sop> Reasoning Effort: {{ '<tool_call>' + tc.name }} <arg_key> <arg_value>"
    with serving(spelling, template=f"{{# {glm} #}}" if spelling == "glm" else None) as server:
        ours, theirs = (
            FunctionCallParser(tools, name, server.manager.tokenizer).get_structure_constraint(
                "required"
            )
            for name in ("detok", stock)
        )
    assert ours == theirs and ours[0] == "structural_tag"


@pytest.mark.parametrize(
    ("spelling", "waits"),
    [("hermes-qwen2.5", False), ("qwen3_xml-coder", False), ("llama3", False), ("qwen3_xml", True)],
)
def test_a_grammar_waits_only_for_reasoning_that_will_come(spelling, waits):
    with serving(spelling) as server:
        server.chat("x", tools=TOOLS, tool_choice="required")
        assert server.asked.require_reasoning == waits


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (f"Hm.{CALL}{END}", Reply("Hm.", "", CALLED, "tool_calls")),
        (f"Hm.{CALL}", Reply(f"Hm.{CALL}", "", [], "length")),
        (f"{CALL} No.</think>Ok.{END}", Reply(f"{CALL} No.", "Ok.", [], "stop")),
        (f"Hm.</think>Use <think> so.{END}", Reply("Hm.", "Use <think> so.", [], "stop")),
        (f"Hm.</think>a{END}b{END}", Reply("Hm.", f"a{END}b{END}", [], "length")),
        ("Hm.</think>Ok <tool_", Reply("Hm.", "Ok <tool_", [], "length")),
        (
            f'</think><tool_call>{{"name": "tide", "arguments": {{"days": {END}',
            Reply("", "", [["tide", '{"days": ']], "stop"),
        ),
    ],
    ids=["call", "cut draft", "draft", "quoted", "ignore_eos", "held", "open JSON"],
)
def test_what_depends_on_how_the_turn_ends(output, expected):
    with serving("hermes-thinking") as server:
        fields = {"ignore_eos": True} if output.count(END) > 1 else {}
        assert chat(server, output, tools=TOOLS, n=2, choice=1, **fields) == expected


def test_sglangs_options_for_reasoning():
    both = f"Hm.</think>Ok.{CALL}{END}"
    with serving("hermes-thinking") as server:
        expected = Reply("Hm.", "Ok.", CALLED, "tool_calls")
        assert chat(server, both, tools=TOOLS, stream_reasoning=False) == expected
        assert chat(server, "Hm", stream_reasoning=False) == Reply("Hm", "", [], "length")
        expected = Reply("", "Hm.</think>Ok.", CALLED, "tool_calls")
        assert chat(server, both, tools=TOOLS, separate_reasoning=False) == expected
        for tools in (None, TOOLS):
            fields = {"tools": tools, "chat_template_kwargs": {"force_nonempty_content": True}}
            assert server.chat("Hm", **fields) == Reply("", "Hm", [], "length")
            assert server.chat("Hm", 1, **fields).content == "Hm"
        for begun, expected in [("So", ("a", "b")), ("So</think>Yes", ("", "a</think>b"))]:
            fields = {"messages": [*HI, {"role": "assistant", "content": begun}]}
            reply = chat(server, "a</think>b", **fields, continue_final_message=True)
            assert (reply.reasoning, reply.content) == expected


@pytest.mark.parametrize(
    ("parsers", "expected"),
    [
        ((None, "detok"), Reply("", "<think>Hm.</think>Ok.", CALLED, "tool_calls")),
        (("qwen3", "detok"), Reply("Hm.", "Ok.", CALLED, "tool_calls")),
        (("detok", None), Reply("Hm.", f"Ok.{CALL}", [], "stop")),
    ],
)
def test_one_of_the_two_parsers(parsers, expected):
    with serving("hermes", *parsers) as server:
        assert chat(server, f"<think>Hm.</think>Ok.{CALL}{END}", tools=TOOLS) == expected


@pytest.mark.parametrize("parsers", [(None, "detok"), ("qwen3", "detok"), ("detok", "detok")])
def test_a_reply_with_nothing_to_parse(parsers):
    with serving("hermes-qwen2.5", *parsers) as server:
        assert chat(server, f"Ok.{END}", separate_reasoning=False) == Reply("", "Ok.", [], "stop")
        for endpoint, size in itertools.product((server.responses, server.messages), SIZES):
            reply = endpoint(f"Ok.{END}", size)
            assert (reply.reasoning if parsers[0] == "qwen3" else reply.content) == "Ok."


@pytest.mark.parametrize("spelling", ["hermes-qwen2.5", "hermes-thinking"])
@pytest.mark.parametrize("reasoning", ["detok", None])
def test_the_prompt_says_whether_a_call_may_be_a_draft(spelling, reasoning):
    with serving(spelling, reasoning) as server:
        for endpoint, size in itertools.product((server.chat, server.responses), SIZES):
            calls = endpoint(f"{CALL} No.</think>Ok.{END}", size, tools=TOOLS).calls
            assert calls == ([] if spelling == "hermes-thinking" else CALLED)


def test_the_format_follows_a_template_that_is_given(tmp_path):
    file = tmp_path / "chat.jinja"
    file.write_text(f"{{# {CALL} #}}{{{{ messages[0].content }}}}")
    with serving("qwen3_xml", chat_template=str(file)) as server:
        assert chat(server, CALL + END, tools=TOOLS).calls == CALLED


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"template": "{{ messages }}"}, "cannot tell this model's format.*DETOK_FORMAT.*hermes"),
        ({"tools": "qwen"}, "needs --tool-call-parser detok, not qwen"),
    ],
)
def test_what_cannot_work_fails_at_start_up(options, error):
    with pytest.raises(ValueError, match=error), serving("hermes", **options):
        pass


def test_a_release_that_gives_no_ids_fails_at_start_up(monkeypatch):
    monkeypatch.delattr(OpenAIServingChat, "_encoding_output")
    with pytest.raises(ValueError, match="cannot give ids to the parser"), serving("hermes"):
        pass


def test_with_no_tokenizer_the_format_comes_from_the_files():
    with serving("glm"):
        parser = FunctionCallParser([Tool(**TOOLS[0])], "detok")
        _, [call] = parser.parse_non_stream("<tool_call>tide</tool_call>")
    assert (call.name, call.parameters) == ("tide", "{}")


@pytest.mark.parametrize("spelling", [*FAMILIES, "a call in reasoning"])
def test_the_registries_alone_with_no_prompt_or_finish_reason(spelling, monkeypatch):
    if spelling in SPELLINGS:
        message = sample(spelling)
        output = SPELLINGS[spelling].write(message).removesuffix(ENDS[spelling][-1])
    else:
        spelling, message, output = (
            "hermes",
            Message("Hm.", "", [("tide", {"days": 2})]),
            f"Hm.{CALL}",
        )
    monkeypatch.setenv("DETOK_FORMAT", spelling)
    tokenizer = get_tokenizer(model_folder(spelling))
    reply = Reply()
    with side(plugin=True):
        first = ReasoningParser("detok", True, True, None, tokenizer, tool_call_parser_active=True)
        second = FunctionCallParser([Tool(**TOOLS[0])], "detok", tokenizer)
        for piece in [*output, None]:
            reasoning, rest = first.parse_stream_chunk(piece) if piece else first.parse_stream_end()
            reply.reasoning += reasoning
            for content, calls in second.parse_stream_segments(rest, finished=not piece):
                reply.content += content
                for call in calls:
                    reply.calls += [[call.name, ""]] * bool(call.name)
                    reply.calls[call.tool_index][1] += call.parameters
    assert reply.message() == message
