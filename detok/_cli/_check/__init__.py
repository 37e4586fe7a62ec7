"""`detok check`: can this tokenizer's streamed text be trusted?"""

import argparse
import heapq
import importlib.util
import textwrap
from collections import Counter
from collections.abc import Iterable
from operator import length_hint

from detok._cli import _arguments
from detok._cli._check._auto_tokenizer import check_model
from detok._cli._check._cases import Case, Cases
from detok._cli._check._comparison import Comparison, Mismatch, Verdict
from detok._cli._check._speed import Timing, time_source
from detok._cli._console import count_of, quiet_panics, write
from detok._cli._errors import CommandError
from detok._core import Vocab
from detok._formats._format import Format
from detok._loaders import Plan, open_source

_MISMATCHES_SHRUNK = 20
_COLUMNS = (Verdict.EQUAL, Verdict.INVALID_BYTES, Verdict.REWRITE, Verdict.MISMATCH)
_NOTES = {
    Verdict.INVALID_BYTES: "invalid bytes: a documented exception. The library blanks a whole "
    "byte-fallback\n  run that is not UTF-8; detok keeps its valid characters.",
    Verdict.REWRITE: "rewrite: a documented exception. This decode changes text that a stream has"
    "\n  already sent, so there the streamed text differs from it.",
}


def add_parser(commands: _arguments.Commands) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "check",
        help="compare detok with a tokenizer's own decode",
        description="Say which kernel and format a tokenizer gets, compare the streamed text with "
        "the tokenizer's own decode, and time both. On a mismatch, print the shortest failing "
        "ids and exit with status 1. If transformers is installed, also compare each id of a hub "
        "name or a folder with AutoTokenizer.",
    )
    add, number = parser.add_argument, _arguments.whole_number
    add("--seed", type=number, default=0, metavar="N", help="picks the sequences (default: 0)")
    add(
        "--cases",
        type=number,
        default=3000,
        metavar="N",
        help="how many text sequences to try, and as many hostile ones (default: %(default)s)",
    )
    _arguments.add_tokenizer_options(parser)
    return parser


def run(arguments: argparse.Namespace) -> int:
    options = _arguments.load_options(arguments)
    with quiet_panics():
        source = open_source(arguments.tokenizer, **options)
    write(f"tokenizer  {arguments.tokenizer}")
    if not check_model(source.vocab, arguments.tokenizer, options):
        return 1
    return check(source, arguments.seed, arguments.cases)


def check(source: Plan, seed: int, count: int) -> int:
    """Prints the report and returns the exit status."""
    write(f"source     {source.description}, {count_of(len(source.vocab), 'id')}")
    write(f"kernel     {source.vocab.kernel}: {source.reason}")
    _write_format(source.vocab)
    if source.decode is None:
        missing = source.missing_library
        if missing is None:
            raise CommandError("detok reads this format itself, so there is nothing to compare")
        if importlib.util.find_spec(missing.replace("-", "_")):
            raise CommandError(f"{missing} cannot read this file, so there is nothing to compare")
        raise CommandError(f"the comparison needs this file's own library: pip install {missing}")
    write(f"seed       {seed}")

    cases, comparison = Cases(source, seed), Comparison(source, source.decode)
    groups: dict[str, Iterable[Case]] = {
        "text": cases.text(count),
        "hostile ids": cases.hostile(count),
        "every id": cases.every_id(),
    }
    tallies, mismatches = _compare_all(comparison, groups, count)
    total = sum(tallies.values(), Counter[Verdict]())
    _write_tallies(tallies, total)
    if mismatches:
        _write_mismatch(min(map(comparison.shrink, mismatches), key=_length))
        write(f"\nFAILED: {total[Verdict.MISMATCH]:,} of {total.total():,} sequences differ")
        return 1
    if not total[Verdict.EQUAL]:
        raise CommandError("no sequence could be compared with the tokenizer's own decode")
    _write_timings(time_source(source, source.decode, cases.ordinary_ids()))
    exceptions = total[Verdict.INVALID_BYTES] + total[Verdict.REWRITE]
    compared = count_of(total.total() - total[Verdict.LIBRARY_FAILED], "sequence")
    apart = f", apart from {count_of(exceptions, 'documented exception')}" if exceptions else ""
    write(f"\nOK: no mismatch in {compared}{apart}")
    return 0


def _write_format(vocab: Vocab) -> None:
    format, why = vocab._finding()
    if isinstance(format, Format):
        why += f". To change it, save this as a file for --format:\n{format.to_json()}"
    write(f"format     {'derived' if isinstance(format, Format) else format or 'none'}")
    write(textwrap.indent(why, " " * 11))


def _compare_all(
    comparison: Comparison, groups: dict[str, Iterable[Case]], count: int
) -> tuple[dict[str, Counter[Verdict]], list[Mismatch]]:
    """Each group's verdicts, and the shortest mismatches."""
    from tqdm import tqdm  # too slow to import for every command

    tallies = {name: Counter[Verdict]() for name in groups}
    mismatches: list[Mismatch] = []
    for name, cases in groups.items():
        # With disable=None, the bar shows only on a terminal.
        for case in tqdm(cases, name, length_hint(cases, count), leave=False, disable=None):
            verdict, mismatch = comparison.judge(case)
            tallies[name][verdict] += 1
            if mismatch:
                mismatches = heapq.nsmallest(_MISMATCHES_SHRUNK, [*mismatches, mismatch], _length)
    return tallies, mismatches


def _length(mismatch: Mismatch) -> int:
    return len(mismatch.case.ids)


def _write_row(name: str, *cells: str) -> None:
    write(f"{name:14}" + "".join(f"{cell:>15}" for cell in cells))


def _write_tallies(tallies: dict[str, Counter[Verdict]], total: Counter[Verdict]) -> None:
    write()
    _write_row("sequences", *(verdict.value for verdict in _COLUMNS))
    for name, tally in tallies.items():
        _write_row(name, *(f"{tally[verdict]:,}" for verdict in _COLUMNS))
    for verdict, note in _NOTES.items():
        if total[verdict]:
            write(f"\n{note}")
    if failed := total[Verdict.LIBRARY_FAILED]:
        write(f"\nnot compared: {count_of(failed, 'sequence')} on which the library raised")


def _write_mismatch(mismatch: Mismatch) -> None:
    case = mismatch.case
    write(f"\nshortest failing ids  {list(case.ids[case.prompt_length :])}")
    if case.prompt_length:
        write(f"after the prompt      {list(case.ids[: case.prompt_length])}")
    write(f"skip_special_tokens   {case.skip_special_tokens}")
    write(f"expected              {mismatch.expected!r}")
    raised = "" if isinstance(mismatch.found, str) else "raised "
    write(f"{mismatch.route:22}{raised}{mismatch.found!r}")


def _write_timings(timings: dict[str, Timing]) -> None:
    write()
    _write_row("ns per id", "detok", "library", "speed-up")
    for name, (ours, theirs) in timings.items():
        library = ("-", "-") if theirs is None else (f"{theirs:,.0f}", f"{theirs / ours:.2f}×")
        _write_row(name, f"{ours:,.0f}", *library)
