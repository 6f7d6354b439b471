"""A run report at a glance."""

from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import Final

from netcdc.report import DatasetFacts, Report, wire_total
from netcdc.views.columns import counted_noun, printable

_OVERHEADS: Final = ("padding", "copies", "framing", "repair", "feedback", "headers")
_OTHER_TRAFFIC: Final = ("placement", "output", "control")
_PHASES: Final = ("start", "placement", "map", "shuffle", "reduce", "output", "job", "total")


def show_bytes(count: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= scale:
            return f"{count / scale:.2f} {unit}"
    return f"{count:.0f} B"


def summarise_run(report: Report, parts: Sequence[Path]) -> str:
    """`parts` are the output files, if they were fetched."""
    load, counts, seconds = report["load"], report["bytes"], report["seconds"]
    shuffle, intermediate = counts["shuffle"], counts["intermediate"]

    def counted(label: str, size: int, value: float, remark: str) -> str:
        return f"  {label:<19}{show_bytes(size):>11}  {value:7.4f}  {remark}"

    def planned(label: str, fraction: str, remark: str = "") -> str:
        value = Fraction(fraction)
        return counted(label, round(value * intermediate), float(value), fraction + remark)

    scheme = " on ".join(filter(None, (report["scheme"], report["design"])))
    bound = f" (this placement's lower bound: {load['lower_bound']})"
    overheads = [(kind, shuffle[kind]) for kind in _OVERHEADS]
    others = [(kind, counts[kind]) for kind in _OTHER_TRAFFIC]
    lines = [
        f"{report['job']}: verified. {report['workers']} workers, scheme {scheme}, "
        f"over {report['transport']}.",
        "",
        f"  {'':<19}{'bytes':>11}  {'load':>7}",
        counted("intermediate data", intermediate, 1, ""),
        planned("uncoded unicast", load["uncoded_unicast"]),
        planned("uncoded multicast", load["uncoded_multicast"]),
        planned("planned", load["planned"], bound),
        counted("sent, coded", shuffle["payload"] + shuffle["padding"], load["coded"], "counted"),
        counted("sent, on the wire", shuffle["wire"], load["wire"], "counted"),
        "",
        f"Beyond payload: {_sizes(overheads)}",
        f"Other traffic:  {_sizes(others)}",
        f"Seconds:        {', '.join(f'{p} {seconds[p]:.2f}' for p in _PHASES if seconds[p])}",
        f"Scheme:         {report['scheme_reason']}",
        f"Transport:      {report['transport_reason']}",
    ]
    if dataset := report.get("dataset"):
        lines.append(f"Dataset:        {_dataset(dataset)}")
    if report["stages"]:
        stages = ", ".join(f"{name} {time:.3f}" for name, time in report["stages"].items())
        lines.append(f"Stages:         {stages}")
    if (lab := report["lab"]) and (kernel := counts["kernel"]) is not None:
        lines.append(
            f"Kernel's count: {show_bytes(kernel)}, "
            f"{kernel / wire_total(report):.4f} times the sockets'; "
            f"{lab['queue_drops']} packets dropped by queues"
        )
        if lab["over_limit"]:
            lines.append(
                f"Link limit:     {lab['link_limit']:.2f} s; "
                f"the shuffle took {lab['over_limit']:.3f} times that"
            )
    if report["lost_workers"]:
        how = "the job started again" if report["restarted"] else "the others made up for them"
        lost = ", ".join(map(str, report["lost_workers"]))
        lines.append(f"Lost workers:   {lost}; {how}, which counts as repair")
    lines.append(f"Output:         {_whereabouts(report, parts)}")
    return "\n".join(line.rstrip() for line in lines)


def _dataset(dataset: DatasetFacts) -> str:
    folder = dataset["folder"]
    where = f"{printable(folder)}, on the workers' disks" if folder else "held by the workers"
    if restored := dataset["restored_slices"]:
        return f"{where}; restored {counted_noun(restored, 'damaged or missing slice')}"
    return where


def _whereabouts(report: Report, parts: Sequence[Path]) -> str:
    if parts:
        return printable(str(parts[0].with_name("part-*")))
    if folder := report["settings"].get("local_output"):
        return f"{printable(folder)}, on the workers that reduced it"
    return "Checked, but not kept. To keep it, add --output DIR."


def _sizes(sizes: Sequence[tuple[str, int]]) -> str:
    return ", ".join(f"{kind} {show_bytes(size)}" for kind, size in sizes if size) or "none"
