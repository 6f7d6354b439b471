"""A plan as text: who stores, reduces and sends what, like the paper's Tables VII to IX."""

from collections.abc import Sequence
from itertools import groupby

from netcdc.designs.analysis import describe
from netcdc.designs.design import Design
from netcdc.designs.masks import members, transpose
from netcdc.plans.plan import Plan, Term
from netcdc.plans.summary import summarise
from netcdc.views.columns import columns, exact, printable

# What is shown without --all.
MAX_WORKERS = 40
MAX_TRANSMISSIONS = 100
MAX_LISTED = 12


def show_figures(plan: Plan) -> list[str]:
    figures = summarise(plan)
    sizes = "K = {workers} workers, N = {files} files, Q = {functions} functions"
    sums = "{transmissions:,} over {field}, to {groups:,} multicast groups"
    cut = f", with IVs cut into up to {figures['parts']} parts" if figures["parts"] > 1 else ""
    return columns(
        [
            ("Sizes", (sizes + ", r = {replicas}, s = {reducers}").format(**figures)),
            ("Transmissions", sums.format(**figures) + cut),
            ("Load", exact(figures["load"])),
            ("Lower bound", f"{exact(figures['lower_bound'])}, for this placement only"),
            ("Uncoded multicast", exact(figures["multicast_load"])),
            ("Uncoded unicast", exact(figures["unicast_load"])),
            ("Equation (5)", exact(figures["equation5"])),
        ]
    )


def show_design(design: Design) -> list[str]:
    lines = [f"{design.name} is {describe(design)}."]
    if design.labels and design.labels != tuple(map(str, range(design.points))):
        lines.append(f"Its points, numbered from 0 below: {_listed(design.labels, MAX_WORKERS)}.")
    return [printable(line) for line in lines]


def show_tables(plan: Plan, everything: bool) -> list[str]:
    return [*_placement(plan, everything), "", *_transmissions(plan, everything)]


def _placement(plan: Plan, everything: bool) -> list[str]:
    most = None if everything else MAX_LISTED
    stores, reduces = transpose(plan.files, plan.workers), transpose(plan.functions, plan.workers)
    rows: list[Sequence[object]] = [("Worker", "Stores files", "Reduces", "Needs IVs of files")]
    for worker in range(plan.workers)[: None if everything else MAX_WORKERS]:
        lacks = (1 << len(plan.files)) - 1 & ~stores[worker] if reduces[worker] else 0
        sets = (stores[worker], reduces[worker], lacks)
        rows.append((worker, *(_listed(members(bits), most) for bits in sets)))
    return columns(rows) + _rest(plan.workers - len(rows) + 1, "workers")


def _transmissions(plan: Plan, everything: bool) -> list[str]:
    if not plan.transmissions:
        return ["Nothing is sent: every reducer holds every file."]
    most = None if everything else MAX_LISTED
    by_sender = sorted(plan.transmissions, key=lambda sent: sent.sender)
    shown = by_sender[: None if everything else MAX_TRANSMISSIONS]
    rows: list[Sequence[object]] = [("Sender", "To workers", "Sum of v[function,file]")]
    for sender, own in groupby(shown, lambda sent: sent.sender):
        for at, (_, receivers, terms) in enumerate(own):
            total = _listed([*map(_term, terms)], most, " + ")
            rows.append(("" if at else sender, _listed(receivers, most), total))
    cut = any(sent.terms[0].parts > 1 for sent in shown)
    legend = ["v[q,n](j/p) is part j, counted from 0, of p equal parts."] * cut
    return columns(rows) + legend + _rest(len(by_sender) - len(shown), "transmissions")


def _term(term: Term) -> str:
    scale = f"{term.coefficient}*" if term.coefficient != 1 else ""
    part = f"({term.part}/{term.parts})" if term.parts > 1 else ""
    return f"{scale}v[{term.function},{term.file}]{part}"


def _listed(items: Sequence[object], most: int | None, between: str = " ") -> str:
    more = f" ... ({len(items)} in all)" if most is not None and len(items) > most else ""
    return (between.join(map(str, items[:most])) or "-") + more


def _rest(count: int, what: str) -> list[str]:
    return [f"... and {count:,} more {what}; --all shows them."] if count else []
