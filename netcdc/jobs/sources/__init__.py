"""Input as slices, from files of each format or from a job's own generator."""

from collections.abc import Sequence

from netcdc.jobs.files import find_files
from netcdc.jobs.formats import Array, Format, Records
from netcdc.jobs.sources.npy import ArrayFiles
from netcdc.jobs.sources.records import RecordFiles
from netcdc.jobs.sources.source import Source
from netcdc.jobs.sources.state import FileState, look
from netcdc.jobs.sources.stored import Contents, Reading, StoredFiles
from netcdc.jobs.sources.synthetic import generated
from netcdc.jobs.sources.text import TextFiles

__all__ = [
    "Contents",
    "FileState",
    "Reading",
    "Source",
    "StoredFiles",
    "generated",
    "look",
    "open_files",
    "open_states",
]


def open_states(format: Format, states: Sequence[FileState], reading: Reading) -> StoredFiles:
    """The files as they were when looked at. Bad content is refused here, before any slice."""
    if isinstance(format, Array):
        return ArrayFiles(states, reading)
    if isinstance(format, Records):
        return RecordFiles(states, format.size, reading)
    return TextFiles(states, format, reading)


def open_files(
    format: Format, patterns: Sequence[str], encoding: str = "utf-8", spill: str | None = None
) -> StoredFiles:
    """The files, folders and globs in `patterns`, as they are now."""
    return open_states(format, look(find_files(patterns), format), Reading(encoding, spill))
