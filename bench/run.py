"""Measures detok beside its peers, and prints the tables as Markdown."""

import argparse
import importlib
import json
import re
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import probe
import workload
from contenders import PEERS
from corpus import BUILD
from report import Table, with_tables
from setting import Setting, name_of
from workers import WorkerError

SUITES = "speed batch calls chat threads coalescing window hostile setup memory"
PEER_OPTIONS = {name.replace(" ", "-"): name for name in PEERS}
PAGE = Path(__file__).resolve().parent.parent / "docs" / "benchmarks.md"
NOT_ON_THE_PAGE = ("Many stop strings", "Making a request", "Setting stops up", "Loading")


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "-t",
        "--tokenizer",
        default=workload.DEFAULT_TOKENIZER,
        help="a tokenizer.json, a model folder or a hub name (default: %(default)s)",
    )
    add("--second", metavar="TOKENIZER", help="one more, for one table of the speed suite")
    add("--only", nargs="+", action="extend", choices=SUITES.split(), help="only these suites")
    add("--rows", default="", metavar="REGEX", help="only the rows whose name has a match")
    add("--peers", nargs="*", choices=PEER_OPTIONS, help="default: all, or none with --against")
    add("--against", type=Path, metavar="BUILD", help="a wheel or built checkout to time beside")
    add("--quick", action="store_true", help="a smoke test: its figures mean little")
    add("--requests", type=positive, help="requests of each kind of text (default: 1024)")
    add("--rounds", type=positive, help="timed rounds (default: 7)")
    add("--json", action="store_true", help="print JSON in place of the tables")
    add("--output", type=Path, help="folder for results and charts (default: in build/bench/)")
    add("--publish", action="store_true", help="rewrite these tables and charts in docs/")
    options = parser.parse_args()
    if options.publish and (options.quick or options.rows or options.against):
        parser.error("--publish does not go with --quick, --rows or --against")
    if options.peers is None:
        options.peers = [] if options.against else PEER_OPTIONS
    return options


def make_setting(options: argparse.Namespace) -> Setting:
    path = workload.tokenizer_file(options.tokenizer)
    return Setting(
        path=path,
        second_path=workload.tokenizer_file(options.second) if options.second else None,
        request_count=options.requests or (32 if options.quick else 1024),
        rounds=options.rounds or (1 if options.quick else 7),
        quick=options.quick,
        peers=[PEER_OPTIONS[peer] for peer in dict.fromkeys(options.peers)],
        rows=options.rows,
        other_build=options.against.resolve() if options.against else None,
        output=options.output or BUILD / (name_of(path) + ("-quick" if options.quick else "")),
    )


def measure(setting: Setting, suites: list[str]) -> Iterator[Table]:
    for suite in suites:
        start = time.monotonic()
        yield from importlib.import_module(f"suites.{suite}").run(setting)
        setting.close()  # the next suite would inherit scattered heaps, and unequal ones
        print(f"[{suite} took {time.monotonic() - start:.0f} s]", file=sys.stderr)
    if setting.other_build:
        yield setting.against_other_build()


def report(setting: Setting, options: argparse.Namespace) -> None:
    setting.output.mkdir(parents=True, exist_ok=True)
    tables = []
    for table in measure(setting, list(dict.fromkeys(options.only or SUITES.split()))):
        if table.rows:
            tables.append(table)
            if not options.json:
                print(table.markdown(), flush=True)
    if not tables:
        raise ValueError(f"no row has a match for {setting.rows!r}")
    if not options.only and not options.rows:
        tables.append(setting.describe())
        if not options.json:
            print(tables[-1].markdown())

    document = json.dumps([table.as_json() for table in tables], indent=1)
    (setting.output / "results.json").write_text(document, encoding="utf-8")
    (setting.output / "results.md").write_text("\n".join(map(Table.markdown, tables)), "utf-8")
    if options.json:
        print(document)
    if options.publish:
        published = [table for table in tables if table.title not in NOT_ON_THE_PAGE]
        PAGE.write_text(with_tables(PAGE, published), encoding="utf-8")
        for chart in setting.charts:
            shutil.copy(chart, PAGE.parent)
    print(f"The results are in {setting.output}", file=sys.stderr)


def main() -> None:
    options = parse_arguments()
    try:
        probe.build()
        setting = make_setting(options)
        try:
            report(setting, options)
        finally:
            setting.close()
    except (OSError, ValueError, WorkerError, re.error) as error:
        sys.exit(f"bench: {error}")


if __name__ == "__main__":
    main()
