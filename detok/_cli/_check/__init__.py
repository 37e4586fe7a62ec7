"""Compare detok with a tokenizer's own decode.

This says which kernel and format the tokenizer gets, and times both. A mismatch prints the shortest
failing ids, with status 1. With transformers, a hub name or folder is compared with AutoTokenizer.
"""

import argparse
import itertools
import textwrap
import timeit
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from detok import DecodeStream, Format
from detok._cli._arguments import Parser, add_tokenizer_options, load_options, whole_number
from detok._cli._check._auto_tokenizer import check_model
from detok._cli._check._cases import Cases
from detok._cli._check._comparison import Comparison, Mismatch, Verdict
from detok._cli._console import count_of
from detok._loaders._errors import attempt
from detok._loaders._plan import Plan
from detok._loaders.sources import open_source

_TIMED_ROUNDS, _TIMED_REQUESTS, _TIMED_IDS = 5, 16, 256
_EXCEPTIONS = {
    Verdict.INVALID_BYTES: "The library blanks a whole byte-fallback run that is not UTF-8.",
    Verdict.REWRITE: "This decode changes text that a stream has already sent.",
}


def add_options(parser: Parser) -> None:
    add = partial(parser.add_argument, type=whole_number, metavar="N")
    add("--seed", default=0, help="picks the sequences (default: 0)")
    add("--cases", default=3000, help="how many text and hostile sequences to try (default: 3000)")
    add_tokenizer_options(parser)


def run(arguments: argparse.Namespace) -> int:
    options = load_options(arguments)
    source = open_source(arguments.tokenizer, **options)
    print(f"tokenizer  {arguments.tokenizer}")
    if not check_model(source.vocab, arguments.tokenizer, options):
        return 1
    _describe(source)
    return check(source.with_library(), arguments.seed, arguments.cases)


def check(source: Plan, seed: int, count: int) -> int:
    """Prints a row of verdicts for each kind of case, then the result. Returns the exit status."""
    from tqdm import tqdm  # too slow to import for every command

    print(f"seed       {seed}\n")
    cases, comparison = Cases(source, seed), Comparison(source)
    total, mismatches = Counter[Verdict](), []
    _print_row("sequences", *Verdict)
    for name, group, size in cases.groups(count):
        tally = Counter[Verdict]()
        for case in tqdm(group, name, size, leave=False, disable=None):  # shows only on a terminal
            if isinstance(verdict := comparison.judge(case), Mismatch):
                mismatches.append(verdict)
                verdict = Verdict.MISMATCH
            tally[verdict] += 1
        _print_row(name, *(f"{tally[verdict]:,}" for verdict in Verdict))
        total += tally
    for verdict in filter(total.get, _EXCEPTIONS):
        print(f"\n{verdict}: a documented exception. {_EXCEPTIONS[verdict]}")
    if mismatches:
        _print_mismatch(comparison.shrink(min(mismatches, key=lambda each: len(each.case.ids))))
        print(f"\nFAILED: {len(mismatches):,} of {total.total():,} sequences differ")
        return 1
    _print_timings(source, cases.ordinary_ids)
    print(f"\nOK: no mismatch in {count_of(total.total(), 'sequence')}")
    return 0


def _describe(source: Plan) -> None:
    print(f"source     {source.description}, {count_of(len(source.vocab), 'id')}")
    print(f"kernel     {source.vocab.kernel}: {source.reason}")
    format, why = source.vocab._finding()
    if isinstance(format, Format):
        why += f". To change it, save this as a file for --format:\n{format.to_json()}"
        format = "derived"
    print(f"format     {format or 'none'}\n{textwrap.indent(why, ' ' * 11)}")


def _print_timings(source: Plan, sample: Sequence[int]) -> None:
    supply = itertools.cycle(sample)
    requests = [list(itertools.islice(supply, _TIMED_IDS)) for _ in range(_TIMED_REQUESTS)]

    def decoding(decode: Any) -> float:
        seconds = timeit.timeit(lambda: [decode(ids, True) for ids in requests], number=1)
        return seconds * 1e9 / (_TIMED_REQUESTS * _TIMED_IDS)

    def stepping(new_stream: Any) -> float:
        return decoding(lambda ids, skip: list(map(new_stream(skip), ids)))

    def compare(name: str, time: Callable[[Any], float], ours: object, theirs: object) -> None:
        # A library may have no stream, or one that gives up on a decode that rewrites.
        rounds = [(time(ours), attempt(time, theirs)) for _ in range(_TIMED_ROUNDS)]
        own = min(mine for mine, _ in rounds)
        other = min((it for _, it in rounds if isinstance(it, float)), default=None)
        rest = (f"{other:,.0f}", f"{other / own:.2f}×") if other else ("-", "-")
        _print_row(name, f"{own:,.0f}", *rest)

    print()
    _print_row("ns per id", "detok", "library", "speed-up")
    our_stream = partial(DecodeStream, source.vocab, None)
    compare("one id a step", stepping, lambda skip: our_stream(skip).step, source.new_stream)
    compare(f"decode of {_TIMED_IDS}", decoding, source.vocab.decode, source.decode)


def _print_row(name: str, *cells: str) -> None:
    print(f"{name:14}" + "".join(f"{cell:>15}" for cell in cells), flush=True)


def _print_mismatch(mismatch: Mismatch) -> None:
    ids, prompt_length, skip = mismatch.case
    print(f"\nshortest failing ids  {list(ids[prompt_length:])}")
    if prompt_length:
        print(f"after the prompt      {list(ids[:prompt_length])}")
    print(f"skip_special_tokens   {skip}\nexpected              {mismatch.expected!r}")
    print(f"{mismatch.route:22}{mismatch.found!r}")
