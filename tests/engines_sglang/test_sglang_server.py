"""A whole SGLang server with SmolLM2-135M on the CPU, over HTTP: stock beside detok."""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from real_tokenizers import SMOLLM, hub_file

# With process ids of its own too, so that every process of the server ends with the session.
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
FILES = ("config.json", "generation_config.json", "tokenizer_config.json", "model.safetensors")


def generate(text, most=24, *, body=(), **options):
    params = {"temperature": 0, "max_new_tokens": most, **options}
    return "/generate", {"text": text, "sampling_params": params, **dict(body)}


def chat(content, **body):
    messages = [{"role": "user", "content": content}]
    fixed = {"model": "m", "messages": messages, "temperature": 0, "max_tokens": 16}
    return "/v1/chat/completions", fixed | body


COUNT = "1, 2, 3,"
REQUESTS = {
    "stop": generate(COUNT, stop=[", 6", "never"], body={"stream": True}),
    "kept stop": generate(COUNT, stop=", 6", no_stop_trim=True),
    "regex": generate(COUNT, stop_regex=r"[6-9],"),
    "wide": generate("日本語 🦜 日本語 🦜 日本語", 12, body={"stream": True}),
    "batch": generate([COUNT, "a, b, c,", "10, 20, 30,"], 12, stop=[" 6, 7", " f, g"]),
    "chat": chat("What is the capital of France?", stream=True, logprobs=True, top_logprobs=3),
    "stop across id 50": generate(COUNT, 60, stop=", 18"),
}


def serve(scratch, switch):
    model = hub_file(SMOLLM).parent
    for name in FILES:
        hub_file(SMOLLM, name)
    session = [sys.executable, Path(__file__).with_name("sglang_session.py"), model, scratch]
    settings = {"DETOK_SGLANG": switch, "HF_HUB_OFFLINE": "1", "SGLANG_TEST_RETRACT": "1"}
    done = subprocess.run(
        ISOLATED + session,
        input=json.dumps(REQUESTS),
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )
    log = "".join(path.read_text(errors="replace") for path in scratch.glob("log"))
    assert done.returncode == 0, f"{done.stderr}\n{log[-5000:]}"
    return SimpleNamespace(answers=json.loads(done.stdout), log=log)


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    return serve(tmp_path_factory.mktemp("stock"), "")


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    return serve(tmp_path_factory.mktemp("detok"), "1")


def gist(answer):
    meta = answer["meta_info"]
    return answer["text"], meta["finish_reason"].get("matched"), meta["completion_tokens"]


def test_the_log_says_once_that_detok_is_on(stock, ours):
    assert "detok is" not in stock.log and "detok leaves" not in ours.log
    assert ours.log.count("detok is on in SGLang 1.0.1 for output text, stop strings, ") == 1


@pytest.mark.parametrize(
    ("name", "expected"),
    [("kept stop", (" 4, 5, 6", ", 6", 8)), ("regex", (" 4, 5, 6,", "[6-9],", 9))],
)
def test_whole_answers(stock, ours, name, expected):
    assert gist(ours.answers[name]) == gist(stock.answers[name]) == expected


def test_a_streamed_stop_is_never_sent(stock, ours):
    events = ours.answers["stop"]
    assert gist(events[-1]) == gist(stock.answers["stop"][-1]) == (" 4, 5", ", 6", 8)
    assert len(events) > 1 and all(" 4, 5".startswith(event["text"]) for event in events)


def test_streamed_characters_of_several_ids(stock, ours):
    events = ours.answers["wide"]
    assert gist(events[-1]) == gist(stock.answers["wide"][-1])
    assert not events[-1]["text"].isascii()
    assert not any("\ufffd" in event["text"] for event in events[:-1])


def test_a_batch_whose_requests_are_retracted(stock, ours):
    answers = ours.answers["batch"]
    assert list(map(gist, answers)) == list(map(gist, stock.answers["batch"]))
    assert gist(answers[0]) == (" 4, 5,", " 6, 7", 11)
    assert any(answer["meta_info"]["num_retractions"] for answer in answers)


def test_a_streamed_chat_with_logprobs(stock, ours):
    def content(events):
        choices = [choice for event in events for choice in event["choices"]]
        entries = [e for choice in choices for e in (choice["logprobs"] or {}).get("content", ())]
        tokens = [[each["token"] for each in (entry, *entry["top_logprobs"])] for entry in entries]
        text = "".join(choice["delta"].get("content") or "" for choice in choices)
        return text, tokens, choices[-1]["finish_reason"]

    text, tokens, reason = content(ours.answers["chat"])
    assert (text, tokens, reason) == content(stock.answers["chat"])
    assert "Paris" in text and " Paris" in [row[0] for row in tokens]


def test_stock_leaks_the_start_of_a_stop_and_detok_does_not(stock, ours):
    text, *rest = gist(ours.answers["stop across id 50"])
    assert text.endswith("16, 17")
    assert gist(stock.answers["stop across id 50"]) == (f"{text},", *rest)
