"""Reading stored results back, and refusing a file that is not what it should be."""

import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

import msgspec

from netcdc.designs.refusals import MAX_WORKERS
from netcdc.documents import read_text
from netcdc.errors import InputError
from netcdc.report import FORMAT, INDEX_FORMAT, Report, SweepIndex
from netcdc.views.html import Gap

INDEX = "sweep.json"

Schema = TypeVar("Schema", Report, SweepIndex)


def read_report(path: Path) -> Report:
    return _as_report(_read(path, FORMAT), path)


def read_index(path: Path) -> SweepIndex:
    return _validated(_read(path, INDEX_FORMAT), SweepIndex, path)


def gather(paths: Iterable[str | os.PathLike[str]]) -> tuple[list[Report], list[Gap]]:
    """The reports in files, folders and sweeps, and the sweeps' runs that left none."""
    reports: list[Report] = []
    gaps: list[Gap] = []
    for path in (file for given in paths for file in _files(Path(given))):
        document = _read(path, FORMAT, INDEX_FORMAT)
        if document["format"] == FORMAT:
            reports.append(_as_report(document, path))
            continue
        for run in _validated(document, SweepIndex, path)["runs"]:
            # The index of a sweep that was killed still calls its finished runs pending.
            stored = path.parent / run["report"] if run["report"] else None
            if stored and (run["status"] == "done" or stored.is_file()):
                reports.append(read_report(stored))
            else:
                gaps.append(Gap(run["label"], run["status"], run["message"] or ""))
    # A copy of a report is not another repeat.
    return list({json.dumps(report): report for report in reports}.values()), gaps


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
    return dict(document)


def _validated(document: dict[str, Any], schema: type[Schema], path: Path) -> Schema:
    try:
        msgspec.convert(document, schema)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise _damaged(path, str(error)) from None
    return cast(
        Schema, document
    )  # The converted copy lacks the keys that the schema does not know.


def _as_report(document: dict[str, Any], path: Path) -> Report:
    """Beyond the schema, some keys must agree with others."""
    report = _validated(document, Report, path)
    workers = report["workers"]
    if workers > MAX_WORKERS:
        raise _damaged(path, f"`workers` is over the limit of {MAX_WORKERS:,}")
    if report["lab"] and report["bytes"]["kernel"] is None:
        raise _damaged(path, "it has a `lab`, but `bytes.kernel` is null")
    for key, named in _named_workers(report):
        if (last := max(named, default=0)) >= workers:
            raise _damaged(path, f"`{key}` names worker {last}, but `workers` is {workers}")
    return report


def _named_workers(report: Report) -> Iterator[tuple[str, list[int]]]:
    yield "lost_workers", report["lost_workers"]
    yield "per_worker", [row["worker"] for row in report["per_worker"]]
    for holders in report["placement"]["files"] + report["placement"]["functions"]:
        yield "placement", holders
    for row in report["traffic"]:
        yield "traffic", [row["sender"], *row["receivers"]]


def _damaged(path: Path, cause: str) -> InputError:
    return InputError(f"{path} is damaged: {cause}. Leave it out, or run it again.")


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if (path / INDEX).is_file():
        return [path / INDEX]
    if files := sorted(path.glob("[!.]*.json")):
        return files
    raise InputError(f"The folder {path} has no .json reports and no {INDEX}. Check the path.")
