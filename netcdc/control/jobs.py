"""The calls of one job: its rounds, and its output."""

from typing import NamedTuple

from netcdc.control.exchanges import Snapshot
from netcdc.control.message import Call, Record
from netcdc.exchange.store import BufferSet


class SetEnvironment(Call[None]):
    """Until the operation ends."""

    variables: dict[str, str | None]


class StartJob(Call[None]):
    job: bytes  # Pickled: its format and its setting.
    next_files: dict[int, int]  # For each function reduced here, the file that its output joins.


class AbandonAttempt(Call[None]):
    """Drop the operation's buffers, and the calls under way. The job will start again."""


class BeginRound(Call[None]):
    number: int
    round: bytes  # Pickled.
    is_shrunk: bool  # By `Repeats`.


class Slice(NamedTuple):
    file: int
    partition: int | None  # The function whose block it is, or None for input.


class Mapped(Record):
    batches: list[bytes]  # The manifest's entries for the IVs of each batch.
    input_bytes: int


class Map(Call[list[Mapped]]):
    """Map the slices into the VALUES of this wave. A slice of input joins those of all sources."""

    sources: list[BufferSet]
    part: tuple[int, int]  # Which of so many consecutive parts of each slice to map.
    wave: int
    slices: list[Slice]
    consumes: bool  # Whether the sources may then be dropped.


class Trim(Call[None]):
    """Every receiver has these IVs, so only those that are reduced here need stay."""

    values: BufferSet


class Piece(NamedTuple):
    """Where a reduce finds one of its IVs."""

    wave: int
    batch: int
    file: int


class Reduced(Record):
    """What the replicas of a function must agree on."""

    size: int
    digest: int
    note: bytes = b""
    # Manifest entries for the next round: the blocks, the changes to static data as they move, and
    # the static buffers that changed.
    blocks: bytes = b""
    packed_static: bytes = b""
    static: bytes = b""


class Reductions(Record):
    results: dict[int, Reduced]  # By function.
    snapshot: Snapshot


class Reduce(Call[Reductions]):
    # The bytes that each function must find, since an absent IV looks like an empty one.
    functions: dict[int, int]
    pieces: list[Piece]
    sources: list[int]  # The partition that each piece came from. Empty for input.
    keep: list[int]  # The functions whose blocks are stored here, as their PARTS.
    moves: bool  # Whether some worker holds a next file without reducing its function.


class Finish(Call[Reductions]):
    """Turn the last round's blocks into the parts."""


class WritePart(Call[None]):
    function: int
    staging: str


# With --local-output, each step is through on all workers before the next begins.


class OpenOutput(Call[None]):
    parent: str
    worker: int
    overwrite: bool
    run: str


class StageOutput(Call[None]):
    functions: list[int]


class ClearOutput(Call[None]):
    living: list[int]


class CommitOutput(Call[None]):
    pass
