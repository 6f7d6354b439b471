"""Which runs are repeats of each other, and which may share a line or a panel."""

import json
import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import takewhile
from statistics import fmean
from typing import Any, Literal, NamedTuple, TypeVar

from netcdc.report import Report
from netcdc.views.summary import show_bytes

T = TypeVar("T")
Key = TypeVar("Key", bound=Hashable)
ExactLoad = Literal["planned", "lower_bound"]

# These schemes keep their order and their colours from one page to the next.
USUAL = ("design", "uncoded-multicast", "uncoded-unicast", "classic")
# Settings whose effect the report states itself, and those that change nothing that is measured.
_STATED = (
    "job design scheme strength workers replicas reducers records transport rounds "
    "lab topology rate loss delay queue links listen hosts dask seed report overwrite pcap"
)
_FILES = ("job", "input", "plan", "hosts")


class Gap(NamedTuple):
    """A run of a sweep that left no report."""

    label: str
    status: str
    message: str


class Spread(NamedTuple):
    mean: float
    least: float
    most: float


@dataclass(frozen=True)
class Group:
    """The repeats of one configuration."""

    number: int
    rank: int  # Its scheme's place among those of the page, which picks its colour.
    traits: dict[str, str]  # In words, ready for a label.
    reports: list[Report]

    def values(self, *path: str) -> list[Any]:
        values: list[Any] = self.reports
        for name in path:
            values = [value[name] for value in values]
        return values

    def spread(self, *path: str) -> Spread:
        values = self.values(*path)
        return Spread(fmean(values), min(values), max(values))

    def exact(self, load: ExactLoad) -> Fraction:
        return Fraction(self.reports[0]["load"][load])

    @property
    def workers(self) -> int:
        return self.reports[0]["workers"]

    @property
    def typical(self) -> Report:
        """The repeat with the median time."""
        ordered = sorted(self.reports, key=lambda report: report["seconds"]["job"])
        return ordered[(len(ordered) - 1) // 2]

    def label(self, names: Iterable[str]) -> str:
        return ", ".join(filter(None, (self.traits[name] for name in names)))


def split(items: Iterable[T], key: Callable[[T], Key]) -> dict[Key, list[T]]:
    parts: dict[Key, list[T]] = {}
    for item in items:
        parts.setdefault(key(item), []).append(item)
    return parts


def by_traits(groups: Iterable[Group], names: Sequence[str]) -> dict[str, list[Group]]:
    return split(groups, lambda group: group.label(names))


def varied(groups: Sequence[Group], names: Iterable[str]) -> list[str]:
    return [name for name in names if len({group.traits[name] for group in groups}) > 1]


def group_runs(reports: Sequence[Report]) -> list[Group]:
    short = _short_names(reports)
    schemes = [*USUAL, *sorted({report["scheme"] for report in reports} - set(USUAL))]

    estimates: dict[str, int] = {}
    groups: dict[str, Group] = {}
    for report in reports:
        traits, size = _traits(report, short), report["bytes"]["input"]
        # The size of generated text follows the seed, and must not set repeats apart.
        if records := report["settings"].get("records"):
            size = estimates.setdefault(repr((traits["job"], traits["others"], records)), size)
        plan = report["placement"], report["load"]["planned"]
        identity = json.dumps([traits, size, plan], sort_keys=True)
        if identity not in groups:
            number = len(groups) + 1
            traits |= {"number": f"#{number}", "size": show_bytes(size)}
            groups[identity] = Group(number, schemes.index(report["scheme"]), traits, [])
        groups[identity].reports.append(report)
    return list(groups.values())


def _short_names(reports: Sequence[Report]) -> dict[str, str]:
    """Each file's name, with as many of its folders as tell it from others of that name."""
    paths = {p for r in reports for name in _FILES for p in _paths(r["settings"].get(name, []))}
    short: dict[str, str] = {}
    for namesakes in split(paths, os.path.basename).values():
        folders = [path.split("/")[:-1] for path in namesakes]
        shared = len(
            list(takewhile(lambda names: len(set(names)) == 1, zip(*folders, strict=False)))
        )
        short |= {path: path.split("/", shared)[-1] for path in namesakes}
    return short


def _paths(setting: Any) -> list[str]:
    return [str(path).rstrip("/") for path in (setting if isinstance(setting, list) else [setting])]


def series(groups: Sequence[Group], position: str, names: Sequence[str]) -> dict[str, list[Group]]:
    """Lines or sets of bars by their labels, with at most one group at each `position`.

    A series is one scheme with one value of each trait in `names`. It is cut further only where
    two of its groups would fall on one position.
    """
    found: dict[str, list[Group]] = {}
    labelled = ["scheme", *varied(groups, names)]
    for members in by_traits(sorted(groups, key=lambda group: group.rank), labelled).values():
        apart = list(labelled)
        for name in ("size", "family", "copies", "design", "number"):
            clashes = by_traits(members, [*apart, position]).values()
            if any(varied(clash, [name]) for clash in clashes):
                apart.append(name)
        if "design" in apart and "family" in apart:
            apart.remove("family")
        found |= by_traits(members, apart)
    return found


def _traits(report: Report, short: dict[str, str]) -> dict[str, str]:
    design, placement = os.path.basename(report["design"] or ""), report["placement"]
    r, s = placement["replicas"], placement["reducers"]
    job_file = short.get(str(report["settings"].get("job")), "")
    return {
        "job": job_file if "/" in job_file else report["job"],
        "scheme": report["scheme"],
        "design": design,
        "family": design.partition(":")[0],
        "workers": f"K = {report['workers']}",
        "copies": f"r = s = {r}" if r == s else f"r = {r}, s = {s}",
        "transport": f"over {report['transport']}",
        "network": _network(report, short),
        "others": _others(report, short),
    }


def _network(report: Report, short: dict[str, str]) -> str:
    lab, settings = report["lab"], report["settings"]
    if not lab:
        machines = sorted({row["machine"] for row in report["per_worker"]})
        if not settings.keys() & {"listen", "hosts", "dask"}:
            return f"local workers on {', '.join(machines)}"
        way = next(name for name in ("hosts", "dask", "listen") if name in settings)
        return f"workers at {short.get(str(settings[way]), settings[way])}"
    words = [
        lab["topology"],
        f"{lab['rate'] / 1e6:g} Mbit/s" if lab["rate"] else "unshaped",
        f"{lab['loss'] * 100:g}% loss" if lab["loss"] else "",
        f"{lab['delay'] * 1e3:g} ms delay" if lab["delay"] else "",
        *(_setting(name, settings[name], short) for name in ("queue", "links") if name in settings),
        "" if lab["kind"] == "netns" else lab["kind"],
    ]
    return ", ".join(filter(None, words))


def _others(report: Report, short: dict[str, str]) -> str:
    settings = {n: v for n, v in report["settings"].items() if n not in _STATED.split()}
    settings.pop("staged", None)
    words = [
        *(_setting(name, value, short) for name, value in sorted(settings.items())),
        "staged" if report["stages"] else "",
        f"{report['rounds']} rounds" if report["rounds"] > 1 else "",
        f"{len(report['lost_workers'])} lost" if report["lost_workers"] else "",
    ]
    return ", ".join(filter(None, words))


def _setting(name: str, value: Any, short: dict[str, str]) -> str:
    if name in ("output", "local_output"):  # Whether it is written matters, but not where.
        return f"with {name}"
    if name in _FILES:
        return " ".join([name, *(short[path] for path in _paths(value))])
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return f"{name} {text}".replace('"', "")
