"""A run's progress and log on standard error."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout

from netcdc.progress import Progress


class _ToStandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time: a live display swaps the stream to keep its bar at the bottom.
        print(f"netcdc: {record.getMessage()}", file=sys.stderr, flush=True)


@contextmanager
def showing_progress() -> Iterator[Callable[[Progress], None] | None]:
    """Shows the log and what a job prints, and on a terminal gives a call that moves a bar."""
    logger, handler = logging.getLogger("netcdc"), _ToStandardError()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        with redirect_stdout(sys.stderr), _bar() if sys.stderr.isatty() else nullcontext() as show:
            yield show
    finally:
        logger.removeHandler(handler)


@contextmanager
def _bar() -> Iterator[Callable[[Progress], None]]:
    from rich import console, progress  # Slow to import, and of no use in a pipe.

    columns = (
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task("planning", total=None)

        def show(step: Progress) -> None:
            # Never quite full, or rich would stop the clock between phases.
            bar.update(task, description=step.phase, completed=step.done, total=step.total + 1e-9)

        yield show
