"""Measures detok against its targets and its peers, and prints the tables as Markdown."""

import argparse
import importlib
import json
import sys
import time
from pathlib import Path

import probe
import workload
from corpus import BUILD
from report import Table
from setting import Setting
from workers import PEERS, WorkerError

SECTIONS = ("speed", "creation", "coalescing", "window", "load", "hostile", "scaling", "memory")
PEER_OPTIONS = {name.replace(" ", "-"): name for name in PEERS}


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
    add("--only", nargs="+", action="extend", choices=SECTIONS, help="run only these sections")
    add("--peers", nargs="*", choices=PEER_OPTIONS, default=PEER_OPTIONS, help="default: all")
    add("--quick", action="store_true", help="a smoke test: its figures mean little")
    add("--requests", type=positive, help="requests of each kind of text (default: 1000)")
    add("--rounds", type=positive, help="timed rounds (default: 7)")
    add("--json", action="store_true", help="print JSON in place of the tables")
    add("--output", type=Path, help="folder for results and charts (default: in build/bench/)")
    return parser.parse_args()


def make_setting(options: argparse.Namespace) -> Setting:
    given = Path(options.tokenizer)
    name = given.name.removesuffix(".json")
    if name == "tokenizer":
        name = given.resolve().parent.name
    return Setting(
        name=name,
        path=workload.tokenizer_file(options.tokenizer),
        request_count=options.requests or (30 if options.quick else 1000),
        rounds=options.rounds or (3 if options.quick else 7),
        quick=options.quick,
        peers=[PEER_OPTIONS[peer] for peer in dict.fromkeys(options.peers)],
        output=options.output or BUILD / (f"{name}-quick" if options.quick else name),
    )


def summary(tables: list[Table]) -> Table:
    targets = [target for table in tables for target in table.targets]
    unmet = [target for target in targets if target.verdict != "met"]
    note = f"{len(targets) - len(unmet)} of {len(targets)} targets met."
    return Table.of_targets("Summary", note, unmet)


def measure(setting: Setting, sections: list[str], as_json: bool) -> None:
    results: dict[str, list[Table]] = {}

    def add(section: str, table: Table) -> None:
        results.setdefault(section, []).append(table)
        if not as_json:
            print(table.markdown(), flush=True)

    setting.output.mkdir(parents=True, exist_ok=True)
    probe.build()
    start = time.monotonic()
    add("setting", setting.describe())
    for number, section in enumerate(sections, 1):
        elapsed = time.monotonic() - start
        print(f"[{number}/{len(sections)}, {elapsed:.0f} s] {section}", file=sys.stderr)
        for table in importlib.import_module(f"sections.{section}").run(setting):
            add(section, table)
    add("summary", summary([table for tables in results.values() for table in tables]))

    document = {name: [table.as_json() for table in tables] for name, tables in results.items()}
    text = json.dumps(document, indent=1)
    pages = [table.markdown() for tables in results.values() for table in tables]
    (setting.output / "results.json").write_text(text, encoding="utf-8")
    (setting.output / "results.md").write_text("\n".join(pages), encoding="utf-8")
    if as_json:
        print(text)
    print(f"Done in {time.monotonic() - start:.0f} s: see {setting.output}", file=sys.stderr)


def main() -> None:
    options = parse_arguments()
    try:
        setting = make_setting(options)
        try:
            measure(setting, list(dict.fromkeys(options.only or SECTIONS)), options.json)
        finally:
            setting.close()
    except (OSError, ValueError, WorkerError) as error:
        sys.exit(f"bench: {error}")


if __name__ == "__main__":
    main()
