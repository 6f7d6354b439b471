"""What the workers hold between operations."""

from collections.abc import Sequence
from dataclasses import dataclass

from netcdc.buffers import Bytes
from netcdc.schemes import Choice
from netcdc.storage.description import Description

Seats = Sequence[int]  # As `Pool.seat` takes them.


@dataclass(frozen=True)
class HeldDataset:
    """Input that lies on its holders, as slices whose lengths and digests are known."""

    description: Description
    choice: Choice  # The plan that it was placed for.
    sample: Bytes
    seats: Seats
    owner: int | None = None  # Of its buffers, if the workers have it in their spools.
    folder: str | None = None  # Or else, where they have it on disk.


@dataclass(frozen=True)
class HeldOutput:
    """A job's parts, as its reducers still have them."""

    owner: int
    keepers: Sequence[Sequence[int]]  # By function.
    choice: Choice  # The plan that made them.
    seats: Seats
