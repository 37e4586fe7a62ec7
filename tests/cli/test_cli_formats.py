"""`detok decode --format NAME --tools FILE`."""

import json
import shutil

import pytest
from command_line import byte_tokenizer, ids_of, run_here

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


def test_tools_alone_take_the_models_format(decode, tmp_path):
    shutil.copy(byte_tokenizer(), tmp_path)
    (tmp_path / "chat_template.jinja").write_text(CALL)
    assert decode(tokenizer=tmp_path) == (0, SHOWN, "")


@pytest.mark.parametrize(
    ("options", "tools", "status", "cause"),
    [
        (["--format", "xml"], [], 2, "qwen3_xml"),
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
