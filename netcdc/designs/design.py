"""A design: its points are files, and its blocks are workers."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from netcdc.designs.masks import transpose

BlockList = Iterable[Iterable[int]]


class Shape(NamedTuple):
    """The parameters of a t-design or, if `group_size` is above 1, of a t-GDD."""

    workers: int
    points: int
    block_size: int
    strength: int  # t
    multiplicity: int  # λ: the blocks through t points of distinct groups.
    group_size: int = 1

    @property
    def replicas(self) -> int:
        return self.workers * self.block_size // self.points

    def punctured(self) -> "Shape | None":
        """The GDD left when a point and its blocks go, if this is a 2-design with λ = 1."""
        size = self.block_size
        if (self.strength, self.multiplicity, self.group_size) != (2, 1, 1) or size < 3:
            return None
        return Shape(self.workers - self.replicas, self.points - 1, size, 2, 1, size - 1)

    def __str__(self) -> str:
        """In the paper's notation: Definitions 2 and 4."""
        t, rest = self.strength, f"{self.block_size},{self.multiplicity}"
        if self.group_size > 1:
            return f"{t}-({self.points // self.group_size},{self.group_size},{rest}) GDD"
        name = f"{t}-({self.points},{rest}) design"
        return f"symmetric {name}" if self.workers == self.points else name


@dataclass(frozen=True)
class Design:
    name: str
    points: int
    blocks: tuple[tuple[int, ...], ...]
    labels: tuple[str, ...] = ()  # What a user's file calls each point.

    @classmethod
    def of(cls, name: str, blocks: BlockList, labels: tuple[str, ...] = ()) -> "Design":
        ordered = tuple(tuple(sorted(block)) for block in blocks)
        return cls(name, max(block[-1] for block in ordered if block) + 1, ordered, labels)

    @cached_property
    def holders(self) -> tuple[int, ...]:
        """The dual design: for each point, the mask of the blocks that contain it."""
        return tuple(transpose(self.blocks, self.points))
