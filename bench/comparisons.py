"""The two shapes that most tables have: detok beside its peers, and one job beside another."""

from collections.abc import Mapping

from contenders import PEERS, TABLE
from report import Cell, Table, times
from setting import Results, Setting, nanoseconds
from timing import DIFFERENT_TEXT, Job, Timing, fastest


def lead(row: Mapping[str, Timing]) -> Cell:
    """How many times as fast detok is as the fastest peer on each sample."""
    peers = [timing for name, timing in row.items() if name in PEERS]
    return times(fastest(peers).ns / row[TABLE].ns) if peers else ""


def beside_peers(title: str, results: Results) -> Table:
    """A peer whose text is wrong in any row has that said once, beside its name."""
    headings = {name: name for row in results.values() for name in row}
    rows = []
    for work, row in results.items():
        cells: dict[str, Cell] = dict.fromkeys(headings, "")
        for name, timing in row.items():
            if timing.problem == DIFFERENT_TEXT:
                headings[name], timing = f"{name} ({DIFFERENT_TEXT})", Timing(timing.by_sample)
            cells[name] = nanoseconds(timing)
        rows.append([work, *cells.values(), lead(row)])
    return Table(title, "", ["ns per token", *headings.values(), "Lead"], rows)


def pairs(setting: Setting, title: str, rows: Mapping[str, tuple[Job, str, Job]]) -> Table:
    """Each row has a job, then the name and the job of what it is compared with."""
    jobs = {work: {TABLE: job, name: other} for work, (job, name, other) in rows.items()}
    table = Table(title, "", ["Work", "ns", "Compared with", "Its ns", "Cost"])
    for work, row in setting.race(title, jobs).items():
        (_, own), (name, other) = row.items()
        cost = times(own.ns / other.ns)
        table.rows.append([work, nanoseconds(own), name, nanoseconds(other), cost])
    return table
