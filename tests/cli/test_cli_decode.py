"""`detok decode`: its options, its output and its errors."""

import base64
import json
import re

import pytest
from command_line import END_OF_TEXT, byte_tokenizer, ids_of, run_here
from real_tokenizers import GPT2, T5, live_tokenizer, tokenizer_file

END = f"{END_OF_TEXT}\n"
STOPPED = '{"token_ids": [97, 98], "finish_reason": "stop"}'
THINK = ["--section", "thought", "<t>", "</t>"]


@pytest.fixture
def decode(tmp_path):
    def run(text, *options, tokenizer=None):
        path = tmp_path / "ids é.txt"
        path.write_text(text, encoding="utf-8")
        return run_here("decode", "-t", tokenizer or byte_tokenizer(), path, *options)

    return run


def deltas(result):
    return [json.loads(line) for line in result.out.splitlines()]


def assert_one_error(result, status, cause):
    assert result.status == status
    assert result.err.startswith("detok: error: ") and result.err.count("\n") == 1
    assert cause in result.err


def test_real_ids_give_the_tokenizers_own_text(decode):
    text = "Tea, 緑茶 and 🫖.\r\nNo newline is added"
    ids = live_tokenizer(GPT2).encode(text).ids
    assert decode("\n".join(map(str, ids)), tokenizer=tokenizer_file(GPT2)) == (0, text, "")


def test_the_prompt_gives_the_first_word_its_space(decode):
    hello, world = live_tokenizer(T5).encode("Hello world").ids[:2]
    assert decode(f"{world}", tokenizer=tokenizer_file(T5)).out == "world"
    assert decode(f"{world}", "--prompt-ids", hello, tokenizer=tokenizer_file(T5)).out == " world"


def chunk(prompt=None, **choice):
    choices = [{"index": 0, "finish_reason": None, **choice}] if choice else []
    return f"data: {json.dumps({'choices': choices, 'prompt_token_ids': prompt})}\n\n"


# Each has a prompt that ends inside "世", which the output completes.
SAVED = {
    "reply": '{"prompt_token_ids": [97, 228], "choices": [{"token_ids": [184, 150, 33]}]}',
    "completion": json.dumps(
        {"choices": [{"text": "世!", "token_ids": [184, 150, 33], "prompt_token_ids": [97, 228]}]},
        indent=2,
    ),
    "chat stream": chunk([97, 228], delta={"role": "assistant", "content": ""}, token_ids=None)
    + chunk(delta={"content": "世"}, token_ids=[184, 150])
    + chunk(delta={"content": "!"}, token_ids=[33, END_OF_TEXT])
    + chunk(delta={}, finish_reason="tool_calls")
    + chunk()
    + "data: [DONE]\n\n",
    "stream that repeats the prompt": chunk([97, 228], token_ids=[184])
    + chunk([97, 228], token_ids=[150, 33], finish_reason="length"),
    "record": '{"prompt_token_ids": [97, 228], "output_token_ids": [184, 150, 33]}',
    "log": "RequestOutput(prompt_token_ids=[97, 228], outputs=[Output(token_ids=[184, 150, 33])])",
}


@pytest.mark.parametrize("form", SAVED)
def test_a_saved_reply_gives_its_output_after_its_prompt(decode, form):
    assert decode(SAVED[form]) == (0, "世!", "")
    assert decode(SAVED[form], "--prompt-ids", "229") == (0, b"\xe5\xb8\x96!".decode(), "")


@pytest.mark.parametrize("form", ["chat stream", "stream that repeats the prompt"])
def test_each_saved_stream_gets_a_line(decode, form):
    assert decode(SAVED[form] * 2) == (0, "世!\n世!", "")


def test_a_record_with_another_prompt_is_another_reply(decode):
    other = '{"prompt_token_ids": [229], "output_token_ids": [184, 150]}'
    assert decode(f"{SAVED['record']}\n{other}") == (0, "世!\n帖", "")


