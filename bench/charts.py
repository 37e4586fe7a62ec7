"""Line charts on logarithmic axes, with one colour per contender."""

from pathlib import Path

import numpy as np

from contenders import EMPTY, FASTOKENS, IREE, NEW, OLD, SPLINTR, TABLE, WINDOW

# Okabe and Ito's colours, which colour-blind readers can tell apart.
STYLES = {
    TABLE: {"color": "#0072B2", "marker": "o", "linewidth": 3},
    WINDOW: {"color": "#56B4E9", "marker": "o"},
    OLD: {"color": "#D55E00", "marker": "s"},
    NEW: {"color": "#E69F00", "marker": "D"},
    SPLINTR: {"color": "#009E73", "marker": "^"},
    FASTOKENS: {"color": "#CC79A7", "marker": "v"},
    IREE: {"color": "#000000", "marker": "x"},
    EMPTY: {"color": "#777777", "linestyle": "--"},
}


def draw(
    path: Path, title: str, x_label: str, y_label: str, lines: dict[str, dict[int, np.ndarray]]
) -> None:
    """`lines` has each contender's rounds at each x. The band is their spread."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

    figure = Figure(figsize=(8, 4.4), layout="constrained")
    axes = figure.subplots()
    for name, line in lines.items():
        points = {x: rounds for x, rounds in line.items() if not np.isnan(rounds).any()}
        if points:
            low, median, high = np.percentile(list(points.values()), [0, 50, 100], axis=1)
            axes.plot(list(points), median, label=name, **STYLES[name])
            axes.fill_between(
                list(points), low, high, color=STYLES[name]["color"], alpha=0.15, lw=0
            )
    axes.set(title=title, xlabel=x_label, ylabel=y_label, xscale="log", yscale="log")
    axes.set_xticks(sorted({x for points in lines.values() for x in points}))
    bottom, top = axes.get_ylim()
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if top < 1000 * bottom else (1,)))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_minor_locator(NullLocator())
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(path, dpi=130)
