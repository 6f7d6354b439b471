"""The figure of one run: who did what when, who holds what, and who sent to whom."""

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import NDArray

from netcdc.report import Report
from netcdc.views.html.style import COLOURS, figure_with_legend

PHASES = ("map", "encode", "transfer", "decode", "reduce")
_PHASE_COLOURS = dict(zip(PHASES, (COLOURS[i] for i in (0, 1, 3, 2, 4)), strict=True))
_MOST_COLUMNS = 2_000  # More than a page can show.


def run_figure(report: Report) -> Figure:
    entries = [(Patch(color=colour), phase) for phase, colour in _PHASE_COLOURS.items()]
    lanes = min(max(0.17 * report["workers"], 1.3), 3.6)
    figure = figure_with_legend(3.0 + lanes, entries)
    axes = figure.subplot_mosaic("FQT;LLL", height_ratios=(1.8, lanes))
    _placement(axes["F"], report, "files", "File", "Who maps each file")
    _placement(axes["Q"], report, "functions", "Function", "Who reduces each function")
    _traffic(axes["T"], report)
    _timeline(axes["L"], report)
    for name, each in axes.items():
        for axis in (each.yaxis,) if name == "L" else (each.xaxis, each.yaxis):
            axis.set_major_locator(ticker.MaxNLocator(7, integer=True, min_n_ticks=1))
    return figure


def traffic_matrix(report: Report) -> NDArray[np.float64]:
    """Bytes by sender and receiver. A multicast counts at each of its receivers."""
    matrix = np.zeros((report["workers"], report["workers"]))
    for row in report["traffic"]:
        matrix[row["sender"], row["receivers"]] += row["bytes"]
    return matrix


def _placement(axes: Axes, report: Report, field: str, unit: str, title: str) -> None:
    every = report["placement"][field]
    shown = every[:_MOST_COLUMNS] or [[]]
    held = np.zeros((report["workers"], len(shown)))
    for column, workers in enumerate(shown):
        held[workers, column] = 1
    shades = ListedColormap(["#f1f1f1", _PHASE_COLOURS["map" if field == "files" else "reduce"]])
    axes.imshow(held, shades, vmin=0, vmax=1, aspect="auto", interpolation="none")
    rest = f" (the first of {len(every):,})" if len(every) > len(shown) else ""
    axes.set(title=title, xlabel=unit + rest, ylabel="Worker")


def _traffic(axes: Axes, report: Report) -> None:
    matrix = traffic_matrix(report) / 1e6
    image = axes.imshow(
        matrix, "Purples", vmin=0, vmax=matrix.max() or 1, aspect="auto", interpolation="none"
    )
    axes.figure.colorbar(image, ax=axes, label="MB")
    axes.set(title="Traffic", xlabel="Receiver", ylabel="Sender")


def _timeline(axes: Axes, report: Report) -> None:
    """Phases overlap, so each has a lane of its own within a worker's row."""
    height = 0.85 / len(PHASES)
    for lane, (phase, colour) in enumerate(_PHASE_COLOURS.items()):
        rows = [row for row in report["per_worker"] if phase in row["phases"]]
        axes.barh(
            [row["worker"] + (lane - (len(PHASES) - 1) / 2) * height for row in rows],
            [row["phases"][phase]["end"] - row["phases"][phase]["start"] for row in rows],
            height,
            left=[row["phases"][phase]["start"] for row in rows],
            color=colour, edgecolor=colour, linewidth=0.3,  # The edge keeps a short phase visible.
        )  # fmt: skip
    for worker in range(0, report["workers"], 2):
        axes.axhspan(worker - 0.5, worker + 0.5, color="#f1f1f1", lw=0, zorder=0)
    axes.set(ylim=(report["workers"] - 0.5, -0.5), ylabel="Worker")
    axes.set(title="Time by worker and phase", xlabel="Seconds since the first map")
    axes.set_xlim(left=0)
    axes.grid(axis="x")
