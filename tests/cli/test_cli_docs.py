"""Runs the shell examples of docs/cli.md. In their output, `...` stands for any text."""

import doctest
import functools
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from command_line import COMMAND, PATIENCE_SECONDS, environment, run_here
from real_tokenizers import GPT2, tokenizer_file

import detok

PAGE = (Path(__file__).parents[2] / "docs" / "cli.md").read_text(encoding="utf-8")
EXAMPLES = [
    example
    for block in re.findall(r"```console\n(.*?)```", PAGE, re.DOTALL)
    for example in re.findall(r"^\$ ((?:.*[\\|]\n)*.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE)
]


@functools.cache
def fetch_the_model():
    """Its configs too, or the examples, which run offline, would warn that they are missing."""
    tokenizer_file(GPT2)
    detok.load(GPT2)


@pytest.mark.parametrize(("command", "output"), EXAMPLES, ids=range(len(EXAMPLES)))
def test_example(command, output, tmp_path):
    fetch_the_model()
    done = subprocess.run(
        ["bash", "-c", f'detok() {{ {shlex.join(COMMAND)} "$@"; }}\n{command}'],
        capture_output=True,
        cwd=tmp_path,
        env=environment(HF_HUB_OFFLINE="1"),
        encoding="utf-8",
        timeout=PATIENCE_SECONDS,
    )
    assert done.returncode == (1 if "detok: error" in output else 0), done.stderr
    shown = done.stdout.rstrip() + "\n" + done.stderr
    assert doctest.OutputChecker().check_output(output.strip(), shown.strip(), doctest.ELLIPSIS), (
        shown
    )


@pytest.mark.parametrize("command", ["decode", "demo", "check"])
def test_the_page_has_an_example_and_every_flag(command):
    assert any(f"detok {command}" in example for example, _ in EXAMPLES)
    for flag in re.findall(r"(?<= )--[a-z-]+[a-z](?=[ ,\n])", run_here(command, "--help").out):
        assert f"`{flag}" in PAGE
