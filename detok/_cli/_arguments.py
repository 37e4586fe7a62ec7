"""What the subcommands' command lines share."""

import argparse
import re
from typing import Any, NoReturn, TypeAlias

from detok._cli._console import report, write
from detok._cli._errors import CommandError, shorten

Commands: TypeAlias = "argparse._SubParsersAction[Parser]"


class Parser(argparse.ArgumentParser):
    """Gives one-line errors, and takes no abbreviations: a new flag could change their meaning."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def print_help(self, file: object = None) -> None:
        write(self.format_help(), end="")  # unlike argparse, `write` handles a closed pipe

    def error(self, message: str) -> NoReturn:
        report(f"error: {message} (see `{self.prog} --help`)")
        self.exit(2)


class VersionAction(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        import importlib.metadata  # too slow to import for every run

        try:
            write(f"detok {importlib.metadata.version('detok')}")
        except importlib.metadata.PackageNotFoundError:
            write("detok (a source tree that is not installed)")
        parser.exit()


def add_tokenizer_options(parser: argparse.ArgumentParser, default: str | None = None) -> None:
    """`default` only describes what the command does when `-t` is left out."""
    group = parser.add_argument_group("tokenizer")
    group.add_argument(
        "-t",
        "--tokenizer",
        required=default is None,
        help="a hub name, a model folder or a tokenizer file"
        + (f" (default: {default})" if default else ""),
    )
    group.add_argument("--revision", help="the branch, tag or commit of a hub name")
    group.add_argument("--subfolder", help="where a hub model or a folder keeps its tokenizer")
    group.add_argument(
        "--special-token",
        action="append",
        type=_special_token,
        metavar="TEXT=ID",
        help="a special token of a tiktoken rank file, which lists none; repeatable",
    )


def load_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """The keyword arguments of `detok.load`."""
    special_tokens: dict[str, int] = {}
    for token, id in arguments.special_token or ():
        if special_tokens.setdefault(token, id) != id:
            raise CommandError(f"--special-token gives {token!r} two ids")
    return {
        "revision": arguments.revision,
        "subfolder": arguments.subfolder,
        "special_tokens": special_tokens or None,
    }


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
    if not re.fullmatch(r"0|[1-9][0-9]{0,639}", argument):
        cause = f"{shorten(argument)!r} is not a whole number of 0 or more"
        raise argparse.ArgumentTypeError(cause)
    return int(argument)


def _special_token(argument: str) -> tuple[str, int]:
    token, _, id = argument.rpartition("=")
    if not token:
        raise argparse.ArgumentTypeError(f"{shorten(argument)!r} is not of the form TEXT=ID")
    return text(token), whole_number(id)
