"""The command as a real process: pipes, signals and locales."""

import contextlib
import importlib.metadata
import json
import os
import signal
import subprocess
import threading
from pathlib import Path

import pytest
from command_line import COMMAND, PATIENCE_SECONDS, byte_tokenizer, environment, ids_of, run_process

POSIX = os.name == "posix"


@contextlib.contextmanager
def decoding(*options, **streams):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    command = [*COMMAND, "decode", "-t", byte_tokenizer(), *options]
    variables = environment(PYTHONUNBUFFERED=None)
    with subprocess.Popen(command, bufsize=0, env=variables, **pipes | streams) as process:
        watchdog = threading.Timer(PATIENCE_SECONDS, process.kill)
        watchdog.start()
        try:
            yield process
        finally:
            watchdog.cancel()
            process.kill()


def exchange(process, text, encoding="utf-8"):
    process.stdin.write(ids_of(text).encode(encoding))
    return process.stdout.read(100).decode()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_text_comes_line_by_line_and_a_stop_ends_it_with_the_pipe_open(encoding):
    with decoding("--stop", "STOP") as process:
        assert exchange(process, "a", encoding) == "a"
        assert exchange(process, "世 ST", encoding) == "世 "
        assert exchange(process, "OP!", encoding) == ""
        assert (process.wait(), process.stderr.read()) == (0, b"")


def test_a_closed_pipe_ends_it_quietly():
    with decoding() as process:
        assert exchange(process, "a") == "a"
        process.stdout.close()
        process.stdin.write(b"98\n")
        assert (process.wait(), process.stderr.read()) == (141, b"")


def test_text_is_utf8_in_an_ascii_locale():
    ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONIOENCODING": "ascii"}
    ids = ids_of("世界\né!").encode()
    result = run_process("decode", "-t", byte_tokenizer(), "--stop", "é", input=ids, **ascii_locale)
    assert result == (0, "世界\n", "")


def test_version():
    try:
        version = importlib.metadata.version("detok")
    except importlib.metadata.PackageNotFoundError:
        version = "(a source tree that is not installed)"
    assert run_process("--version") == (0, f"detok {version}\n", "")


if POSIX:

    def test_ctrl_c_ends_it_quietly_with_the_held_text():
        # A test run in the background would hand down an ignored SIGINT.
        handler = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            with decoding("--stop", "STOP") as process:
                assert exchange(process, "a ST") == "a "
                process.send_signal(signal.SIGINT)
                assert process.wait() == 130
                assert (process.stdout.read(), process.stderr.read()) == (b"ST", b"")
        finally:
            signal.signal(signal.SIGINT, handler)

    def test_an_empty_non_blocking_pipe_is_not_the_end():
        reader, writer = os.pipe()
        os.set_blocking(reader, False)
        with decoding(stdin=reader) as process:
            os.close(reader)
            for byte in b"abcdefgh":
                os.write(writer, b"%d\n" % byte)
                assert process.stdout.read(1) == bytes([byte])
            os.close(writer)
            assert process.wait() == 0

    def test_check_shows_a_progress_bar_on_a_terminal():
        import pty
        import termios

        screen, terminal = pty.openpty()
        termios.tcsetwinsize(terminal, (24, 80))
        command = [*COMMAND, "check", "-t", byte_tokenizer(), "--cases", "10"]
        with open(screen, "rb", buffering=0) as shown, open(terminal, "wb") as stderr:
            subprocess.run(command, stderr=stderr, env=environment(), check=True)
            stderr.write(b"\n")  # so that the read cannot block
            stderr.flush()
            assert b"0%|" in shown.read(4096)

    def test_output_that_cannot_be_written_gets_one_line():
        with open(byte_tokenizer(), "rb") as read_only, decoding(stdout=read_only) as process:
            process.stdin.write(b"97\n")
            assert process.wait() == 1
            message = b"detok: error: cannot write the output: Bad file descriptor\n"
            assert process.stderr.read() == message


@pytest.mark.parametrize("command", ["decode", "demo", "check"])
def test_a_file_that_makes_tokenizers_panic_gets_one_line(command, tmp_path):
    document = json.loads(Path(byte_tokenizer()).read_text(encoding="utf-8"))
    document["normalizer"] = {"type": "Precompiled", "precompiled_charsmap": "AA"}
    path = tmp_path / "tokenizer.json"
    path.write_text(json.dumps(document))
    result = run_process(command, "-t", str(path))
    assert result.status == 1
    assert result.err.startswith("detok: error:") and result.err.count("\n") == 1
