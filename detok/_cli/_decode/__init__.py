"""`detok decode`: ids in, text out, as they arrive."""

import argparse
import io
import select
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import detok
from detok._cli import _arguments
from detok._cli._console import quiet_panics, write
from detok._cli._decode._lines import split_lines
from detok._cli._decode._options import add_parser, guard_markers
from detok._cli._decode._replay import replay
from detok._cli._decode._updates import parse_updates, text_updates
from detok._cli._decode._views import JsonLines, LabelledParts, TokenTable, View
from detok._cli._errors import CommandError
from detok._loaders._content import TokenizerFile
from detok._loaders._errors import naming

__all__ = ["add_parser", "guard_markers", "run"]

_READ_BYTES = 2**16


def run(arguments: argparse.Namespace) -> int:
    if arguments.tokenizer is None and not arguments.text:
        arguments.refuse("-t/--tokenizer is required, unless the input is --text")
    if arguments.tools is not None:
        arguments.tools = _read_tools(Path(arguments.tools))
        arguments.format = arguments.format or "auto"
    with _open(arguments.file) as file:
        vocab = _vocab(arguments)
        new_request = partial(_request, vocab, arguments)
        new_request(())  # refuses bad options before anything is printed
        updates = (text_updates if arguments.text else parse_updates)(split_lines(_chunks(file)))
        stops = [*arguments.stop, *arguments.stop_token_id]
        replay(updates, new_request, stops, _view(vocab, arguments))
    return 0


def _vocab(arguments: argparse.Namespace) -> detok.Vocab:
    """With --text, a tokenizer only tells the format that "auto" stands for."""
    with quiet_panics():
        source = detok.TEXT if arguments.tokenizer is None else arguments.tokenizer
        vocab = detok.load(source, **_arguments.load_options(arguments))
    if arguments.text and arguments.format == "auto":
        arguments.format = vocab.format or "auto"
    return detok.TEXT if arguments.text else vocab


def _read_tools(path: Path) -> list[Any]:
    with naming(f"--tools {path}"), TokenizerFile.open(path) as file:
        match file.json:
            case {"tools": list(tools)} | {"functions": list(tools)} | list(tools):
                return tools
            case {"function": _} | {"name": _}:
                return [file.json]
    raise CommandError(f'--tools {path}: expected a list of tools, or a request with "tools"')


def _open(path: str) -> io.FileIO:
    if path == "-" and sys.stdin is None:
        raise CommandError("standard input is closed")
    try:
        return io.FileIO(sys.stdin.fileno(), closefd=False) if path == "-" else io.FileIO(path)
    except OSError as error:
        raise CommandError(f"cannot read {path!r}: {error.strerror}") from None


def _chunks(file: io.FileIO) -> Iterator[bytes]:
    """Whatever has arrived: an unbuffered read does not wait for more."""
    while True:
        write(end="")  # the text so far must be out before a read waits
        try:
            while (chunk := file.read(_READ_BYTES)) is None:  # a pipe that is set not to block
                select.select([file], [], [])
        except OSError as error:
            raise CommandError(f"cannot read the input: {error.strerror}") from None
        if not chunk:
            return
        yield chunk


def _request(
    vocab: detok.Vocab, arguments: argparse.Namespace, prompt_ids: Sequence[int]
) -> detok.Detokenizer:
    try:
        return detok.Detokenizer(
            vocab,
            prompt_ids if arguments.prompt_ids is None else arguments.prompt_ids,
            skip_special_tokens=arguments.skip_special_tokens,
            stop=arguments.stop,
            stop_token_ids=arguments.stop_token_id,
            include_stop_str_in_output=arguments.include_stop_str_in_output,
            min_tokens=arguments.min_tokens,
            stop_after=arguments.stop_after,
            format=arguments.format,
            tools=arguments.tools,
            sections=arguments.sections,
            start_in=arguments.start_in,
            stop_in=arguments.stop_in or "content",
        )
    except (ValueError, TypeError, OverflowError) as error:
        raise CommandError(str(error)) from None


def _view(vocab: detok.Vocab, arguments: argparse.Namespace) -> View:
    if arguments.tokens:
        return TokenTable(vocab)
    if arguments.jsonl:
        return JsonLines(with_parts=bool(arguments.sections or arguments.format))
    return LabelledParts() if arguments.format else View()