@pytest.mark.parametrize(
    ("text", "options", "output"),
    [
        (ids_of("ab S") + ids_of("TOP cd"), ["--stop", "STOP"], "ab "),
        (ids_of("ab S"), ["--stop", "STOP"], "ab S"),
        (ids_of("a-b世c"), ["--stop", "c", "--stop", "世"], "a-b"),
        (ids_of("a--b"), ["--stop=--b"], "a"),
        (ids_of("a---b"), ["--stop", "---"], "a"),
        (ids_of("a.b"), ["--stop", ".", "--include-stop-str-in-output"], "a."),
        (ids_of("a.b.c"), ["--stop", ".", "--min-tokens", 2], "a.b"),
        (ids_of("abc"), ["--stop-token-id", 99, "--stop-token-id", 98], "a"),
        (ids_of("a.12b.c"), ["--stop", ".", "--stop-after", "12"], "a.12b"),
        (ids_of("a.") + END + ids_of("b.c"), ["--stop", ".", "--stop-after-token-id", 256], "a.b"),
        (ids_of("a") + END, [], "a"),
        (ids_of("a") + END, ["--no-skip-special-tokens"], "a<|end|>"),
        ("150 33", ["--prompt-ids", "tensor([[97, 228]])", "--prompt-ids", "184"], "世!"),
        ("97 228 184", [], "a\ufffd"),
        ('{"token_ids": [97, 256], "finish_reason": "stop"}', ["--no-skip-special-tokens"], "a"),
        (STOPPED, ["--stop-token-id", 98], "a"),
        (STOPPED, ["--include-stop-str-in-output"], "ab"),
        ('{"token_ids": [97, 98]}\n{"finish_reason": "Stop"}', [], "ab"),
        (ids_of("a<t>b</") + ids_of("t>c"), THINK, "ac"),
        (ids_of("a</t>b"), [*THINK, "--start-in", "thought"], "b"),
        (ids_of("a</t>b"), [*THINK, "--prompt-ids", ids_of("<t>")], "b"),
        (ids_of("<t>a.</t>b.c"), [*THINK, "--stop", "."], "b"),
        (ids_of("a.<t>b.</t>c"), [*THINK, "--stop", ".", "--stop-in", "thought"], "a."),
        (ids_of("a") + END + ids_of("b"), ["--section", "call", "<|end|>", ""], "a"),
        (ids_of("a<!--b-->c"), ["--section", "note", "<!--", "-->"], "ac"),
        ("97 46\nnever read", ["--stop", "."], "a"),
        ("", [], ""),
    ],
)
def test_options(decode, text, options, output):
    assert decode(text, *options) == (0, output, "")


def test_jsonl_has_one_delta_an_update_cut_at_the_stop(decode):
    result = decode("97 228\n184\n150 46 98\n99\n", "--jsonl", "--stop", ".")
    assert deltas(result) == [
        {"text": "a", "token_ids": [97, 228], "finish_reason": None, "stop_reason": None},
        {"text": "", "token_ids": [184], "finish_reason": None, "stop_reason": None},
        {"text": "世", "token_ids": [150, 46], "finish_reason": "stop", "stop_reason": "."},
    ]


def test_jsonl_ends_with_the_held_text_and_reads_back(decode):
    text = "\n\x85\u2028 S"
    result = decode(ids_of(text), "--jsonl", "--stop", "STOP")
    last = {"text": "S", "token_ids": [], "finish_reason": "length", "stop_reason": None}
    assert deltas(result)[1:] == [last]
    assert decode(result.out) == (0, text, "")


def test_jsonl_has_the_parts_of_each_update(decode):
    text = ids_of("<t>a</t>b[c][") + ids_of("d")
    first, second, last = deltas(decode(text, "--jsonl", *THINK, "--section", "call", "[", "]"))
    assert first["text"] == "b"
    assert first["parts"] == [
        {"section": "thought", "number": 0, "text": "a"},
        {"section": "content", "number": 0, "text": "b"},
        {"section": "call", "number": 0, "text": "c"},
    ]
    assert second["parts"] == [{"section": "call", "number": 1, "text": "d"}]
    assert (last["parts"], last["finish_reason"]) == ([], "length")


def test_the_table_of_tokens_shows_every_id_up_to_a_stop(decode):
    result = decode("97 10\n228 256 999\n46 98", "--tokens", "--stop", ".")
    assert [re.split(" {2,}", line.strip()) for line in result.out.splitlines()] == [
        ["id", "text", "bytes"],
        ["97", "'a'", "61"],
        ["10", r"'\n'", "0a"],
        ["228", "'\ufffd'", "e4"],
        ["256", "'<|end|>'", b"<|end|>".hex(" ")],
        ["999", "(unknown id)"],
        ["46", "'.'", "2e"],
    ]


