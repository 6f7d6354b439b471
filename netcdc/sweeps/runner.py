"""Running a sweep's points, round after round."""

import itertools
import logging
import os
import traceback
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from netcdc import __version__, tasks
from netcdc.config import Config
from netcdc.errors import InputError, NetcdcError
from netcdc.progress import Progress
from netcdc.report import write_report
from netcdc.schemes import NoSuchScheme
from netcdc.sweeps.batch import Batch
from netcdc.sweeps.folder import FIGURES, PAGE, TABLE, Run, claimed, refuse_as_input, write_listings
from netcdc.sweeps.grid import read_grid
from netcdc.sweeps.points import check_points
from netcdc.sweeps.reading import gather, read_report
from netcdc.sweeps.rows import Row
from netcdc.views import html
from netcdc.views.columns import printable

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sweep:
    rows: list[Row]  # Those of the table, ready for pandas.DataFrame.
    table: Path
    page: Path | None  # None without matplotlib, or if no run finished.

    def having(self, status: str) -> list[Row]:
        """The rows that are done, failed or skipped."""
        return [row for row in self.rows if row["status"] == status]


def sweep(
    config: str | os.PathLike[str] | Mapping[str, Any],
    output: str | os.PathLike[str],
    *,
    progress: Callable[[Progress], None] | None = None,
    **options: Any,
) -> Sweep:
    """Run every point of a sweep config, given as a path or a mapping, into the folder `output`.

    Runs that the folder already holds are not made again. `options` are `repeats`, `timeout` and
    those of `netcdc.run`, and win over the config. A failed run raises nothing: see `Sweep.having`.
    """
    folder, progress = Path(output).expanduser(), progress or (lambda _: None)
    grid = read_grid(config, options)
    points = check_points(grid.points, progress)
    fitting = [point for point in points if not point.skipped]
    if not fitting:
        raise NoSuchScheme(f"No point has a scheme. At {points[0].label}: {points[0].skipped}")
    # Interleaved, so that a slow spell of the machine does not fall on one point's repeats.
    runs = [Run(point, repeat) for repeat in range(1, grid.repeats + 1) for point in fitting]
    runs += [Run(point, 1, "skipped", point.skipped) for point in points if point.skipped]
    with claimed(folder):
        configs = [Config.from_options(point.options) for point in fitting]
        refuse_as_input(folder, {each for c in configs for each in c.input + c.local_input})
        if not html.can_draw():
            log.warning("There will be no %s. %s Then run `netcdc report`.", PAGE, html.REMEDY)
        _take_up(folder, runs)
        write_listings(folder, runs)
        _remove_page(folder)
        try:
            tasks.run_anywhere(_run_pending(folder, runs, grid.timeout, progress))
        finally:
            rows = write_listings(folder, runs)
        page = None
        if html.can_draw() and any(run.row for run in runs):
            progress(Progress("drawing the figures"))
            page = folder / PAGE
            html.write_page(*gather([folder]), page, folder / FIGURES)
    return Sweep(rows, folder / TABLE, page)


def _take_up(folder: Path, runs: list[Run]) -> None:
    versions = set()
    for run in runs:
        if run.point.skipped:
            log.info("Skipping %s: %s", printable(run.point.label), printable(run.message))
        else:
            with suppress(InputError):  # Not there, or cut short by a power failure.
                report = read_report(folder / run.file)
                run.finish(report)
                versions.add(report["versions"].get("netcdc"))
    if done := sum(run.status == "done" for run in runs):
        log.info("Keeping %d finished runs from %s.", done, folder)
    if versions - {__version__}:
        log.warning("Another version of netcdc made some. To measure anew, use a new folder.")


def _remove_page(folder: Path) -> None:
    """The page and figures of an earlier config must not pass for this one's."""
    for path in (folder / PAGE, *html.figure_files(folder / FIGURES)):
        path.unlink(missing_ok=True)


async def _run_pending(
    folder: Path, runs: list[Run], timeout: float | None, progress: Callable[[Progress], None]
) -> None:
    pending = [run for run in runs if run.status == "pending"]
    numbers = itertools.count()

    async def make(run: Run, batch: Batch) -> bool:
        """Returns whether the workers can serve another run."""
        done = next(numbers)
        name = f"[{done + 1}/{len(pending)}] {printable(run.point.label)}, repeat {run.repeat}"
        progress(Progress(name, done, len(pending)))
        try:
            report = await batch.measure(run.point)
        except Exception as error:  # Not even a bug in one run may cost the rest of a long sweep.
            run.status = "failed"
            run.message = str(error) if isinstance(error, NetcdcError) else traceback.format_exc()
            log.warning("%s failed: %s", name, "\n".join(map(printable, run.message.splitlines())))
            return False
        write_report(report, folder / run.file)
        run.finish(report)
        load, seconds = report["load"]["coded"], report["seconds"]["shuffle"]
        log.info("%s: load %.4f, shuffle %.3f s", name, load, seconds)
        return not report["lost_workers"]

    for waiting in _by_workers(pending):
        while waiting:
            async with AsyncExitStack() as stack:
                batch = Batch([run.point for run in waiting], timeout, stack)
                is_sound = True
                while waiting and is_sound:
                    is_sound = await make(waiting.popleft(), batch)


def _by_workers(runs: list[Run]) -> list[deque[Run]]:
    """The runs that may share workers, with those that may share input side by side.

    Repeats share nothing, so that they stay independent samples.
    """
    groups = defaultdict[tuple[int, str], dict[str, list[Run]]](dict)
    for run in runs:
        sharing = run.point.sharing
        by_input = groups[run.repeat, sharing.workers]
        by_input.setdefault(sharing.input or run.point.key, []).append(run)
    return [deque(itertools.chain(*by_input.values())) for by_input in groups.values()]
