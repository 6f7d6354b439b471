"""The look of every figure, and its bytes, which depend on nothing but the reports."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import accumulate, count
from typing import Any, NamedTuple

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from netcdc.views.columns import printable
from netcdc.views.html.groups import USUAL, Group, Spread

WIDTH = 7.2  # Inches: both columns of a journal's page.
# Okabe and Ito's colours, which colour-blind readers can tell apart, and three darker ones.
COLOURS = (
    "#0072B2",
    "#E69F00",
    "#D55E00",
    "#777777",
    "#009E73",
    "#CC79A7",
    "#56B4E9",
    "#332288",
    "#882255",
    "#999933",
    "#000000",
)
MARKERS = "os^DvP<X>p*h"

_SETTINGS: dict[str, Any] = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.titley": 1.0,  # Or matplotlib measures every tick to find it.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.linewidth": 0.6,
    "grid.color": "#e4e4e4",
    "grid.linewidth": 0.6,
    "legend.frameon": False,
    "legend.fontsize": 7.5,
    "text.parse_math": False,  # A $ in a user's name is a dollar sign.
    "svg.hashsalt": "netcdc",
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
}
_UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


class Chart(NamedTuple):
    title: str
    figure: Figure


@contextmanager
def drawing() -> Iterator[None]:
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The tables have the name in full.
        yield


def render(figure: Figure, kind: str) -> bytes:
    with io.BytesIO() as file:
        figure.savefig(file, format=kind, metadata=_UNDATED[kind])
        figure.set_layout_engine(None)  # Another format reuses this layout.
        return file.getvalue()


def colour_of(slot: int) -> str:
    return COLOURS[slot % len(COLOURS)]


def looks(lines: Mapping[str, Sequence[Group]]) -> dict[str, tuple[str, str]]:
    """A colour and a marker for each line. A scheme's first line has the scheme's own."""
    firsts = {members[0].rank: label for label, members in reversed(list(lines.items()))}
    slots = {label: rank for rank, label in firsts.items()}
    spare = (slot for slot in count(len(USUAL)) if slot not in firsts)
    slots |= {label: next(spare) for label in lines if label not in slots}
    return {label: (colour_of(n), MARKERS[n % len(MARKERS)]) for label, n in slots.items()}


def fitted(text: str, width: int, lines: int = 2) -> str:
    return textwrap.fill(
        printable(text), width, max_lines=lines, placeholder="…", break_on_hyphens=False
    )


def error_bars(spreads: Sequence[Spread], scale: float = 1) -> list[list[float]]:
    return [
        [max(0, each.mean - each.least) / scale for each in spreads],
        [max(0, each.most - each.mean) / scale for each in spreads],
    ]


def figure_with_legend(height: float, entries: Sequence[tuple[Artist, str]]) -> Figure:
    """`height` is that of the plots. The legend below them gets what room it needs."""
    labels = [fitted(label, 100, 1) for _, label in entries]
    widths = sorted((len(label) + 7 for label in labels), reverse=True)
    columns = max(1, sum(total <= 115 for total in accumulate(widths)))
    figure = Figure(
        figsize=(WIDTH, height + 0.17 * -(-len(labels) // columns)), layout="constrained"
    )
    if not entries:
        return figure
    handles = [handle for handle, _ in entries]
    legend = figure.legend(handles, ["-"] * len(labels), loc="outside lower center", ncols=columns)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)  # Given at once, a label that starts with _ would be dropped.
    return figure
