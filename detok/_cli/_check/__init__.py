"""Compare detok with a tokenizer's own decode.

This says which kernel and format the tokenizer gets, and times both. A mismatch prints the shortest
failing ids, with status 1. With transformers, a hub name or folder is compared with AutoTokenizer.
"""

import argparse
import importlib.util
import textwrap
from collections import Counter
from functools import partial

from detok import Format
from detok._cli._arguments import Parser, add_tokenizer_options, load_options, whole_number
from detok._cli._check._auto_tokenizer import check_model
from detok._cli._check._cases import Cases
from detok._cli._check._comparison import Comparison, Mismatch, Verdict
from detok._cli._check._speed import timings
from detok._cli._console import CommandError, count_of, quiet_panics
from detok._loaders import Plan, open_source

_MISMATCHES_SHRUNK = 20
_COLUMNS = (Verdict.EQUAL, Verdict.INVALID_BYTES, Verdict.REWRITE, Verdict.MISMATCH)
_NOTES = {
    Verdict.INVALID_BYTES: "invalid bytes: a documented exception. The library blanks a whole "
    "byte-fallback\n  run that is not UTF-8; detok keeps its valid characters.",
    Verdict.REWRITE: "rewrite: a documented exception. This decode changes text that a stream has"
    "\n  already sent, so there the streamed text differs from it.",
    Verdict.LIBRARY_FAILED: "not compared: {} on which the library raised",
}


def add_options(parser: Parser) -> None:
    add = partial(parser.add_argument, type=whole_number, metavar="N")
    add("--seed", default=0, help="picks the sequences (default: 0)")
    add("--cases", default=3000, help="how many text and hostile sequences to try (default: 3000)")
    add_tokenizer_options(parser)


def run(arguments: argparse.Namespace) -> int:
    options = load_options(arguments)
    with quiet_panics():
        source = open_source(arguments.tokenizer, **options)
    print(f"tokenizer  {arguments.tokenizer}")
    if not check_model(source.vocab, arguments.tokenizer, options):
        return 1
    return check(source, arguments.seed, arguments.cases)


def check(source: Plan, seed: int, count: int) -> int:
    """Prints the report and returns the exit status."""
    _describe(source)
    if source.decode is None:
        missing = source.missing_library
        if missing is None:
            raise CommandError("detok reads this format itself, so there is nothing to compare")
        if importlib.util.find_spec(missing.replace("-", "_")):
            raise CommandError(f"{missing} cannot read this file, so there is nothing to compare")
        raise CommandError(f"the comparison needs this file's own library: pip install {missing}")
    print(f"seed       {seed}\n")

    cases, comparison = Cases(source, seed), Comparison(source, source.decode)
    total, mismatches = _compare_all(comparison, cases, count)
    for verdict, note in _NOTES.items():
        if total[verdict]:
            print("\n" + note.format(count_of(total[verdict], "sequence")))
    if mismatches:
        shortest = sorted(mismatches, key=Mismatch.length)[:_MISMATCHES_SHRUNK]
        _print_mismatch(min(map(comparison.shrink, shortest), key=Mismatch.length))
        print(f"\nFAILED: {len(mismatches):,} of {total.total():,} sequences differ")
        return 1
    if not total[Verdict.EQUAL]:
        raise CommandError("no sequence could be compared with the tokenizer's own decode")

    print()
    _print_row("ns per id", "detok", "library", "speed-up")
    for name, ours, theirs in timings(source, source.decode, cases.ordinary_ids):
        library = ("-", "-") if theirs is None else (f"{theirs:,.0f}", f"{theirs / ours:.2f}×")
        _print_row(name, f"{ours:,.0f}", *library)
    exceptions = total[Verdict.INVALID_BYTES] + total[Verdict.REWRITE]
    apart = f", apart from {count_of(exceptions, 'documented exception')}" if exceptions else ""
    print(f"\nOK: no mismatch in {count_of(total[Verdict.EQUAL] + exceptions, 'sequence')}{apart}")
    return 0


def _describe(source: Plan) -> None:
    print(f"source     {source.description}, {count_of(len(source.vocab), 'id')}")
    print(f"kernel     {source.vocab.kernel}: {source.reason}")
    format, why = source.vocab._finding()
    if isinstance(format, Format):
        why += f". To change it, save this as a file for --format:\n{format.to_json()}"
        format = "derived"
    print(f"format     {format or 'none'}\n{textwrap.indent(why, ' ' * 11)}")


def _compare_all(
    comparison: Comparison, cases: Cases, count: int
) -> tuple[Counter[Verdict], list[Mismatch]]:
    """Prints a row of verdicts for each kind of case. Returns their total and the mismatches."""
    from tqdm import tqdm  # too slow to import for every command

    total, mismatches = Counter[Verdict](), []
    _print_row("sequences", *_COLUMNS)
    for name, group, size in cases.groups(count):
        tally = Counter[Verdict]()
        for case in tqdm(group, name, size, leave=False, disable=None):  # shows only on a terminal
            if isinstance(verdict := comparison.judge(case), Mismatch):
                mismatches.append(verdict)
                verdict = Verdict.MISMATCH
            tally[verdict] += 1
        _print_row(name, *(f"{tally[verdict]:,}" for verdict in _COLUMNS))
        total += tally
    return total, mismatches


def _print_row(name: str, *cells: str) -> None:
    print(f"{name:14}" + "".join(f"{cell:>15}" for cell in cells), flush=True)


def _print_mismatch(mismatch: Mismatch) -> None:
    ids, prompt_length, skip = mismatch.case
    print(f"\nshortest failing ids  {list(ids[prompt_length:])}")
    if prompt_length:
        print(f"after the prompt      {list(ids[:prompt_length])}")
    print(f"skip_special_tokens   {skip}\nexpected              {mismatch.expected!r}")
    raised = "" if isinstance(mismatch.found, str) else "raised "
    print(f"{mismatch.route:22}{raised}{mismatch.found!r}")
