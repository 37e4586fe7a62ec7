"""`detok decode`: ids in, text out, as they arrive."""

import argparse
import io
import json
import select
import sys
from collections.abc import Iterable, Iterator

import detok
from detok._cli import _arguments
from detok._cli._console import count_of, is_terminal, quiet_panics, report, write
from detok._cli._decode._lines import split_lines
from detok._cli._decode._updates import Update, parse_updates
from detok._cli._errors import CommandError, InputError

_READ_BYTES = 2**16
# JSON allows these in a string, but Python's `splitlines` would cut the record at them.
_ESCAPED_LINE_ENDS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


def add_parser(commands: _arguments.Commands) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "decode",
        help="print the text of token ids as they arrive",
        usage="%(prog)s -t TOKENIZER [options] [FILE]",
        description="Read token ids, one engine update a line, and print the text as it arrives. "
        "Ids may be bare (with spaces, commas or semicolons), JSON arrays, JSON Lines of "
        '{"token_ids": [...], "finish_reason": ...}, or a printed tensor or array.',
        epilog="example: echo 15496 995 | detok decode -t openai-community/gpt2",
    )
    add = parser.add_argument
    add("file", nargs="?", default="-", metavar="FILE", help="the ids (default: standard input)")
    add("--jsonl", action="store_true", help="print one JSON delta a line, not plain text")
    add(
        "--prompt-ids",
        action="extend",
        type=_id_list_argument,
        metavar="IDS",
        help="the ids that came before; they set the context and are not printed",
    )
    add(
        "--skip-special-tokens",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="leave special tokens out of the text, as is the default, or show them",
    )
    _arguments.add_tokenizer_options(parser)
    _add_stop_options(parser)
    return parser


def _add_stop_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("stops")
    text, number = _arguments.text, _arguments.whole_number
    add = group.add_argument
    add("--stop", action="append", type=text, metavar="TEXT", help="end at this text; repeatable")
    add(
        "--stop-token-id",
        action="append",
        type=number,
        default=[],
        metavar="ID",
        help="end at this id; repeatable",
    )
    add("--include-stop-str-in-output", action="store_true", help="print the stop too")
    add("--min-tokens", type=number, default=0, metavar="N", help="never stop on the first N ids")
    add = group.add_mutually_exclusive_group().add_argument
    add("--stop-after", type=text, metavar="TEXT", help="--stop counts only after this text")
    add(
        "--stop-after-token-id",
        dest="stop_after",
        type=number,
        metavar="ID",
        help="--stop counts only after this id",
    )


def _id_list_argument(argument: str) -> list[int]:
    """Ids in any form that the input may have."""
    updates = parse_updates(split_lines([argument.encode(errors="surrogateescape")]))
    try:
        return [id for update in updates for id in update.token_ids]
    except InputError as error:
        raise argparse.ArgumentTypeError(error.cause) from None


def run(arguments: argparse.Namespace) -> int:
    with _open(arguments.file) as file:
        printer = _Printer(_detokenizer(arguments), arguments.jsonl)
        printer.print_all(parse_updates(split_lines(_chunks(file))))
    return 0


def _open(path: str) -> io.FileIO:
    if path == "-" and sys.stdin is None:
        raise CommandError("standard input is closed")
    try:
        return io.FileIO(sys.stdin.fileno(), closefd=False) if path == "-" else io.FileIO(path)
    except OSError as error:
        raise CommandError(f"cannot read {path!r}: {error.strerror}") from None


def _chunks(file: io.FileIO) -> Iterator[bytes]:
    """Whatever has arrived: an unbuffered read does not wait for more."""
    try:
        while (chunk := file.read(_READ_BYTES)) != b"":
            if chunk:
                yield chunk
            else:  # None, from a pipe that the parent process left non-blocking
                select.select([file], [], [])
    except OSError as error:
        raise CommandError(f"cannot read the input: {error.strerror}") from None


def _detokenizer(arguments: argparse.Namespace) -> detok.Detokenizer:
    with quiet_panics():
        vocab = detok.load(arguments.tokenizer, **_arguments.load_options(arguments))
    try:
        return detok.Detokenizer(
            vocab,
            arguments.prompt_ids,
            skip_special_tokens=arguments.skip_special_tokens,
            stop=arguments.stop,
            stop_token_ids=arguments.stop_token_id,
            include_stop_str_in_output=arguments.include_stop_str_in_output,
            min_tokens=arguments.min_tokens,
            stop_after=arguments.stop_after,
        )
    except (ValueError, OverflowError) as error:
        raise CommandError(str(error)) from None


class _Printer:
    def __init__(self, detokenizer: detok.Detokenizer, jsonl: bool) -> None:
        self._detokenizer = detokenizer
        self._jsonl = jsonl
        self._line_is_open = False
        self._first_unknown_line = 0

    def print_all(self, updates: Iterable[Update]) -> None:
        try:
            for update in updates:
                self._print(update)
                # After the input's own finish, reading on lets the parser refuse what follows.
                if self._detokenizer.finished and update.finish_reason is None:
                    break
        except (CommandError, KeyboardInterrupt, MemoryError):
            self._finish("abort")
            raise
        self._finish("length")

    def _print(self, update: Update) -> None:
        detokenizer = self._detokenizer
        consumed = detokenizer.num_tokens
        text = detokenizer.update(update.token_ids, update.finish_reason)
        if detokenizer.unknown_ids and not self._first_unknown_line:
            self._first_unknown_line = update.line
        if self._jsonl:
            delta = {
                "text": text,
                "token_ids": list(update.token_ids[: detokenizer.num_tokens - consumed]),
                "finish_reason": detokenizer.finish_reason,
                "stop_reason": detokenizer.stop_reason,
            }
            write(json.dumps(delta, ensure_ascii=False).translate(_ESCAPED_LINE_ENDS))
        elif text:
            write(text, end="")
            self._line_is_open = not text.endswith("\n")

    def _finish(self, reason: str) -> None:
        if not self._detokenizer.finished:
            self._print(Update(0, (), reason))
        if self._line_is_open and is_terminal():
            write()
        if unknown := self._detokenizer.unknown_ids:
            report(
                f"warning: skipped {count_of(unknown, 'unknown id')}, starting on line "
                f"{self._first_unknown_line}; is this the right tokenizer?"
            )
