"""The command line of `detok decode`."""

import argparse
import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import detok
from detok._cli import _arguments
from detok._cli._decode._lines import split_lines
from detok._cli._decode._updates import parse_updates
from detok._cli._errors import InputError
from detok._formats import format_from

_GUARD = "\0"  # the prefix that hides a leading dash; no real argument has a NUL
_DASHED = re.compile(r"(?!--?[a-z][a-z-]*(=|\Z)|--\Z)-")  # starts with a dash, but is no flag


def guard_markers(words: Sequence[str]) -> list[str]:
    """Prefixes the values of --section that argparse would take for flags, such as `-->`."""
    return [
        _GUARD + word if "--section" in words[max(at - 3, 0) : at] and _DASHED.match(word) else word
        for at, word in enumerate(words)
    ]


def add_parser(commands: _arguments.Commands) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "decode",
        help="print the text of token ids as they arrive",
        usage="%(prog)s (-t TOKENIZER | --text) [options] [FILE]",
        description="Read token ids, one engine update a line, and print the text as it arrives. "
        "Ids may be bare (with spaces, commas or semicolons), JSON arrays, JSON Lines of "
        '{"token_ids": [...], "finish_reason": ...}, a saved reply or stream, a printed tensor or '
        "array, or a log line with token_ids=[...] or prompt_token_ids: [...].",
        epilog="example: echo 15496 995 | detok decode -t openai-community/gpt2",
    )
    parser.set_defaults(refuse=parser.error)
    add = parser.add_argument
    add("file", nargs="?", default="-", metavar="FILE", help="the ids (default: standard input)")
    add_form = parser.add_mutually_exclusive_group().add_argument
    add_form("--jsonl", action="store_true", help="print one JSON delta a line, not plain text")
    add_form("--tokens", action="store_true", help="print a table of each id, its text and bytes")
    add_input = parser.add_mutually_exclusive_group().add_argument
    add_input("--text", action="store_true", help="the input is a model's text, not its ids")
    add_input(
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
    _arguments.add_tokenizer_options(parser, default="none, for --text")
    _add_stop_options(parser)
    _add_format_options(parser)
    _add_section_options(parser)
    return parser


def _add_stop_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("stops")
    text, number = _arguments.text, _arguments.whole_number
    add = group.add_argument
    add_many = partial(add, action="append", default=[])
    add_many("--stop", type=text, metavar="TEXT", help="end at this text; repeatable")
    add_many("--stop-token-id", type=number, metavar="ID", help="end at this id; repeatable")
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


def _add_format_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reasoning and tool calls").add_argument
    add(
        "--format",
        type=_format_argument,
        metavar="NAME|FILE",
        help="show the reasoning, content and tool calls of this format: a Format's JSON file, "
        f"auto, {', '.join(detok.FORMATS)}",
    )
    add(
        "--tools",
        metavar="FILE",
        help="JSON with the list of tools, or a request that has one; implies --format auto",
    )


def _add_section_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("sections").add_argument
    add(
        "--section",
        dest="sections",
        action=_AddSection,
        nargs=3,
        metavar=("NAME", "OPENER", "CLOSER"),
        help="take the text between these markers out of the content; --jsonl shows it. "
        "With '' as CLOSER it runs to the end; repeatable",
    )
    add("--start-in", metavar="NAME", help="the section that the output starts in")
    add(
        "--stop-in",
        action="append",
        metavar="NAME",
        help="a section in which --stop counts (default: content); repeatable",
    )


def _format_argument(argument: str) -> str | detok.Format:
    try:
        return format_from(argument)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _id_list_argument(argument: str) -> list[int]:
    """Ids in any form that the input may have."""
    updates = parse_updates(split_lines([argument.encode(errors="surrogateescape")]))
    try:
        return [id for update in updates for id in update.token_ids]
    except InputError as error:
        raise argparse.ArgumentTypeError(error.cause) from None


class _AddSection(argparse.Action):
    def __call__(self, parser: Any, arguments: Any, values: Any, flag: Any = None) -> None:
        sections = arguments.sections = arguments.sections or {}
        values = [value.removeprefix(_GUARD) for value in values]
        try:
            name, opener = map(_arguments.text, values[:2])
            closer = _arguments.text(values[2]) if values[2] else None
        except argparse.ArgumentTypeError as error:
            raise argparse.ArgumentError(self, str(error)) from None
        if sections.setdefault(name, (opener, closer)) != (opener, closer):
            raise argparse.ArgumentError(self, f"{name!r} is given twice")
