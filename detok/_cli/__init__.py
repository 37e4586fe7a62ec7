"""The `detok` command. Each subcommand is a module or folder with `add_parser` and `run`."""

import argparse
import sys
from collections.abc import Sequence

from detok import LoadError
from detok._cli import _check, _decode, _demo
from detok._cli._arguments import Parser, VersionAction
from detok._cli._console import discard_output, quiet_hub_client, report, use_utf8
from detok._cli._errors import CommandError

# What a shell reports for a program that SIGINT or SIGPIPE ended.
_INTERRUPTED = 130
_PIPE_CLOSED = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command and returns its exit status."""
    use_utf8()
    quiet_hub_client()
    try:
        arguments = _parser().parse_args(
            _decode.guard_markers(sys.argv[1:] if argv is None else argv)
        )
        status: int = arguments.run(arguments)
        return status
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        discard_output()
        return _PIPE_CLOSED
    except (CommandError, LoadError, OSError) as error:
        report(f"error: {error}")
    except MemoryError:
        report("error: out of memory")
    return 1


def _parser() -> argparse.ArgumentParser:
    parser = Parser(prog="detok", description="Turn a stream of token ids into text.")
    parser.add_argument(
        "--version", action=VersionAction, nargs=0, help="show the version and exit"
    )
    commands = parser.add_subparsers(title="commands", metavar="{decode,demo,check}", required=True)
    for command in (_decode, _demo, _check):
        command.add_parser(commands).set_defaults(run=command.run)
    return parser
