"""The block job API. Built-in jobs and key/value jobs are written against it too.

A job is a generator of rounds, run on the coordinator. Each round is one map, shuffle and reduce.
The first round maps slices of the input. Every later round maps the blocks that the round before
it reduced, one call a block, or else the input again. The last round's blocks are the output.

Replicas must agree, so `map`, `reduce` and `finish` must give the same bytes on every worker.
"""

from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from netcdc.buffers import Buffer, Bytes, as_bytes, read_only
from netcdc.jobs.formats import Format

SAMPLE_BYTES = 1 << 20  # Of text and arrays.

# A file name and the text of a line, by a function's name, its bytecode and the line's number.
Listing = Mapping[tuple[str, bytes, int], tuple[str, str]]


@dataclass(frozen=True)
class Setting:
    """What a job knows about its run."""

    files: int
    functions: int
    params: Mapping[str, Any]
    rounds: int | None  # The value of --rounds.
    memory: int  # Bytes that one call may use for its own work.
    input_size: int = 0  # In bytes. An estimate for generated text.
    # Where `rounds` keeps what it could not measure alike again. A restart or a check finds it.
    measured: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)


@dataclass
class Context:
    """What one call of `map`, `reduce` or `finish` knows, and what a reduce leaves behind."""

    setting: Setting
    shared: Any = None  # This call's own copy of the round's shared value.
    # In a reduce, its function. In a map, the function that made the block; None for input.
    partition: int | None = None
    # In a reduce after the first round, the partition that each piece was mapped from.
    sources: Sequence[int] = ()
    # Buffers that stay with the partition for all later rounds. Only a reduce may add or replace
    # them; they read back as flat bytes.
    static: dict[str, Any] = field(default_factory=dict)
    # A small msgpack value that a reduce hands to the coordinator.
    note: Any = None
    # Gives a copy of a buffer, as flat read-only bytes that lie on disk if memory is short.
    hold: Callable[[Buffer], Bytes] = lambda buffer: read_only(as_bytes(buffer).copy())


@dataclass(frozen=True)
class Round:
    """One map, shuffle and reduce.

    `map(data, context)` returns a batch: a list with one buffer for each function. Or it yields
    several, if they would not fit in memory together. `reduce(pieces, context)` gets its
    function's buffers as flat, read-only bytes in a fixed order, and yields blocks. Pieces may be
    mapped from disk, so a reduce that walks through them needs little memory.

    Each buffer is copied before the job's code goes on, so the job may use it again.
    """

    map: Callable[[Any, Context], Iterable[Buffer] | Iterable[Sequence[Buffer]]]
    reduce: Callable[[Sequence[Bytes], Context], Iterable[Buffer]]
    shared: Any = None  # A small value for every call of this round.
    name: str = ""
    # Turns a function's blocks into its output part, should this round be the last.
    finish: Callable[[Sequence[Bytes], Context], Iterable[Buffer]] | None = None
    # A promise that no round follows, which spares the replicas from storing their blocks.
    last: bool = False
    _: KW_ONLY
    # Map the job's input again, and not the last round's blocks. The job must say `rereads`.
    from_input: bool = False
    # Filled in by netcdc, for tracebacks on workers that lack the job's file.
    listing: Listing = field(default_factory=dict, repr=False, compare=False)


Rounds = Generator[Round, list[Any], None]


@dataclass(frozen=True)
class Job:
    """`rounds(sample, setting)` yields Rounds, and is sent each round's notes by function.

    `sample` is a small slice of the input, in the form that the first map gets.
    """

    name: str
    reads: Format
    rounds: Callable[[Any, Setting], Rounds]
    # `generate(start, stop, seed)` makes those records for --records, however they are sliced.
    generate: Callable[[int, int, int], Buffer] | None = None
    # True if map output shrinks as slices grow, so that fewer, larger slices send fewer bytes.
    combines: bool = False
    iterates: bool = False  # True if the job takes --rounds.
    params: Collection[str] | None = None  # The names that --param may set; None for any.
    rereads: bool = False  # True if a later round maps the input, which must then stay placed.
    listing: Listing = field(default_factory=dict, repr=False, compare=False)  # As in Round.
    # Filled in by netcdc: the environment variables that job files have set as they loaded.
    environment: Mapping[str, str | None] = field(default_factory=dict, repr=False, compare=False)
