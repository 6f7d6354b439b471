"""The designs on offer: the families, or the members for one number of workers."""

from fractions import Fraction
from typing import Any

from netcdc.designs.catalogue import USAGES, Entry, catalogue, designs_for
from netcdc.designs.cyclic import cyclic_name
from netcdc.views.columns import columns, exact

EXAMPLES = 8


def as_row(entry: Entry) -> dict[str, Any]:
    shape = entry.shape
    return {
        "design": entry.name,
        "kind": str(shape),
        "workers": shape.workers,
        "files": shape.points,
        "replicas": shape.replicas,
        "strength": shape.strength,
        # Theorem 2 as corrected; with groups of one point it is Theorem 1.
        "load": Fraction(shape.points + shape.group_size - 2, 2 * shape.points),
    }


def show_families() -> list[str]:
    rows = [("Design", "What it is", "Workers")]
    for family, (usage, about) in USAGES.items():
        counts = sorted({e.shape.workers for e in catalogue() if e.name.startswith(f"{family}:")})
        more = ", ..." if len(counts) > EXAMPLES else ""
        rows.append((usage, about, ", ".join(map(str, counts[:EXAMPLES])) + more or "any"))
    rows.append(("FILE", "blocks in YAML or JSON, or as text with one block a line", "any"))
    return [*columns(rows), "", "netcdc designs --workers K lists the designs for K workers."]


def show_designs(workers: int) -> list[str]:
    rows = sorted(map(as_row, designs_for(workers)), key=lambda row: (row["replicas"], row["load"]))
    table = [("Design", "Kind", "N", "r", "Load")]
    table += [(r["design"], r["kind"], r["files"], r["replicas"], exact(r["load"])) for r in rows]
    example = cyclic_name(workers, min(3, workers))
    return [
        *(columns(table) if rows else [f"No t-design or GDD is on offer for K = {workers}."]),
        "",
        f"Cyclic designs such as {example} exist for every r.",
        f"netcdc plan --workers {workers} chooses for you.",
    ]
