"""The figures that set configurations side by side."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from netcdc.views.html.groups import ExactLoad, Group, by_traits, series, varied
from netcdc.views.html.style import (
    COLOURS,
    Chart,
    colour_of,
    error_bars,
    figure_with_legend,
    fitted,
    looks,
)

WIRE_KINDS = ("payload", "padding", "copies", "framing", "repair", "feedback", "headers")
BOUND = "lower bound, for that placement only"
_MOST_BARS = 36  # In one figure.
_DESCRIBING = ("job", "design", "workers", "size", "transport", "network", "others")

Series = dict[str, list[Group]]


def load_charts(groups: Sequence[Group]) -> Iterator[Chart]:
    """One for each job, transport and network that was run at several K."""
    panels = by_traits(groups, ("job", "transport", "network"))
    scaled = {title: members for title, members in panels.items() if varied(members, ["workers"])}
    for title, members in (scaled or (panels if len(panels) <= 2 else {})).items():
        yield _load_chart(title, members)


def _load_chart(title: str, groups: list[Group]) -> Chart:
    lines = series(groups, "workers", ["others"])
    # Several schemes can have the very same load, and hollow markers let each be seen.
    look: dict[str, dict[str, Any]] = {
        label: {"color": colour, "marker": marker, "mfc": "none", "ms": 6, "mew": 1}
        for label, (colour, marker) in looks(lines).items()
    }
    entries: list[tuple[Artist, str]] = [
        (Line2D([], [], lw=1, **look[label]), label) for label in lines
    ]
    entries.append((Line2D([], [], color="black", ls=":", lw=1), BOUND))
    figure = figure_with_legend(3.3, entries)
    coded, wire = figure.subplots(1, 2, sharey=True)
    for axes, measure in ((coded, "coded"), (wire, "wire")):
        for label, members in lines.items():
            members = sorted(members, key=lambda group: group.workers)
            colour = look[label]["color"]
            _theory(axes, members, "planned", colour, "-")
            # A baseline borrows the placement of a coded scheme, and so its bound.
            if axes is coded and not members[0].traits["scheme"].startswith("uncoded-"):
                _theory(axes, members, "lower_bound", colour, ":")
            spreads = [group.spread("load", measure) for group in members]
            axes.errorbar(
                [group.workers for group in members],
                [spread.mean for spread in spreads],
                error_bars(spreads),
                ls="none",
                elinewidth=1,
                zorder=3,
                **look[label],
            )
        counts = sorted({group.workers for group in groups})
        axes.xaxis.set_major_locator(
            ticker.FixedLocator(counts) if len(counts) <= 8 else ticker.MaxNLocator(integer=True)
        )
        axes.set_xlim(counts[0] - 1, counts[-1] + 1)
        axes.set_xlabel("Workers, K")
        axes.grid(axis="y")
    coded.set(title="Payload and padding", ylabel="Communication load")
    wire.set_title("On the wire, with all overheads")
    _scale_loads(coded, groups)
    return Chart(title, figure)


def _theory(axes: Axes, members: list[Group], load: ExactLoad, colour: str, dashes: str) -> None:
    points = [(float(group.workers), float(group.exact(load))) for group in members]
    if len(points) == 1:  # A line needs two ends.
        points = [(points[0][0] + side, points[0][1]) for side in (-0.5, 0.5)]
    axes.plot(*zip(*points, strict=True), color=colour, ls=dashes, lw=1)


def _scale_loads(axes: Axes, groups: list[Group]) -> None:
    least = min(float(group.exact("lower_bound")) for group in groups)
    most = max(group.spread("load", "wire").most for group in groups)
    if 0 < 4 * least < most:
        axes.set_yscale("log")
        steps = (1, 1.5, 2, 3, 4, 5, 7) if most < 40 * least else (1, 2, 5)
        axes.yaxis.set_major_locator(ticker.LogLocator(subs=steps))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_locator(ticker.NullLocator())
        axes.set_ylabel("Communication load (log scale)")
    else:
        axes.set_ylim(0, 1.08 * most or 1)


def comparison_charts(groups: Sequence[Group]) -> Iterator[Chart]:
    """Bytes and time, for runs of one job, K and size. The kernel counts only in a lab."""
    for in_lab in (True, False):
        alike = [group for group in groups if bool(group.reports[0]["lab"]) == in_lab]
        families = by_traits(alike, ("job", "workers", "size"))
        for title, members in families.items():
            networks = list(by_traits(members, ["network"]).values())
            # Local runs at many K are better seen against K.
            if len(members) > 1 and (in_lab or len(networks) > 1 or len(families) <= 3):
                step = max(1, _MOST_BARS // max(map(len, networks)))
                bars = series(members, "network", ("transport", "others"))
                for start in range(0, len(networks), step):
                    shown = [each[0].traits["network"] for each in networks[start : start + step]]
                    yield _comparison_chart(title, bars, shown, in_lab)


def _comparison_chart(title: str, bars: Series, networks: list[str], in_lab: bool) -> Chart:
    """Under each network's name, a row for each bar."""
    names: list[str] = []
    rows: dict[int, Group] = {}
    for network in networks:
        names.append(network)
        here = [(k, g) for k, each in bars.items() for g in each if g.traits["network"] == network]
        for label, group in here:
            rows[len(names)] = group
            # Fewer replicas or reducers are another task, which a bare name would hide.
            copies = group.traits["copies"]
            names.append(label if copies in label else f"{label}, {copies}")
    limits = {
        y: group.spread("lab", "link_limit").mean
        for y, group in rows.items()
        if in_lab and all(group.values("lab", "link_limit"))
    }
    marker = Line2D([], [], color="black", marker="|", ms=8, ls="none")
    figure = figure_with_legend(0.6 + 0.18 * len(names), [(marker, "link limit")] if limits else [])
    volume, time = figure.subplots(1, 2, sharey=True)
    counted = ("bytes", "kernel") if in_lab else ("bytes", "shuffle", "wire")
    _bars(volume, rows, counted, 1e6, {})
    _bars(time, rows, ("seconds", "shuffle"), 1, limits)
    volume.set_yticks(range(len(names)), [fitted(name, 52, 1) for name in names], fontsize=7)
    for y, text in enumerate(volume.get_yticklabels()):
        text.set_fontweight("normal" if y in rows else "bold")
    volume.set_ylim(len(names) - 0.3, -0.5)
    volume.set_xlabel("All traffic, by the kernel (MB)" if in_lab else "Shuffle on the wire (MB)")
    time.set_xlabel("Shuffle time (s)")
    return Chart(title, figure)


