"""Figures and tables, in Markdown and JSON, and the way into the docs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Figure:
    """One count, or one value for each round. A table shows the median, and JSON has them all."""

    values: Any
    style: str = "{:,.0f}"
    remark: str = ""

    @property
    def median(self) -> float:
        return float(np.median(self.values))

    def __str__(self) -> str:
        if np.isnan(self.median):
            return self.remark or "not measured"
        text = self.style.format(self.median)
        return f"{text}, {self.remark}" if self.remark else text

    def as_json(self) -> dict[str, Any]:
        finite = np.isfinite(self.median)
        return {
            "median": self.median if finite else None,
            "values": np.atleast_1d(self.values).tolist() if finite else [],
            "remark": self.remark,
        }


def times(values: Any) -> Figure:
    return Figure(values, "{:.2f}×")


Cell = str | Figure


@dataclass
class Table:
    title: str
    note: str
    columns: Sequence[str]
    rows: list[Sequence[Cell]] = field(default_factory=list)

    def grid(self, padded: bool) -> str:
        cells = [
            [" ".join(str(cell).split()).replace("|", "\\|") for cell in row]
            for row in (self.columns, *self.rows)
        ]
        widths = [max(map(len, column)) * padded for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * max(width, 3) for width in widths])
        return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)

    def markdown(self) -> str:
        parts = [f"### {self.title}", self.note, self.grid(padded=True) if self.rows else ""]
        return "\n\n".join(filter(None, parts)) + "\n"

    def as_json(self) -> dict[str, Any]:
        rows = [
            {
                column: cell if isinstance(cell, str) else cell.as_json()
                for column, cell in zip(self.columns, row, strict=True)
            }
            for row in self.rows
        ]
        return {"title": self.title, "note": self.note, "rows": rows}


def with_tables(page: Path, tables: Sequence[Table]) -> str:
    """The page, with each table in place of the one under the line `<!-- its title -->`."""
    text = page.read_text(encoding="utf-8")
    for table in tables:
        marker = f"<!-- {table.title} -->\n"
        place = re.search(re.escape(marker) + r"(\|.*\n)*", text)
        if place is None:
            raise ValueError(f"{page} has no line {marker.strip()}")
        text = f"{text[: place.start()]}{marker}{table.grid(padded=False)}\n{text[place.end() :]}"
    return text
