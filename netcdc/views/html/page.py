"""Laying out the page. It has no script, and loads nothing from outside itself."""

import base64
import html
import re
from collections.abc import Iterable, Sequence
from importlib import resources
from pathlib import Path

from netcdc.views.columns import counted_noun, printable
from netcdc.views.html import charts, style, tables
from netcdc.views.html.anatomy import run_figure
from netcdc.views.html.groups import Gap, Group, varied
from netcdc.views.html.style import Chart

MOST_RUN_FIGURES = 40  # They take most of a page's time and size.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_NUMBER = re.compile(r"[-\d.,/ =()–\n]*")
_REPEATS = "the mean of the repeats, with error bars from the least to the most"


def build_page(groups: Sequence[Group], gaps: Sequence[Gap], figures: Path | None) -> str:
    with style.drawing():
        sections = [each for each in _sections(groups, gaps, figures) if each[2]]
    links = (f'<a href="#s{n}">{title}</a>' for n, (title, _, _) in enumerate(sections))
    body = (
        f'<h2 id="s{n}">{title}</h2>\n<p>{_text(about)}</p>\n{content}'
        for n, (title, about, content) in enumerate(sections)
    )
    sheet = resources.files(__package__).joinpath("page.css").read_text("utf-8")
    return "\n".join(
        [
            '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
            f"<title>netcdc report</title>\n<style>\n{sheet}</style>\n</head>\n<body>",
            f"<h1>netcdc report</h1>\n<p>{_text(_overview(groups, gaps))}</p>",
            f"<nav>{' '.join(links)}</nav>",
            *body,
            "</body>\n</html>\n",
        ]
    )


def _sections(
    groups: Sequence[Group], gaps: Sequence[Gap], figures: Path | None
) -> list[tuple[str, str, str]]:
    """Each section's title, explanation and content. One with no content is left out."""

    def drawn(name: str, every: Iterable[Chart]) -> str:
        return "\n".join(_figure(each, f"{name}-{n}", figures) for n, each in enumerate(every, 1))

    left_out = ""
    if len(groups) > MOST_RUN_FIGURES:
        left_out = (
            f" Only the first {MOST_RUN_FIGURES} configurations are drawn; for another, give "
            "netcdc report its file alone."
        )
    return [
        (
            "Load against K",
            "Load is bytes sent over the bytes of all intermediate values. Lines are theory: each "
            f"plan's exact load. Points are counted bytes: {_REPEATS}. r and s may differ from "
            "point to point; the table of configurations gives them.",
            drawn("load", charts.load_charts(groups)),
        ),
        (
            "Bytes and time",
            f"Each bar is {_REPEATS}. The link limit is the time that the busiest link needs for "
            "its share of the plan. A short shuffle can beat it, as an idle link passes a burst.",
            drawn("compare", charts.comparison_charts(groups)),
        ),
        (
            "Where the wire bytes went",
            "Padding evens out the terms of a sum. Copies are what fan-out sends beyond one. "
            "Repair answers lost packets or workers. Feedback is acknowledgements and probes.",
            drawn("wire", charts.wire_charts(groups)),
        ),
        (
            "Configurations",
            "Each of N files is mapped on r workers, and each of Q functions is reduced on s.",
            _table(tables.configurations(groups)),
        ),
        (
            "Loads and times",
            "Means, with the range of the repeats in brackets. *The lower bound holds for that "
            "placement only: another placement can do better.",
            _table(tables.loads(groups)),
        ),
        (
            "The kernel's count",
            "Every byte that the lab's hosts sent, against netcdc's own ledger of them. The "
            "ledger leaves out a few kB of ARP, IGMP and closing connections.",
            _table(tables.kernel_counts(groups)),
        ),
        (
            "Stages",
            "Mean seconds in each stage, for runs in which the stages did not overlap.",
            _table(tables.stages(groups)),
        ),
        (
            "Placement, traffic and time",
            "The repeat with the median time. Traffic is payload and padding, and a multicast "
            f"counts at each receiver. A phase spans all of its work, with any pauses.{left_out}",
            "\n".join(_run(group, groups, figures) for group in groups[:MOST_RUN_FIGURES]),
        ),
        (
            "Missing runs",
            "These are in none of the figures.",
            _table(tables.missing(gaps)),
        ),
    ]


def _overview(groups: Sequence[Group], gaps: Sequence[Gap]) -> str:
    reports = [report for group in groups for report in group.reports]
    common = [name for name in tables.CONDITIONS if not varied(groups, [name])]
    days = sorted(report["date"][:10] for report in reports)
    versions = {", ".join(map(" ".join, report["versions"].items())) for report in reports}
    failed = sum(gap.status != "skipped" for gap in gaps)
    sentences = [
        f"{counted_noun(len(reports), 'run')} of {counted_noun(len(groups), 'configuration')}, "
        + " to ".join(dict.fromkeys((days[0], days[-1]))),
        failed and f"{counted_noun(failed, 'more run')} failed or did not take place",
        (shared := groups[0].label(common)) and f"In all of them: {shared}",
        f"Measured with {'; '.join(sorted(versions))}",
    ]
    return " ".join(f"{sentence}." for sentence in sentences if sentence)


def _text(text: str) -> str:
    return html.escape(printable(text))


def _run(group: Group, groups: Sequence[Group], figures: Path | None) -> str:
    names = ["scheme", "design", "workers", *varied(groups, tables.CONDITIONS)]
    title = f"#{group.number} {group.label(names)}"
    chart = Chart(title, run_figure(group.typical))
    caption, image = _draw(chart, f"run-{group.number}", figures)
    state = " open" if group is groups[0] else ""
    return f"<details{state}><summary>{caption}</summary>\n{image}</details>"


def _figure(chart: Chart, name: str, folder: Path | None) -> str:
    caption, image = _draw(chart, name, folder)
    return f"<figure><figcaption>{caption}</figcaption>\n{image}</figure>"


def _draw(chart: Chart, name: str, folder: Path | None) -> tuple[str, str]:
    """The HTML of its caption and of its image."""
    svg = style.render(chart.figure, "svg")
    if folder:
        (folder / f"{name}.svg").write_bytes(svg)
        (folder / f"{name}.pdf").write_bytes(style.render(chart.figure, "pdf"))
    source, title = base64.b64encode(svg).decode(), _text(chart.title)
    return (
        f"{title} <small>{name}</small>",
        f'<img alt="{title}" src="data:image/svg+xml;base64,{source}">',
    )


def _table(table: tables.TextTable) -> str:
    headings, *rows = table
    if not rows:
        return ""
    numeric = [all(map(_NUMBER.fullmatch, column)) for column in zip(*rows, strict=True)]
    classes = [' class="number"' if each else "" for each in numeric]

    def line(tag: str, cells: list[str]) -> str:
        texts = ("<br>".join(map(_text, cell.split("\n"))) for cell in cells)
        tagged = (f"<{tag}{c}>{text}</{tag}>" for c, text in zip(classes, texts, strict=True))
        return f"<tr>{''.join(tagged)}</tr>"

    body = "\n".join(line("td", row) for row in rows)
    return (
        f'<div class="table"><table><thead>{line("th", headings)}</thead>\n'
        f"<tbody>\n{body}\n</tbody></table></div>"
    )