def _bars(
    axes: Axes, rows: dict[int, Group], path: Sequence[str], scale: float, limits: dict[int, float]
) -> None:
    spreads = [group.spread(*path) for group in rows.values()]
    means = [spread.mean / scale for spread in spreads]
    axes.barh(
        list(rows),
        means,
        0.8,
        color=[colour_of(group.rank) for group in rows.values()],
        xerr=error_bars(spreads, scale),
        error_kw={"elinewidth": 0.9, "ecolor": "#222222"},
    )
    for y, limit in limits.items():
        axes.vlines(limit, y - 0.5, y + 0.5, color="black", lw=1.1, zorder=4)
    for y, mean, spread in zip(rows, means, spreads, strict=True):
        end = max(spread.most / scale, limits.get(y, 0))
        text = f"{mean:.3g}" if mean < 100 else f"{mean:,.0f}"
        axes.annotate(text, (end, y), (3, 0), textcoords="offset points", va="center", fontsize=7)
    axes.margins(x=0.22)
    axes.grid(axis="x")
    axes.tick_params(axis="y", length=0)


def wire_charts(groups: Sequence[Group]) -> Iterator[Chart]:
    names = ["number", "scheme", *varied(groups, _DESCRIBING)]
    pages = -(-len(groups) // _MOST_BARS)
    step = -(-len(groups) // pages)
    for start in range(0, len(groups), step):
        shown = groups[start : start + step]
        span = dict.fromkeys(group.traits["number"] for group in (shown[0], shown[-1]))
        yield _wire_chart(" to ".join(span), shown, names)


def _wire_chart(title: str, groups: Sequence[Group], names: list[str]) -> Chart:
    colours = dict(zip(WIRE_KINDS, COLOURS, strict=False))
    entries = [(Patch(color=colour), kind) for kind, colour in colours.items()]
    figure = figure_with_legend(0.7 + 0.16 * max(len(groups), 3), entries)
    load, share = figure.subplots(1, 2, sharey=True)
    places = range(len(groups))
    wholes = {
        load: [group.spread("bytes", "intermediate").mean for group in groups],
        share: [group.spread("bytes", "shuffle", "wire").mean / 100 for group in groups],
    }
    # Payload dwarfs the rest, which the second panel shows alone.
    for axes, kinds in ((load, WIRE_KINDS), (share, WIRE_KINDS[1:])):
        longest = 0.0
        for y, group, whole in zip(places, groups, wholes[axes], strict=True):
            sizes = [
                group.spread("bytes", "shuffle", k).mean / whole if whole else 0 for k in kinds
            ]
            spans = list(zip(accumulate(sizes, initial=0), sizes, strict=False))
            axes.broken_barh(spans, (y - 0.375, 0.75), facecolors=[colours[k] for k in kinds])
            longest = max(longest, sum(sizes))
        axes.set_xlim(0, 1.04 * longest or 1)
        axes.grid(axis="x")
        axes.tick_params(axis="y", length=0)
    labels = [fitted(group.label(names).replace(",", "", 1), 62, 1) for group in groups]
    load.set_yticks(places, labels, fontsize=6.5)
    load.set(ylim=(len(groups) - 0.3, -0.7), xlabel="Load on the wire")
    share.set_xlabel("Overheads (% of wire bytes)")
    return Chart(title, figure)
