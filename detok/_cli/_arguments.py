"""What the subcommands' command lines share."""

import argparse
import re
from typing import Any, NoReturn

from detok._cli._console import CommandError, report, shorten


class Parser(argparse.ArgumentParser):
    """Gives one-line errors, and takes no abbreviations: a new flag could change their meaning."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)
        # argparse takes a word that matches this for a value. A marker such as `-->` is one too.
        self._negative_number_matcher = re.compile(r"-(?!-?[a-z][\w-]*(=|\Z))")

    def error(self, message: str) -> NoReturn:
        report(f"error: {message} (see `{self.prog} --help`)")
        self.exit(2)


def add_tokenizer_options(parser: Parser, default: str | None = None) -> None:
    """`default` only describes what the command does when `-t` is left out."""
    add = parser.add_argument_group("tokenizer", default and f"Default: {default}.").add_argument
    kinds = "a hub name, a model folder or a tokenizer file"
    add("-t", "--tokenizer", required=default is None, help=kinds)
    add("--revision", help="the branch, tag or commit of a hub name")
    add("--subfolder", help="where a hub model or a folder keeps its tokenizer")
    add(
        "--special-token",
        action="append",
        type=_special_token,
        metavar="TEXT=ID",
        help="a special token of a tiktoken rank file, which lists none; repeatable",
    )


def load_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """The keyword arguments of `detok.load`."""
    tokens: dict[str, int] = {}
    for token, id in arguments.special_token or ():
        if tokens.setdefault(token, id) != id:
            raise CommandError(f"--special-token gives {token!r} two ids")
    place = {"revision": arguments.revision, "subfolder": arguments.subfolder}
    return place | {"special_tokens": tokens or None}


def text(argument: str) -> str:
    """An argument that is not empty. Bytes that the locale could not decode are read as UTF-8."""
    if not argument:
        raise argparse.ArgumentTypeError("must not be empty")
    try:
        return argument.encode(errors="surrogateescape").decode()
    except UnicodeError:
        raise argparse.ArgumentTypeError(f"{shorten(argument)!r} is not valid UTF-8") from None


def whole_number(argument: str) -> int:
    """Stricter than `int`, which takes `1_000`, `+7`, `007` and the digits of any script."""
    if re.fullmatch(r"0|[1-9][0-9]{0,639}", argument):
        return int(argument)
    raise argparse.ArgumentTypeError(f"{shorten(argument)!r} is not a whole number of 0 or more")


def _special_token(argument: str) -> tuple[str, int]:
    token, _, id = argument.rpartition("=")
    if not token:
        raise argparse.ArgumentTypeError(f"{shorten(argument)!r} is not of the form TEXT=ID")
    return text(token), whole_number(id)
