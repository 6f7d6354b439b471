"""One run as a row of a table: one value a cell, in bytes, seconds and bits a second."""

from fractions import Fraction
from typing import Any, Final

from netcdc.config import read_options
from netcdc.report import Report
from netcdc.sweeps.grid import Options
from netcdc.sweeps.points import as_text

Row = dict[str, Any]

_EXACT_LOADS: Final = ("planned", "lower_bound", "uncoded_multicast", "uncoded_unicast")
_OF_THE_LAB: Final = ("link_limit", "over_limit", "kernel_over_ledger", "queue_drops")


def settings(options: Options) -> Row:
    values = read_options(options)
    row = {f"param_{key}": as_text(value) for key, value in values.pop("param", {}).items()}
    return {
        name: value if isinstance(value, int | float | str) else as_text(options[name])
        for name, value in values.items()
    } | row


def measurements(report: Report) -> Row:
    """Where a name is also an option's, this is what the run really used."""
    counts, load, placement = report["bytes"], report["load"], report["placement"]
    lab = report["lab"]
    return {
        "job": report["job"],
        "scheme": report["scheme"],
        "design": report["design"],
        "workers": report["workers"],
        "rounds": report["rounds"],
        "replicas": float(Fraction(placement["replicas"])),
        "reducers": float(Fraction(placement["reducers"])),
        "files": len(placement["files"]),
        "functions": len(placement["functions"]),
        "transport_used": report["transport"],
        "topology": lab["topology"] if lab else None,
        "lost_workers": len(report["lost_workers"]),
        **{f"load_{name}": float(Fraction(load[name])) for name in _EXACT_LOADS},
        "load_coded": load["coded"],
        "load_wire": load["wire"],
        **{f"bytes_{name}": size for name, size in counts["shuffle"].items()},
        **{f"bytes_{name}": size for name, size in counts.items() if name != "shuffle"},
        **{f"seconds_{name}": time for name, time in report["seconds"].items()},
        **{f"stage_{name}": time for name, time in (report["stages"] or {}).items()},
        **{name: lab[name] if lab else None for name in _OF_THE_LAB},
        "date": report["date"],
    }
