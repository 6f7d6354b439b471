"""A round's input, as the maps take it: a wave at a time, with one slice of each file."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from netcdc.control.jobs import Slice
from netcdc.exchange.store import BufferSet


class Cell(NamedTuple):
    wave: int
    file: int


@dataclass(frozen=True)
class Wave:
    sources: Sequence[BufferSet]
    slices: Sequence[Slice]
    fill: Callable[[], Awaitable[None]] | None = None  # Fills the sources, if they are not full.
    lasting: bool = False  # Whether the sources are a dataset's, and outlast the map.
    part: tuple[int, int] = (0, 1)  # Which of so many consecutive parts of each slice to map.


@dataclass(frozen=True)
class RoundInput:
    waves: Sequence[Wave]
    order: Sequence[Cell]  # That in which a reduce gets the slices' IVs.
    size: int  # In bytes.
