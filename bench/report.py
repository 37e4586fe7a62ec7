"""Figures with their spread, targets with their verdict, and tables in Markdown and JSON."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from timing import Timing


@dataclass(frozen=True)
class Figure:
    """One count, or one value for each round: shown as median (lowest to highest)."""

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
        if np.size(self.values) > 1:
            low, high = (self.style.format(end(self.values)) for end in (np.min, np.max))
            text += f" ({low} to {high})"
        return f"{text}, {self.remark}" if self.remark else text

    def as_json(self) -> dict[str, Any]:
        finite = np.isfinite(self.median)
        return {
            "median": self.median if finite else None,
            "values": np.atleast_1d(self.values).tolist() if finite else [],
            "remark": self.remark,
        }


def nanoseconds(timing: Timing) -> Figure:
    style = "{:.1f}" if timing.median < 100 else "{:,.0f}"
    return Figure(timing.ns, style, timing.problem)


def times(values: Any) -> Figure:
    return Figure(values, "{:.2f}×")


@dataclass(frozen=True)
class Target:
    name: str
    figure: Figure
    at_least: float | None = None
    at_most: float | None = None

    @property
    def goal(self) -> str:
        if self.at_least is not None:
            return f"at least {self.figure.style.format(self.at_least)}"
        return f"at most {self.figure.style.format(self.at_most)}"

    @property
    def verdict(self) -> str:
        median = self.figure.median
        if np.isnan(median):
            return "not measured"
        met = median >= self.at_least if self.at_least is not None else median <= self.at_most
        return "met" if met else "**missed**"

    def __str__(self) -> str:
        return f"{self.figure}: {self.verdict}"

    def as_json(self) -> dict[str, Any]:
        return self.figure.as_json() | {"target": self.goal, "verdict": self.verdict.strip("*")}


Cell = str | Figure | Target


@dataclass
class Table:
    title: str
    note: str
    columns: Sequence[str]
    rows: list[Sequence[Cell]] = field(default_factory=list)

    @classmethod
    def of_targets(cls, title: str, note: str, targets: Sequence[Target]) -> "Table":
        rows: list[Sequence[Cell]] = [(target.name, target.goal, target) for target in targets]
        return cls(title, note, ("Measure", "Target", "Result"), rows)

    @property
    def targets(self) -> list[Target]:
        return [cell for row in self.rows for cell in row if isinstance(cell, Target)]

    def markdown(self) -> str:
        cells = [
            [" ".join(str(cell).split()).replace("|", "\\|") for cell in row]
            for row in (self.columns, *self.rows)
        ]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * width for width in widths])
        lines = [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells]
        parts = [f"### {self.title}", self.note, "\n".join(lines) if self.rows else ""]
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
