"""Reading stored results back, and refusing a file that is not what it should be."""

import json
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from netcdc.designs.refusals import MAX_WORKERS
from netcdc.documents import read_text
from netcdc.errors import InputError
from netcdc.report import FORMAT, Report
from netcdc.views.html import Gap

INDEX, INDEX_FORMAT = "sweep.json", "netcdc-sweep/1"


# A shape is a type, a test, a dict of required fields, a list of one shape, or one of these two.
class Maybe(NamedTuple):
    shape: Any


class Each(NamedTuple):
    """A mapping with any names."""

    shape: Any


def _number(value: Any) -> bool:
    return isinstance(value, int | float) and abs(value) < 1e30  # Which leaves out NaN.


def _amount(value: Any) -> bool:
    return _number(value) and value >= 0


def _fraction(value: Any) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(r"\d{1,200}(/[1-9]\d{0,200})?", value))


def _below(limit: int) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, int) and 0 <= value < limit


def _fields(names: str, shape: Any) -> dict[str, Any]:
    return dict.fromkeys(names.split(), shape)


def _report_shape(workers: int, in_lab: bool) -> dict[str, Any]:
    worker = _below(workers)
    return {
        **_fields("job scheme transport date", str),
        "design": Maybe(str),
        "rounds": _amount,
        "lost_workers": [worker],
        "load": _fields("planned lower_bound uncoded_multicast uncoded_unicast", _fraction)
        | _fields("coded wire", _amount),
        "bytes": {
            **_fields("input intermediate placement output control", _amount),
            "shuffle": _fields(
                "payload padding copies framing repair feedback headers wire", _amount
            ),
            "kernel": _amount if in_lab else Maybe(_amount),
        },
        "seconds": _fields("shuffle job total", _number),
        "stages": Maybe(_fields("plan map encode shuffle decode reduce", _number)),
        "lab": Maybe(
            _fields("kind topology", str)
            | _fields("loss delay kernel_over_ledger", _amount)
            | _fields("rate link_limit", Maybe(_amount))
        ),
        "placement": _fields("replicas reducers", _fraction)
        | _fields("files functions", [[worker]]),
        "traffic": [{"sender": worker, "receivers": [worker], "bytes": _amount}],
        "per_worker": [
            {"worker": worker, "machine": str, "phases": Each(_fields("start end", _number))}
        ],
        "settings": dict,
        "versions": Each(str),
    }


_INDEX_SHAPE = {
    "runs": [_fields("point status label", str) | _fields("message report", Maybe(str))]
}


def _check(value: Any, shape: Any, where: str) -> None:
    if isinstance(shape, Maybe):
        if value is not None:
            _check(value, shape.shape, where)
    elif isinstance(shape, dict | Each):
        _check(value, dict, where)
        fields = dict.fromkeys(value, shape.shape) if isinstance(shape, Each) else shape
        for name, inner in fields.items():
            place = f"{where}.{name}".lstrip(".")
            if name not in value:
                raise ValueError(f"{place} is missing")
            _check(value[name], inner, place)
    elif isinstance(shape, list):
        _check(value, list, where)
        for item in value:
            _check(item, shape[0], where)
    elif not (isinstance(value, shape) if isinstance(shape, type) else shape(value)):
        raise ValueError(f"{where} has the value {value!r:.40}")


def _read(path: Path, *formats: str) -> dict[str, Any]:
    try:
        document = json.loads(read_text(path, "report"))
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid JSON ({error}). Give a report from `netcdc run --report`, "
            "or a sweep's folder."
        ) from None
    found = document.get("format") if isinstance(document, dict) else None
    if found not in formats:
        has = f"the format {found!r:.40}" if found else "no format"
        raise InputError(f"{path} has {has}, where netcdc expects {formats[0]}. Leave it out.")
    try:
        if found == INDEX_FORMAT:
            _check(document, _INDEX_SHAPE, "")
        else:
            _check(document, {"workers": lambda k: _below(MAX_WORKERS + 1)(k) and k}, "")
            _check(document, _report_shape(document["workers"], bool(document.get("lab"))), "")
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}. Leave it out, or run it again.") from None
    return dict(document)


def read_report(path: Path) -> Report:
    return _read(path, FORMAT)


def read_index(path: Path) -> dict[str, Any]:
    return _read(path, INDEX_FORMAT)


def gather(paths: Iterable[str | os.PathLike[str]]) -> tuple[list[Report], list[Gap]]:
    """The reports in files, folders and sweeps, and the sweeps' runs that left none."""
    reports: list[Report] = []
    gaps: list[Gap] = []
    for path in (file for given in paths for file in _files(Path(given))):
        document = _read(path, FORMAT, INDEX_FORMAT)
        if document["format"] == FORMAT:
            reports.append(document)
            continue
        for run in document["runs"]:
            # The index of a sweep that was killed still calls its finished runs pending.
            stored = run["report"] and path.parent / run["report"]
            if stored and (run["status"] == "done" or stored.is_file()):
                reports.append(read_report(stored))
            else:
                gaps.append(Gap(run["label"], run["status"], run["message"] or ""))
    # A copy of a report is not another repeat.
    return list({json.dumps(report): report for report in reports}.values()), gaps


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if (path / INDEX).is_file():
        return [path / INDEX]
    if files := sorted(path.glob("[!.]*.json")):
        return files
    raise InputError(f"The folder {path} has no .json reports and no {INDEX}. Check the path.")
