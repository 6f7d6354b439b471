"""The page's tables, as rows of plain text under a row of headings."""

from collections import Counter
from collections.abc import Sequence

from netcdc.views.columns import exact
from netcdc.views.html.groups import Gap, Group, varied

TextTable = list[list[str]]

CONDITIONS = {
    "job": "Job",
    "size": "Input",
    "transport": "Transport",
    "network": "Network",
    "others": "Other settings",
}
STAGES = ("plan", "map", "encode", "shuffle", "decode", "reduce")


def _measured(group: Group, digits: int, *path: str, scale: float = 1) -> str:
    mean, least, most = (f"{value / scale:,.{digits}f}" for value in group.spread(*path))
    return mean if least == most else f"{mean}\n({least}–{most})"


def _mean(group: Group, digits: int, *path: str) -> str:
    return f"{group.spread(*path).mean:.{digits}f}"


def _named(groups: Sequence[Group], headings: Sequence[str], rows: TextTable) -> TextTable:
    """`rows`, each led by the name of its group."""
    names = [[str(g.number), g.label(("scheme", "design")), str(g.workers)] for g in groups]
    return [["#", "Scheme", "K", *headings], *(a + b for a, b in zip(names, rows, strict=True))]


def configurations(groups: Sequence[Group]) -> TextTable:
    conditions = varied(groups, CONDITIONS)
    rows = []
    for group in groups:
        placement = group.reports[0]["placement"]
        counts = [len(placement["files"]), len(placement["functions"]), len(group.reports)]
        sizes = [placement["replicas"], placement["reducers"], *map(str, counts)]
        rows.append([*sizes, *(group.traits[name].removeprefix("over ") for name in conditions)])
    return _named(
        groups, ["r", "s", "N", "Q", "Runs", *map(CONDITIONS.__getitem__, conditions)], rows
    )


def loads(groups: Sequence[Group]) -> TextTable:
    headings = ["Planned load", "Lower bound*", "Coded load", "Wire load", "Shuffle (s)", "Job (s)"]
    rows = [
        [
            exact(group.exact("planned")),
            exact(group.exact("lower_bound")),
            *(_mean(group, 3, "load", name) for name in ("coded", "wire")),
            *(_measured(group, 3, "seconds", name) for name in ("shuffle", "job")),
        ]
        for group in groups
    ]
    if conditions := varied(groups, CONDITIONS):
        headings.append("Conditions")
        for group, row in zip(groups, rows, strict=True):
            row.append(group.label(conditions))
    return _named(groups, headings, rows)


def kernel_counts(groups: Sequence[Group]) -> TextTable:
    in_lab = [group for group in groups if group.reports[0]["lab"]]
    headings = ["Network", "Kernel (MB)", "Kernel / ledger", "Link limit (s)", "Shuffle / limit"]
    rows = []
    for group in in_lab:
        against_limit = ["-", "-"]
        if all(group.values("lab", "link_limit")):
            limit = group.spread("lab", "link_limit").mean
            against_limit = [
                f"{limit:.3f}",
                f"{group.spread('seconds', 'shuffle').mean / limit:.2f}",
            ]
        kernel = _measured(group, 2, "bytes", "kernel", scale=1e6)
        agreement = _mean(group, 4, "lab", "kernel_over_ledger")
        rows.append([group.traits["network"], kernel, agreement, *against_limit])
    return _named(in_lab, headings, rows)


def stages(groups: Sequence[Group]) -> TextTable:
    staged = [group for group in groups if group.reports[0]["stages"]]
    rows = []
    for group in staged:
        means = [group.spread("stages", stage).mean for stage in STAGES]
        rows.append([f"{seconds:.3f}" for seconds in (*means, sum(means))])
    return _named(staged, [*map(str.capitalize, STAGES), "Sum"], rows)


def missing(gaps: Sequence[Gap]) -> TextTable:
    rows = [[gap.label, gap.status, str(n), gap.message] for gap, n in Counter(gaps).items()]
    return [["Point", "Status", "Runs", "Reason"], *rows]
