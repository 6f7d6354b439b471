"""A comparison of schemes as a table, or as rows for CSV."""

from fractions import Fraction
from typing import Any

from netcdc.schemes.comparison import ComparisonRow
from netcdc.views.columns import exact, panels

_TIMES = {
    "placement_seconds": "place s",
    "shuffle_seconds": "shuffle s",
    "total_seconds": "total s",
}
_LEGEND = (
    "* the planner's choice. bound: the least load on that row's placement.\n"
    "eq. (5): the load of li at the same K, r and s.\n"
    "gain: needed bytes delivered for each byte sent."
)


def show_comparison(rows: list[ComparisonRow], width: int) -> list[str]:
    cells = [_cells(row) for row in rows]
    table = [list(cells[0]), *(list(row.values()) for row in cells)]
    return [*panels(table, keys=2, width=width), "", _LEGEND]


def with_decimals(row: ComparisonRow) -> ComparisonRow:
    """A spreadsheet cannot compute with 3/7, so each load also comes as a decimal."""
    names = ("load", "lower_bound", "equation5", "gain")
    return row | {f"{n}_decimal": None if row[n] is None else float(row[n]) for n in names}


def _cells(row: ComparisonRow) -> dict[str, Any]:
    strength = f" t={row['strength']}" if row["strength"] else ""
    mark = " *" if row["chosen"] else ""
    return {
        "scheme": row["scheme"] + strength + mark,
        "placement": row["placement"],
        "r": row["replicas"],
        "s": row["reducers"],
        "N": row["files"],
        "Q": row["functions"],
        "parts": row["parts"],
        "field": row["field"],
        "load": exact(row["load"]),
        "bound": _decimal(row["lower_bound"]),
        "eq. (5)": _decimal(row["equation5"]),
        "gain": f"{float(row['gain']):.2f}",
        "sums": row["transmissions"],
        "groups": row["groups"],
        **{title: f"{row[key]:.3g}" for key, title in _TIMES.items() if key in row},
    }


def _decimal(value: Fraction | None) -> str:
    return "-" if value is None else f"{float(value):.3f}"
