"""`detok decode` with `--format`, `--tools` and `--text`."""

import json
import shutil

import pytest
from command_line import END_OF_TEXT, byte_tokenizer, ids_of, run_here

import detok

SCHEMA = {"type": "object", "properties": {"days": {"type": "integer"}}}
TOOL = {"type": "function", "function": {"name": "tide", "parameters": SCHEMA}}
CALL = "<tool_call>\n<function=tide>\n<parameter=days>\n2\n</parameter>\n</function>\n</tool_call>"
ANSWER = f"<think>Hm.</think>Ok.{CALL}{CALL}"
SHOWN = "reasoning: Hm.\ncontent: Ok.\n" + 'tool_name: tide\ntool_arguments: {"days": 2}\n' * 2
STOP = '{"finish_reason": "stop"}'
XML = ["--format", "qwen3_xml"]


@pytest.fixture
def decode(tmp_path):
    def run(*options, ids=None, tools=(TOOL,), tokenizer=None):
        (tmp_path / "ids").write_text(ids or "".join(map(ids_of, ANSWER)) + STOP)
        saved = tools if isinstance(tools, bytes) else json.dumps(tools).encode()
        (tmp_path / "tools").write_bytes(saved)
        files = [tmp_path / "ids", "--tools", tmp_path / "tools"]
        return run_here("decode", "-t", tokenizer or byte_tokenizer(), *files, *options)

    return run


@pytest.mark.parametrize(
    "tools",
    [
        [TOOL],
        TOOL,
        {"model": "m", "messages": [], "tools": [TOOL]},
        [{"name": "tide", "input_schema": SCHEMA}],
        json.dumps([TOOL]).encode("utf-16"),
        json.dumps([TOOL], indent=1).replace("\n", "\r\n").encode("utf-8-sig"),
    ],
    ids=["list", "one tool", "request", "Messages", "UTF-16", "Notepad"],
)
def test_each_part_has_a_line(decode, tools):
    assert decode(*XML, tools=tools) == (0, SHOWN, "")


def test_jsonl_has_the_parts_as_they_stream(decode):
    deltas = list(map(json.loads, decode(*XML, "--jsonl").out.splitlines()))
    parts = [part for delta in deltas for part in delta["parts"]]
    second = [p["text"] for p in parts if (p["section"], p["number"]) == ("tool_arguments", 1)]
    assert len(second) > 1 and json.loads("".join(second)) == {"days": 2}
    assert "".join(delta["text"] for delta in deltas) == "Ok."


def test_a_saved_replys_prompt_opens_the_reasoning(decode):
    choice = {"token_ids": list(b"Hm.</think>Ok."), "finish_reason": "stop"}
    reply = json.dumps({"prompt_token_ids": list(b"<think>\n"), "choices": [choice]})
    assert decode(*XML, ids=reply) == (0, "reasoning: Hm.\ncontent: Ok.\n", "")


@pytest.fixture
def own_format(tmp_path):
    format = detok.Format(
        reasoning="<r>$text</r>", call='<op kind="$name">$json</op>', end="<|end|>"
    )
    (tmp_path / "format.json").write_text(format.to_json())
    return ["--format", tmp_path / "format.json"]


@pytest.mark.parametrize("finish_reason", [None, "stop"])
def test_each_reply_of_json_lines_is_shown(decode, own_format, finish_reason):
    replies = [(b"<r>", b"Hm.</r>A."), (b"<r>", b"So.</r>B."), (b"Hi", b"C.")]
    records = [
        {"prompt_token_ids": [*prompt], "token_ids": [*text, END_OF_TEXT]}
        for prompt, text in replies
    ]
    ids = "\n".join(json.dumps(each | {"finish_reason": finish_reason}) for each in records)
    shown = "reasoning: Hm.\ncontent: A.\n\nreasoning: So.\ncontent: B.\n\ncontent: C.\n"
    assert decode(*own_format, ids=ids) == (0, shown, "")


def test_padding_after_an_end_token_is_no_reply(decode, own_format):
    assert decode(*own_format, ids=f"[97, {END_OF_TEXT},\n 98]").out == "content: a\n"


def test_a_call_that_is_not_whole_says_why(decode):
    cut = CALL.partition("</parameter>")[0]
    [_, call] = detok.parse(detok.TEXT, CALL + cut, format="qwen3_xml", tools=[TOOL]).tool_calls
    shown = decode(*XML, ids=ids_of(CALL + cut)).out
    assert shown.count("not whole") == 1 and shown.endswith(f"\nnot whole: {call.problem}\n")
    last = json.loads(decode(*XML, "--jsonl", ids=ids_of(CALL + cut)).out.splitlines()[-1])
    assert last["not_whole"] == [{"number": 1, "problem": call.problem}]


@pytest.fixture
def decode_text(tmp_path):
    def run(data, *options):
        (tmp_path / "text").write_bytes(data)
        (tmp_path / "tools").write_text(json.dumps([TOOL]))
        return run_here(
            "decode", "--text", tmp_path / "text", "--tools", tmp_path / "tools", *options
        )

    return run


@pytest.mark.parametrize(
    "data",
    [ANSWER.encode(), ANSWER.encode("utf-16"), ANSWER.replace("\n", "\r\n").encode("utf-8-sig")],
    ids=["UTF-8", "UTF-16", "Notepad"],
)
def test_text_needs_no_tokenizer(decode_text, data):
    assert decode_text(data, *XML) == (0, SHOWN, "")


def test_text_in_a_format_of_ones_own(decode_text, own_format):
    text = '<r>é\ufffd</r><op kind="tide">{"days": 2}</op><|end|>\n\nNext.'
    shown = 'reasoning: é\ufffd\ntool_name: tide\ntool_arguments: {"days": 2}\n\ncontent: Next.\n'
    assert decode_text(text.encode(), *own_format) == (0, shown, "")


def test_text_in_another_encoding_is_refused(decode_text):
    result = decode_text("Ok.\nCafé au lait".encode("cp1252"), *XML)
    assert (result.status, result.out) == (1, "content: Ok.\n")
    assert "line 2: this is not text in UTF-8" in result.err


def test_tools_alone_take_the_models_format(decode, tmp_path):
    shutil.copy(byte_tokenizer(), tmp_path)
    (tmp_path / "chat_template.jinja").write_text(CALL)
    assert decode(tokenizer=tmp_path) == (0, SHOWN, "")


@pytest.mark.parametrize(
    ("options", "tools", "status", "cause"),
    [
        (["--format", "xml"], [], 2, "qwen3_xml"),
        (["--format", __file__], [], 2, "cannot be used"),
        (["--format", "auto"], [], 1, "qwen3_xml"),
        ([*XML, "--section", "a", "b", "c"], [], 1, "sections"),
        ([*XML, "--tools", "missing.json"], [], 1, "--tools missing.json: the file cannot be read"),
        (XML, b"", 1, "the file is empty"),
        (XML, b'[{"name": "tide"', 1, "cut short"),
        (XML, {"tide": SCHEMA}, 1, "expected a list of tools"),
        (XML, ["tide"], 1, "tool"),
    ],
)
def test_a_bad_format_or_tools_file_gets_one_line(decode, options, tools, status, cause):
    result = decode(*options, tools=tools)
    assert (result.status, result.out, result.err.count("\n")) == (status, "", 1)
    assert cause in result.err
