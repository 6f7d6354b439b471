"""Run reports as one self-contained page, and its figures as files.

`groups` sorts the runs, `charts` and `anatomy` draw them in `style`, and `page` lays it all out.
"""

import importlib.util
import re
from collections.abc import Sequence
from pathlib import Path

from netcdc.errors import InputError
from netcdc.report import Report
from netcdc.views.html.groups import Gap, group_runs

__all__ = ["REMEDY", "Gap", "can_draw", "figure_files", "write_page"]

REMEDY = "Figures need matplotlib: pip install 'netcdc[report]'."


def can_draw() -> bool:
    return importlib.util.find_spec("matplotlib") is not None


def figure_files(folder: Path) -> list[Path]:
    """The files in `folder` that have the names of a page's figures."""
    ours = re.compile(r"(load|compare|wire|run)-\d+\.(pdf|svg)")
    return [path for path in folder.glob("*") if ours.fullmatch(path.name)]


def write_page(
    reports: Sequence[Report], gaps: Sequence[Gap], out: Path, figures: Path | None = None
) -> None:
    """Write the page, and each figure into the folder `figures` as PDF and SVG."""
    if not can_draw():
        raise InputError(REMEDY)
    if not reports:
        raise InputError("No run has finished, so there is nothing to draw.")
    from netcdc.views.html.page import build_page

    try:
        for folder in filter(None, (out.parent, figures)):
            folder.mkdir(parents=True, exist_ok=True)
        out.write_text(build_page(group_runs(reports), gaps, figures), encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {error.filename or out}: {error.strerror}.") from None
