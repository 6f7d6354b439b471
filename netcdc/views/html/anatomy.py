"""The figure of one run: who did what when, who holds what, and who sent to whom."""

from typing import Literal

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import NDArray

from netcdc.report import Report
from netcdc.views.html.style import COLOURS, WIDTH

PHASES = ("map", "encode", "transfer", "decode", "reduce")
_PHASE_COLOURS = dict(zip(PHASES, (COLOURS[i] for i in (0, 1, 3, 2, 4)), strict=True))
_MOST_COLUMNS = 2_000  # More than a page can show.


def run_figure(report: Report) -> Figure:
    lanes = min(max(0.17 * report["workers"], 1.3), 3.6)
    height = 3.35 + lanes
    figure = Figure(figsize=(WIDTH, height))
    # Left, bottom, width and height in inches. A page has many of these figures, and matplotlib's
    # own layout would take longer than drawing them.
    boxes = {
        "F": (0.55, lanes + 1.45, 1.55, 1.65),
        "Q": (2.7, lanes + 1.45, 1.55, 1.65),
        "T": (4.85, lanes + 1.45, 1.8, 1.65),
        "L": (0.55, 0.75, 6.5, lanes),
    }
    axes = {
        name: figure.add_axes((x / WIDTH, y / height, w / WIDTH, h / height))
        for name, (x, y, w, h) in boxes.items()
    }
    handles = [Patch(color=colour, label=phase) for phase, colour in _PHASE_COLOURS.items()]
    figure.legend(handles=handles, loc="lower center", ncols=len(handles))
    _placement(axes["F"], report, "files", "File", "Who maps each file")
    _placement(axes["Q"], report, "functions", "Function", "Who reduces each function")
    _traffic(axes["T"], report)
    _timeline(axes["L"], report)
    for name, each in axes.items():
        for axis in (each.yaxis,) if name == "L" else (each.xaxis, each.yaxis):
            axis.set_major_locator(ticker.MaxNLocator("auto", integer=True, min_n_ticks=1))
    return figure


def traffic_matrix(report: Report) -> NDArray[np.float64]:
    """Bytes by sender and receiver. A multicast counts at each of its receivers."""
    matrix = np.zeros((report["workers"], report["workers"]))
    for row in report["traffic"]:
        matrix[row["sender"], row["receivers"]] += row["bytes"]
    return matrix


def _placement(
    axes: Axes, report: Report, field: Literal["files", "functions"], unit: str, title: str
) -> None:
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
    matrix = traffic_matrix(report)
    image = axes.imshow(
        matrix, "Purples", vmin=0, vmax=matrix.max() or 1, aspect="auto", interpolation="none"
    )
    axes.figure.colorbar(image, ax=axes, fraction=0.08, format=ticker.EngFormatter("B"))
    axes.set(title="Traffic", xlabel="Receiver", ylabel="Sender")


def _timeline(axes: Axes, report: Report) -> None:
    """Phases overlap, so each has a lane of its own within a worker's row."""
    height = 0.85 / len(PHASES)
    for lane, (phase, colour) in enumerate(_PHASE_COLOURS.items()):
        bars = []
        for row in report["per_worker"]:
            if span := row["phases"].get(phase):
                top = row["worker"] + (lane - len(PHASES) / 2) * height
                bars.append(_rectangle(span["start"], span["end"], top, top + height))
        # The edge keeps a short phase visible.
        axes.add_collection(PolyCollection(bars, color=colour, linewidth=0.3))
    stripes = [_rectangle(0, 1, w - 0.5, w + 0.5) for w in range(0, report["workers"], 2)]
    across = axes.get_yaxis_transform()
    shade = PolyCollection(stripes, color="#f1f1f1", lw=0, zorder=0, transform=across)
    axes.add_collection(shade, autolim=False)
    axes.autoscale_view()
    axes.set(ylim=(report["workers"] - 0.5, -0.5), ylabel="Worker")
    axes.set(title="Time by worker and phase", xlabel="Seconds since the first map")
    axes.set_xlim(left=0)
    axes.grid(axis="x")


def _rectangle(left: float, right: float, top: float, bottom: float) -> list[tuple[float, float]]:
    return [(left, top), (right, top), (right, bottom), (left, bottom)]
