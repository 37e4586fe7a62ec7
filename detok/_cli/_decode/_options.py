"""The command line of `detok decode`."""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

import detok
from detok._cli._arguments import Parser, add_tokenizer_options, text, whole_number
from detok._cli._console import CommandError
from detok._cli._decode._lines import InputError, split_lines
from detok._cli._decode._updates import parse_updates
from detok._formats import format_from
from detok._loaders._content import opened

_PASSED_AS_GIVEN = ("stop", "include_stop_str_in_output", "min_tokens", "stop_after", "start_in")


def add_options(parser: Parser) -> None:
    parser.usage = "%(prog)s (-t TOKENIZER | --text) [options] [FILE]"
    parser.epilog = "example: echo 15496 995 | detok decode -t openai-community/gpt2"
    add = parser.add_argument
    add("file", nargs="?", default="-", metavar="FILE", help="the ids (default: standard input)")
    add(
        "--skip-special-tokens",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="leave special tokens out of the text, as is the default, or show them",
    )
    add = parser.add_mutually_exclusive_group().add_argument
    add("--jsonl", action="store_true", help="print one JSON delta a line, not plain text")
    add("--tokens", action="store_true", help="print a table of each id, its text and bytes")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--text", action="store_true", help="the input is a model's text, not its ids")
    add("--prompt-ids", action="extend", type=_ids, metavar="IDS", help="the ids that came before")
    add_tokenizer_options(parser, default="none, for --text")

    stops = parser.add_argument_group("stops")
    add = partial(stops.add_argument, action="append", default=[])
    add("--stop", type=text, metavar="TEXT", help="end at this text; repeatable")
    add("--stop-token-id", type=whole_number, metavar="ID", help="end at this id; repeatable")
    add = stops.add_argument
    add("--include-stop-str-in-output", action="store_true", help="print the stop too")
    add("--min-tokens", type=whole_number, default=0, metavar="N", help="stop only after N ids")
    add = partial(stops.add_mutually_exclusive_group().add_argument, dest="stop_after")
    add("--stop-after", type=text, metavar="TEXT", help="--stop counts only after this text")
    add("--stop-after-token-id", type=whole_number, metavar="ID", help="the same, after this id")

    add = parser.add_argument_group("reasoning and tool calls").add_argument
    names = ", ".join(detok.FORMATS)
    add("--format", type=_format, metavar="NAME|FILE", help=f"a Format's JSON file, auto, {names}")
    add("--tools", metavar="FILE", help="JSON with a list or a request; implies --format auto")

    add = parser.add_argument_group("sections").add_argument
    add(
        "--section",
        action="append",
        type=lambda word: word and text(word),
        nargs=3,
        metavar=("NAME", "OPENER", "CLOSER"),
        help="take the text between these markers out of the content; --jsonl shows it. "
        "With '' as CLOSER it runs to the end; repeatable",
    )
    add("--start-in", metavar="NAME", help="the section that the output starts in")
    add("--stop-in", action="append", metavar="NAME", help="where --stop counts (default: content)")


def request_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """The keyword arguments of `detok.Detokenizer`."""
    sections: dict[str, tuple[str, str | None]] = {}
    for name, opener, closer in arguments.section or ():
        if not (name and opener):
            arguments.refuse("argument --section: must not be empty")
        if sections.setdefault(name, (opener, closer or None)) != (opener, closer or None):
            arguments.refuse(f"argument --section: {name!r} is given twice")
    tools = None if arguments.tools is None else _read_tools(Path(arguments.tools))
    return {
        **{name: getattr(arguments, name) for name in _PASSED_AS_GIVEN},
        "skip_special_tokens": arguments.skip_special_tokens,
        "stop_token_ids": arguments.stop_token_id,
        "format": arguments.format or (None if tools is None else "auto"),
        "tools": tools,
        "sections": sections or None,
        "stop_in": arguments.stop_in or "content",
    }


def _read_tools(path: Path) -> list[Any]:
    with opened(path, f"--tools {path}") as file:
        match file.json:
            case {"tools": list(tools)} | {"functions": list(tools)} | list(tools):
                return tools
            case {"function": _} | {"name": _}:
                return [file.json]
    raise CommandError(f'--tools {path}: expected a list of tools, or a request with "tools"')


def _format(argument: str) -> str | detok.Format:
    try:
        return format_from(argument)
    except ValueError as error:
        raise argparse.ArgumentTypeError(error) from None


def _ids(argument: str) -> list[int]:
    """Ids in any form that the input may have."""
    updates = parse_updates(split_lines([argument.encode(errors="surrogateescape")]))
    try:
        return [id for update in updates for id in update.token_ids]
    except InputError as error:
        raise argparse.ArgumentTypeError(error.cause) from None
