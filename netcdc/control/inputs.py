"""The calls by which a worker reads input of its own, and keeps it as a dataset."""

from typing import NamedTuple

from netcdc.control.message import Call, Record
from netcdc.exchange.store import BufferSet
from netcdc.jobs.sources import Contents, Reading
from netcdc.storage.datasets import Holding
from netcdc.storage.own_output import OwnOutput

# A worker opens one or more sources, each under a number, and then reads slices from them.


class SetFormat(Call[None]):
    job: bytes  # Pickled, for its format and its generator.


class Generate(Call[None]):
    """Open source 0."""

    records: int
    seed: int


class SharedFile(NamedTuple):
    path: bytes
    length: int
    growing: bool


class OpenedShared(Record):
    lengths: list[int]  # On this worker.
    contents: list[Contents]  # Empty if a file is too short here.


class OpenShared(Call[OpenedShared]):
    """Open source 0: the coordinator's files, at the coordinator's lengths."""

    files: list[SharedFile]
    reading: Reading


class FileListing(Record):
    files: bytes  # From `pack_listing`.
    unmatched: list[int]  # The patterns that match nothing here.


class ListFiles(Call[FileListing]):
    patterns: list[str]
    own: OwnOutput


class DigestFiles(Call[dict[int, list[str]]]):
    lengths: dict[int, list[int]]  # Of the beginnings to digest, by position in the listing.


class ListedFile(NamedTuple):
    position: int
    length: int | None
    growing: bool


class LocalSource(Record):
    files: list[ListedFile]
    reading: Reading


class OpenLocal(Call[dict[int, list[Contents]]]):
    sources: dict[int, LocalSource]


class OpenedPart(Record):
    size: int
    rows: int  # Of an array.


class OpenParts(Call[dict[int, OpenedPart]]):
    """Open each function's part of an earlier output as a file, under that function's number."""

    parts: BufferSet
    functions: list[int]
    reading: Reading


class StackParts(Call[None]):
    """Tells where each part of an array lies in the whole."""

    first_rows: dict[int, int]
    height: int


class Sample(Call[dict[int, bytes]]):
    """About one record in `count` of each source."""

    sources: list[int]
    count: int


class Reads(Record):
    """Slices `indices` of `count` of one source, each for the file beside it."""

    source: int
    count: int
    indices: list[int]
    files: list[int]


class Read(Call[dict[int, bytes]]):
    """Put slices in `target`, joining those for one file. Answers with each file's entry."""

    target: BufferSet
    origin: int  # Takes the function's place in the set.
    reads: list[Reads]
    digests: bool  # Without them, an entry has only its length.


class KeepSlices(Call[dict[int, bytes]]):
    """Make these files' slices of one wave last, in memory or in the open seat, as entries say."""

    slices: BufferSet
    files: list[int]
    on_disk: bool


# A dataset that is kept on disk has a seat for each worker: the folder with that worker's slices.


class ListHoldings(Call[list[Holding]]):
    folder: str


class ReadDescription(Call[bytes]):
    folder: str
    holding: Holding


class ReadSample(Call[bytes]):
    folder: str
    holding: Holding


class OpenSeat(Call[None]):
    folder: str
    seat: int
    dataset: str  # Its id.
    is_new: bool
    spare: list[str]  # The datasets that a new one must leave in place until it is whole.


class LoadSlices(Call[list[int]]):
    """Read one wave from the open seat. Answers with the files whose slices are not right."""

    target: BufferSet
    files: list[int]
    entries: bytes


class Describe(Call[None]):
    """Write the description into the open seat. From then on, its slices are not given up."""

    description: bytes
    sample: bytes | None


class CommitSeat(Call[None]):
    pass


class RemoveDatasets(Call[None]):
    replaced: list[str]
