"""`detok demo`, with a tokenizer and with no network."""

import ast
import re
import socket

import pytest
from command_line import byte_tokenizer, run_here, run_process
from real_tokenizers import BERT, GPT2, T5, tokenizer_file

from detok._cli._demo import STOP, TEXT

SENT = TEXT[: TEXT.index(STOP)]


def joined_deltas(out):
    return "".join(map(ast.literal_eval, re.findall(r"^\d[\d ]*('.*?')(?: |$)", out, re.MULTILINE)))


def assert_shows_the_replay(out):
    assert joined_deltas(out) == SENT
    assert f"output     {SENT!r}" in out
    assert re.search(r"(e4|f0)[0-9a-f ]* \(part of a character\)", out)
    assert re.search(r"'t[he n]*' \(may start the stop\)", out)
    pieces = re.findall(r"tool_arguments ('.*?')(?:, |$)", out, re.MULTILINE)
    assert len(pieces) > 2 and "".join(map(ast.literal_eval, pieces)) == '{"port": "Saint-Malo"}'
    assert out.endswith("""reasoning  'Look it up.'\ntool call  tide {"port": "Saint-Malo"}\n""")


def test_the_default_is_gpt2():
    tokenizer_file(GPT2)
    result = run_here("demo")
    assert (result.status, result.err) == (0, "")
    assert f"{GPT2} (50,257 ids, table kernel)" in result.out
    assert_shows_the_replay(result.out)


@pytest.mark.parametrize("name", [T5, BERT])
def test_the_stop_fires_on_vocabularies_that_lose_characters(name):
    result = run_here("demo", "-t", tokenizer_file(name))
    assert result.status == 0 and f"stop: {STOP!r} matched" in result.out
    assert "cannot spell the markers" in result.out


def test_the_window_kernel():
    result = run_here("demo", "-t", byte_tokenizer("Q+", "q"))
    assert "window kernel" in result.out and joined_deltas(result.out) == SENT


@pytest.mark.parametrize("hub", ["refuses", "never answers", "offline mode"])
def test_with_no_network_it_says_so_and_uses_bytes(hub, tmp_path):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if hub == "never answers":
            server.listen()
        result = run_process(
            "demo",
            HF_ENDPOINT=f"http://127.0.0.1:{server.getsockname()[1]}",
            HF_HUB_CACHE=str(tmp_path),
            HF_HUB_OFFLINE="1" if hub == "offline mode" else None,
            no_proxy="127.0.0.1",
        )
    assert result.status == 0
    assert result.err.count("\n") == 1 and "no network" in result.err
    assert "built-in byte vocabulary (256 ids" in result.out
    assert_shows_the_replay(result.out)


def test_a_named_tokenizer_that_fails_is_an_error(tmp_path):
    result = run_process("demo", "-t", GPT2, HF_HUB_CACHE=str(tmp_path), HF_HUB_OFFLINE="1")
    assert (result.status, result.out) == (1, "")
    assert result.err.startswith("detok: error: ") and result.err.count("\n") == 1