def test_an_ordinary_last_token_is_text_under_stop(decode):
    assert decode(f"99\n{STOPPED}") == (0, "cab", "")


def test_bad_input_keeps_the_text_so_far_and_what_was_held(decode):
    text = ids_of("ab S") + "99 7x4\n100\n"
    result = decode(text, "--stop", "STOP")
    assert result.out == "ab S"
    assert_one_error(result, 1, "line 2: '7x4' is not a token id")
    last = deltas(decode(text, "--stop", "STOP", "--jsonl"))[-1]
    assert (last["text"], last["finish_reason"]) == ("S", "abort")


def test_no_text_comes_from_a_batch(decode):
    result = decode("tensor([[97, 98],\n        [99, 100]])")
    assert result.out == ""
    assert_one_error(result, 1, "line 2: this is a batch")


def test_a_second_sequence_is_not_dropped_silently(decode):
    result = decode('{"token_ids": [97], "finish_reason": "length"}\n{"token_ids": [98]}\n')
    assert result.out == "a"
    assert_one_error(result, 1, "line 2: input goes on")


def test_unknown_ids_get_one_warning(decode):
    result = decode(f"97\n-1 98\n257 {2**32 + 99} {10**40}\n99")
    assert (result.status, result.out) == (0, "abc")
    assert result.err.count("\n") == 1
    assert "warning: skipped 4 unknown ids, starting on line 2" in result.err


def test_special_tokens_for_a_rank_file(decode, tmp_path):
    ranks = tmp_path / "bytes.tiktoken"
    ranks.write_bytes(b"".join(b"%s %d\n" % (base64.b64encode(bytes([i])), i) for i in range(256)))
    options = ["--special-token", "<a=b>=300", "--no-skip-special-tokens"]
    assert decode("97 300", *options, tokenizer=ranks) == (0, "a<a=b>", "")


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        (["--stop", ""], 2, "--stop: must not be empty"),
        (["--stop", "\udcff"], 2, "not valid UTF-8"),
        (["--stop", "x" * (2**20 + 1)], 1, "1 MiB"),
        (["--min-tokens", "-1"], 2, "'-1' is not a whole number"),
        (["--stop-token-id", "1_0"], 2, "'1_0' is not a whole number"),
        (["--prompt-ids", "1 2.5"], 2, "'2.5' is not a token id"),
        (["--stop-after", "a", "--stop-after-token-id", "1"], 2, "not allowed with"),
        (["--special-token", "<s>"], 2, "TEXT=ID"),
        (["--special-token", "<s>=1", "--special-token", "<s>=2"], 1, "two ids"),
        (["--section", "a", "", "b"], 2, "--section: must not be empty"),
        (["--section", "a", "b"], 2, "expected 3 arguments"),
        ([*THINK, "--section", "thought", "a", "b"], 2, "'thought' is given twice"),
        ([*THINK, "--start-in", "nowhere"], 1, "nowhere"),
        ([*THINK, "--stop-in", "nowhere"], 1, "nowhere"),
        ([*THINK, "--stop-after", "a"], 1, "stop_after"),
        (["--tokens", "--jsonl"], 2, "not allowed with"),
        (["--json"], 2, "unrecognized arguments: --json"),
        (["--stop", "--min_tokens"], 2, "expected one argument"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_a_bad_option_gets_one_line(decode, options, status, cause):
    result = decode("97", *options)
    assert result.out == ""
    assert_one_error(result, status, cause)


def test_a_bad_file_gets_one_line(decode, tmp_path):
    for path in (tmp_path / "missing.txt", tmp_path):
        assert_one_error(run_here("decode", "-t", byte_tokenizer(), path), 1, "cannot be read")
    assert_one_error(decode("97", tokenizer=tmp_path / "missing.json"), 1, "missing.json")


def test_usage():
    assert_one_error(run_here(), 2, "{decode,demo,check}")
    assert_one_error(run_here("decode"), 2, "--tokenizer")
    for command in ("decode", "demo", "check"):
        assert command in run_here("--help").out
        result = run_here(command, "--help")
        assert result.status == 0 and "--revision" in result.out
