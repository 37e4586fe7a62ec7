"""The `detok` command. A subcommand has `add_options` and `run`, and its docstring is its help."""

import argparse
import sys
from collections.abc import Sequence
from typing import Any

from detok import LoadError
from detok._cli import _check, _decode, _demo
from detok._cli._arguments import Parser
from detok._cli._console import CommandError, report, set_up_streams, silence

# What a shell reports for a program that SIGINT or SIGPIPE ended.
_INTERRUPTED = 130
_PIPE_CLOSED = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command and returns its exit status."""
    try:
        set_up_streams()
        try:
            arguments = _parser().parse_args(argv)
            return int(arguments.run(arguments))
        finally:
            sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except OSError as error:  # from a write: a failed read or load is one of the errors below
        silence(1)  # or Python would write again at exit
        if isinstance(error, BrokenPipeError):
            return _PIPE_CLOSED
        report(f"error: cannot write the output: {error.strerror}")
    except (CommandError, LoadError) as error:
        report(f"error: {error}")
    except MemoryError:
        report("error: out of memory")
    return 1


def _parser() -> Parser:
    parser = Parser(prog="detok", description="Turn a stream of token ids into text.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="{decode,demo,check}", required=True)
    for name, module in {"decode": _decode, "demo": _demo, "check": _check}.items():
        text = module.__doc__ or ""
        command = commands.add_parser(name, help=text.partition("\n")[0], description=text)
        command.set_defaults(run=module.run, refuse=command.error)
        module.add_options(command)
    return parser


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        import importlib.metadata  # too slow to import for every run

        versions = (found.version for found in importlib.metadata.distributions(name="detok"))
        print("detok", next(versions, "(a source tree that is not installed)"))
        parser.exit()
