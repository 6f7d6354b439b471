"""A sweep's results folder. Reports are only ever added; the rest is made again from them."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from netcdc.errors import InputError
from netcdc.jobs.files import inode, match_files
from netcdc.report import INDEX_FORMAT, IndexEntry, Report, write_report
from netcdc.storage.locks import locked
from netcdc.sweeps.points import Point
from netcdc.sweeps.reading import INDEX, read_index
from netcdc.sweeps.rows import Row, measurements, settings
from netcdc.views.spreadsheet import write_csv

RUNS, TABLE, PAGE, FIGURES = "runs", "results.csv", "report.html", "figures"


@dataclass
class Run:
    point: Point
    repeat: int  # From 1.
    status: str = "pending"  # Or done, failed or skipped.
    message: str | None = None
    row: Row | None = None  # What was measured.

    @property
    def file(self) -> str:
        return f"{RUNS}/{self.point.key}-{self.repeat}.json"

    def finish(self, report: Report) -> None:
        self.status, self.row = "done", measurements(report)


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Make the folder, and keep other sweeps out of it."""
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(locked(folder, "sweep"))
        except OSError as error:
            raise InputError(f"Cannot use the folder {folder}: {error.strerror}.") from None
        if (folder / INDEX).exists():
            read_index(folder / INDEX)
        elif taken := [name for name in (TABLE, PAGE, FIGURES) if os.path.lexists(folder / name)]:
            raise InputError(
                f"{folder / taken[0]} is not from a sweep, and would be replaced. "
                "Choose another --output."
            )
        yield


def refuse_as_input(folder: Path, patterns: Iterable[str]) -> None:
    """No run may read what the sweep writes. Empty files stand in for what it has yet to write."""
    names = (INDEX, TABLE, PAGE, f"{RUNS}/0-1.json", f"{FIGURES}/load.svg", f"{FIGURES}/load.pdf")
    with ExitStack() as stand_ins:
        for path in (folder / name for name in names):
            if not path.parent.exists():
                path.parent.mkdir()
                stand_ins.callback(path.parent.rmdir)
            if not os.path.lexists(path):
                path.touch()
                stand_ins.callback(path.unlink)
        written = [*(folder / name for name in names), *folder.glob(f"{RUNS}/*")]
        own = {inode(path) for path in written if path.exists()}
        for pattern in patterns:
            matches, _ = match_files([pattern.replace("{worker}", "*")])
            if any(inode(match.path) in own for match in matches):
                raise InputError(
                    f"The input {pattern} includes the sweep's own results in {folder}. "
                    "Choose an --output outside the input."
                )


def write_listings(folder: Path, runs: list[Run]) -> list[Row]:
    """Write the index and the table, and return the table's rows."""
    entries: list[IndexEntry] = [
        {
            "point": run.point.key,
            "repeat": run.repeat,
            "status": run.status,
            "label": run.point.label,
            "message": run.message,
            "report": None if run.point.skipped else run.file,
        }
        for run in runs
    ]
    write_report({"format": INDEX_FORMAT, "runs": entries}, folder / INDEX)
    rows = [
        dict(entry)
        | {"report": run.file if run.row else None}
        | settings(run.point.options)
        | (run.row or {})
        for entry, run in zip(entries, runs, strict=True)
    ]
    # Each row gets every column, with the settings ahead of the measurements.
    names = [*entries[0], *(name for run in runs for name in settings(run.point.options))]
    blank = dict.fromkeys([*names, *(name for row in rows for name in row)])
    rows = [blank | row for row in rows]
    try:
        with (folder / TABLE).open("w", encoding="utf-8", errors="replace", newline="") as file:
            write_csv(rows, file)
    except OSError as error:
        raise InputError(f"Cannot write {folder / TABLE}: {error.strerror}.") from None
    return rows
