"""detok beside its peers on ordinary text, one request after another."""

from collections.abc import Iterator

import numpy as np

import loops
from comparisons import beside_peers, lead
from contenders import EMPTY, IREE, NEW, TABLE, vocab
from loops import BARE, Run
from report import Table
from setting import Results, Rows, Setting, nanoseconds, samples
from timing import Job
from workload import REQUEST_IDS, STOP_SETS, Sample

STEP = "`step(id)`"
BY_SIZE = {size: f"`update`, {size} id{'s' * (size > 1)}" for size in (1, 2, 4, 8, 16)}
TEXTS = ("Prose", "Code", "CJK")


def run(setting: Setting) -> Iterator[Table]:
    results = setting.race("Speed", _rows(setting.texts, [*setting.peers, EMPTY]))
    yield beside_peers("Against the peers", results)
    yield _by_text(results)
    lines = {
        name: {size: results[row][name].ns for size, row in BY_SIZE.items() if row in results}
        for name in (TABLE, *setting.peers, EMPTY)
    }
    title = "Streaming prose, code and CJK"
    setting.draw("ids-per-update", title, "ids per update", "ns per token", lines)
    if setting.second_path:
        rows = _rows(
            samples(setting.second_path, max(1, setting.request_count // 4)), setting.peers
        )
        fewer = {row: jobs for row, jobs in rows.items() if row not in (BY_SIZE[2], BY_SIZE[8])}
        yield beside_peers("On the second vocabulary", setting.race("Second vocabulary", fewer))


def _rows(texts: tuple[Sample, ...], others: list[str]) -> Rows:
    def streams(size: int) -> dict[str, list[Job]]:
        """A peer takes a list one id at a time if that is faster. Only iree may gain from [id]."""
        return {
            name: [
                Job(name, loops.steps, texts, (form,))
                for form in (BARE, size)
                if form != 1 or name == IREE
            ]
            for name in others
        }

    rows = {STEP: {TABLE: Job(TABLE, loops.steps, texts), **streams(1)}}
    for size, row in BY_SIZE.items():
        rows[row] = {TABLE: Job(TABLE, loops.updates, texts, (size,)), **streams(size)}
    for kind, stops in STOP_SETS.items():
        own = Job(TABLE, loops.updates, texts, (1, stops))
        rows[f"{BY_SIZE[1]}, {kind} stops"] = {TABLE: own, **streams(1)}
    rows[f"`decode`, {REQUEST_IDS} ids"] = {
        name: Job(name, loops.decodes, texts) for name in (TABLE, *others)
    }
    # A peer may loop over the rows if that is faster, and tokenizers 1.0 has no other way.
    batches = {
        name: [Job(name, loops.decodes, texts)]
        + [Job(name, loops.decode_batch, texts)] * (name not in (NEW, EMPTY))
        for name in others
    }
    rows["`decode_batch`, lists"] = {TABLE: Job(TABLE, loops.decode_batch, texts), **batches}
    rows["`decode_batch`, a numpy array"] = {TABLE: Job(TABLE, _decode_array, texts), **batches}
    return rows


def _decode_array(run: Run, kernel: str, sample: Sample) -> str:
    loaded, rows = vocab(kernel, sample.path), _array(sample)
    with run:
        run.keep(loaded.decode_batch(rows, False))
    return run.text()


@loops.prepared
def _array(sample: Sample) -> np.ndarray:
    return np.array(sample.ids)


def _by_text(results: Results) -> Table:
    columns = ["Work", *(f"{text}, ns" for text in TEXTS), *(f"{text}, lead" for text in TEXTS)]
    table = Table("By text", "", columns)
    for work, row in results.items():
        parts = [{name: each.of_sample(at) for name, each in row.items()} for at in range(3)]
        table.rows.append([work, *(nanoseconds(part[TABLE]) for part in parts), *map(lead, parts)])
    return table
