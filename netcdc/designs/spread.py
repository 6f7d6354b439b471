"""Placements with few files for any K and r. Fewer files that all meet give a lower load."""

from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache

from netcdc.designs.masks import members

EVEN = Fraction(1, 4)  # How far a worker's share may be from the mean.


@lru_cache(maxsize=64)
def spread(workers: int, points: int, replicas: int) -> tuple[tuple[int, ...], ...]:
    """Give each point to workers that hold points it has not met, and then to the emptiest."""
    share, extra = divmod(points * replicas, workers)
    room = [share + (worker < extra) for worker in range(workers)]
    blocks = [0] * workers
    for point in range(points):
        unmet = (1 << point) - 1
        free = sorted((k for k in range(workers) if room[k]), key=lambda k: -room[k])
        for _ in range(replicas):
            at = 0
            # A worker with room for every point that is left must take this one.
            if unmet and room[free[0]] < points - point:
                gains = [(blocks[k] & unmet).bit_count() for k in free]
                at = gains.index(max(gains))
            chosen = free.pop(at)
            unmet &= ~blocks[chosen]
            blocks[chosen] |= 1 << point
            room[chosen] -= 1
    return tuple(map(members, blocks))


def even_sizes(workers: int, replicas: int) -> Iterator[int]:
    """The numbers of points, from the least up to K, at which `spread` is even."""
    for points in range(1, workers + 1):
        mean = Fraction(points * replicas, workers)
        if max(mean % 1, -mean % 1) <= mean * EVEN:
            yield points
