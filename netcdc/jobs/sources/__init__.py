"""Input as slices, from files of each format or from a job's own generator."""

from collections.abc import Sequence
from contextlib import closing

from netcdc.jobs.files import find_files
from netcdc.jobs.formats import Array, Format, Records
from netcdc.jobs.sources.extents import Extents
from netcdc.jobs.sources.npy import open_arrays
from netcdc.jobs.sources.records import open_records
from netcdc.jobs.sources.source import Source
from netcdc.jobs.sources.synthetic import generated
from netcdc.jobs.sources.text import open_text

__all__ = ["Source", "generated", "open_files"]


def open_files(
    format: Format, patterns: Sequence[str], encoding: str = "utf-8", spill: str | None = None
) -> Source:
    """The files, folders and globs in `patterns`. What must be unpacked goes to `spill`."""
    paths = find_files(patterns)
    with closing(Extents(spill)) as extents:
        if isinstance(format, Array):
            return open_arrays(paths, extents)
        if isinstance(format, Records):
            return open_records(paths, format.size, extents)
        return open_text(paths, format, encoding, extents)
