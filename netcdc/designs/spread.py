"""Placements with few files for any K and r. Fewer files that all meet give a lower load."""

from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache

from netcdc.designs.masks import members

EVEN = Fraction(1, 4)  # How far a worker's share may be from the mean.


@lru_cache(maxsize=64)
def spread(workers: int, points: int, replicas: int) -> tuple[tuple[int, ...], ...]:
    """Give each point to the least loaded workers, preferring those with points it has not met."""
    blocks = [0] * workers
    waiting: list[int] = []  # The workers with one point fewer than the others.
    for point in range(points):
        unmet, own = (1 << point) - 1, 1 << point
        for _ in range(replicas):
            waiting = waiting or list(range(workers))
            gains = [-1 if blocks[k] & own else (blocks[k] & unmet).bit_count() for k in waiting]
            chosen = waiting.pop(gains.index(max(gains)))
            unmet &= ~blocks[chosen]
            blocks[chosen] |= own
    return tuple(map(members, blocks))


def even_sizes(workers: int, replicas: int) -> Iterator[int]:
    """The numbers of points, from the least up to K, at which `spread` is even."""
    for points in range(1, workers + 1):
        mean = Fraction(points * replicas, workers)
        if max(mean % 1, -mean % 1) <= mean * EVEN:
            yield points
